"""Repeats ExecuTorch's stages on a part of the model, and runs the result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter
from ..toolkit import Fault, Remedy, Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

_FIRST_STAGES = ("to_edge", "to_edge_transform_and_lower")
_PARTS = ("partitioner", "transform_passes", "passes")


class Driver(BuiltInConverter):
    name = "executorch"
    _runtime = "ExecuTorch"

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        from executorch import exir

        result = graph.model()
        for name, options in self.stages_for_script(stages):
            result = (
                getattr(exir, name)(result, **options) if name in _FIRST_STAGES else getattr(result, name)(**options)
            )
        return result

    def run(self, artifact: Any, inputs: Any) -> Any:
        return self._load(artifact)(inputs, {})

    def _load(self, artifact: Any) -> Callable[[Any, Any], Any]:
        import torch
        from executorch.runtime import Runtime

        with suppress(ImportError):
            import executorch.kernels.quantized  # noqa: F401

        program = Runtime.get().load_program(artifact.buffer)
        method = program.load_method(_first_method(artifact))
        return lambda *inputs: (program, method.execute(torch.utils._pytree.tree_leaves(inputs)))[1]

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        return SimpleNamespace(buffer=artifact.buffer, _execution_programs=[_first_method(artifact)])

    def _reason_not_to_run(self, artifact: Any, stages: Sequence[Stage]) -> str:
        plans = artifact.executorch_program.execution_plan
        if backends := {each.id for plan in plans for each in plan.delegates} - {"XnnpackBackend"}:
            return f"it needs {', '.join(sorted(backends))}, which does not run here"
        return "its weights are in a file of their own" if getattr(artifact, "_tensor_data", None) else ""

    def switches(self, stages: Sequence[Stage]) -> Sequence[str]:
        parts = (each for stage in stages for name in _PARTS for each in _listed(stage.options.get(name)))
        return list(dict.fromkeys(map(_name_of, parts)))

    def switch_off(self, stages: Sequence[Stage], names: Sequence[str]) -> Sequence[Stage]:
        changed = []
        for name, options in self.stages_for_script(stages):
            if name != "to_backend":
                parts = {key: _listed(options[key]) for key in _PARTS if key in options}
                kept = {key: [each for each in listed if _name_of(each) not in names] for key, listed in parts.items()}
                changed.append(Stage(name, {**options, **kept}))
            elif _name_of(options["partitioner"]) not in names:
                changed.append(Stage(name, options))
        return changed

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from .remedies import remedies

        return [
            each for name, options in finding.stages for each in remedies(name, _listed(options.get("partitioner")))
        ]

    def _completed(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        return stages if stages[-1].name == "to_executorch" else [*stages, Stage("to_executorch", {})]

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        """A cut is one method, so an option that is given for each method is that of the first."""
        return [
            Stage(
                each.name,
                {name: _for_first_method(value) for name, value in each.without("constant_methods").options.items()},
            )
            for each in stages
        ]

    def script(self, script: Script) -> list[str]:
        script.imports.add("executorch.exir")
        lines = []
        for stage in script.stages:
            if stage.name in _FIRST_STAGES:
                lines.append(f"edge = {script.call(f'executorch.exir.{stage.name}', stage, 'model')}")
            elif stage.name in ("transform", "to_backend", "to_executorch"):
                lines.append(f"edge = {script.call(f'edge.{stage.name}', stage)}")
        if script.runs:
            script.imports.add("executorch.runtime")
            lines.append("program = executorch.runtime.Runtime.get().load_program(edge.buffer)")
            lines.append('program.load_method("forward").execute(list(run_args))')
        return lines


def _first_method(manager: Any) -> str:
    return str(next(iter(manager._execution_programs)))


def _for_first_method(value: Any) -> Any:
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _listed(value: Any) -> list[Any]:
    value = _for_first_method(value)
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _name_of(part: Any) -> str:
    return str(getattr(part, "__name__", type(part).__name__))
