"""Traces OpenVINO: `convert_model` and `ovc`, the reading of an ONNX file, and the compiling of what those give."""

from __future__ import annotations

import io
import os
import sys
import weakref
from collections import deque
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, NamedTuple

from .. import Integration, toolkit
from ..toolkit import Function
from .errors import explain_onnx, explain_torch, friendly_names_in
from .torch_frontend import SUPPORTED, Translation, current_translation

_OVC = "openvino.tools.ovc"
_OPTIONS_WITH_FILES = ("--output_model", "--extension")


class _Source(NamedTuple):
    """What a model of OpenVINO was converted from."""

    translation: Translation
    onnx_file: str | None

    def explain(self, error: Exception) -> None:
        if self.onnx_file:
            explain_onnx(error, toolkit.load_onnx_model(self.onnx_file))
        else:
            explain_torch(error, self.translation)

    def has_node_among(self, names: list[str]) -> bool:
        if self.onnx_file and names:
            nodes = toolkit.load_onnx_model(self.onnx_file).nodes
            return any(name in names for node in nodes for name in (node.name, *node.output))
        return any(map(self.translation.nodes_behind, names))


# The path or the bytes of the ONNX model that is being converted.
_onnx_model: ContextVar[str | bytes | None] = ContextVar("otel_diag.openvino_onnx", default=None)
_source_of_model: weakref.WeakKeyDictionary[Any, _Source] = weakref.WeakKeyDictionary()
# This stands for any model that this process has not converted.
_FOREIGN = _Source(Translation(), None)
# Those of the latest models that were converted or read, for a failure whose stack does not show its model.
_recent_sources: deque[_Source] = deque(maxlen=8)
# The latest files that converted models were saved to, as their real paths.
_saved: deque[tuple[str, _Source]] = deque(maxlen=8)


class ConvertHooks(Integration):
    """Records each conversion with its stages."""

    supported = SUPPORTED

    def install(self) -> None:
        # `convert_model` has been imported under several names by now, and they all call this.
        self.wrap(f"{_OVC}.convert:_convert", _convert)
        with self.part("the stages"):
            self.wrap(f"{_OVC}.convert_impl:get_pytorch_decoder", toolkit.stage("capture"))
            self.wrap(f"{_OVC}.convert_impl:moc_pipeline", toolkit.stage("frontend", _explain))
            self.wrap(f"{_OVC}.convert_impl:moc_emit_ir", toolkit.stage("transformations", _explain))
        with self.part("the nodes"):
            self.wrap("openvino.frontend.frontend:FrontEnd.convert", _translate)
        with self.part("read_model and compile_model"):
            self.wrap("openvino:Core.read_model", _core_hook("read_model", model_position=1))
            self.wrap("openvino:Core.compile_model", _core_hook("compile_model", model_position=1))
            self.wrap("openvino:compile_model", _core_hook("compile_model", model_position=0))
        with self.part("which file a model is saved to"):
            self.wrap("openvino:save_model", _save)

    def explain_uncaught(self, error: Exception) -> None:
        """For a failure of inference, or of a model's `reshape`."""
        names = friendly_names_in(error) if "src/" in str(error) else []
        compiled_class = sys.modules["openvino"].CompiledModel
        held = toolkit.variables_in(error, "self") if names else ()
        compiled = next((each for each in held if isinstance(each, compiled_class)), None)
        sources = [_source_of_model.get(compiled, _FOREIGN)] if compiled is not None else _recent_sources
        fitting = [each for each in sources if each.has_node_among(names)]
        # The names are as common as `aten::add/Add`, so a model that we know nothing of may have them too.
        if len(fitting) == 1 and not any(each is _FOREIGN for each in sources):
            fitting[0].explain(error)


class CommandHooks(Integration):
    """Does the same for the command `ovc`."""

    supported = SUPPORTED

    def install(self) -> None:
        self.wrap(f"{self.imported}:_convert", _convert)
        with self.part("the errors that it prints"):
            self.wrap(f"{_OVC}.convert_impl:send_conversion_result", _note_result)


