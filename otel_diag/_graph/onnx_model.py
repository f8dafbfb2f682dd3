"""Describes the nodes of ONNX graphs, as protos or in `onnx_ir`, and leads them back to the model's line."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import cached_property
from itertools import islice
from typing import Any

from .._base.guard import reraise_signal_exception
from .._codec import replace
from .._conversion.findings import variables_in
from .._conversion.spans import ModelNode, finding_span, origin_in
from .._journal import exports
from .._journal.exports import Export, Origin
from .._source.locations import frames_in, location_of
from .._tracing.state import tracing
from .._values.static import derives_from
from .._values.tensors import describer_for

_STACK_TRACE = "pkg.torch.onnx.stack_trace"
_NAMESPACE = "namespace"
_PRINTED_LINE = re.compile(r'File "([^"]+)", line (\d+).*\n +(?!File ")(.*)')
_MAX_EXPORTS_SEARCHED = 200
# A model that has been quantised or slimmed still has at least this share of its export's names.
_LEAST_SHARED_NAMES = 0.5
_ADDED_BY_TOOLS = ("Constant", "Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
# Loading a model once more must not use up the memory. A larger one has its weights in other files anyway.
_MAX_FILE_SIZE = 1 << 30
_MAX_KEPT_ELEMENTS = 1024
_DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data", "string_data")
INFERRED_FROM_NAMES = "the line is inferred from a recorded export that has the same names"

# During an export, this has the origin of each FX node by its name and stack. It knows the lines in helper functions.
lowered_origins: ContextVar[dict[tuple[str, str], Origin] | None] = ContextVar("otel_diag.lowered", default=None)
# During an export that is to be verified, this collects the rewrite rules that fire, by the name of the FX node.
fired_rules: ContextVar[dict[str, list[str]] | None] = ContextVar("otel_diag.fired_rules", default=None)


def origin_in_metadata(metadata: Mapping[str, str]) -> Origin:
    """torch's exporter leaves its stack on each node, with the text of the lines as they were then."""
    if known := (lowered_origins.get() or {}).get(fx_node_in_metadata(metadata)):
        return known
    stack = metadata.get(_STACK_TRACE, "")
    # The namespace has `path: class` for each module, and last the FX node's name and op.
    modules = [part.partition(": ")[0] for part in metadata.get(_NAMESPACE, "").split("/")[:-1]]
    module = modules[-1] if modules and not modules[-1].startswith("_empty_nn_module") else None
    origin = origin_in(frames_in(stack), module or None)
    texts = {location_of((file, int(line), "")): text.strip() for file, line, text in _PRINTED_LINE.findall(stack)}
    source_text = texts.get(origin.source or "", origin.source_text)
    return replace(origin, source_text=source_text, caller_text=texts.get(origin.caller or ""))


def fx_node_in_metadata(metadata: Mapping[str, str]) -> tuple[str, str]:
    """The name and the stack of the FX node from which an ONNX node was lowered."""
    return metadata.get(_NAMESPACE, "").rpartition("/")[2].partition(": ")[0], metadata.get(_STACK_TRACE, "")


def _description(value: Any) -> str:
    describe = describer_for(type(value))
    return describe(value) if describe else str(value.name)


def describe_ir_node(node: Any) -> ModelNode:
    inputs = [value for value in node.inputs if value is not None]
    position = next((number for number, each in enumerate(node.graph or ()) if each is node), node.name)
    origin = origin_in_metadata(node.metadata_props)
    return ModelNode(position, node.op_type, node.name, origin, input_types=list(map(_description, inputs)))


def is_ir_node(value: object) -> bool:
    return derives_from(type(value), "onnx_ir", "Node") or derives_from(type(value), "onnx_ir._core", "Node")


def fail_at_ir_node(error: BaseException) -> None:
    """Records an exception as the failure of the node that a pass was at, if its stack shows one."""
    node = next(filter(is_ir_node, variables_in(error, "node")), None)
    if node is not None:
        with finding_span(describe_ir_node(node)) as span:
            span.fail(error, exception=error)


def path_of(model_or_file: object) -> str | None:
    """None for a model in memory, a file object or nothing at all."""
    return os.fsdecode(model_or_file) if isinstance(model_or_file, str | os.PathLike) else None


def graphs_in(graph: Any) -> Iterator[Any]:
    """A GraphProto, and the bodies of its branches and loops."""
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute):
        for subgraph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from graphs_in(subgraph)


