"""Describes the nodes of torch's FX graphs, for the integrations that convert them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from .. import _schema as schema
from .._native import Handle, node, span
from .._values.places import Frame, frames_in, location_of, owner_of

# Dynamo begins the path of a submodule with the variable that holds the model, as in `L['self'].encoder`.
_DYNAMO_PREFIX = re.compile(r"^L\['self'\]\.?")


def model_lines(frames: Sequence[Frame]) -> tuple[str | None, dict[str, str]]:
    """The innermost line of a model's stack as `file:line`, and the user's own line as an attribute if it is another.

    The frames are given outermost first.
    """
    lines = [(owner_of(frame[0]), location_of(frame)) for frame in reversed(frames)]
    source = next((place for owner, place in lines if owner != "tool"), None)
    users = next((place for owner, place in lines if owner == "user"), source)
    return source, {schema.CALLER: users} if users and users != source else {}


def _module_path(fx_node: Any) -> str | None:
    """The path of the innermost submodule that the node comes from. It is None for the model itself."""
    modules = list((fx_node.meta.get("nn_module_stack") or {}).values())
    if not modules:
        return None
    innermost_path = modules[-1][0]  # Each entry holds a module's path and its class.
    return _DYNAMO_PREFIX.sub("", innermost_path) or None


def _op_name(target: Any) -> str:
    """The full name of one of torch's operators, or the plain name of any other function."""
    # ExecuTorch wraps each operator in one of its own, which keeps torch's in `_op`.
    for operator in (getattr(target, "_op", None), target):
        if hasattr(operator, "_schema"):
            return str(operator)
    return str(getattr(target, "__name__", target))


def fx_node_span(fx_node: Any, index: int | str) -> AbstractContextManager[Handle]:
    """A block for the work on one FX node, whose id in the trace is `index`."""
    try:
        source, caller = model_lines(frames_in(fx_node.meta.get("stack_trace") or ""))
        return node(
            index,
            op=_op_name(fx_node.target),
            name=fx_node.name,
            inputs=[each.name for each in fx_node.all_input_nodes],
            outputs=[fx_node.name],
            module=_module_path(fx_node),
            source=source,
            output=fx_node.meta.get("val"),
            **caller,
        )
    except Exception:  # Metadata of a shape that we do not know must not stop the conversion.
        return span(f"node_{index}", kind=schema.KIND_NODE)
