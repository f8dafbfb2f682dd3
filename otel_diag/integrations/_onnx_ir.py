"""Traces the passes of `onnx_ir`, and the rewrite rules of `onnxscript` that fire."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import _schema as schema
from .._guard import log_internal_error
from .._hooks.patches import Patch
from .._native import span, step
from . import Integration

_SUPPORTED = "onnx-ir 1.2 and onnxscript 0.7"


class PassHooks(Integration):
    """Records each run of a pass as a span."""

    supported = _SUPPORTED

    def install(self) -> None:
        self.wrap("onnx_ir.passes:PassBase.__call__", _run_pass)


def _run_pass(call: Callable[..., Any], ir_pass: Any, /, *args: Any, **kwargs: Any) -> Any:
    with span(type(ir_pass).__name__, kind=schema.KIND_PASS) as handle:
        result = call(ir_pass, *args, **kwargs)
        handle.set(modified=getattr(result, "modified", None))
        return result


class RewriteHooks(Integration):
    """Records each rewrite rule that fires as an event."""

    supported = _SUPPORTED

    def install(self) -> None:
        module = "onnxscript.rewriter"
        if not hasattr(self.require(module), "RewriteRule"):
            module = "onnxscript.rewriter.pattern"  # Not every release exports the class from the package.
        original = self.require(f"{module}:RewriteRule.try_rewrite")

        # Rules are tried ten thousand times in one export, which is too often for the layers of `wrap`.
        @functools.wraps(original)
        def try_rewrite(rule: Any, /, *args: Any, **kwargs: Any) -> Any:
            replacement = original(rule, *args, **kwargs)
            if replacement is not None and patch.is_active:
                node = args[2] if len(args) > 2 else kwargs.get("node")  # It follows the model and the graph.
                _record_firing(rule, node)
            return replacement

        patch = Patch(self.require(f"{module}:RewriteRule"), "try_rewrite", try_rewrite)
        self._patches.apply(patch)


@step(name="rewrite", skip=["return"])
def _fired(rule: str, op: object, node: object) -> None:
    """Does nothing itself. Its decorator records each call, with these arguments, as an event."""


def _record_firing(rule: Any, node: Any) -> None:
    try:
        # A rule without a name goes by the function that builds its replacement.
        replacement_pattern = getattr(rule, "_replacement_pattern", None)
        function = getattr(replacement_pattern, "_function", None)
        name = getattr(rule, "name", None) or getattr(function, "__qualname__", "unnamed")
        _fired(str(name), getattr(node, "op_type", None), getattr(node, "name", None))
    except Exception:
        log_internal_error("recording a rewrite rule")
