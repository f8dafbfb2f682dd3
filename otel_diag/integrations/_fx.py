"""Describes the nodes of torch's FX graphs, for the integrations that convert them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from .._native import Handle, node, span

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


def model_line(frames: Iterable[tuple[str, Any]]) -> str | None:
    """The innermost of the frames that is not torch's own, nor ours."""
    torch, ours = os.path.dirname(sys.modules["torch"].__file__ or ""), os.path.dirname(os.path.dirname(__file__))
    theirs = (torch + os.sep, ours + os.sep, "<", os.path.join(os.path.dirname(os.__file__), "contextlib.py"))
    return next((f"{file}:{line}" for file, line in reversed(list(frames)) if not file.startswith(theirs)), None)


def frames_in(text: str) -> list[tuple[str, Any]]:
    return _FRAME.findall(text)


def _module_path(fx_node: Any) -> str | None:
    stack = list((fx_node.meta.get("nn_module_stack") or {}).values())
    return re.sub(r"^L\['self'\]\.?", "", stack[-1][0]) or None if stack else None


def _op_name(target: Any) -> str:
    candidates = (getattr(target, "_op", None), target)  # ExecuTorch wraps each operator in one of its own.
    return str(next((each for each in candidates if hasattr(each, "_schema")), getattr(target, "__name__", target)))


def fx_node_span(fx_node: Any, index: int | str) -> AbstractContextManager[Handle]:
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
        return span(f"node_{index}", kind="node")
