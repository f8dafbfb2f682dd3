"""Traces onnx's checker, shape inference and version conversion."""

from __future__ import annotations

import sys
from typing import Any

from ..._conversion.spans import tool_span
from ..._hooks.wrappers import Function
from ..._source.locations import owner_of
from ..._source.tracebacks import is_ours
from .. import Integration
from .errors import explain

_FUNCTIONS = (
    "onnx.checker:check_model",
    "onnx.shape_inference:infer_shapes",
    "onnx.shape_inference:infer_shapes_path",
    "onnx.version_converter:convert_version",
)


class OnnxHooks(Integration):
    """Records each of the program's calls as a span."""

    supported = "onnx 1.17 to 1.24"

    def install(self) -> None:
        for path in _FUNCTIONS:
            self.wrap(path, _hook(path.replace(":", ".")))


def _hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # A tool may make such a call for each node, and recover from its errors. Its own hooks see any other.
        if _is_called_by_a_tool():
            return original(*args, **kwargs)
        model = args[0] if args else kwargs.get("model", kwargs.get("model_path"))
        with tool_span(name) as span, span.explaining(lambda error: explain(error, model)):
            return original(*args, **kwargs)

    return around


def _is_called_by_a_tool() -> bool:
    frame = sys._getframe()
    while is_ours(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    return owner_of(frame.f_code.co_filename) == "tool"