def _note_result(send: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The command prints its exception and swallows it. This is called while that exception is being handled."""
    error = sys.exc_info()[1]
    if args == ("fail",) and error is not None and current_translation.get() is not None:
        toolkit.current_span().fail(error, exception=error)
    return send(*args, **kwargs)


def _model_in_command() -> str:
    """The command has not parsed its arguments yet."""
    words = (word for before, word in pairwise(sys.argv) if before not in _OPTIONS_WITH_FILES)
    return next(filter(os.path.isfile, words), "ovc")


def _onnx_file(model: object) -> str | None:
    path = os.fsdecode(model) if isinstance(model, str | os.PathLike) else ""
    return os.path.abspath(path) if path.lower().endswith(".onnx") else None


def _convert(convert: Function, parser: Any, arguments: dict[str, Any], /, *args: Any, **kwargs: Any) -> Any:
    model = arguments.get("input_model") if arguments else _model_in_command()
    if isinstance(model, list | tuple) and model:
        model = model[0]  # The other files hold its weights.
    span = toolkit.conversion_span("openvino.convert_model", toolkit.model_name(model), model)
    if not span:
        return convert(parser, arguments, *args, **kwargs)
    source = _Source(Translation(), _onnx_file(model))
    token = current_translation.set(source.translation)
    onnx_token = _onnx_model.set(model.getvalue() if isinstance(model, io.BytesIO) else source.onnx_file)
    try:
        with span:
            result = convert(parser, arguments, *args, **kwargs)
    finally:
        _onnx_model.reset(onnx_token)
        current_translation.reset(token)
        source.translation.detach()
    if (converted := result[0]) is not None:
        span.leads_to(converted)
        _source_of_model[converted] = source
        _note_use_of(source)
        source.translation.tell_namesakes_apart(converted)
    return result


def _explain(error: Exception, convert_partially: Function | None = None) -> None:
    if onnx_model := _onnx_model.get():
        explain_onnx(error, toolkit.load_onnx_model(onnx_model), convert_partially)
    elif translation := current_translation.get():
        explain_torch(error, translation)


def _translate(convert: Function, frontend: Any, model: Any, /) -> Any:
    translation = current_translation.get()
    if translation is None:
        return convert(frontend, model)

    def explain(error: Exception) -> None:
        _explain(error, lambda: frontend.convert_partially(model))

    with toolkit.tool_span("translate") as span, span.explaining(explain):
        translation.is_running = True
        try:
            return convert(frontend, model)
        finally:
            translation.is_running = False
            translation.end_node()


def _note_use_of(source: _Source) -> None:
    is_same_file = source.onnx_file and any(each.onnx_file == source.onnx_file for each in _recent_sources)
    if not is_same_file and source not in _recent_sources:
        _recent_sources.appendleft(source)


def _save(save: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = save(*args, **kwargs)
    given = dict(zip(("model", "output_model"), args, strict=False)) | kwargs
    _saved.appendleft((os.path.realpath(given["output_model"]), _source_of_model.get(given["model"], _FOREIGN)))
    return result


def _source_of_file(model: object) -> _Source:
    path = os.path.realpath(model) if isinstance(model, str | os.PathLike) else None
    return next((source for file, source in _saved if file == path), _FOREIGN)


def _core_hook(name: str, model_position: int) -> Function:
    """A program that only runs a model calls these too, so they are recorded only for one that is being converted."""

    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        model = args[model_position] if len(args) > model_position else kwargs.get("model")
        if onnx_file := _onnx_file(model):
            source: _Source | None = _Source(Translation(), onnx_file)
        else:
            source = _source_of_model.get(model) if isinstance(model, sys.modules["openvino"].Model) else None
        if source is None:
            result = original(*args, **kwargs)
            saved = _source_of_file(model)
            _note_use_of(saved)
            if saved is not _FOREIGN:
                _source_of_model[result] = saved
            return result
        if onnx_file:
            _note_use_of(source)
        with toolkit.conversion_span(name, toolkit.model_name(model), model) as span, span.explaining(source.explain):
            span.leads_to(model)
            result = original(*args, **kwargs)
        if name == "read_model":
            span.leads_to(result)
        _source_of_model[result] = source
        return result

    return around
