"""Describes the calls of TorchScript nodes for `otel-diag repro`. A trace has the type and the shape of each value."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

from .._base.guard import reraise_signal_exception
from .._journal.recipes import Argument, Call, Items, Recipe, Result
from .fx_recipes import NoRecipe, call_of_operator, plain_argument, tensor_like

_PASSING_ON = ("prim::NumToTensor", "aten::Int", "aten::ScalarImplicit", "aten::Float")
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "floor_divide": operator.floordiv}


def torchscript_recipe(nodes: Sequence[Any]) -> Recipe | None:
    """None unless all are plain calls of operators, whose other arguments are known."""
    calls: list[Call] = []
    try:
        for node in nodes:
            call = _call_for(node, nodes)
            calls.append(call)
            if node.outputsSize() > 1:
                call.name += " all"
                items = enumerate(node.outputs())
                calls += [_item(value, call, number) for number, value in items if value.uses()]
            for use in node.output().uses() if node.outputsSize() == 1 else ():
                if use.user.kind() == "prim::ListUnpack":
                    calls += [_item(value, call, number) for number, value in enumerate(use.user.outputs())]
    except Exception:
        reraise_signal_exception()
        return None
    values = (value for node in nodes for value in node.outputs())
    return Recipe(calls, [each.debugName() for each in values if any(_leaves(use.user) for use in each.uses())])


def _leaves(user: Any) -> bool:
    return user.kind() in ("prim::Return", "prim::TupleConstruct")


def _item(value: Any, call: Call, number: int) -> Call:
    return Call(value.debugName(), ["operator", "getitem"], [Result(call.name), number])


def _call_for(node: Any, nodes: Sequence[Any]) -> Call:
    """The overload is found by trying each, since the ONNX exporter turns every number into a constant tensor."""
    namespace, _, name = node.kind().partition("::")
    packet = getattr(getattr(sys.modules["torch"].ops, namespace), name)
    overloads = [getattr(packet, each) for each in packet.overloads()]
    inputs = list(node.inputs())
    for target in sorted(overloads, key=lambda each: str(each._schema) != node.schema()):
        parameters = target._schema.arguments
        if len(parameters) != len(inputs) or any(each.is_out for each in parameters):
            continue
        try:
            values = {
                each: _argument(value, str(each.type), nodes) for each, value in zip(parameters, inputs, strict=True)
            }
        except (NoRecipe, RuntimeError):
            continue
        args = [value for each, value in values.items() if not each.kwarg_only]
        kwargs = {each.name: value for each, value in values.items() if each.kwarg_only}
        results = ((each.type().sizes(), each.type().dtype()) for each in node.outputs() if each.isCompleteTensor())
        return call_of_operator(next(node.outputs()).debugName(), target, args, kwargs, results)
    raise NoRecipe


def _argument(value: Any, declared_type: str, nodes: Sequence[Any]) -> Argument:
    producer = value.node()
    kind = value.type()
    if producer.kind() == "prim::ListConstruct":
        return Items([_argument(each, declared_type, nodes) for each in producer.inputs()])
    if kind.kind() == "NoneType":
        return None
    if "Tensor" not in declared_type:
        number = _number(value)
        return plain_argument(bool(number) if declared_type in ("bool", "Optional[bool]") else number)
    if producer in nodes or (producer.kind() == "prim::ListUnpack" and producer.input().node() in nodes):
        return Result(value.debugName())
    if kind.kind() != "TensorType" or kind.sizes() is None:
        raise NoRecipe
    tensor = tensor_like(value.debugName(), kind.sizes(), kind.dtype(), kind.strides())
    tensor.is_weight = producer.kind().endswith("::Constant")
    return tensor


def _number(value: Any) -> Any:
    """A constant, or the example's value of a size."""
    node = value.node()
    inputs = list(node.inputs())
    if node.kind().endswith("::Constant"):
        constant = getattr(node, node.kindOf("value"))("value")
        return constant.tolist() if hasattr(constant, "tolist") else constant
    if node.kind() in _PASSING_ON:
        return _number(inputs[0])
    if node.kind() == "aten::size" and len(inputs) == 2:
        return inputs[0].type().sizes()[_number(inputs[1])]
    if function := _ARITHMETIC.get(node.kind().removeprefix("aten::")):
        return function(*map(_number, inputs[:2]))
    raise NoRecipe
