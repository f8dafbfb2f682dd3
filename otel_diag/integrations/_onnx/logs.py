"""Turns the problems that the ONNX tools log and survive into findings, where they bear on the model."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..._conversion.onnx_export import describe_ir_node
from ..._conversion.spans import NUMERIC_MISMATCH, finding_span
from ..._graph.onnx_graph import is_ir_node
from ..._hooks.patches import Patch
from ..._source.headline import one_line
from ..._values.printing import printed
from .. import Integration, toolkit
from .errors import op_named_in
from .explaining import explain

_MAX_NODES = 20
# From this absolute difference on, torch logs one for an output.
_LARGE_DIFFERENCE = 5e-3
# An output near zero has a large relative difference even from rounding, which stays below this.
_ROUNDING = 1e-5


class Logged(NamedTuple):
    """One call of a logger's `warning`."""

    text: str
    error: BaseException | None
    variables: Mapping[str, Any]  # Those of the function that logged it.


def _warn(logged: Logged) -> None:
    """At the node that the tool was at, or else at those whose op its error names."""
    reason = printed(logged.error) if logged.error else ""
    # A message from C++ begins with its own file and the assertion that failed.
    text = ": ".join(filter(None, (logged.text.rstrip(". "), one_line(reason.rpartition("` failed: ")[2]))))
    if is_ir_node(logged.variables.get("node")):
        nodes = [logged.variables["node"]]
    else:
        op = op_named_in(reason)
        model = logged.variables.get("model")
        nodes = [node for node in model.graph.all_nodes() if node.op_type == op] if op and model else []
    for node in nodes[:_MAX_NODES]:
        with finding_span(describe_ir_node(node)) as span:
            span.warn(text)
    if not nodes:
        toolkit.current_span().warn(text)


def _warn_of_opset(logged: Logged) -> None:
    version = logged.variables["model"].opset_imports.get("")
    _warn(logged._replace(text=f"{logged.text.rstrip('.')}, and stays at opset {version}"))


def _fail_check(logged: Logged) -> None:
    proto = logged.variables["onnx_program"].model_proto
    if logged.error is None or not explain(logged.error, proto):
        toolkit.current_span().fail(logged.error or logged.text, exception=logged.error)


def _fail_comparison(logged: Logged) -> None:
    result = logged.variables["verification_result"]
    # torch may log two differences for one output, which are one failure.
    if "relative" in logged.text and result.max_abs_diff >= _LARGE_DIFFERENCE:
        return
    if result.max_abs_diff < _ROUNDING:
        toolkit.current_span().log("info", logged.text)
        return
    differences = f"{result.max_abs_diff:.3g} absolute and {result.max_rel_diff:.3g} relative"
    with toolkit.tool_span("compare outputs") as span:
        span.fail_without_stack(f"verify=True: output {result.name} differs by up to {differences}", NUMERIC_MISMATCH)


# For each module, how to take the messages that begin with these words. Any other is about the tool, not the model.
_FINDINGS: dict[str, dict[str, Callable[[Logged], None]]] = {
    "torch.onnx._internal.exporter._core": {
        "Conversion successful but the ONNX model fails": _fail_check,
        "Output '%s' has a large": _fail_comparison,
    },
    "onnxscript.version_converter": {
        "Failed to convert the model": _warn_of_opset,
        "The model version conversion is not supported by the onnxscript version converter and fallback is disabled": (
            _warn_of_opset
        ),
    },
    "onnxscript.version_converter._version_converter": {"Skipping version conversion": _warn},
    "onnxscript._framework_apis.torch_2_6": {"Conversion to opset < 18": _warn_of_opset},
    "onnxscript.optimizer._constant_folding": {
        "Evaluation failed": _warn,
        "External data for value": _warn,
        "[Constant folder] Cannot merge shapes": _warn,
    },
    "onnx_ir.passes.common.shape_inference": {"Shape inference failed": _warn},
}


class LogHooks(Integration):
    """Listens to the logger of one module.

    A handler would change where the program's messages go, and a filter would miss those that it has silenced.
    """

    def install(self) -> None:
        logger = self.require(f"{self.imported}:logger")
        findings = _FINDINGS[self.imported]
        original = logger.warning

        def warning(msg: object, *args: object, stacklevel: int = 1, **kwargs: Any) -> None:
            with toolkit.logging_own_errors("reading a tool's warning"):
                record = next((each for words, each in findings.items() if str(msg).startswith(words)), None)
                if record and patch.is_active and toolkit.current_span():
                    record(Logged(_text_of(msg, args), _error_in(args, kwargs), sys._getframe(1).f_locals))
            original(msg, *args, stacklevel=stacklevel + 1, **kwargs)

        patch = Patch(logger, "warning", warning)
        self._patches.apply(patch)


def _text_of(template: object, args: tuple[object, ...]) -> str:
    try:
        return str(template) % args
    except TypeError:
        return str(template).replace(": %s", "")  # One of the messages has a place for an argument that it lacks.


def _error_in(args: tuple[object, ...], kwargs: dict[str, Any]) -> BaseException | None:
    """The exception that goes with a message, unless its text is in the message already."""
    error = kwargs.get("exc_info")
    return error if isinstance(error, BaseException) and error not in args else None
