"""What one call of `torch.onnx.export` learns, and the integrations for onnx-ir and onnxscript need or add to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from .._graph import onnx_graph
from .._graph.node import Node
from .._graph.surroundings import nearby_node, nodes_around
from .._journal.surroundings import NearbyNode
from .._source.origin import Origin
from .conversion import Conversion
from .original import Original


class OnnxExport(Conversion):
    """An export to ONNX that is running."""

    def __init__(self, original: Original | None) -> None:
        super().__init__()
        # The origin of each FX node, by its name and stack. Unlike the stack, it has the lines in helper functions.
        self.origins: dict[tuple[str, str], Origin] = {}
        # The origins of the ONNX nodes that a rewrite rule has made of several. Their metadata has the last one's.
        self.fused_origins: dict[Any, Origin] = {}
        self.original = original  # It is None unless the export is to be verified.


def origin_of_onnx_node(metadata: Mapping[str, str]) -> Origin:
    export = OnnxExport.current()
    known = export and export.origins.get(onnx_graph.fx_node_in_metadata(metadata))
    return known or onnx_graph.origin_in_metadata(metadata)


def origin_of_ir_node(node: Any) -> Origin:
    export = OnnxExport.current()
    return (export and export.fused_origins.get(node)) or origin_of_onnx_node(node.metadata_props)


def describe_ir_node(node: Any) -> Node:
    position = next((number for number, each in enumerate(node.graph or ()) if each is node), node.name)
    types = [onnx_graph.describe_value(value) for value in node.inputs if value is not None]
    return Node(
        position,
        node.op_type,
        node.name,
        origin_of_ir_node(node),
        input_types=types,
        surroundings=partial(_surroundings, node),
    )


def _surroundings(node: Any) -> list[NearbyNode]:
    def types(values: Iterable[Any]) -> dict[str, str]:
        return {each.name: onnx_graph.describe_value(each) for each in values if each is not None and each.name}

    around = nodes_around(node, lambda each: each.predecessors(), lambda each: each.successors())
    return [
        nearby_node(each.op_type, each.name, origin_of_ir_node(each), types(each.inputs), types(each.outputs))
        for each in around
    ]
