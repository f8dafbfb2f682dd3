"""Cuts a TorchScript graph as it is. A trip through FX would turn its arithmetic on sizes into constants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from .._journal.recipes import Recipe
from . import torchscript
from .cuts import CuttableGraph, Plan, Replacements, Step, Values
from .fx_recipes import note_run_shapes
from .node import Node
from .torch_cuts import Axes, TorchCut, copy_of
from .torchscript_copies import inlined_graph
from .torchscript_recipes import torchscript_recipe

_MODULE = "module"
_ABOUT_SIZES = ("aten::size", "aten::dim", "aten::numel", "aten::len")
_OPS_AMONG_PRIMITIVES = ("prim::If", "prim::Loop", "prim::PythonOp")


class TorchScriptGraph(CuttableGraph):
    """The graph of a traced or scripted module. `dynamic_axes` are those of its inputs, by their positions."""

    def __init__(
        self, module: Any, inputs: Sequence[Any], dynamic_axes: Sequence[Mapping[int, Any]], form: str
    ) -> None:
        self.form = form
        self.graph = inlined_graph(module)
        self._module = module
        self._dynamic_axes = dynamic_axes
        values = _by_name(self.graph)
        names = {value.unique(): name for name, value in values.items()}
        self.inputs = {f"input{number}": value for number, value in enumerate(inputs)}
        self.tensors = {name for name, value in values.items() if value.type().kind() == "TensorType"}
        self.recomputed = {name for name in self.tensors if "Complex" in (values[name].type().scalarType() or "")}
        self.steps = []
        constant: set[str] = set()
        for node in self.graph.nodes():
            reads = [names[value.unique()] for value in _read_by(node) if value.unique() in names]
            gives = [names[value.unique()] for value in node.outputs()]
            if node.kind() == "prim::GetAttr":
                constant.update(gives)
                self.steps.append(Step(node, [], [], is_op=False))  # Its result counts as a weight.
                continue
            if node.kind() == "prim::Constant":
                constant.update(gives)
            is_arithmetic = _are_scalars(node) and all(each not in self.tensors or each in constant for each in reads)
            if node.kind() == "prim::NumToTensor" or (is_arithmetic and not constant.issuperset(reads)):
                self.tensors.difference_update(gives)
            self.steps.append(self._step(node, reads, gives))
        self.outputs = [names[value.unique()] for value in self.graph.outputs()]

    def _step(self, node: Any, reads: list[str], gives: list[str]) -> Step:
        kind = node.kind()
        has_tensor = not _are_scalars(node)
        is_op = kind not in _ABOUT_SIZES and (has_tensor or not self.tensors.isdisjoint([*reads, *gives]))
        is_op = is_op and (not kind.startswith("prim::") or kind in _OPS_AMONG_PRIMITIVES)
        first_parameter = node.schema().partition(",")[0].partition(" -> ")[0]
        is_view = "Tensor(a)" in first_parameter or "Tensor(a -> *)" in first_parameter or kind == "prim::ListUnpack"
        return Step(node, reads, gives, is_op, is_view, "Tensor(a!)" in first_parameter)

    def describe(self, position: int) -> list[Node]:
        node = self.steps[position].original
        inner = [each for block in node.blocks() for each in torchscript.nodes_in(block) if "aten::" in each.kind()]
        return [torchscript.describe(each, self.ops.index(position)) for each in inner or [node]]

    def run(
        self, steps: list[int], inputs: Values, wanted: Sequence[str], replaced: Replacements | None = None
    ) -> dict[str, Any]:
        graph = self.graph.copy()
        values = _by_name(graph)
        attributes = [at for at, step in enumerate(self.steps) if step.original.kind() == "prim::GetAttr"]
        nodes = list(graph.nodes())
        for position, arrays in (replaced or {}).items():
            graph.setInsertPoint([*nodes, graph.return_node()][position + 1])
            for name, array in arrays.items():
                is_shared = name in self.written or self.steps[position].is_in_place
                own = values[name] if is_shared else graph.insert("aten::clone", [values[name]])
                new = graph.insert("aten::copy_", [own, graph.insertConstant(torch.tensor(array))])
                values[name].replaceAllUsesAfterNodeWith(new.node(), new)
                values[name] = new
        _keep(graph, nodes, {*steps, *attributes}, [values[name] for name in wanted])
        function = torch._C._create_function_from_graph("values", graph)
        with torch.no_grad(), torch.jit.optimized_execution(False):
            results = function(self._module._c, *map(copy_of, inputs.values()))
        return dict(zip(wanted, results if len(wanted) > 1 else [results], strict=True))

    def build(self, plan: Plan) -> TorchCut:
        return _TorchScriptCut(self, plan)

    @cached_property
    def _larger_inputs(self) -> dict[str, Any]:
        larger = dict(self.inputs)
        for name, axes in zip(self.inputs, self._dynamic_axes, strict=False):
            for axis in axes:
                larger[name] = torch.cat([larger[name]] * 2, axis)
        return larger

    def dynamic_axes_of(self, values: Values) -> list[Axes]:
        """A trace does not say which sizes are dynamic, so these are the ones that change with the inputs'."""
        try:
            larger = self.values(list(values), self._larger_inputs) if any(self._dynamic_axes) else values
        except RuntimeError:
            larger = values  # The trace has the example's sizes built in.
        return [
            {axis: (1, None) for axis, size in enumerate(value.shape) if size != larger[name].shape[axis]}
            for name, value in values.items()
        ]


