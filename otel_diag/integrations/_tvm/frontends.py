"""Traces TVM's Relax frontends for ONNX and for torch."""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from .. import Integration, toolkit
from .._onnx import derived
from ..toolkit import Blocker, Function, ModelNode
from .driver import Driver
from .modules import identities_of

_ONNX = "tvm.relax.frontend.onnx"
_TORCH = "tvm.relax.frontend.torch"
_REFUSALS = ("Unsupported function", "Unsupported module")


class _Import(toolkit.Conversion):
    """An import while it runs."""

    def __init__(self, onnx_model: toolkit.OnnxModel | None = None) -> None:
        super().__init__()
        self.onnx_model = onnx_model
        self.fx_ids: dict[Any, int] = {}
        # The importer tells us only a node's name and op, and names may be empty or repeat.
        self.onnx_positions: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        nodes = onnx_model.nodes if onnx_model else []
        positions = {id(node): position for position, node in enumerate(nodes)}
        for node in toolkit.walk(onnx_model.proto.graph.node, _branches_of) if onnx_model else ():
            self.onnx_positions[node.name, node.op_type].append(positions[id(node)])
        self.missing_keys: set[str] = set()  # The keys that `find_blockers` did not find in the table of converters.
        self.find_blockers: Callable[[], Iterator[Blocker]] | None = None

    def convert_node(self, node: ModelNode, convert: Callable[[], Any]) -> Any:
        with toolkit.node_span(node) as span, span.explaining(self.fail_if_unsupported):
            return convert()

    def fail_if_unsupported(self, error: Exception) -> bool:
        """The torch importers refuse an op with an assertion, or inside a branch by missing it in their table."""
        is_refusal = isinstance(error, AssertionError) and str(error).startswith(_REFUSALS)
        blockers = list(self.find_blockers()) if self.find_blockers else []
        is_missed = isinstance(error, KeyError) and str(error.args[0]) in self.missing_keys
        return (is_refusal or is_missed) and toolkit.fail_at_blockers(error, blockers)


def _branches_of(node: Any) -> list[Any]:
    """The importer converts the branches of an If where it meets the If, with `then_branch` first."""
    branches = {each.name: each.g for each in node.attribute} if node.op_type == "If" else {}
    return [branches[name].node for name in sorted(branches, key=lambda name: name != "then_branch")]


def _run_import(
    frontend: Function, options: dict[str, Any], name: str, state: _Import, explain: Function, call: Function
) -> Any:
    """`options` are all arguments of the call, with the model first."""
    first, *others = options
    model = options[first]
    source = state.onnx_model.path if state.onnx_model else model
    is_onnx = state.onnx_model is not None
    with (
        toolkit.repeatable(Driver(), frontend.__name__, model, {each: options[each] for each in others}) as repeatable,
        toolkit.conversion_span(frontend.__name__, name, source, state) as span,
        span.explaining(explain),
    ):
        module = call()
    if original := repeatable.original:
        original.imported = module
        original.inputs_file = derived.example_file_for(source or model) if is_onnx else ""
    for identity in identities_of(module):
        span.leads_to(identity)
    return module


class OnnxHooks(Integration):
    """Records each import of an ONNX model, with a span for each node."""

    def install(self) -> None:
        self.wrap(f"{_ONNX}:from_onnx", _from_onnx)
        self.wrap(f"{_ONNX}.onnx_frontend:from_onnx", _from_onnx)
        with self.part("the nodes"):
            self.wrap(f"{_ONNX}.onnx_frontend:ONNXGraphImporter._convert_operator", _convert_onnx_node)


def _from_onnx(from_onnx: Function, /, *args: Any, **kwargs: Any) -> Any:
    options = toolkit.arguments(from_onnx, args, kwargs)
    proto = options["model"]
    model = toolkit.OnnxModel(proto, toolkit.file_of(proto))

    def explain(error: Exception) -> None:
        if type(error).__name__ == "OpNotImplemented" and toolkit.fail_at_blockers(error, _onnx_blockers(model)):
            return
        # The importer also checks a node's inputs and outputs around its conversion.
        for held in toolkit.variables_in(error, "node"):
            if held in model.nodes:
                toolkit.fail_at_blockers(error, [Blocker(model.describe_at(model.nodes.index(held)), str(error), None)])
                return

    name = toolkit.model_name(model.path) if model.path else proto.graph.name
    return _run_import(from_onnx, options, name, _Import(model), explain, lambda: from_onnx(*args, **kwargs))


