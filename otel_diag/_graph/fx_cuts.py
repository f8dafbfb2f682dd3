"""Cuts an FX graph, from `torch.export` or from Dynamo."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from .._journal.recipes import Recipe
from . import fx
from .cuts import CuttableGraph, Plan, Replacements, Step, Values
from .fx_recipes import fx_recipe, note_run_shapes
from .node import Node
from .torch_cuts import Axes, TorchCut, copy_of, tensor_from

_UNBOUNDED = 1 << 31


class FxGraph(CuttableGraph):
    """`inputs` and `weights` have the value of each placeholder, by its name."""

    has_shared_inputs = True

    def __init__(self, graph: Any, inputs: Mapping[str, Any], weights: Mapping[str, Any], form: str) -> None:
        self.form = form
        self.inputs = dict(inputs)
        self.weights = dict(weights)
        self._graph = graph
        _inline_blocks_without_gradients(graph)
        self.by_name = {node.name: node for node in graph.nodes}
        self.tensors = {node.name for node in graph.nodes if isinstance(_value_of(node), torch.Tensor)}
        self.recomputed = {name for name in self.tensors if _value_of(self.by_name[name]).is_complex()}
        self.steps = [self._step(node) for node in graph.nodes if node.op.startswith("call_")]
        self.outputs = [each.name for each in list(graph.nodes)[-1].all_input_nodes]
        for node in graph.nodes:
            if node.op == "get_attr":
                self.weights[node.name] = operator.attrgetter(node.target)(graph.owning_module)

    def _step(self, node: Any) -> Step:
        inputs = [each.name for each in node.all_input_nodes]
        name = fx.op_name(node.target).removeprefix("aten.").partition(".")[0]
        schema = getattr(node.target, "_schema", None)
        alias = schema.arguments[0].alias_info if schema and schema.arguments else None
        is_item = node.target is operator.getitem
        if schema:
            is_in_place = alias is not None and alias.is_write
        else:
            is_in_place = name.endswith("_") or name in ("setitem", "iadd", "isub", "imul", "itruediv")
        is_unpacking = is_item and node.args[0].name not in self.tensors
        is_about_sizes = node.name not in self.tensors and (name in ("sym_size", "size") or not inputs)
        takes_only_numbers = node.name not in self.tensors and self.tensors.isdisjoint(inputs)
        gives_several = isinstance(_value_of(node), list | tuple) and name != "size"
        is_op = not is_unpacking and (gives_several or not (is_about_sizes or takes_only_numbers))
        return Step(node, inputs, [node.name], is_op, is_item or (alias is not None and not is_in_place), is_in_place)

    @cached_property
    def _ids(self) -> dict[Any, int]:
        return fx.calls_in(self._graph)

    def describe(self, position: int) -> list[Node]:
        node = self.steps[position].original
        bodies = (self.weights[each.name] for each in node.all_input_nodes if each.op == "get_attr")
        inner = [each for body in bodies if hasattr(body, "graph") for each in fx.calls_in(body.graph)]
        return [fx.describe(each, self._ids.get(each, each.name)) for each in inner or [node]]

    def run(
        self, steps: list[int], inputs: Values, wanted: Sequence[str], replaced: Replacements | None = None
    ) -> dict[str, Any]:
        values = {
            name: copy_of(each) if name in self.written else each for name, each in {**self.weights, **inputs}.items()
        }
        interpreter = torch.fx.Interpreter(self._graph.owning_module)
        interpreter.env = {self.by_name[name]: value for name, value in values.items()}
        for position in steps:
            node = self.steps[position].original
            interpreter.env[node] = interpreter.run_node(node)
            for name, array in (replaced or {}).get(position, {}).items():
                own = interpreter.env[self.by_name[name]]
                new = tensor_from(array, own.dtype)
                # Other values may share the memory of one that is written to, and must change with it.
                if name in self.written or self.steps[position].is_in_place:
                    own.data.copy_(new)
                else:
                    interpreter.env[self.by_name[name]] = torch.empty_like(own).copy_(new)
        return {name: interpreter.env[self.by_name[name]] for name in wanted}

    def build(self, plan: Plan) -> TorchCut:
        return _FxCut(self, plan)


class _FxCut(TorchCut):
    def __init__(self, source: FxGraph, plan: Plan) -> None:
        super().__init__(source, plan, source.form)
        self.dynamic_axes = [dynamic_axes_of(_value_of(source.by_name[name])) for name in plan.inputs]
        root = torch.nn.Module()
        graph = torch.fx.Graph()
        copies = {name: graph.placeholder(f"x{number}") for number, name in enumerate(plan.inputs)}
        for name in plan.inputs:
            if name in plan.outputs or (
                name in source.written and name not in source.inputs and not plan.writes_to_inputs
            ):
                copies[name] = graph.call_function(torch.ops.aten.clone.default, (copies[name],))
        for number, name in enumerate(plan.constants):
            copies[name] = _constant(root, graph, f"w{number}", self.values[name])
        for position in plan.steps:
            node = source.steps[position].original
            if node.op == "call_module":
                root.add_module(node.name, node.graph.owning_module.get_submodule(node.target))
            copy = copies[node.name] = graph.node_copy(node, lambda each: copies[each.name])
            copy.target = node.name if node.op == "call_module" else node.target
            copy.meta = {key: node.meta[key] for key in ("stack_trace",) if key in node.meta}
        outputs = [copies[name] for name in plan.outputs]
        for position, name in enumerate(plan.outputs):
            if source.is_inner_complex(name):
                outputs[position] = graph.call_function(torch.ops.aten.view_as_real.default, (copies[name],))
        if plan.uses_outputs:
            outputs = [graph.call_function(torch.ops.aten.mul.Tensor, (each, each)) for each in outputs]
        graph.output(tuple(outputs))
        self.module = torch.fx.GraphModule(root, graph, "Cut")
        self.module.training = False

    def recipe(self) -> Recipe | None:
        program = self.exported()
        calls = [node for node in program.graph.nodes if node.op == "call_function"]
        return note_run_shapes(fx_recipe(calls), program.graph_signature.user_inputs, self.run_inputs)


def _constant(root: Any, graph: Any, name: str, value: Any) -> Any:
    if isinstance(value, torch.nn.Parameter):
        root.register_parameter(name, torch.nn.Parameter(value.detach(), value.requires_grad))
    elif isinstance(value, torch.Tensor):
        root.register_buffer(name, value.detach())
    elif value is None or isinstance(value, int | float | str):
        return value
    else:
        setattr(root, name, value)
    return graph.get_attr(name)


def _value_of(node: Any) -> Any:
    return node.meta.get("val", node.meta.get("example_value"))


def dynamic_axes_of(value: Any) -> Axes:
    axes: Axes = {}
    for axis, size in enumerate(getattr(value, "shape", ())):
        if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
            bounds = size.node.shape_env.bound_sympy(size.node.expr)
            axes[axis] = int(max(bounds.lower, 0)), int(bounds.upper) if bounds.upper < _UNBOUNDED else None
    return axes


def _inline_blocks_without_gradients(graph: Any) -> None:
    """`torch.no_grad()` inside a model makes one node of a whole block, whose nodes must be told apart."""
    for node in list(graph.nodes):
        if fx.op_name(node.target) == "wrap_with_set_grad_enabled":
            _, body, *arguments = node.args
            inner = operator.attrgetter(body.target)(graph.owning_module).graph
            if all(each.op != "get_attr" for each in inner.nodes):
                copies = dict(zip(inner.find_nodes(op="placeholder"), arguments, strict=True))
                with graph.inserting_before(node):
                    results = graph.graph_copy(inner, copies)
                for item in list(node.users):
                    item.replace_all_uses_with(results[item.args[1]])
                    graph.erase_node(item)
                graph.erase_node(node)
