"""Repeats a call of onnx's checker, shape inference or version converter on a part of the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter
from ..toolkit import Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

_MODULES = {"check_model": "checker", "infer_shapes": "shape_inference", "convert_version": "version_converter"}


class Driver(BuiltInConverter):
    name = "onnx"
    _gives_onnx = True
    _has_later_stages = False

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import onnx

        name, options = stages[-1]
        return getattr(getattr(onnx, _MODULES[name]), name)(graph.model(), **options)

    def script(self, script: Script) -> list[str]:
        stages = [stage for stage in script.stages if stage.name in _MODULES]
        return [script.call(f"onnx.{_MODULES[stage.name]}.{stage.name}", stage, "model") for stage in stages]
