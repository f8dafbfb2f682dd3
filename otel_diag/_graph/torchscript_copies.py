"""Gives the graph of a module that was saved and loaded again the shapes, names and lines that saving loses."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from .._source.origin import Origin
from . import torchscript


class _Value(NamedTuple):
    name: str
    dtype: Any
    sizes: list[int] | None


class NodeNotes(NamedTuple):
    kind: str
    origin: Origin
    outputs: list[_Value]


notes_of_loaded: WeakKeyDictionary[Any, list[NodeNotes]] = WeakKeyDictionary()


def _nodes_of(graph: Any) -> list[Any]:
    """Loading pools and moves constants and attributes. The first node gives the graph's inputs."""
    nodes = (each for each in torchscript.nodes_in(graph) if each.kind() not in ("prim::Constant", "prim::GetAttr"))
    return [graph.param_node(), *nodes]


def notes_on(module: Any) -> list[NodeNotes]:
    def described(value: Any) -> _Value:
        kind = value.type()
        is_tensor = kind.kind() == "TensorType" and kind.scalarType() is not None
        return _Value(value.debugName(), kind.dtype() if is_tensor else None, kind.sizes() if is_tensor else None)

    graph = module.inlined_graph
    return [
        NodeNotes(node.kind(), torchscript.describe(node, 0).origin, list(map(described, node.outputs())))
        for node in _nodes_of(graph)
    ]


def inlined_graph(module: Any) -> Any:
    graph = module.inlined_graph
    if notes := notes_of_loaded.get(module):
        nodes = _nodes_of(graph)
        torchscript.known_origins.update(dict.fromkeys(torchscript.nodes_in(graph), Origin()))
        own, noted = [each.kind() for each in nodes], [each.kind for each in notes]
        blocks = [(0, 0, len(own))] if own == noted else SequenceMatcher(None, own, noted, False).get_matching_blocks()
        for node_at, notes_at, count in blocks:
            for node, of_node in zip(nodes[node_at : node_at + count], notes[notes_at:], strict=False):
                _restore(node, of_node)
    return graph


def _restore(node: Any, notes: NodeNotes) -> None:
    torchscript.known_origins[node] = notes.origin
    for value, (name, dtype, sizes) in zip(node.outputs(), notes.outputs, strict=False):
        if not name.isdecimal():
            value.setDebugName(name)
        if sizes is not None and value.type().kind() == "TensorType":
            value.setType(torch._C.TensorType.create_from_tensor(torch.empty(sizes, dtype=dtype)))
