"""The graph that was captured from a torch model: as something to cut, and as a suspect itself."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import torch

from ..._conversion.sources.torch_source import TorchSource
from ..._graph.cuts import CuttableGraph
from ..._graph.torchscript_cuts import TorchScriptGraph
from ..._hooks.patches import Patches
from . import capture_faults
from .inputs import Case
from .judge import Judge, Outcome
from .measure import measure
from .reference import as_array
from .results import CaptureCheck, LineFault
from .runnable import in_order_of, leaves_of
from .torch_reference import TorchReference


class CapturedGraph:
    """A trace is made again, since no converter keeps its own as it was."""

    def __init__(self, reference: TorchReference) -> None:
        self._reference = reference
        self._original = reference.original

    def _trace(self) -> Any:
        reference = self._reference
        try:
            with torch.no_grad(), self._as_in_export():
                tensors = tuple(reference.tensors_for(reference.example))
                return torch.jit.trace(reference.as_function(), tensors, check_trace=False, strict=False)
        finally:
            reference.reset()

    def _export(self) -> Any:
        reference = self._reference
        with self._as_in_export():
            return reference.call(partial(torch.export.export, reference.model), reference.example)

    @contextmanager
    def _as_in_export(self) -> Iterator[None]:
        """A model may ask whether it is being exported to ONNX."""
        patches = Patches()
        if self._original.onnx_inputs is not None:
            patches.wrap(torch.onnx, "is_in_onnx_export", lambda _: True)
        try:
            yield
        finally:
            patches.undo()

    @cached_property
    def _captured(self) -> Any:
        program = self._original.program
        return program if program is not None else self._trace() if self._original.is_traced else self._export()

    def cuttable(self, case: Case, form: str) -> CuttableGraph:
        reference, captured = self._reference, self._captured
        graph: CuttableGraph
        if isinstance(captured, torch.jit.ScriptModule):
            positions = [at for at, value in enumerate(reference.example.values) if hasattr(value, "shape")]
            axes = [{each.axis: each.name for each in reference.axes if each.input == at} for at in positions]
            graph = TorchScriptGraph(captured, reference.tensors_for(reference.example), axes, form)
        else:
            source = TorchSource()
            source.form = form
            if hasattr(captured, "graph_signature"):
                source.note_program(captured)
            else:
                source.note_dynamo_graph(captured, reference.original.example.args)  # type: ignore[union-attr]
            graph = source.graph(None)
        graph.feed([each for each in reference.tensors_for(case) if not isinstance(each, torch.nn.Parameter)])
        return graph

    def check(self, judge: Judge, outcome: Outcome) -> CaptureCheck:
        """Whether the graph itself fails on the input on which the artifact did, and at which lines."""
        assert outcome.failed is not None
        reference, case = self._reference, outcome.failed.case
        if outcome.has_lost_state:
            lines = list(capture_faults.lost_state(reference, [reference.example, case], judge.differ))
            return CaptureCheck(True, lines)
        if self._captured is reference.model or case.label.startswith("call "):
            return CaptureCheck()
        try:
            has_raised, differs = False, self._differs(outcome)
        except Exception:
            has_raised = differs = True
        reference.reset()
        if not differs:
            return CaptureCheck()
        example = self._original.example
        if example and example.changed_by and not has_raised:
            return CaptureCheck(True, step=example.changed_by)
        lines = self._lines(judge, case)
        return CaptureCheck(bool(lines) or not has_raised, lines)

    def _differs(self, outcome: Outcome) -> bool:
        assert outcome.failed is not None
        reference, captured, (case, expected) = self._reference, self._captured, outcome.failed
        with torch.no_grad():
            if isinstance(captured, torch.jit.ScriptModule):
                outputs = captured(*reference.tensors_for(case))
                expected = [each for each, is_tensor in zip(expected, reference.is_tensor, strict=True) if is_tensor]
            else:
                options = (
                    {"check_guards": False} if "check_guards" in inspect.signature(captured.module).parameters else {}
                )
                outputs = reference.call(lambda args, kwargs: captured.module(**options)(*args, **kwargs), case)
                outputs = in_order_of(reference, list(leaves_of(torch.utils._pytree.tree_leaves(outputs))), None)
        pairs = zip(expected, map(as_array, outputs), strict=False)
        errors = (
            measure("", *pair, outcome.tolerance.precision)
            for pair in pairs
            if pair[0] is not None and pair[1] is not None
        )
        return any(map(outcome.tolerance.is_exceeded_by, errors))

    def _lines(self, judge: Judge, case: Case) -> list[LineFault]:
        reference, original = self._reference, self._original
        has_other_sizes = any(
            getattr(new, "shape", None) != getattr(old, "shape", None)
            for new, old in zip(case.values, reference.example.values, strict=True)
        )
        if original.fixed_axes and has_other_sizes:
            return [LineFault(origin, message) for message, origin in original.fixed_axes if origin.source]
        with suppress(Exception):
            if lines := capture_faults.baked_lines(reference, case, judge.differ):
                return lines
        capture = self._trace if original.is_traced else self._export
        return capture_faults.forks_in_control_flow(reference, case, capture)
