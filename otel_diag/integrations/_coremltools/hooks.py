"""Traces coremltools: the nodes of both torch frontends, the MIL passes and the backend."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Blocker, Function, ModelNode
from .driver import Driver, dynamic_axes_in

_MIL = "coremltools.converters.mil"
_TORCH = f"{_MIL}.frontend.torch"


class _Conversion(toolkit.Conversion):
    """One call of `coremltools.convert`."""

    def __init__(self) -> None:
        super().__init__()
        self.by_output: dict[str, ModelNode] = {}  # coremltools keeps the names of the nodes' outputs.
        self.stack_traces: dict[str, str] = {}  # Those of an exported program's nodes, by the same names.
        self.has_scanned = False

    def node_for(self, internal_node: Any) -> ModelNode | None:
        """coremltools renames the values that an op changes in place, so the inputs are its own node's."""
        known = (
            self.by_output[name] for name in (internal_node.name, *internal_node.outputs) if name in self.by_output
        )
        node = next(known, None)
        if node is None or internal_node.meta is not None:
            return node
        return node._replace(inputs=internal_node.inputs, outputs=internal_node.outputs)


class ConvertHooks(Integration):
    """Records each conversion, with its pipelines of passes and its backend."""

    def install(self) -> None:
        self.wrap("coremltools:convert", _convert)
        self.wrap("coremltools.converters:convert", _convert)
        with self.part("the MIL passes"):
            self.wrap(f"{_MIL}.mil.passes.pass_pipeline:PassPipelineManager.apply_pipeline", _apply_pipeline)
            self.wrap(f"{_MIL}.mil.passes.graph_pass:AbstractGraphPass.__call__", toolkit.stage(str, _fail_at_mil_op))
        with self.part("the frontend and the backend"):
            self.wrap(f"{_MIL}.converter:TorchFrontend.__call__", toolkit.stage("frontend"))
            for backend in ("MILProtoBackend", "NNProtoBackend"):
                self.wrap(f"{_MIL}.converter:{backend}.__call__", toolkit.stage("backend", _fail_at_mil_op))


def _convert(convert: Function, /, *args: Any, **kwargs: Any) -> Any:
    options = toolkit.arguments(convert, args, kwargs)
    model = options.pop("model", None)
    with (
        toolkit.repeatable(
            Driver(), "convert", model, options, (), dynamic_axes=dynamic_axes_in(options.get("inputs"))
        ) as call,
        toolkit.conversion_span("coremltools.convert", toolkit.model_name(model), model, _Conversion()) as span,
        span.explaining(_fail_at_mil_op),
    ):
        converted = convert(*args, **kwargs)
    call.verify(converted, span)
    return converted


def _apply_pipeline(apply: Function, /, *args: Any, **kwargs: Any) -> Any:
    pipeline = args[1] if len(args) > 1 else kwargs["pass_pipeline"]
    with toolkit.tool_span(f"pipeline {pipeline}") as span, span.explaining(_fail_at_mil_op):
        return apply(*args, **kwargs)


def _fail_at_mil_op(error: Exception) -> None:
    """When a MIL pass fails, the op's scope metadata identifies the torch node."""
    conversion = _Conversion.current()
    if conversion is None:
        return
    operation_class = sys.modules[f"{_MIL}.mil"].Operation
    held = toolkit.variables_in(error, "op", "self", "old_op", "cur_op")
    for operation in (each for each in held if isinstance(each, operation_class)):
        if suspects := _nodes_behind(conversion, operation):
            toolkit.fail_at_suspects(error, suspects, f"the scopes of the MIL op {operation.op_type} {operation.name}")
            return


def _nodes_behind(conversion: _Conversion, operation: Any) -> list[ModelNode]:
    scopes = {source.name: data for source, data in getattr(operation, "scopes", {}).items()}
    names = scopes.get("TORCHSCRIPT_MODULE_NAME", [])[-1:]
    names += [name for name, stack in conversion.stack_traces.items() if stack in scopes.get("EXIR_STACK_TRACE", ())]
    # One line may have several nodes. A pass adds a suffix to the name of an op that it rebuilds.
    namesakes = sorted((name for name in names if f"{operation.name}_".startswith(f"{name}_")), key=len)
    return [conversion.by_output[name] for name in namesakes[-1:] or names if name in conversion.by_output]


