"""Traces `torch.export.export`, and the decomposition of the program that it gives."""

from __future__ import annotations

from typing import Any

from ... import _schema as schema
from ..._api.decorators import origins
from ..._conversion import registry
from ..._conversion.original import Example, example_of, note_example
from ..._conversion.replay import current_replay
from ..._experiments.repeatable import is_verifying
from .. import Integration, toolkit
from ..toolkit import Function
from .capture import ModelCapture, record_failure
from .dimension_specs import AskedAxis, from_dynamic_shapes

_NAME = "torch.export.export"
_POSITIONAL = ("mod", "args", "kwargs")


class ExportHooks(Integration):
    """Records each export as a span."""

    def install(self) -> None:
        self.wrap("torch.export:export", _export)
        self.wrap("torch.export:ExportedProgram.run_decompositions", _run_decompositions)
        with self.part("which conversion a program's module belongs to"):
            self.wrap("torch.export:ExportedProgram.module", _module)

    def explain_uncaught(self, error: Exception) -> None:
        from .graph_runs import fail_at_running_node

        fail_at_running_node(error)


def _export(export: Function, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(_POSITIONAL, args, strict=False)) | kwargs
    model = given.get("mod")
    attributes = {"model": type(model).__name__, "strict": bool(given.get("strict"))}
    if ModelCapture.current() is not None:
        # The exporter around this call knows the user's names, and whether it will try again.
        with toolkit.tool_span(_NAME, **attributes):
            return export(*args, **kwargs)

    def read_axes() -> list[AskedAxis]:
        return from_dynamic_shapes(model, given["args"], given.get("kwargs") or {}, given.get("dynamic_shapes") or {})

    with toolkit.conversion_span(_NAME, type(model).__name__, model, **attributes) as span, origins(model=model):
        if not span:
            return export(*args, **kwargs)
        with ModelCapture(model, read_axes) as capture:
            span.set_list(schema.DYNAMIC_SHAPES, (each.label for each in capture.asked))
            capture.start_watching()
            with span.explaining(lambda error: record_failure(capture.diagnose(error))):
                program = export(*args, **kwargs)
            with toolkit.logging_own_errors("checking the dimensions"):
                capture.warn_of_lost_dimensions()
            span.leads_to(program)
            if is_verifying() and current_replay.get() is None and program.example_inputs is not None:
                example = Example(model, *program.example_inputs)
                earlier = example_of(model)
                note_example(program, earlier.on_inputs_of(example) if earlier and earlier.changed_by else example)
            return program


def _run_decompositions(run: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    with toolkit.tool_span("run_decompositions") as span, span.explaining(toolkit.fail_at_fx_node):
        decomposed = run(program, *args, **kwargs)
    registry.pass_on(program, decomposed)
    return decomposed


def _module(make: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    module = make(program, *args, **kwargs)
    registry.pass_on(program, module)
    return module