class _Module(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self._function = [function]  # The list keeps `torch.jit.trace` from taking the function for a submodule.

    def forward(self, *inputs: Any) -> Any:
        return self._function[0](*inputs)


class _TorchScriptCut(TorchCut):
    def __init__(self, source: TorchScriptGraph, plan: Plan) -> None:
        super().__init__(source, plan, source.form)
        self.dynamic_axes = source.dynamic_axes_of({name: self.values[name] for name in plan.inputs})
        graph = self._graph = source.graph.copy()
        nodes = list(graph.nodes())
        values = _by_name(graph)
        own_inputs = len(list(graph.inputs()))
        graph.setInsertPoint(nodes[0])
        for name in plan.inputs:
            new = graph.addInput()
            new.setType(torch._C.TensorType.create_from_tensor(self.values[name]))
            if name in plan.outputs or name in source.written:
                new = graph.insert("aten::clone", [new]).setType(new.type())
            values[name].replaceAllUsesWith(new)
            values[name] = new
        for name in plan.constants:
            values[name].replaceAllUsesWith(graph.insertConstant(copy_of(self.values[name])))
        graph.setInsertPoint(graph.return_node())
        outputs = [values[name] for name in plan.outputs]
        for position, name in enumerate(plan.outputs):
            if source.is_inner_complex(name):
                outputs[position] = graph.insert("aten::view_as_real", [values[name]])
        if plan.uses_outputs:
            outputs = [graph.insert("aten::mul", [each, each]).setType(each.type()) for each in outputs]
        _keep(graph, nodes, set(plan.steps), outputs)
        for _ in range(own_inputs):
            graph.eraseInput(0)
        self.module = _Module(torch._C._create_function_from_graph("cut", graph.copy())).eval()

    def recipe(self) -> Recipe | None:
        nodes = [
            node for node in self._graph.nodes() if not (node.kind().startswith("prim::") or _is_about_sizes(node))
        ]
        names = [value.debugName() for value in self._graph.inputs()]
        recipe = note_run_shapes(torchscript_recipe(nodes), names, self.run_inputs)
        for tensor in recipe.tensors if recipe else ():
            tensor.dynamic_axes = list(dict(zip(names, self.dynamic_axes, strict=True)).get(tensor.name, ()))
        return recipe


def _by_name(graph: Any) -> dict[str, Any]:
    """Names the values by their positions, which a copy of the graph keeps."""
    module, *inputs = graph.inputs()
    values = {_MODULE: module} | {f"input{number}": value for number, value in enumerate(inputs)}
    for position, node in enumerate(graph.nodes()):
        values |= {f"{position}.{number}": value for number, value in enumerate(node.outputs())}
    return values


def _read_by(node: Any) -> Iterator[Any]:
    yield from node.inputs()
    for block in node.blocks():
        for inner in (*block.nodes(), block.returnNode()):
            yield from _read_by(inner)


def _are_scalars(node: Any) -> bool:
    return all(_rank(each) in (0, -1) for each in node.outputs())


def _is_about_sizes(node: Any) -> bool:
    producers = [value.node() for value in node.inputs()]
    variable = [each for each in producers if each.kind() != "prim::Constant"]
    is_arithmetic = _are_scalars(node) and bool(variable) and all(map(_is_about_sizes, variable))
    return node.kind() in _ABOUT_SIZES or is_arithmetic


def _rank(value: Any) -> int | None:
    """It is -1 for a value that is no tensor, and None if it is not known."""
    kind = value.type()
    return kind.dim() if kind.kind() == "TensorType" else None if "Tensor" in str(kind) else -1


def _keep(graph: Any, nodes: list[Any], kept: set[int], outputs: list[Any]) -> None:
    """Leaves a graph with these outputs, and with only the nodes at the kept positions."""
    for _ in list(graph.outputs()):
        graph.eraseOutput(0)
    for value in outputs:
        graph.registerOutput(value)
    if len(outputs) > 1:
        graph.makeMultiOutputIntoTuple()
    for position, node in reversed(list(enumerate(nodes))):
        if position not in kept:
            node.destroy()
