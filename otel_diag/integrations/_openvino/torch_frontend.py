"""Follows OpenVINO's torch frontend. That is native code, but it asks a decoder in Python about each node in turn."""

from __future__ import annotations

from typing import Any

from .. import Integration, toolkit
from ..toolkit import Function, ModelNode, ToolSpan

_DECODER_CLASSES = {"ts_decoder": "TorchScriptPythonDecoder", "fx_decoder": "TorchFXPythonDecoder"}


class Translation(toolkit.Conversion):
    """One model that OpenVINO converts or reads. The aliases of a node are the friendly names of what it became."""

    lasting = ("onnx_file", "unconverted")
    onnx_content: bytes | None = None

    def __init__(self, onnx_file: str | None, onnx_content: bytes | None = None) -> None:
        super().__init__()
        self.onnx_file = onnx_file
        self.onnx_content = onnx_content
        self.is_in_frontend = False
        self.unconverted: set[int | str] = set()  # The ids of the nodes that the frontend could not translate.
        self._positions: dict[int, int | None] = {}  # By the id of a decoder. The root decoder keeps the others alive.
        self._span: ToolSpan | None = None

    def note_question(self, decoder: Any, op: str) -> None:
        """The frontend first asks for a node's op as it begins to translate that node."""
        if id(decoder) in self._positions:
            return
        self.end_node()
        node = self._describe(decoder)
        self._positions[id(decoder)] = None if node is None else len(self.nodes)
        if node is not None:
            self.nodes.append(node._replace(aliases=[], op_aliases=[op]))
            self._span = toolkit.node_span(node)

    def _describe(self, decoder: Any) -> ModelNode | None:
        element = decoder.graph_element if hasattr(decoder, "graph_element") else decoder.pt_module
        if hasattr(element, "sourceRange") and not toolkit.is_torchscript_constant(element):
            return toolkit.describe_torchscript_node(element, len(self.nodes))
        if getattr(element, "op", None) == "call_function":
            return toolkit.describe_fx_node(element, len(self.nodes))
        return None

    def note_result(self, decoder: Any, result: Any) -> None:
        """`result` is one of the nodes of OpenVINO that a node of torch has become."""
        if (position := self._positions.get(id(decoder))) is not None:
            node: Any = self.nodes[position]
            node.aliases.append(result.get_friendly_name())
            # This is the frontend's stand-in for what it could not translate.
            if result.get_type_name() == "PtFrameworkNode":
                self.unconverted.add(node.id)

    def end_node(self) -> None:
        if self._span is not None:
            self._span.end()
            self._span = None


class DecoderHooks(Integration):
    """Records each node's translation as a span, and notes which nodes of OpenVINO it has become."""

    def install(self) -> None:
        decoder = f"{self.imported}:{_DECODER_CLASSES[self.imported.rpartition('.')[2]]}"
        self.wrap(f"{decoder}.get_op_type", _get_op_type)
        with self.part("which nodes failed"):
            self.wrap(f"{decoder}.mark_node", _mark_node)


def _get_op_type(get: Function, decoder: Any, /) -> Any:
    op = get(decoder)
    translation = Translation.current()
    if translation is not None and translation.is_in_frontend:
        translation.note_question(decoder, op)
    return op


def _mark_node(mark: Function, decoder: Any, node: Any, /) -> Any:
    result = mark(decoder, node)
    if translation := Translation.current():
        translation.note_result(decoder, node)
    return result
