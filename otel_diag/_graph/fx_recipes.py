"""Describes the calls of FX nodes for `otel-diag repro`. No tensor's data goes into a recipe."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from .._base.guard import reraise_signal_exception
from .._journal.recipes import Argument, Call, Items, Number, Recipe, Result, Tensor, TorchName, without_path

_MAX_ITEMS = 64
_UNKNOWN_SIZE = 2  # For a dimension that depends on the data.
_OWN_NAMESPACES = ("aten", "prims")
# torch.export begins the names of parameters, buffers and constants so.
_WEIGHT_PREFIXES = ("p_", "b_", "c_")


class NoRecipe(Exception):
    """An argument is neither a tensor nor a small constant."""


def example_size(size: Any) -> Any:
    # `int()` of a symbol would add a guard to the user's program.
    hint = size.node.hint if hasattr(size, "node") else size
    return _UNKNOWN_SIZE if hint is None else hint


def tensor_like(name: str, sizes: Sequence[Any], dtype: Any, strides: Sequence[Any] | None = None) -> Tensor:
    shape = [int(example_size(size)) for size in sizes]
    tensor = Tensor(name, shape, str(dtype).removeprefix("torch."))
    tensor.dynamic_axes = [axis for axis, size in enumerate(sizes) if hasattr(size, "node") and size.node.is_symbolic()]
    steps = [int(example_size(each)) for each in strides or ()]
    if steps and all(shape) and steps != [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]:
        tensor.strides = steps
    return tensor


def plain_argument(value: Any, otherwise: Callable[[Any], Argument] | None = None) -> Argument:
    """A small constant as data. Any other value goes to `otherwise`."""
    torch = sys.modules.get("torch")
    if isinstance(value, list | tuple) and len(value) <= _MAX_ITEMS:
        return Items([plain_argument(each, otherwise) for each in value])
    if torch and isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return plain_argument(example_size(value))
    if torch and isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return TorchName(str(value).removeprefix("torch."))
    if torch and isinstance(value, torch.device):
        return "cpu"
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return Number(str(value), is_complex=isinstance(value, complex))
    if type(value) is str:
        return without_path(value)
    if value is None or type(value) in (bool, int, float):
        return cast("Argument", value)
    if otherwise is None:
        raise NoRecipe
    return otherwise(value)


def call_of_operator(
    name: str, target: Any, args: list[Argument], kwargs: dict[str, Argument], results: Iterable[tuple[Any, Any]]
) -> Call:
    """`results` has the sizes and the dtype of each, with which the script declares an operator that torch lacks."""
    if getattr(target, "__module__", None) == "_operator":
        return Call(name, ["operator", target.__name__], args)
    schema = getattr(getattr(target, "_op", None), "_schema", None) or target._schema  # ExecuTorch wraps torch's.
    namespace, _, op = schema.name.partition("::")
    call = Call(name, [namespace, op, schema.overload_name or "default"], args, kwargs)
    if namespace not in _OWN_NAMESPACES:
        call.schema = "(" + str(schema).partition("(")[2]
        call.results = [tensor_like("", sizes, dtype) for sizes, dtype in results]
    return call


def fx_recipe(fx_nodes: Sequence[Any]) -> Recipe | None:
    """None unless all are plain calls of operators, which a branch is not."""
    torch = sys.modules["torch"]

    def input_for(value: Any, name: str, is_weight: bool) -> Argument:
        if isinstance(value, list | tuple):
            return Items([input_for(each, f"{name}__{position}", is_weight) for position, each in enumerate(value)])
        if not isinstance(value, torch.Tensor):
            return plain_argument(value)
        tensor = tensor_like(name, value.shape, value.dtype, value.stride())
        tensor.is_weight = is_weight
        tensor.requires_grad = value.requires_grad and not is_weight
        return tensor

    def reference(node: Any) -> Argument:
        if node in fx_nodes:
            return Result(node.name)
        is_weight = node.op == "get_attr" or (node.op == "placeholder" and node.name.startswith(_WEIGHT_PREFIXES))
        return input_for(node.meta["val"], node.name, is_weight)

    def call_for(node: Any) -> Call:
        args = [plain_argument(each, reference) for each in node.args]
        kwargs = {name: plain_argument(each, reference) for name, each in node.kwargs.items()}
        results = torch.utils._pytree.tree_leaves(node.meta.get("val"))
        return call_of_operator(node.name, node.target, args, kwargs, ((each.shape, each.dtype) for each in results))

    try:
        outputs = [node.name for node in fx_nodes if any(user not in fx_nodes for user in node.users)]
        return Recipe(list(map(call_for, fx_nodes)), outputs)
    except Exception:
        reraise_signal_exception()
        return None


def note_run_shapes(recipe: Recipe | None, names: Sequence[str], run_inputs: Sequence[Any]) -> Recipe | None:
    shapes = {name: list(value.shape) for name, value in zip(names, run_inputs, strict=True)}
    for tensor in recipe.tensors if recipe else ():
        if shapes.get(tensor.name, tensor.shape) != tensor.shape:
            tensor.run_shape = shapes[tensor.name]
    return recipe
