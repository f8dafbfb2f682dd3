"""Leads the nodes of an ONNX model back to the lines of the model from which it was exported, in any earlier run."""

from __future__ import annotations

import os
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import Any

from .._base.guard import reraise_signal_exception
from .._graph.graph import Graph
from .._graph.node import Node
from .._graph.onnx_graph import (
    ValueTypes,
    drop_weights,
    graph_digest,
    graphs_in,
    inputs_of,
    shortened_names,
)
from .._graph.onnx_recipes import onnx_recipe
from .._graph.surroundings import nearby_node, nodes_around
from .._journal import exports
from .._journal.exports import Export
from .._journal.surroundings import NearbyNode
from .._source.origin import Origin
from .._tracing.state import tracing
from .onnx_export import origin_of_onnx_node

_MAX_EXPORTS_SEARCHED = 200
# A model that has been quantised or slimmed still has at least this share of its export's names.
_LEAST_SHARED_NAMES = 0.5
_ADDED_BY_TOOLS = ("Constant", "Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
# Loading a model once more must not use up the memory. A larger one has its weights in other files anyway.
_MAX_FILE_SIZE = 1 << 30
INFERRED_FROM_NAMES = "the line is inferred from a recorded export that has the same names"

_own_runs: set[str] = set()


def path_of(model_or_file: object) -> str | None:
    """None for a model in memory, a file object or nothing at all."""
    return os.fsdecode(model_or_file) if isinstance(model_or_file, str | os.PathLike) else None


class OnnxModel:
    """A ModelProto with what is known of where it came from.

    `nodes` are its own nodes, and `graph.nodes` are the same as `ModelNode`s, for clues.
    """

    def __init__(self, proto: Any, path: str | None = None, content: bytes | None = None) -> None:
        self.proto = proto
        self._content = content
        self.path = os.path.realpath(path) if path else None
        graphs = [*graphs_in(proto.graph), *proto.functions] if proto is not None else []
        self.nodes = [node for graph in graphs for node in graph.node]

    @property
    def file(self) -> str | None:
        """The file that it was read from, or else the one to which it seems to have been exported."""
        return self.path or (self.export.path if self.export else None) or None

    def describe(self, node: Any, position: int | str) -> Node:
        """One of `nodes`. `position` is its id in the trace."""
        origin = origin_of_onnx_node({each.key: each.value for each in getattr(node, "metadata_props", ())})
        recorded, remarks = self.recorded_origin(node.name, node.output[0] if node.output else "")
        # The record also knows the lines in helper functions, but it must surely be this file's to overrule it.
        if recorded is None or (origin.source and remarks):
            recorded, remarks = origin, []
        return Node(position, node.op_type, node.name or None, recorded, node.input, node.output, remarks=remarks)

    def describe_at(self, position: int) -> Node:
        """Describes the node at this position in `nodes`, with its line of the exported model."""
        node = self.nodes[position]
        plain = self.describe(node, position)

        def in_detail() -> Node:
            return plain._replace(
                input_types=self._types.of_inputs(node),
                recipe=onnx_recipe(self.proto, [node], {}),
                surroundings=partial(self.surroundings, position),
            )

        return plain._replace(in_detail=in_detail)

    def surroundings(self, position: int) -> list[NearbyNode]:
        """The node at this position, and then the nodes around it."""
        producers, consumers = self._flow
        positions = nodes_around(
            position,
            lambda at: [producers[name] for name in inputs_of(self.nodes[at]) if name in producers],
            lambda at: [each for name in self.nodes[at].output for each in consumers.get(name, ())],
        )
        nodes = [self.nodes[at] for at in positions]
        types = self._types.of({name for node in nodes for name in (*node.input, *node.output)})
        found = []
        for at, node in zip(positions, nodes, strict=True):
            read, given = ({name: types.get(name, "") for name in names if name} for names in (node.input, node.output))
            found.append(nearby_node(node.op_type, node.name or None, self.describe(node, at).origin, read, given, at))
        return found

    @cached_property
    def _types(self) -> ValueTypes:
        return ValueTypes(self.proto)

    @cached_property
    def _flow(self) -> tuple[dict[str, int], dict[str, list[int]]]:
        """For each value, the position of the node that computes it, and those of the nodes that read it."""
        producers: dict[str, int] = {}
        consumers: dict[str, list[int]] = {}
        for position, node in enumerate(self.nodes):
            producers |= {name: position for name in node.output if name and node.op_type != "Constant"}
            for name in filter(None, node.input):
                consumers.setdefault(name, []).append(position)
        return producers, consumers

    @cached_property
    def graph(self) -> Graph:
        """The nodes by name and op. Only `detailed` looks up a node's line, since a search passes over most nodes."""

        def outline(node: Any, position: int | str) -> Node:
            in_detail = lambda: self.describe_at(int(position)).detailed()  # noqa: E731
            return Node(
                position, node.op_type, node.name or None, Origin(), node.input, node.output, in_detail=in_detail
            )

        return Graph(self.nodes, outline)

    def recorded_origin(self, name: str, output: str = "") -> tuple[Origin | None, list[str]]:
        """What the recorded export says of a node, with a remark if that is an inference."""
        if self.export is None:
            return None, []
        by_name = self._exported_by_name
        exact = by_name.get(name) or by_name.get(output)
        node = exact or next(filter(None, map(by_name.get, shortened_names(name) + shortened_names(output))), None)
        if node is None:
            return None, []
        is_certain = exact is not None and self.is_exported_file
        return self.export.origins[node.origin], [] if is_certain else [INFERRED_FROM_NAMES]

    @cached_property
    def is_exported_file(self) -> bool:
        return self.export is not None and self._is_written_by(self.export)

    def _is_written_by(self, export: Export) -> bool:
        """Whether this is the export's file, a copy of the file, or the same graph saved again in the same project."""
        if export.has_written(self.path):
            return True
        if export.graph_digest and self._is_in_project_of(export) and export.graph_digest == self._graph_digest:
            return True
        content = self.path if self.path and os.path.isfile(self.path) else self._content or b""
        size = os.path.getsize(content) if isinstance(content, str) else len(content)
        return bool(export.digest) and size == export.size and exports.digest_of(content) == export.digest

    @cached_property
    def _graph_digest(self) -> str:
        return graph_digest(self.proto) if self.proto is not None else ""

    @staticmethod
    def _is_in_project_of(export: Export) -> bool:
        return export.project == exports.this_project() or _is_of_this_run(export)

    def _may_derive_from(self, export: Export) -> bool:
        """Two unrelated models can share their names, so names count only within one run or one project."""
        is_nearby = not self.path or not export.path or os.path.dirname(self.path) == os.path.dirname(export.path)
        return _is_of_this_run(export) or (is_nearby and self._is_in_project_of(export))

    @cached_property
    def _exported_by_name(self) -> dict[str, exports.ExportedNode]:
        nodes = self.export.nodes if self.export else []
        return {name: node for node in nodes for name in (node.output, node.name) if name}

    @cached_property
    def export(self) -> Export | None:
        """The export that wrote this very file, or else the newest related one with the most of the same names."""
        folder = tracing.ensure_config().settings.folder
        # A quantiser adds a suffix to the name of a node that it replaces.
        names = {node.name.partition("_quant")[0] for node in self.nodes if node.op_type not in _ADDED_BY_TOOLS} - {""}
        similar = None
        best_share = 0.0
        for export in islice(exports.exports_in(folder), _MAX_EXPORTS_SEARCHED):
            if self._is_written_by(export):
                return export
            share = _share_of_names(export, names) if self._may_derive_from(export) else 0
            if share > best_share:
                similar = export
                best_share = share
            if share == 1 and self.path is None:
                break
        return similar if best_share >= _LEAST_SHARED_NAMES else None


def load_model(source: object) -> OnnxModel:
    """Reads an `OnnxModel` from a ModelProto, its bytes or its path. The result has no nodes if that fails."""
    path = path_of(source)
    try:
        import onnx

        if path is not None:
            is_small = os.path.getsize(path) <= _MAX_FILE_SIZE
            return OnnxModel(onnx.load(path, load_external_data=False) if is_small else None, path)
        if isinstance(source, bytes):
            return OnnxModel(onnx.load_from_string(source), content=source)
        return OnnxModel(source)
    except Exception:
        reraise_signal_exception()
        return OnnxModel(None, path)  # onnx is not installed, or this is no model, as the tool's error will say.


def without_weights(model: OnnxModel) -> OnnxModel:
    """A small copy of a model that `load_model` has read, to keep. The large tensors have only their types left."""
    digest = model._graph_digest
    small = OnnxModel(model.proto and drop_weights(model.proto), model.path, model._content)
    vars(small)["_graph_digest"] = digest
    return small


def load_without_weights(source: object) -> OnnxModel:
    """A server may meet a failure with each request, so the latest files are read only once."""
    path = path_of(source)
    return _read_once(os.path.abspath(path), version_of(path)) if path else without_weights(load_model(source))


@lru_cache(maxsize=2)
def _read_once(path: str, _version: object) -> OnnxModel:
    return without_weights(load_model(path))


def version_of(path: str) -> object:
    """Something that changes when a file is written. It is None if there is no such file."""
    status = os.stat(path) if os.path.isfile(path) else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def _is_of_this_run(export: Export) -> bool:
    return export.run in own_runs()


def own_runs() -> set[str]:
    """A helper process has no run of its own, and keeps those of the program that called this before the fork."""
    _own_runs.update(os.path.basename(output.run) for output in tracing.outputs)
    return _own_runs


def _share_of_names(export: Export, names: set[str]) -> float:
    """It is a share of the larger of the two, since any large model has the few default names of a small one."""
    exported = {node.name.partition("_quant")[0] for node in export.nodes if node.op not in _ADDED_BY_TOOLS}
    return len(exported & names) / max(len(exported), len(names), 1)
