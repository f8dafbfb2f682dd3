"""Leads an exception in the code that torch generates for an FX graph, as in calibration, back to the model's line."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ..._conversion.spans import finding_span
from ..._graph import fx
from ..._source.locations import short_path
from ..._source.tracebacks import entries_of
from ..._values.tensors import describer_for
from ..toolkit import ModelNode

_GENERATED_FILE = "<eval_with_key>"
_SCALAR_OF_QUANTIZER = "_tensor_constant_"  # It names so the tensors that it makes of an op's plain numbers.
_ASSIGNED_NAME = re.compile(r"\s*(\w+)(?: ?:.*?)? = ")


def fail_at_running_node(error: Exception) -> None:
    running = _running_node(error)
    if running is None:
        return
    fx_node, variables = running
    values = {each: variables.get(each.name) for each in fx_node.all_input_nodes}
    changed = [each for each, value in values.items() if _has_other_dtype(each, value)]
    if culprit := next(_with_float_constant(changed), None):
        node = _describe(culprit)
        failed = _describe(_in_model(fx_node))
        place = short_path(failed.origin.source or "")
        remark = f"it gave integers, but one of its constants has been made a float, so {failed.op} fails at {place}"
        node = node._replace(remarks=[remark, "the node is inferred from the dtypes in the graph"])
    elif _in_model(fx_node).meta.get("stack_trace"):
        remarks = [f"{_in_model(each).name} was {_captured_dtype(each)} when it was captured" for each in changed]
        node = _describe(_in_model(fx_node))._replace(input_types=list(_descriptions(values)), remarks=remarks)
    else:
        return
    with finding_span(node) as span:
        span.fail(error, exception=error)


def _describe(fx_node: Any) -> ModelNode:
    return fx.graph_of(fx_node.graph).node_for(fx_node).detailed()


def _running_node(error: Exception) -> tuple[Any, Mapping[str, Any]] | None:
    """The node of the innermost graph, with the variables of its code if those are still known."""
    found = None
    for entry in entries_of(error):
        variables = entry.tb_frame.f_locals
        if entry.tb_frame.f_code.co_filename.startswith(_GENERATED_FILE):
            found = _node_on_line(variables.get("self"), entry.tb_lineno), variables
        elif entry.tb_next is None and (dropped := variables.get("topmost_framesummary")):
            # If the generated code itself has raised, torch prints its line and drops its frame.
            found = _node_on_line(variables.get("obj"), dropped.lineno), {}
    return found if found and found[0] is not None else None


def _node_on_line(module: Any, line: int) -> Any:
    if not isinstance(module, sys.modules["torch.fx"].GraphModule):
        return None
    assigned = _ASSIGNED_NAME.match("".join(module.code.splitlines()[line - 1 : line]))
    return next((node for node in module.graph.nodes if assigned and node.name == assigned[1]), None)


def _in_model(fx_node: Any) -> Any:
    """A quantiser's observer stands for the node whose result it watches."""
    while fx_node.op == "call_module" and not fx_node.meta.get("stack_trace") and fx_node.all_input_nodes:
        fx_node = fx_node.all_input_nodes[0]
    return fx_node


def _captured_dtype(fx_node: Any) -> Any:
    return getattr(_in_model(fx_node).meta.get("val"), "dtype", None)


def _has_other_dtype(fx_node: Any, value: Any) -> bool:
    captured = _captured_dtype(fx_node)
    return captured is not None and getattr(value, "dtype", captured) != captured


def _with_float_constant(changed: list[Any]) -> Iterator[Any]:
    """Among these nodes and those before them, the ones on integers that a quantiser has given a float."""
    pending = list(map(_in_model, changed))
    for fx_node in pending:
        dtype = _captured_dtype(fx_node)
        if fx_node.op == "call_function" and "int" in str(dtype):
            inputs = list(map(_in_model, fx_node.all_input_nodes))
            if any(map(_is_float_scalar, inputs)):
                yield fx_node
            pending += [each for each in inputs if each not in pending]


def _is_float_scalar(fx_node: Any) -> bool:
    is_from_quantizer = fx_node.op == "get_attr" and fx_node.target.startswith(_SCALAR_OF_QUANTIZER)
    value = getattr(fx_node.graph.owning_module, fx_node.target, None) if is_from_quantizer else None
    return isinstance(value, sys.modules["torch"].Tensor) and value.ndim == 0 and value.is_floating_point()


def _descriptions(values: Mapping[Any, Any]) -> Iterator[str]:
    for fx_node, value in values.items():
        if describe := describer_for(type(value)):
            yield f"{_in_model(fx_node).name}:{describe(value)}"
