"""Traces OpenVINO: `convert_model` and `ovc`, the reading of an ONNX file, and the compiling of what those give."""

from __future__ import annotations

import io
import os
import sys
from itertools import pairwise
from typing import Any

from .. import Integration, toolkit
from .._loading.converter_hooks import run_hook
from ..toolkit import Function
from . import verification
from .driver import Driver
from .explaining import explain_onnx, explain_torch
from .torch_frontend import Translation

_OVC = "openvino.tools.ovc"
_OPTIONS_WITH_FILES = ("--output_model", "--extension")


class ConvertHooks(Driver):
    """Records each conversion with its stages."""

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
            self.wrap("openvino:Core.read_model", _core_hook("read_model"))
            self.wrap("openvino:Core.compile_model", _core_hook("compile_model"))
            self.wrap("openvino:compile_model", _core_hook("compile_model"))
        with self.part("which file a model is saved to"):
            self.wrap("openvino:save_model", _save)
        with self.part("which model a request runs"):
            self.wrap("openvino:CompiledModel.create_infer_request", _create_request)
            self.wrap("openvino:AsyncInferQueue.__init__", _create_queue)
            self.wrap("openvino:InferRequest.infer", run_hook(self.explain_uncaught, "InferRequest.infer", False))
            if toolkit.is_verifying():
                self.wrap("openvino:InferRequest.infer", verification.infer)

    def explain_uncaught(self, error: Exception) -> None:
        """Explains a failure of inference, or of a model's `reshape`."""
        for objects in toolkit.objects_in_failed_calls(error) if "src/" in str(error) else ():
            models = [each for each in objects if _is_model(each)] or list(filter(_is_model_file, objects))
            if translations := set(map(Translation.of, models)):
                # Names such as `aten::add/Add` fit most models, so a line with several models says nothing.
                if len(translations) == 1 and (translation := translations.pop()):
                    _explain_in(translation, error)
                return


def _is_model(value: object) -> bool:
    is_openvinos = type(value).__module__.startswith("openvino.")
    return is_openvinos and type(value).__name__ in ("Model", "CompiledModel", "InferRequest", "AsyncInferQueue")


def _is_model_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and os.fsdecode(value).endswith((".xml", ".onnx"))


def _create_request(create: Function, compiled: Any, /) -> Any:
    request = create(compiled)
    toolkit.pass_on(compiled, request)
    verification.pass_on(compiled, request)
    return request


def _create_queue(create: Function, queue: Any, /, *args: Any, **kwargs: Any) -> None:
    create(queue, *args, **kwargs)
    toolkit.pass_on(args[0] if args else kwargs.get("model"), queue)


class CommandHooks(Integration):
    """Does the same for the command `ovc`."""

    def install(self) -> None:
        self.wrap(f"{self.imported}:_convert", _convert)
        with self.part("the errors that it prints"):
            self.wrap(f"{_OVC}.convert_impl:send_conversion_result", _note_result)


def _note_result(send: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The command prints its exception and swallows it. This is called while that exception is being handled."""
    error = sys.exc_info()[1]
    if args == ("fail",) and error is not None and Translation.current() is not None:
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
    translation = Translation(_onnx_file(model), model.getvalue() if isinstance(model, io.BytesIO) else None)
    options = {name: value for name, value in (arguments or {}).items() if name != "input_model"}
    example = options.pop("example_input", None)
    inputs = (
        ()
        if example is None or isinstance(example, dict)
        else example
        if isinstance(example, list | tuple)
        else [example]
    )
    keywords = example if isinstance(example, dict) else {}
    source = translation.onnx_content or model
    with (
        toolkit.repeatable(Driver(), "convert_model", source, options, inputs, kwargs=keywords, is_traced=True) as call,
        toolkit.conversion_span("openvino.convert_model", toolkit.model_name(model), model, translation) as span,
    ):
        result = convert(parser, arguments, *args, **kwargs)
    if (converted := result[0]) is not None:
        span.leads_to(converted)
        verification.verify_converted(call, span, converted, has_declared_shapes=bool(options.get("input")))
    return result


def _explain(error: Exception, convert_partially: Function | None = None) -> None:
    if translation := Translation.current():
        _explain_in(translation, error, convert_partially)


def _explain_in(translation: Translation, error: Exception, convert_partially: Function | None = None) -> None:
    if onnx_model := translation.onnx_file or translation.onnx_content:
        explain_onnx(error, toolkit.load_onnx_model(onnx_model), convert_partially)
    else:
        explain_torch(error, translation)


def _translate(convert: Function, frontend: Any, model: Any, /) -> Any:
    translation = Translation.current()
    if translation is None:
        return convert(frontend, model)

    def explain(error: Exception) -> None:
        _explain(error, lambda: frontend.convert_partially(model))

    with toolkit.tool_span("translate") as span, span.explaining(explain):
        translation.is_in_frontend = True
        try:
            return convert(frontend, model)
        finally:
            translation.is_in_frontend = False
            translation.end_node()


def _save(save: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = save(*args, **kwargs)
    given = dict(zip(("model", "output_model"), args, strict=False)) | kwargs
    toolkit.pass_on(given["model"], given["output_model"])
    verification.verify_saved(given["model"], given["output_model"])
    return result


def _core_hook(name: str) -> Function:
    """A program that only runs a model calls these too, so they are recorded only for one that is being converted."""

    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        options = toolkit.arguments(original, args, kwargs)
        options.pop("self", None)
        model = options.pop("model", None)
        new = Translation(onnx_file) if (onnx_file := _onnx_file(model)) else None
        translation = new or (Translation.of(model) if _is_model(model) or _is_model_file(model) else None)
        if translation is None:
            result = original(*args, **kwargs)
            toolkit.pass_on(model, result)
            return result
        with (
            toolkit.repeatable(Driver(), name, model, options) as call,
            toolkit.conversion_span(name, toolkit.model_name(model), model, new) as span,
            span.explaining(lambda error: _explain_in(translation, error)),
        ):
            span.leads_to(model)
            result = original(*args, **kwargs)
        span.leads_to(result)
        verification.note_loaded(call, span, model, result, is_new=new is not None)
        return result

    return around
