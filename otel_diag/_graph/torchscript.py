"""Describes the nodes of TorchScript graphs, for the integrations that convert them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

from .._journal.surroundings import NearbyNode
from .._source.locations import Frame, frames_in
from .._source.origin import Origin, origin_in
from .graph import walk
from .node import Node
from .surroundings import nearby_node, nodes_around
from .torchscript_recipes import torchscript_recipe

_TRACED_FRAME = re.compile(r"^(.+)\((\d+)\): (\S+)$", re.MULTILINE)
_TRACER = ("torch/jit/_trace.py", "torch\\jit\\_trace.py")
_TRACED_MODULE = "__module."
WRAPPED_MODEL = "_original"  # The attribute under which a verification traces the model.
_MAX_STEPS_TO_AN_OP = 4
_GRAPHS_OWN_NODES = ("prim::Param", "prim::Return")

# Those of the nodes whose own stacks were lost when the module was copied to a helper.
known_origins: dict[Any, Origin] = {}


def type_of(value: Any) -> str | None:
    """None for a value that is no tensor."""
    kind = value.type()
    if kind.kind() != "TensorType" or kind.sizes() is None:
        return None
    return f"{value.debugName()}:[{','.join(map(str, kind.sizes()))}]:{str(kind.dtype()).removeprefix('torch.')}"


def nodes_in(graph: Any) -> Iterator[Any]:
    return walk(graph.nodes(), lambda node: (block.nodes() for block in node.blocks()))


def is_constant(node: Any) -> bool:
    """Whether a node of a TorchScript graph only gives a constant, a weight or a list of those."""
    if node.kind() == "prim::ListConstruct":
        return all(is_constant(value.node()) for value in node.inputs())
    return node.kind() in ("prim::Constant", "prim::GetAttr")


def describe(node: Any, node_id: int | str) -> Node:
    """A node of a TorchScript graph. `node_id` is its id in the trace."""
    inputs = [value.debugName() for value in node.inputs()]
    outputs = [value.debugName() for value in node.outputs()]
    output = next((type_of(value) for value in node.outputs()), None)
    plain = Node(node_id, node.kind(), None, _known_origin(node), inputs, outputs, output)

    def in_detail() -> Node:
        return plain._replace(
            input_types=list(filter(None, map(type_of, node.inputs()))),
            recipe=torchscript_recipe(_with_complex_producers(node)),
            surroundings=partial(_surroundings, node),
        )

    return plain._replace(in_detail=in_detail)


def _known_origin(node: Any) -> Origin:
    return known_origins.get(node) or origin_of(_with_stack(node))


def _surroundings(node: Any) -> list[NearbyNode]:
    def ops(nodes: Iterable[Any]) -> list[Any]:
        return [each for each in nodes if each.kind() not in _GRAPHS_OWN_NODES and not is_constant(each)]

    def types(values: Iterable[Any]) -> dict[str, str]:
        return {each.debugName(): type_of(each) or "" for each in values if not is_constant(each.node())}

    around = nodes_around(
        node,
        lambda each: ops(value.node() for value in each.inputs()),
        lambda each: ops(use.user for value in each.outputs() for use in value.uses()),
    )
    return [
        nearby_node(each.kind(), None, _known_origin(each), types(each.inputs()), types(each.outputs()))
        for each in around
    ]


def _with_complex_producers(node: Any) -> list[Any]:
    """Few converters take a model with a complex input, so a reproducer has to compute such a value."""
    inputs = [value.node() for value in node.inputs() if "complex" in (type_of(value) or "").rpartition(":")[2]]
    producers = [each for one in inputs if one.kind().startswith("aten::") for each in _with_complex_producers(one)]
    return [*dict.fromkeys(producers), node]


def _with_stack(node: Any) -> Any:
    """The tracer gives no stack to the nodes that prepare an op's arguments, such as `aten::Int`. That op has one."""
    user = node
    for _ in range(_MAX_STEPS_TO_AN_OP):
        if user.sourceRange():
            return user
        uses = [use for value in user.outputs() for use in value.uses()]
        if not uses:
            break
        user = uses[0].user
    return node


def origin_of(node: Any) -> Origin:
    return origin_in(_frames_in(node.sourceRange()), _module_in(node.scopeName()))


def _module_in(scope: str) -> str | None:
    # `torch.jit.trace` writes a scope as `__module.encoder/__module.encoder.fc`.
    if scope.startswith(_TRACED_MODULE):
        return scope.rpartition("/")[2].removeprefix(_TRACED_MODULE).removeprefix(WRAPPED_MODEL).lstrip(".") or None
    # The ONNX exporter writes `Net::/Block::encoder/Linear::fc`, with each module's class and its name in its parent.
    names = (part.rpartition("::")[2] for part in scope.split("/") if "::" in part)
    return ".".join(filter(None, names)) or None


@lru_cache(maxsize=256)
def _frames_in(source_range: str) -> list[Frame]:
    """A traced node has the stack that made it, innermost first. A scripted one has its line as in a traceback."""
    traced = [(file, int(line), function) for file, line, function in _TRACED_FRAME.findall(source_range)]
    if not traced:
        return frames_in(source_range)[:1]
    # The frames beyond the tracer's are those of the script that exports, and not of the model.
    return list(itertools.takewhile(lambda frame: not frame[0].endswith(_TRACER), traced))[::-1]