class GraphHooks(Integration):
    """Describes each of torch's nodes as coremltools copies it, since the copy does not have the model's line."""

    def install(self) -> None:
        with self.part("the nodes of TorchScript"):
            self.wrap(f"{self.imported}:InternalTorchIRNode.from_torchscript_node", _read_torchscript_node)
        with self.part("the nodes of an ExportedProgram"):
            self.wrap(f"{self.imported}:InternalTorchIRNode.from_exir_node", _read_fx_node)


def _read_torchscript_node(read: Function, cls: type, /, *args: Any, **kwargs: Any) -> Any:
    node = args[0] if args else kwargs["node"]
    conversion = _Conversion.current()
    if conversion is not None and not toolkit.is_torchscript_constant(node):
        described = toolkit.describe_torchscript_node(node, next(conversion.ids))
        conversion.by_output.update(dict.fromkeys(described.outputs, described))
    return read(cls, *args, **kwargs)


def _read_fx_node(read: Function, cls: type, /, *args: Any, **kwargs: Any) -> Any:
    fx_node = args[0] if args else kwargs["node"]
    conversion = _Conversion.current()
    if conversion is None:
        return read(cls, *args, **kwargs)
    node = conversion.by_output[fx_node.name] = toolkit.describe_fx_node(fx_node, next(conversion.ids))
    conversion.stack_traces[fx_node.name] = fx_node.meta.get("stack_trace") or ""

    def explain(error: Exception) -> None:
        code = toolkit.UNSUPPORTED_OPERATOR if _unsupported_fx_kind(fx_node) else None
        toolkit.fail_at_blockers(error, [Blocker(node, str(error), code)])
        toolkit.report_blockers(toolkit.fx_blockers(fx_node.graph, _unsupported_fx_kind, besides=fx_node))

    with toolkit.current_span().explaining(explain):
        return read(cls, *args, **kwargs)


def _registered_kinds() -> Any:
    return sys.modules[f"{_TORCH}.torch_op_registry"]._TORCH_OPS_REGISTRY


def _unsupported_fx_kind(fx_node: Any) -> str | None:
    target = fx_node.target
    name = target.name() if hasattr(target, "_schema") else getattr(target, "__name__", str(target))
    kind = sys.modules[f"{_TORCH}.utils"].sanitize_op_kind(name)
    return None if kind in _registered_kinds().name_to_func_mapping else f"Unsupported fx node {fx_node}, kind {kind}"


class NodeHooks(Integration):
    """Records each node's translation to MIL."""

    def install(self) -> None:
        self.wrap(f"{self.imported}:convert_single_node", _convert_node)


def _convert_node(convert: Function, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("context", "node"), args, strict=False)) | kwargs
    internal_node = given["node"]
    conversion = _Conversion.current()
    node = conversion.node_for(internal_node) if conversion else None
    if conversion is None or node is None:
        return convert(*args, **kwargs)

    def explain(error: Exception) -> None:
        if _registered_kinds().get_func(internal_node.kind) is None:
            span.fail(error, toolkit.UNSUPPORTED_OPERATOR, exception=error)

    try:
        with toolkit.node_span(node) as span, span.explaining(explain):
            return convert(*args, **kwargs)
    except Exception:
        # The exception of a node inside a branch also leaves the node of that branch.
        if not conversion.has_scanned:
            conversion.has_scanned = True
            toolkit.report_blockers(_other_blockers(conversion, given["context"], internal_node))
        raise


def _other_blockers(conversion: _Conversion, context: Any, failed: Any) -> Iterator[Blocker]:
    for internal_node in toolkit.walk(context.torch_graph.nodes, lambda node: (block.nodes for block in node.blocks)):
        is_blocker = internal_node is not failed and _registered_kinds().get_func(internal_node.kind) is None
        if is_blocker and (node := conversion.node_for(internal_node)):
            yield Blocker(node, f"PyTorch convert function for op '{internal_node.kind}' not implemented.")
