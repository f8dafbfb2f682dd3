"""Reads the messages of onnx and onnxruntime, which name the node at fault only in words."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..._graph.onnx_graph import shortened_names
from ..._values.patterns import pattern
from ..toolkit import Clue

# In nested graphs, the outer nodes are named first.
_NAME_AT_RUN_TIME = pattern(r"node\. Name:'(.*?)'")
# Where several nodes are named, the later ones only failed for want of the first.
_NAME = pattern(
    r"node with name '(.*?)'|node name: (.*?)\)|[Nn]ode ?\((.*?)\)|In Node, \(\"(.*?)\""
    r"|[Nn]ame: (\S*) OpType:|Node:(\S*) Output:"
)
_OP = pattern(
    r"(\w+)\(-?\d+\) (?:node|is not a registered)|(?:running|No Op registered for|Version of|OpType:|op_type:) ?(\w+)"
    r"|Op \((\w+)\)|of [Oo]ptype \((\w+)\)|No Adapter .* for (\w+)"
)
_UNKNOWN_OP = pattern(r"is not a registered function|No Op registered")
_WRONG_INPUT = pattern(r"invalid dimensions for input: (\S+)")


def _first_group(match: re.Match[str] | None) -> str:
    return next(filter(None, match.groups()), "") if match else ""


def op_named_in(message: str) -> str:
    return _first_group(_OP.search(message))


def node_named_in(message: str) -> str:
    at_run_time: list[str] = _NAME_AT_RUN_TIME.findall(message)
    return at_run_time[-1] if at_run_time else _first_group(_NAME.search(message))


def clues_in(message: str) -> Iterator[Clue]:
    name = node_named_in(message)
    if name:
        yield Clue("the name in the error", [name])
    for shorter in shortened_names(name):
        yield Clue(f"the name {name!r}, which onnxruntime gave to a fusion", [shorter])
    if op := op_named_in(message):
        yield Clue("its op", op=op)


def lacks_implementation(message: str) -> bool:
    return "Could not find an implementation" in message or is_op_unknown(message)


def is_op_unknown(message: str) -> bool:
    """Whether every node with the op is at fault. An op without an implementation may lack it for one dtype only."""
    return _UNKNOWN_OP.search(message) is not None


def wrong_axes_in(message: str) -> tuple[str, ...]:
    """The name of an input that has the wrong size, followed by the axes at which it differs."""
    wrong_input = _WRONG_INPUT.search(message)
    return (wrong_input[1], *re.findall(r"index: (\d+)", message)) if wrong_input else ()
