"""Traces onnx's checker, shape inference and version conversion, and follows a model through `load` and `save`."""

from __future__ import annotations

from typing import Any

from ..._conversion import registry
from ..._hooks.patches import Patch
from ..._source.tracebacks import is_called_by_a_tool, is_ours
from .. import Integration, toolkit
from ..toolkit import Function
from . import derived
from .driver import Driver
from .explaining import explain

_FUNCTIONS = (
    "onnx.checker:check_model",
    "onnx.shape_inference:infer_shapes",
    "onnx.shape_inference:infer_shapes_path",
    "onnx.version_converter:convert_version",
)


class OnnxHooks(Integration):
    """Records each of the program's calls as a span."""

    def install(self) -> None:
        for path in _FUNCTIONS:
            self.wrap(path, _hook(path.replace(":", ".")))


class FileHooks(Integration):
    """Follows a model through `onnx.load` and `onnx.save`."""

    def install(self) -> None:
        for name, hook in (("load", _load), ("save", _save)):
            path = f"onnx:{name}_model"
            function = self.require(path)
            # Several integrations ask for these hooks, and the program may have patched either name itself.
            if (
                function is self.require(f"onnx:{name}")
                and hasattr(function, "__code__")
                and not is_ours(function.__code__.co_filename)
            ):
                self.wrap(path, hook)
                # The short name must stay the same object, for the function to be pickled.
                self._patches.apply(Patch(self.require("onnx"), name, self.require(path)))


def _load(load: Function, /, *args: Any, **kwargs: Any) -> Any:
    proto = load(*args, **kwargs)
    derived.note_load(args[0] if args else kwargs.get("f"), proto)
    if not is_called_by_a_tool():
        registry.pass_on(args[0] if args else kwargs.get("f"), proto)
    return proto


def _save(save: Function, /, *args: Any, **kwargs: Any) -> None:
    given = dict(zip(("proto", "f"), args, strict=False)) | kwargs
    with toolkit.logging_own_errors("keeping a model"):
        derived.before_writing(given.get("f"))
    save(*args, **kwargs)
    registry.pass_on(given["proto"], given["f"])
    derived.note_save(given["proto"], given["f"])


def _hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # A tool may make such a call for each node, and recover from its errors. Its own hooks see any other.
        if is_called_by_a_tool():
            return original(*args, **kwargs)
        options = toolkit.arguments(original, args, kwargs)
        call = name, dict(options)
        model = options.pop("model" if "model" in options else "model_path", None)
        with (
            derived.step(
                original.__name__, [] if "check" in name else [model, *options.values()], call=call
            ) as results,
            toolkit.repeatable(Driver(), original.__name__, None if name.endswith("_path") else model, options),
            toolkit.tool_span(name) as span,
            span.explaining(lambda error: explain(error, model)),
        ):
            results.append(original(*args, **kwargs))
        return results[0]

    return around
