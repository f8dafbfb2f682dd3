"""Keeps, after an export, which line of the model each node of the ONNX file comes from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..._base.guard import reraise_signal_exception
from ..._codec import astuple
from ..._conversion.spans import MAX_TEXT_LENGTH
from ..._graph.onnx_model import fx_node_in_metadata, origin_in_metadata
from ..._journal import exports
from ..._journal.exports import Export, ExportedNode, FixedDimension, Origin
from ..._tracing.api import innermost_open_span
from ..._tracing.state import tracing
from .._torch_export.dimensions import LostDimension


class WrittenNode(NamedTuple):
    """A node as an exporter wrote it."""

    name: str
    op: str
    output: str
    origin: Origin
    lowered_from: str = ""


def nodes_of_program(program: Any) -> Iterator[WrittenNode]:
    for node in program.model.graph.all_nodes():
        fx_name, _stack = fx_node_in_metadata(node.metadata_props)
        origin = origin_in_metadata(node.metadata_props)
        output = node.outputs[0].name if node.outputs else ""
        yield WrittenNode(node.name or "", node.op_type, output or "", origin, fx_name)


def fixed_inputs(program: Any, tensors: list[Any], lost: Iterable[LostDimension]) -> Iterator[FixedDimension]:
    """`tensors` are the example inputs, in the order of the file's."""
    names = {id(tensor): value.name for tensor, value in zip(tensors, program.model.graph.inputs, strict=False)}
    for each in lost:
        if name := names.get(id(each.asked.tensor)):
            yield FixedDimension(name, each.asked.axis, each.message, each.origin)


def save(nodes: Iterable[WrittenNode], fixed: Iterable[FixedDimension], path: str | None) -> None:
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
            node.name, node.op, node.output, positions.setdefault(node.origin, len(positions)), node.lowered_from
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
        run = tracing.output_for(config).run
        export.run = os.path.basename(run)
        export.project = exports.this_project()
        exports.save(run, export)
    except (OSError, UnicodeError):
        reraise_signal_exception()
        return  # The journal itself warns of a disk that takes no more.