def _onnx_blockers(model: toolkit.OnnxModel) -> Iterator[Blocker]:
    known = {*sys.modules[f"{_ONNX}.onnx_frontend"]._get_convert_map(), "If", "Constant"}
    for position, node in enumerate(model.nodes):
        if node.op_type not in known:
            yield Blocker(model.describe_at(position), f"{node.op_type} is not supported by the ONNX frontend")


def _convert_onnx_node(convert: Function, importer: Any, op: str, inputs: Any, attributes: Any, /, *args: Any) -> Any:
    state = _Import.current()
    positions = state.onnx_positions.get((attributes["tvm_custom"]["name"], op)) if state else None
    if state is None or state.onnx_model is None or not positions:
        return convert(importer, op, inputs, attributes, *args)
    node = state.onnx_model.describe_at(positions.popleft())
    return state.convert_node(node, lambda: convert(importer, op, inputs, attributes, *args))


class TorchHooks(Integration):
    """Records each import of an ExportedProgram or an FX graph, with a span for each node."""

    def install(self) -> None:
        for name, module in (("from_exported_program", "exported_program_translator"), ("from_fx", "fx_translator")):
            self.wrap(f"{_TORCH}:{name}", _from_torch)
            self.wrap(f"{_TORCH}.{module}:{name}", _from_torch)
        with self.part("the nodes"):
            # Both importers call this once, when their table of converters is complete.
            importer = f"{_TORCH}.base_fx_graph_translator:BaseFXGraphImporter"
            self.wrap(f"{importer}._check_unsupported_func_type", _check_nodes)


def _from_torch(from_torch: Function, /, *args: Any, **kwargs: Any) -> Any:
    options = toolkit.arguments(from_torch, args, kwargs)
    state = _Import()

    def explain(error: Exception) -> None:
        if not state.fail_if_unsupported(error):
            toolkit.fail_at_fx_node(error)

    return _run_import(
        from_torch,
        options,
        toolkit.model_name(next(iter(options.values()))),
        state,
        explain,
        lambda: from_torch(*args, **kwargs),
    )


def _check_nodes(check: Function, importer: Any, nodes: Any, /) -> Any:
    state = _Import.current()
    if state is None:
        return check(importer, nodes)

    def reason_for(fx_node: Any) -> str | None:
        if fx_node.op == "call_module":
            key = type(fx_node.graph.owning_module.get_submodule(fx_node.target))
        else:
            key = getattr(fx_node.target, "__name__", fx_node.target)
        if key in importer.convert_map:
            return None
        state.missing_keys.add(name := str(getattr(key, "__name__", key)))
        return f"Unsupported {fx_node.op.removeprefix('call_')} type {name}"

    if state.find_blockers is None:
        state.find_blockers = lambda: toolkit.fx_blockers(next(iter(nodes)).graph, reason_for)
    result = check(importer, nodes)
    # The importer has no method that each node passes through, so its own table leads to us.
    if not state.fx_ids:
        state.fx_ids = toolkit.fx_calls(next(iter(nodes)).graph)
        table = importer.convert_map
        table.update({key: _recording(state, convert) for key, convert in table.items()})
    return result


def _recording(state: _Import, convert: Function) -> Function:
    def around(original: Function, fx_node: Any, /, *args: Any) -> Any:
        # One converter may hand its node to another.
        index = state.fx_ids.pop(fx_node, None) if _Import.current() is state else None
        if index is None:
            return original(fx_node, *args)
        node = toolkit.describe_fx_node(fx_node, index)
        return state.convert_node(node, lambda: original(fx_node, *args))

    return toolkit.hooked(convert, around)
