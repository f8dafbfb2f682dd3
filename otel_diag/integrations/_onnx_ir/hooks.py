"""Traces the passes of `onnx_ir`, and the rewrite rules of `onnxscript` that fire."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ... import _schema as schema
from ..._base.guard import log_internal_error
from ..._conversion.onnx_export import OnnxExport, describe_ir_node, origin_of_ir_node
from ..._conversion.spans import finding_span
from ..._graph.onnx_graph import fx_node_in_metadata, is_ir_node
from ..._hooks.patches import Patch
from ..._record.callsite import Callsite
from ..._tracing.api import innermost_open_span
from ..._values import Attributes
from .. import Integration, toolkit

_REWRITE = Callsite("rewrite", {schema.KIND: schema.KIND_STEP})


class PassHooks(Integration):
    """Records each run of a pass as a span."""

    def install(self) -> None:
        self.wrap("onnx_ir.passes:PassBase.__call__", _run_pass)


def _run_pass(call: Callable[..., Any], ir_pass: Any, /, *args: Any, **kwargs: Any) -> Any:
    with toolkit.tool_span(type(ir_pass).__name__) as span, span.explaining(_fail_at_node):
        result = call(ir_pass, *args, **kwargs)
        span.set(modified=getattr(result, "modified", None))
        return result


def _fail_at_node(error: BaseException) -> None:
    """Records an exception as the failure of the node that the pass was at, if the stack shows one."""
    if (node := next(filter(is_ir_node, toolkit.variables_in(error, "node")), None)) is not None:
        with finding_span(describe_ir_node(node)) as span:
            span.fail(error, exception=error)


class RewriteHooks(Integration):
    """Records each rewrite rule that fires as an event."""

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
                _record_firing(rule, node, replacement)
            return replacement

        patch = Patch(self.require(f"{module}:RewriteRule"), "try_rewrite", try_rewrite)
        self._patches.apply(patch)


def _record_firing(rule: Any, node: Any, replacement: Any) -> None:
    try:
        if (span := innermost_open_span()) is None:
            return
        # These are names, and no values of the program's, so they are recorded whatever OTEL_DIAG_CAPTURE says.
        origin = origin_of_ir_node(node)
        if (export := OnnxExport.current()) is not None:
            _note_origins(export, replacement)
        if export is not None and export.original is not None:
            export.original.rewrites.setdefault(fx_node_in_metadata(node.metadata_props)[0], []).append(_name_of(rule))
        facts = {
            schema.ARGUMENT_PREFIX + "rule": _name_of(rule),
            schema.ARGUMENT_PREFIX + "op": node.op_type,
            schema.ARGUMENT_PREFIX + "node": node.name,
            schema.SOURCE: origin.source,
            schema.MODULE: origin.module,
        }
        attributes: Attributes = {key: span.recorder.capture.name(fact) for key, fact in facts.items() if fact}
        span.start_step(_REWRITE, [], attributes).finish(None)
    except Exception:
        log_internal_error("recording a rewrite rule")


def _note_origins(export: OnnxExport, replacement: Any) -> None:
    """A convolution that has taken in a batch norm still comes from the line of the convolution."""
    replaced = getattr(getattr(replacement, "match", None), "nodes", ())
    for new in getattr(replacement, "new_nodes", ()):
        if len(same_op := [each for each in replaced if each.op_type == new.op_type]) == 1:
            export.fused_origins[new] = origin_of_ir_node(same_op[0])


def _name_of(rule: Any) -> str:
    """A rule without a name of its own goes by the variable that holds it, since many share one function."""
    if name := getattr(rule, "name", None):
        return str(name)
    # The copies that are made for commutative ops keep their original's replacement.
    replacement = getattr(rule, "_replacement_pattern", None)
    function = getattr(replacement, "_function", None)
    variables = list(getattr(function, "__globals__", {}).items())
    names = (name for name, each in variables if type(each) is type(rule) and each._replacement_pattern is replacement)
    return str(next(names, None) or getattr(function, "__qualname__", "unnamed"))
