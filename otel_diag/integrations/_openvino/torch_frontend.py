"""Follows OpenVINO's torch frontend. That is native code, but it asks a decoder in Python about each node in turn."""

from __future__ import annotations

import re
from collections import defaultdict
from contextvars import ContextVar
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Function, ModelNode, ToolSpan

SUPPORTED = "openvino 2026.5"
_NUMBER_AT_END = re.compile(r"_\d+$")
_DECODER_CLASSES = {"ts_decoder": "TorchScriptPythonDecoder", "fx_decoder": "TorchFXPythonDecoder"}


class Translation:
    """The nodes of one model. The frontend first asks for a node's op as it begins to translate that node."""

    def __init__(self) -> None:
        self.is_running = False
        self.nodes: list[ModelNode] = []
        self.by_op: dict[str, list[ModelNode]] = defaultdict(list)  # By the op as the frontend spells it.
        self.unconverted: dict[str, list[ModelNode]] = defaultdict(list)
        self._by_friendly_name: dict[str, list[ModelNode]] = defaultdict(list)
        self._of_decoder: dict[int, tuple[str, ModelNode] | None] = {}  # The root decoder keeps all the others alive.
        self._span: ToolSpan | None = None

    def note_question(self, decoder: Any, op: str) -> None:
        if id(decoder) in self._of_decoder:
            return
        self.end_node()
        node = self._describe(decoder)
        self._of_decoder[id(decoder)] = node and (op, node)
        if node is not None:
            self.nodes.append(node)
            self.by_op[op].append(node)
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
        if known := self._of_decoder.get(id(decoder)):
            op, node = known
            self._by_friendly_name[result.get_friendly_name()].append(node)
            # This is the frontend's stand-in for what it could not translate.
            if result.get_type_name() == "PtFrameworkNode":
                self.unconverted[op].append(node)

    def end_node(self) -> None:
        if self._span is not None:
            self._span.end()
            self._span = None

    def nodes_behind(self, friendly_name: str) -> list[ModelNode]:
        """OpenVINO numbers a name that repeats, and adds to that of a node which a pass has rebuilt."""
        names = self._by_friendly_name
        shortened = (friendly_name[: cut.start()] for cut in re.finditer(r"_\d+|[/.]|$", friendly_name))
        return next((names[name] for name in sorted(shortened, key=len, reverse=True) if name in names), [])

    def tell_namesakes_apart(self, model: Any) -> None:
        """Nodes of one op in one module get one name, which OpenVINO numbers later. Their results keep torch's."""
        by_name = self._by_friendly_name
        unclear = {name for name, nodes in by_name.items() if len({each.origin.source for each in nodes}) > 1}
        found = {}
        for op in model.get_ops() if unclear else ():
            name = op.get_friendly_name()
            if (unnumbered := _NUMBER_AT_END.sub("", name)) in unclear:
                results = {each for output in op.outputs() for each in output.get_names()}
                found[name] = [node for node in by_name[unnumbered] if not results.isdisjoint(node.outputs)]
                found[name] = found[name] or by_name[unnumbered]
        by_name.update(found)

    def detach(self) -> None:
        """Keeps only what a failure in a later call needs."""
        detached = {id(node): node.detached() for node in self.nodes}
        for nodes in self._by_friendly_name.values():
            nodes[:] = [detached[id(node)] for node in nodes]
        self.nodes.clear()
        self.by_op.clear()
        self.unconverted.clear()
        self._of_decoder.clear()


current_translation: ContextVar[Translation | None] = ContextVar("otel_diag.openvino", default=None)


class DecoderHooks(Integration):
    """Records each node's translation as a span, and notes which nodes of OpenVINO it has become."""

    supported = SUPPORTED

    def install(self) -> None:
        decoder = f"{self.imported}:{_DECODER_CLASSES[self.imported.rpartition('.')[2]]}"
        self.wrap(f"{decoder}.get_op_type", _get_op_type)
        with self.part("which nodes failed"):
            self.wrap(f"{decoder}.mark_node", _mark_node)


def _get_op_type(get: Function, decoder: Any, /) -> Any:
    op = get(decoder)
    translation = current_translation.get()
    if translation is not None and translation.is_running:
        translation.note_question(decoder, op)
    return op


def _mark_node(mark: Function, decoder: Any, node: Any, /) -> Any:
    result = mark(decoder, node)
    if translation := current_translation.get():
        translation.note_result(decoder, node)
    return result