class OnnxModel:
    """A ModelProto with what is known of where it came from. It was read from `path`, or from `content`."""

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

    def describe(self, node: Any, position: int | str) -> ModelNode:
        """One of `nodes`. `position` is its id in the trace."""
        origin = origin_in_metadata({each.key: each.value for each in getattr(node, "metadata_props", ())})
        recorded, remarks = self.recorded_origin(node.name, node.output[0] if node.output else "")
        # The record also knows the lines in helper functions, but it must surely be this file's to overrule it.
        if recorded is None or (origin.source and remarks):
            recorded, remarks = origin, []
        return ModelNode(position, node.op_type, node.name or None, recorded, node.input, node.output, remarks=remarks)

    def describe_at(self, position: int) -> ModelNode:
        """The same, with the types of its inputs for the case that it fails."""
        node = self.nodes[position]
        plain = self.describe(node, position)
        return plain._replace(in_detail=lambda: plain._replace(input_types=self.input_types(node)))

    def recorded_origin(self, name: str, output: str = "") -> tuple[Origin | None, list[str]]:
        """What the recorded export says of a node, with a remark if that is an inference."""
        if self.export is None:
            return None, []
        by_name = self._exported_by_name
        exact = by_name.get(name) or by_name.get(output)
        node = exact or by_name.get(longest_prefix(name, by_name) or longest_prefix(output, by_name))
        if node is None:
            return None, []
        is_certain = exact is not None and self.is_exported_file
        return self.export.origins[node.origin], [] if is_certain else [INFERRED_FROM_NAMES]

    @cached_property
    def is_exported_file(self) -> bool:
        return self.export is not None and self._is_written_by(self.export)

    def _is_written_by(self, export: Export) -> bool:
        """Whether this is the export's file, or a copy of it."""
        if export.has_written(self.path):
            return True
        size = os.path.getsize(self.path) if self.path and os.path.isfile(self.path) else len(self._content or b"")
        return bool(export.digest) and size == export.size and self._digest == export.digest

    @cached_property
    def _digest(self) -> str:
        return exports.digest_of(self.path or self._content or b"")

    def _may_derive_from(self, export: Export) -> bool:
        """Two unrelated models can share their names, so names count only within one run or one project."""
        if export.run in (os.path.basename(output.run) for output in tracing.outputs):
            return True
        is_nearby = not self.path or not export.path or os.path.dirname(self.path) == os.path.dirname(export.path)
        return is_nearby and export.project == exports.this_project()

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

    def input_types(self, node: Any) -> list[str]:
        """The name, shape and type of each input, as far as the file or shape inference gives them."""
        names = list(filter(None, node.input))
        known = typed_values(self.proto)
        if not all(name in known for name in names):
            known = typed_values(_with_inferred_shapes(self.proto)) | known
        return [_description(known[name]) if name in known else name for name in names]


def load_model(source: object) -> OnnxModel:
    """`source` is a ModelProto, its bytes or its path. The result has no nodes if that cannot be read."""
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
    if model.proto is None:
        return model
    for graph in graphs_in(model.proto.graph):
        constants = (attribute.t for node in graph.node for attribute in node.attribute if attribute.HasField("t"))
        for tensor in (*graph.initializer, *constants):
            if math.prod(tensor.dims) > _MAX_KEPT_ELEMENTS:
                for field in _DATA_FIELDS:
                    tensor.ClearField(field)
    # protobuf frees the memory of a message only as a whole.
    return OnnxModel(type(model.proto).FromString(model.proto.SerializeToString()), model.path, model._content)


def _share_of_names(export: Export, names: set[str]) -> float:
    """It is a share of the larger of the two, since any large model has the few default names of a small one."""
    exported = {node.name.partition("_quant")[0] for node in export.nodes if node.op not in _ADDED_BY_TOOLS}
    return len(exported & names) / max(len(exported), len(names), 1)


def longest_prefix(name: str, names: Mapping[str, object]) -> str:
    """The name from which a tool made this one, as `relu` for `relu_nchwc` or `fused relu`, or else nothing."""
    name = name.removeprefix("fused ")
    cuts = [match.start() for match in re.finditer(r"[_/ ](?!\d)|$", name)]
    return next((name[:cut] for cut in reversed(cuts) if name[:cut] in names), "")


def typed_values(proto: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for graph in graphs_in(proto.graph):
        infos = (*graph.input, *graph.output, *graph.value_info)
        values |= {info.name: info for info in infos if info.type.tensor_type.elem_type}
        values |= {tensor.name: tensor for tensor in graph.initializer}
    return values


def _with_inferred_shapes(proto: Any) -> Any:
    import onnx

    try:
        return onnx.shape_inference.infer_shapes(proto)
    except Exception:
        reraise_signal_exception()
        return proto  # The model is faulty, after all.
