"""Traces `torch.export.export`, and the decomposition of the program that it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ... import _schema as schema
from ..._api.decorators import origins
from ..._conversion import jobs, registry
from ..._conversion.original import DECOMPOSE, EXPORT, Example, Original, example_of, note_example
from ..._conversion.replay import current_replay
from ..._experiments.fixes import offer
from ..._experiments.repeatable import is_verifying
from .. import Converter, Integration, toolkit
from ..toolkit import Function, Stage
from .capture import ModelCapture, record_failure
from .dimension_specs import AskedAxis, from_dynamic_shapes

_NAME = EXPORT
_POSITIONAL = ("mod", "args", "kwargs")


class _Capture(Converter):
    """Stands for the converter that a program has not reached, since its own capture failed."""

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        return graph.model()

    def _reason_not_to_run(self, artifact: Any, stages: Sequence[Stage]) -> str:
        return "the script stopped at torch.export.export, so what it does with the program could not be tried"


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
            calls = [(EXPORT, {name: value for name, value in given.items() if name not in _POSITIONAL})]
            axes = [each.as_declared() for each in capture.asked] if jobs.is_fixing() else []
            place = jobs.place_of_call(_NAME) if jobs.is_fixing() else None
            try:
                with span.explaining(lambda error: record_failure(capture.diagnose(error))):
                    program = export(*args, **kwargs)
            except Exception as error:
                if jobs.is_fixing() and current_replay.get() is None:
                    with toolkit.logging_own_errors("noting a capture for a fix"):
                        example = Example(
                            model, given["args"], given.get("kwargs") or {}, axes, capture=calls, place=place
                        )
                        job = jobs.Job(_Capture(), [Stage(EXPORT, {})], "exported", Original(model, example))
                        offer.note_raised(offer.add(job), error)
                raise
            with toolkit.logging_own_errors("checking the dimensions"):
                capture.warn_of_lost_dimensions()
            span.leads_to(program)
            if is_verifying() and current_replay.get() is None and program.example_inputs is not None:
                positional, named = program.example_inputs
                example = Example(model, positional, named, axes, capture=calls, place=place)
                earlier = example_of(model)
                note_example(program, earlier.on_inputs_of(example) if earlier and earlier.changed_by else example)
            return program


def _run_decompositions(run: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    with toolkit.tool_span("run_decompositions") as span, span.explaining(toolkit.fail_at_fx_node):
        decomposed = run(program, *args, **kwargs)
    registry.pass_on(program, decomposed)
    if (example := example_of(program)) and not example.is_outdated:
        options = dict(zip(["decomp_table"], args, strict=False)) | kwargs
        note_example(decomposed, replace(example, capture=[*example.capture, (DECOMPOSE, options)]))
    return decomposed


def _module(make: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    module = make(program, *args, **kwargs)
    registry.pass_on(program, module)
    return module
