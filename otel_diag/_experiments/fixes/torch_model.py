"""A torch model as a converter's driver takes it, captured as the program captured it."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import Any

import torch

from ..._conversion.jobs import Job
from ..._conversion.original import DECOMPOSE, EXPORT, TRACE, Example
from ..._graph.torch_cuts import TorchCut
from ..._values.leaves import tensors_of
from ..verify.inputs import Case
from ..verify.reference import Reference
from ..verify.runnable import Run, Runnable
from .setup.entry import Entry

_ENTRIES = {
    EXPORT: Entry(EXPORT, "mod", "args", "kwargs"),
    TRACE: Entry(TRACE, "func", "example_inputs", "example_kwarg_inputs"),
}


def entry_of(job: Job, example: Example) -> Entry | None:
    if example.capture:
        return _ENTRIES[example.capture[0][0]]
    return Entry(*job.converter._entry) if job.converter._entry else None


class TorchModel(TorchCut):
    """The whole model, or else a `part` of it, whose shapes are all static."""

    is_module = True

    def __init__(self, job: Job, example: Example, part: Example | None = None) -> None:
        self.form = job.form
        self.is_whole = part is None
        self.module, self.inputs, self.kwargs = (
            (part or example).model,
            (part or example).args,
            dict((part or example).kwargs),
        )
        # A converter may run the model, which may write to its inputs.
        self.inputs, self.kwargs = torch.utils._pytree.tree_map_only(
            torch.Tensor, _copy_of, (tuple(self.inputs), self.kwargs)
        )
        self.run_inputs = self.inputs
        self.input_positions = [None] * len(self.inputs)
        self.dynamic_axes = [{} for _ in tensors_of(self.inputs)]
        self.captured: Any = None
        self._capture = example.capture
        self._dynamic_shapes = job.details.get("dynamic_shapes") if self.is_whole else None

    @property
    def dynamic_shapes(self) -> Sequence[dict[int, Any]] | None:
        return self._dynamic_shapes

    def model(self) -> Any:
        result = self.module
        for name, options in self._capture:
            if name == DECOMPOSE:
                result = result.run_decompositions(**options)
            elif name == EXPORT:
                own = (
                    options
                    if self.is_whole
                    else {**options, "dynamic_shapes": None, "preserve_module_call_signature": ()}
                )
                result = pkgutil.resolve_name(name)(result, self.inputs, self.kwargs, **own)
            else:
                inputs = {"example_kwarg_inputs": self.kwargs} if self.kwargs else {"example_inputs": self.inputs}
                result = pkgutil.resolve_name(name)(result, **inputs, **{**options, "check_trace": False})
        self.captured = result
        return result


def _copy_of(tensor: Any) -> Any:
    return tensor if isinstance(tensor, torch.nn.Parameter) or 0 in tensor.stride() else tensor.detach().clone()


class Captured(Runnable):
    """Stands in for an artifact that cannot run here, so that at least the remedies are held to the original."""

    def __init__(self, model: TorchModel) -> None:
        self.runtime = "torch"
        self._model = model.module if model.captured is None else model.captured

    def load(self, reference: Reference) -> Run:
        module = self._model.module() if hasattr(self._model, "graph_signature") else self._model

        def run(case: Case) -> Any:
            outputs = reference.call(lambda args, kwargs: module(*args, **kwargs), case)
            return self.aligned(torch.utils._pytree.tree_leaves(outputs), reference)

        return run

    def check_is_fault(self, error: Exception) -> None:
        pass

    def precision(self) -> None:
        return None
