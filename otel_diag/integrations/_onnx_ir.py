"""The passes of `onnx_ir`, and the rewrite rules of `onnxscript` that fire."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._native import span, step
from . import Integration

_SUPPORTED = "onnx-ir 1.2 and onnxscript 0.7"


class Passes(Integration):
    supported = _SUPPORTED

    def install(self) -> None:
        self.wrap("onnx_ir.passes:PassBase.__call__", _run_pass)


def _run_pass(call: Callable[..., Any], ir_pass: Any, /, *args: Any, **kwargs: Any) -> Any:
    with span(type(ir_pass).__name__, kind="pass") as handle:
        result = call(ir_pass, *args, **kwargs)
        handle.set(modified=getattr(result, "modified", None))
        return result


class Rules(Integration):
    supported = _SUPPORTED

    def install(self) -> None:
        module = "onnxscript.rewriter" + (
            "" if hasattr(self.require("onnxscript.rewriter"), "RewriteRule") else ".pattern"
        )
        self.wrap(f"{module}:RewriteRule.try_rewrite", _try_rule)


@step(name="rewrite", skip=["return"])
def _fired(rule: str, op: object, node: object) -> None:
    """Only the rules that fire are recorded: they are tried thousands of times."""


def _try_rule(attempt: Callable[..., Any], rule: Any, /, *args: Any, **kwargs: Any) -> Any:
    replacement = attempt(rule, *args, **kwargs)
    if replacement is not None:
        node = args[2] if len(args) > 2 else kwargs.get("node")
        _fired(_rule_name(rule), getattr(node, "op_type", None), getattr(node, "name", None))
    return replacement


def _rule_name(rule: Any) -> str:
    function = getattr(getattr(rule, "_replacement_pattern", None), "_function", None)
    return str(getattr(rule, "name", None) or getattr(function, "__qualname__", "unnamed"))
