"""The graph that was captured from a torch model: as something to cut, and as a suspect itself."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

import torch

from ..._conversion.original import Original
from ..._conversion.sources.torch_source import TorchSource
from ..._graph.cuts import CuttableGraph
from ..._graph.torchscript_cuts import TorchScriptGraph
from ..._hooks.patches import Patches
from ..._values.leaves import leaves_of
from . import capture_faults
from .cut_trial import error_between
from .inputs import Case
from .judge import Judge, Outcome
from .results import CaptureCheck, LineFault
from .runnable import in_order_of
from .torch_reference import TorchReference, tensors_among
from .torch_values import first_line_left_out


class CapturedGraph:
    """A trace is made again, since no converter keeps its own as it was."""

    def __init__(self, reference: TorchReference, original: Original | None = None) -> None:
        self._reference = reference
        self._original = original or reference.original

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
        if self._captured is reference.model or case.is_later_call:
            return CaptureCheck()
        try:
            has_raised, differs = False, self.differs(outcome)
        except Exception:
            has_raised = differs = True
        reference.reset()
        if not differs:
            return CaptureCheck()
        example = self._original.example
        if example and example.changed_by and not has_raised:
            return CaptureCheck(True, step=example.changed_by)
        lines = self._lines(judge, case) or ([] if has_raised else self._line_left_out(case, outcome.tolerance.share))
        return CaptureCheck(bool(lines) or not has_raised, lines)

    @cached_property
    def _graph_as_module(self) -> Any:
        """An exported program's guards would refuse a size that the converted model is given all the same."""
        has_guards = "check_guards" in inspect.signature(self._captured.module).parameters
        return self._captured.module(**({"check_guards": False} if has_guards else {}))

    def _run_graph(self, case: Case) -> Any:
        if isinstance(self._captured, torch.jit.ScriptModule):
            _ = self._captured.inlined_graph  # After a run without optimisations, torch would inline only one level.
        with torch.no_grad(), torch.jit.optimized_execution(False):
            if isinstance(self._captured, torch.jit.ScriptModule):
                return self._captured(*self._reference.tensors_for(case))
            return self._reference.call(lambda args, kwargs: self._graph_as_module(*args, **kwargs), case)

    def differs(self, outcome: Outcome) -> bool:
        assert outcome.failed is not None
        case, expected = outcome.failed
        outputs = in_order_of(self._reference, leaves_of(torch.utils._pytree.tree_leaves(self._run_graph(case))), None)
        return error_between(expected, outputs, outcome.tolerance) > outcome.tolerance.share

    def _line_left_out(self, case: Case, share: float) -> list[LineFault]:
        reference = self._reference
        try:
            run_model = partial(
                reference.call, lambda args, kwargs: tensors_among(reference.model(*args, **kwargs)), case
            )
            fault = first_line_left_out(run_model, partial(self._run_graph, case), share)
        except Exception:
            return []  # Some ops do not run in a mode, such as `torch.cond`.
        finally:
            reference.reset()
        return [fault] if fault else []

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
