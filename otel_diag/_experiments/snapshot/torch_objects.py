"""Copies the objects of torch that pickle refuses, or copies only in part: graphs with their shapes, ops and traces."""

from __future__ import annotations

import ctypes
import importlib
import io
import operator
import pickle
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode

from ..._graph.fx import dimension_names
from ..._graph.torchscript_copies import NodeNotes, notes_of_loaded, notes_on
from ..stand_ins import InHelper, reduce_by_attributes
from .torch_state import is_users_op

Reduced = tuple[Any, ...]

# The rest of a node's `meta` leads into the compiler that made the node.
_META = (
    "val", "example_value", "stack_trace", "torch_fn", "nn_module_stack", "source_fn_stack", "custom", "tensor_meta",
    "unbacked_bindings", "quantization_annotation", "autograd_grad_mode",
)  # fmt: skip
_FUNCTIONS_OF_AN_OP = ("_abstract_fn", "_setup_context_fn", "_backward_fn")


class Reducer:
    """Gives None for an object that is not one of these."""

    def __init__(self) -> None:
        self._storages: dict[int, InHelper] = {}

    def __call__(self, value: Any) -> Reduced | None:
        cls = type(value)
        if cls is torch.storage.TypedStorage:
            return _typed_storage, (self._bytes_of(value._untyped_storage), value.dtype)
        if cls is torch.UntypedStorage:
            return _typed_storage, (self._bytes_of(value), torch.uint8)  # torch expects that of a loaded one.
        if cls is FakeTensor:
            layout = tuple(value.shape), value.stride(), value.dtype, value.device, value.requires_grad
            return _fake_tensor, (value.fake_mode, *layout)
        if cls is FakeTensorMode:
            return _fake_mode, (value.shape_env,)
        if cls in (torch.SymInt, torch.SymFloat, torch.SymBool):
            return _symbol, (
                cls,
                type(value.node),
                value.node.expr,
                value.node.shape_env,
                value.node.pytype,
                value.node._hint,
            )
        if cls is torch.Size:
            return torch.Size, (list(value),)
        if cls is torch.fx.Graph:
            return self._graph(value)
        if cls is torch.fx.Node:
            return _node_of, (value.graph, value.name)
        if issubclass(cls, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            return _script(value)
        if issubclass(cls, torch.fx.GraphModule):
            return _graph_module(value)
        if issubclass(cls, torch._ops.OpOverload):
            return _op, (f"{value.namespace}.{value.__name__}",)
        if issubclass(cls, torch._ops.OpOverloadPacket):
            return _op, (value._qualified_op_name.replace("::", "."),)
        if issubclass(cls, getattr(torch._ops, "HigherOrderOperator", ())):
            return _op, (f"higher_order.{value.__name__}",)
        return _by_class_name(value, cls)

    def _bytes_of(self, storage: Any) -> InHelper:
        """Views keep their shared memory, and the bytes go to the file without a copy."""
        if storage.device.type != "cpu":
            return InHelper(_empty_storage, storage.nbytes())
        if storage._cdata not in self._storages:
            data = (
                (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr()) if storage.nbytes() else bytearray()
            )
            self._storages[storage._cdata] = InHelper(_storage_of, pickle.PickleBuffer(data))
        return self._storages[storage._cdata]

    def _graph(self, graph: Any) -> Reduced:
        """pickle would follow the list of nodes by recursion."""
        nodes = [
            (
                (node.op, node.target, node.name, node.type),
                torch.fx.node.map_arg((node.args, node.kwargs), lambda each: _Named(each.name)),
                {key: node.meta[key] for key in _META if key in node.meta},
            )
            for node in graph.nodes
        ]
        return torch.fx.Graph, (), (nodes, graph._codegen, graph.owning_module), None, None, _fill_graph


class _Named:
    def __init__(self, name: str) -> None:
        self.name = name


def _by_class_name(value: Any, cls: type) -> Reduced | None:
    """Older releases lack these classes, and newer ones import them late."""
    name = type.__dict__["__name__"].__get__(cls)
    if name == "ShapeEnv" and cls.__module__.startswith("torch."):
        left_out = ("tracked_fakes", "fake_tensor_cache", "events", "var_to_stack")
        state = {key: each for key, each in vars(value).items() if key not in left_out}
        names = dimension_names.get(value)
        return cls, (), (state, names), None, None, _fill_shape_env
    if name == "CustomOpDef" and cls.__module__.startswith("torch."):
        functions = {each: getattr(value, each) for each in _FUNCTIONS_OF_AN_OP}
        own = (value._backend_fns, functions) if is_users_op(value) else ({}, {})
        return _custom_op, (value._namespace, value._name, value._schema, value._init_fn), own, None, None, _fill_op
    if name == "CapturedTraceback" and cls.__module__.startswith("torch."):
        return cls, (None,)
    if name == "ExportedProgram" and cls.__module__.startswith("torch."):
        return reduce_by_attributes(value, vars(value))
    return None


def _script(value: Any) -> Reduced:
    saved = io.BytesIO()
    torch.jit.save(value, saved)
    return _load_script, (saved.getvalue(), notes_on(value) if hasattr(value, "inlined_graph") else [])


def _graph_module(module: Any) -> Reduced:
    """Its own way is to trace its code again, which loses the nodes' shapes and lines."""
    cls = next(each for each in type(module).__mro__ if not each.__qualname__.endswith("GraphModuleImpl"))
    cls = torch.fx.GraphModule if cls.__name__ == "_LazyGraphModule" else cls
    left_out = ("meta", "_replace_hooks", "_create_node_hooks", "_erase_node_hooks", "_deepcopy_hooks")
    state = {
        key: each for key, each in vars(module).items() if key not in left_out and not key.startswith("_source_to")
    }
    state.pop("_param_name_to_source", None)
    return _new_graph_module, (cls, type(module).__name__), state, None, None, _fill_graph_module


# The rest runs in the helper.


def _storage_of(data: bytearray) -> Any:
    tensor = torch.frombuffer(data, dtype=torch.uint8).clone() if data else torch.empty(0)
    data.clear()  # The unpickler keeps it.
    return tensor.untyped_storage()


def _empty_storage(size: int) -> Any:
    """A tensor that was not on the CPU is still refused, and the helper needs no such device."""
    return torch.UntypedStorage(size, device="meta")


def _typed_storage(storage: Any, dtype: Any) -> Any:
    return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def _fake_mode(shape_env: Any) -> Any:
    return FakeTensorMode(shape_env=shape_env, allow_non_fake_inputs=True)


def _fake_tensor(mode: Any, shape: Any, strides: Any, dtype: Any, device: Any, requires_grad: bool) -> Any:
    meta = torch.empty_strided(shape, strides, dtype=dtype, device="meta", requires_grad=requires_grad)
    return FakeTensor(mode, meta, device)


def _symbol(cls: Any, node_class: Any, *node: Any) -> Any:
    return cls(node_class(*node))


def _fill_shape_env(shape_env: Any, state: Any) -> None:
    vars(shape_env).update(state[0])
    if state[1]:
        dimension_names[shape_env] = state[1]


def _op(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


def _custom_op(namespace: str, name: str, schema: str, function: Any) -> Any:
    custom_ops = importlib.import_module("torch._library.custom_ops")
    return custom_ops.OPDEFS.get(f"{namespace}::{name}") or custom_ops.CustomOpDef(namespace, name, schema, function)


def _fill_op(definition: Any, state: Any) -> None:
    for device, kernel in state[0].items():
        definition.register_kernel(device)(kernel)
    vars(definition).update(state[1])


def _load_script(saved: bytes, notes: list[NodeNotes]) -> Any:
    module = torch.jit.load(io.BytesIO(saved))
    notes_of_loaded[module] = notes
    return module


def _fill_graph(graph: Any, state: Any) -> None:
    nodes, graph._codegen, owner = state
    made: dict[str, Any] = {}
    for (op, target, name, node_type), arguments, meta in nodes:
        args, kwargs = torch.fx.node.map_aggregate(
            arguments, lambda each: made[each.name] if type(each) is _Named else each
        )
        node = made[name] = graph.create_node(op, target, tuple(args), dict(kwargs), name, node_type)
        node.name, node.meta = name, meta
    graph.owning_module = owner
    if owner is not None and "_graph" in vars(owner):
        owner.recompile()


def _node_of(graph: Any, name: str) -> Any:
    return next((node for node in graph.nodes if node.name == name), None)


def _new_graph_module(cls: Any, name: str) -> Any:
    module = cls.__new__(cls)
    torch.fx.GraphModule.__init__(module, torch.nn.Module(), torch.fx.Graph(), name)
    del module._graph
    return module


def _fill_graph_module(module: Any, state: dict[str, Any]) -> None:
    """The graph and its module lead to each other, so either may be the last to be filled."""
    vars(module).update(state)
    if module.graph.nodes:
        module.recompile()
