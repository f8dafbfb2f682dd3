"""Keeps, after an export, which line of the model each node of the ONNX file comes from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from ..._base.guard import reraise_signal_exception
from ..._codec import astuple
from ..._conversion.onnx_export import origin_of_ir_node
from ..._conversion.spans import MAX_TEXT_LENGTH
from ..._graph.onnx_graph import fx_node_in_metadata, graph_digest
from ..._journal import exports
from ..._journal.exports import Export, ExportedNode, FixedDimension
from ..._tracing.api import innermost_open_span
from ..._tracing.state import tracing
from .. import toolkit
from .._torch_export.dimensions import LostDimension
from ..toolkit import ModelNode, Origin

# A larger file has its weights inside, and to parse it would slow the export.
_MAX_SIZE_TO_PARSE = 16 << 20


def nodes_of_program(program: Any) -> Iterator[ModelNode]:
    """The id of each node is the name of the FX node from which it was lowered."""
    for node in program.model.graph.all_nodes():
        fx_name, _stack = fx_node_in_metadata(node.metadata_props)
        origin = origin_of_ir_node(node)
        output = node.outputs[0].name if node.outputs else ""
        yield ModelNode(fx_name, node.op_type, node.name, origin, outputs=[output or ""])


def fixed_inputs(program: Any, tensors: list[Any], lost: Iterable[LostDimension]) -> Iterator[FixedDimension]:
    """`tensors` are the example inputs, in the order of the file's."""
    names = {id(tensor): value.name for tensor, value in zip(tensors, program.model.graph.inputs, strict=False)}
    for each in lost:
        if name := names.get(id(each.asked.tensor)):
            yield FixedDimension(name, each.asked.axis, each.message, each.origin)


def save(nodes: Iterable[ModelNode], fixed: Iterable[FixedDimension], path: str | None) -> None:
    span = innermost_open_span()
    config = tracing.ensure_config()
    if span is None or span.journal is None or config.is_capturing:
        return
    capture = span.recorder.capture

    def redacted(origin: Origin) -> Origin:
        return Origin(*(text and capture.text(text, MAX_TEXT_LENGTH) for text in astuple(origin)))

    positions: dict[Origin, int] = {}
    exported = [
        ExportedNode(
            node.name or "",
            node.op or "",
            node.outputs[0],
            positions.setdefault(node.origin, len(positions)),
            str(node.id),
        )
        for node in nodes
    ]
    dimensions = [FixedDimension(each.input, each.axis, each.message, redacted(each.origin)) for each in fixed]
    export = Export(exported, list(map(redacted, positions)), dimensions)
    try:
        if path is not None:
            export.path = os.path.realpath(path)
            status = os.stat(path)
            export.size = status.st_size
            export.modified = status.st_mtime_ns
            export.digest = exports.digest_of(path)
            if status.st_size <= _MAX_SIZE_TO_PARSE and (proto := toolkit.load_onnx_model(path).proto) is not None:
                export.graph_digest = graph_digest(proto)
        run = tracing.output_for(config).run
        export.run = os.path.basename(run)
        export.project = exports.this_project()
        exports.save(run, export)
    except (OSError, UnicodeError):
        reraise_signal_exception()
        return  # The journal itself warns of a disk that takes no more.
