"""Remembers a torch model for trials, with no reference to its weights or its inputs."""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ..._base.own_imports import own_imports
from ..._graph.cuts import CuttableGraph
from ..._values.leaves import tensors_of
from ..._values.static import derives_from
from .source import NoGraph, Source, array_of

# Indices and shapes matter to a converter, and take little room.
_MAX_COPIED_INTEGERS = 4096


class _KeptTensor(NamedTuple):
    """Stands for a tensor. Even a weak reference would keep the program from swapping the tensor's content."""

    address: int
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: Any
    integers: Any = None
    requires_grad: bool | None = None  # Only a parameter has this.
    copy: Any = None  # The tensor itself, in a snapshot.

    def alive(self, tensors: Mapping[int, Any]) -> Any:
        found = tensors.get(self.address, self.copy)
        return found if found is not None and (found.shape, found.dtype) == (self.shape, self.dtype) else None

    def tensor(self) -> Any:
        torch = sys.modules["torch"]
        if (alive := self.alive(_tensors_alive())) is not None:
            return alive
        count = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        made_up = torch.rand(count).to(self.dtype).as_strided(self.shape, self.strides)
        made_up = made_up if self.integers is None else self.integers
        return made_up if self.requires_grad is None else torch.nn.Parameter(made_up, self.requires_grad)


@cache
def _tensors_alive() -> dict[int, Any]:
    tensor_class = sys.modules["torch"].Tensor
    return {id(each): each for each in gc.get_objects() if issubclass(type(each), tensor_class)}


