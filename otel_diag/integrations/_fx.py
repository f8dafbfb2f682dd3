"""Describes the nodes of torch's FX graphs, for the integrations that convert them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from .. import _schema as schema
from .._native import Handle, node, span

_TRACEBACK_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
# Dynamo begins the path of a submodule with the variable that holds the model, as in `L['self'].encoder`.
_DYNAMO_PREFIX = re.compile(r"^L\['self'\]\.?")


def model_line(frames: Iterable[tuple[str, Any]]) -> str | None:
    """The innermost frame in the user's own code, as `file:line`. The frames are given outermost first."""
    torch_folder = os.path.dirname(sys.modules["torch"].__file__ or "")
    our_folder = os.path.dirname(os.path.dirname(__file__))
    contextlib_file = os.path.join(os.path.dirname(os.__file__), "contextlib.py")
    generated_code = "<"  # Its file has a name such as `<string>`.
    not_the_users = (torch_folder + os.sep, our_folder + os.sep, contextlib_file, generated_code)
    for file, line in reversed(list(frames)):
        if not file.startswith(not_the_users):
            return f"{file}:{line}"
    return None


def frames_in(text: str) -> list[tuple[str, Any]]:
    """The file and line of each frame of a printed traceback."""
    return _TRACEBACK_FRAME.findall(text)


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
        return node(
            index,
            op=_op_name(fx_node.target),
            name=fx_node.name,
            inputs=[each.name for each in fx_node.all_input_nodes],
            outputs=[fx_node.name],
            module=_module_path(fx_node),
            source=model_line(frames_in(fx_node.meta.get("stack_trace") or "")),
            output=fx_node.meta.get("val"),
        )
    except Exception:  # Metadata of a shape that we do not know must not stop the conversion.
        return span(f"node_{index}", kind=schema.KIND_NODE)