class TorchSource(Source):
    """An exported program, a graph from Dynamo, or a module that is traced or exported only when trials need it."""

    _graph: Any = None
    _module: Any = None

    def __init__(self) -> None:
        self._is_on_cpu = True
        self._has_gradients = sys.modules["torch"].is_grad_enabled()

    def __getstate__(self) -> dict[str, Any]:
        """An address means nothing in a snapshot, which therefore has the tensors that are still alive."""
        tensors = _tensors_alive.__wrapped__() if self.is_ready else {}
        return {
            name: _mapped(lambda kept: kept._replace(address=0, copy=kept.alive(tensors)), value)
            for name, value in vars(self).items()
        }

    def _kept(self, value: Any) -> Any:
        torch = sys.modules["torch"]
        if type(value) in (list, tuple):
            return type(value)(map(self._kept, value))
        if isinstance(value, dict):
            return {key: self._kept(each) for key, each in value.items()}
        if derives_from(type(value), "numpy", "ndarray"):
            value = torch.tensor(value)
        if isinstance(value, torch.SymInt):
            return value.node.hint
        if not isinstance(value, torch.Tensor):
            return value if isinstance(value, int | float | str) else None
        if not value.is_cpu or value.layout != torch.strided or value.is_nested:
            self._is_on_cpu = False
            return None
        is_parameter = type(value) is torch.nn.Parameter
        is_copied = type(value) is torch.Tensor and not value.is_floating_point()
        integers = value.clone() if is_copied and value.numel() <= _MAX_COPIED_INTEGERS else None
        return _KeptTensor(
            id(value), value.shape, value.stride(), value.dtype, integers, value.requires_grad if is_parameter else None
        )

    def note_module(self, module: Any, inputs: Any, details: Mapping[str, Any]) -> None:
        self._module = weakref.ref(module)
        self._inputs = self._kept(inputs)
        self._details = {**details, "kwargs": self._kept(details.get("kwargs") or {})}
        self.has_dynamic_trace = self.form == "traced" and any(details.get("dynamic_axes") or ())
        self.is_ready = not details.get("is_captured_by_tool") and inputs is not None

    def note_program(self, program: Any) -> None:
        """An exported graph has no weights in it, so it can be kept."""
        torch = sys.modules["torch"]
        stored = {**program.state_dict, **program.constants}
        specs = program.graph_signature.input_specs
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        names = [node.name for node, spec in zip(placeholders, specs, strict=True) if spec.target not in stored]
        leaves = torch.utils._pytree.tree_leaves(program.example_inputs)
        weights = {
            node.name: stored[spec.target]
            for node, spec in zip(placeholders, specs, strict=True)
            if spec.target in stored
        }
        self._note_graph(program.graph, dict(zip(names, leaves, strict=False)), weights)

    def note_dynamo_graph(self, module: Any, inputs: Sequence[Any]) -> None:
        values = dict(zip((node.name for node in module.graph.nodes), inputs, strict=False))
        weights = {name: each for name, each in values.items() if type(each) is not sys.modules["torch"].Tensor}
        self._note_graph(module.graph, {name: each for name, each in values.items() if name not in weights}, weights)

    def _note_graph(self, graph: Any, inputs: dict[str, Any], weights: dict[str, Any]) -> None:
        self._graph = graph
        self._inputs = self._kept(inputs)
        self._weights = self._kept(weights)
        self.is_ready = True

    def graph(self, run_inputs: Any) -> CuttableGraph:
        import torch

        if not self._is_on_cpu:
            raise NoGraph("trials need dense tensors on the CPU")
        torch.set_grad_enabled(self._has_gradients)  # torch chooses some kernels by whether gradients are needed.
        graph = self._fx_graph() if self._graph is not None else self._graph_of_module()
        if run_inputs is not None:
            graph.feed(
                [each if torch.is_tensor(each) else torch.tensor(array_of(each)) for each in tensors_of(run_inputs)]
            )
        return graph

    def _fx_graph(self) -> CuttableGraph:
        from ..._graph.fx_cuts import FxGraph

        weights = [each for each in self._weights.values() if isinstance(each, _KeptTensor) and each.integers is None]
        self.has_made_up_weights = any(each.alive(_tensors_alive()) is None for each in weights)
        return FxGraph(self._graph, _restored(self._inputs), _restored(self._weights), self.form)

    def _graph_of_module(self) -> CuttableGraph:
        import torch

        from ..._graph.torchscript_cuts import TorchScriptGraph

        module = self._module and self._module()
        if module is None:
            raise NoGraph("the program no longer has the model")
        args, kwargs = _restored(self._inputs), _restored(self._details["kwargs"])
        if self.form == "traced" or self._details.get("is_traced"):
            try:
                return TorchScriptGraph(
                    *_traced(module, args, kwargs), self._details.get("dynamic_axes") or (), self.form
                )
            except RuntimeError:
                if self.form == "traced":
                    raise
                # The tracing may be the very thing that fails. The parts of an exported graph are then traced.
        shapes = self._details.get("dynamic_shapes")
        self.note_program(program := torch.export.export(module, tuple(args), kwargs, dynamic_shapes=shapes))
        _tensors_alive.cache_clear()
        graph = self._fx_graph()
        del program  # Its constants had to live until now.
        return graph


def _mapped(change: Callable[[_KeptTensor], Any], value: Any) -> Any:
    if isinstance(value, _KeptTensor):
        return change(value)
    if type(value) is dict:
        return {key: _mapped(change, each) for key, each in value.items()}
    return type(value)(_mapped(change, each) for each in value) if type(value) in (list, tuple) else value


def _restored(value: Any) -> Any:
    return _mapped(_KeptTensor.tensor, value)


def _traced(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, list[Any]]:
    """The module as TorchScript, with its inputs in the order of its graph."""
    import torch

    from ..._graph.torchscript_copies import inlined_graph

    with own_imports:
        import inspect

    if isinstance(module, torch.jit.ScriptModule):
        types = [value.type() for value in inlined_graph(module).inputs()][1:]
        # A trace knows its example's shapes, where the program gave the converter no example.
        return module, [*args, *kwargs.values()] or [torch.rand(each.sizes()).to(each.dtype()) for each in types]
    module.eval()
    named = inspect.signature(module.forward).bind(*args, **kwargs).arguments if kwargs else {}
    named = {name: each for name, each in named.items() if each is not None}
    example = {"example_kwarg_inputs": named} if kwargs else {"example_inputs": tuple(args)}
    return torch.jit.trace(module, check_trace=False, strict=False, **example), list(named.values()) or list(args)
