"""Describes the call that a failed node of torch makes, for `otel-diag repro`. No tensor's data goes into it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._base.guard import reraise_signal_exception
from .._journal.recipes import Action, Argument, Items, Number, Recipe, Tensor, TorchName, without_path

_MAX_ITEMS = 64
_UNKNOWN_SIZE = 2  # For a dimension that depends on the data.
_OWN_NAMESPACES = ("aten", "prims", "quantized", "quantized_decomposed")


class ExportOptions(NamedTuple):
    """What bears on every node of the export that is running."""

    opset: int | None = None
    file: str | None = None
    custom_targets: tuple[Any, ...] = ()


class _NoRecipe(Exception):
    """An argument is neither a tensor nor a small constant."""


def _torch() -> Any:
    return sys.modules["torch"]


def _example_size(size: Any) -> Any:
    # `int()` of a symbol would add a guard to the user's program.
    hint = size.node.hint if hasattr(size, "node") else size
    return _UNKNOWN_SIZE if hint is None else hint


def _tensor(name: str, sizes: Any, dtype: Any) -> Tensor:
    return Tensor(name, [int(_example_size(size)) for size in sizes], str(dtype).removeprefix("torch."))


def _argument(value: Any, name: str = "") -> Argument:
    torch = _torch()
    if isinstance(value, torch.fx.Node):
        return _argument(value.meta["val"], value.name)
    if isinstance(value, torch.Tensor) and name:
        return _tensor(name, value.shape, value.dtype)
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return _argument(_example_size(value))
    if isinstance(value, list | tuple) and len(value) <= _MAX_ITEMS:
        return Items([_argument(each, name and f"{name}__{position}") for position, each in enumerate(value)])
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return TorchName(str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return "cpu"
    if isinstance(value, complex) or (isinstance(value, float) and not math.isfinite(value)):
        return Number(str(value), is_complex=isinstance(value, complex))
    if isinstance(value, str):
        return without_path(value)
    if value is None or isinstance(value, bool | int | float):
        return value
    raise _NoRecipe


def _recipe(
    action: Action, target: Any, args: list[Argument], kwargs: dict[str, Argument], options: ExportOptions | None
) -> Recipe:
    options = options or ExportOptions()
    namespace, _, name = target._schema.name.partition("::")
    return Recipe(
        action,
        args,
        kwargs,
        file=options.file or "",
        target=[namespace, name, target._schema.overload_name or "default"],
        opset=options.opset,
        has_custom_translation=any(each in (target, target.overloadpacket) for each in options.custom_targets),
    )


def _declare_if_custom(recipe: Recipe, target: Any, results: Iterable[tuple[Any, Any]]) -> None:
    """The script has to declare such an operator, since it cannot know which module does.

    `results` has the sizes and the dtype of each.
    """
    if recipe.target[0] not in _OWN_NAMESPACES:
        recipe.schema = "(" + str(target._schema).partition("(")[2]
        recipe.results = [_tensor("", sizes, dtype) for sizes, dtype in results]


def fx_recipe(
    fx_node: Any, action: Action, options: ExportOptions | None, tolerance: float | None = None
) -> Recipe | None:
    """None for a node that is not a plain call of an operator, such as a branch."""
    try:
        args = list(map(_argument, fx_node.args))
        kwargs = {name: _argument(each) for name, each in fx_node.kwargs.items()}
        recipe = _recipe(action, fx_node.target, args, kwargs, options)
        recipe.tolerance = tolerance
        results = _torch().utils._pytree.tree_leaves(fx_node.meta.get("val"))
        _declare_if_custom(recipe, fx_node.target, ((each.shape, each.dtype) for each in results))
    except Exception:
        reraise_signal_exception()
        return None
    return recipe


def torchscript_recipe(node: Any, opset: int, options: ExportOptions | None) -> Recipe | None:
    """For a node of the TorchScript exporter, by whose time each number has become a constant tensor."""
    try:
        namespace, _, name = node.kind().partition("::")
        packet = getattr(getattr(_torch().ops, namespace), name)
        overloads = [getattr(packet, each) for each in packet.overloads()]
    except (AttributeError, RuntimeError):
        return None
    inputs = list(node.inputs())
    for target in overloads:
        parameters = target._schema.arguments
        if len(parameters) != len(inputs) or any(each.is_out for each in parameters):
            continue
        try:
            values = {
                each: _traced_argument(value, str(each.type)) for each, value in zip(parameters, inputs, strict=True)
            }
        except (_NoRecipe, RuntimeError):
            continue
        args = [value for each, value in values.items() if not each.kwarg_only]
        kwargs = {each.name: value for each, value in values.items() if each.kwarg_only}
        recipe = _recipe("export_torchscript", target, args, kwargs, options)
        recipe.opset = opset
        types = [each.type() for each in node.outputs() if each.isCompleteTensor()]
        _declare_if_custom(recipe, target, ((each.sizes(), each.dtype()) for each in types))
        return recipe
    return None


def _traced_argument(value: Any, declared_type: str) -> Argument:
    producer = value.node()
    if producer.kind() == "prim::ListConstruct":
        return Items([_traced_argument(each, declared_type) for each in producer.inputs()])
    kind = value.type()
    if "Tensor" in declared_type and kind.kind() == "TensorType" and kind.sizes() is not None:
        return _tensor(value.debugName(), kind.sizes(), kind.dtype())
    if kind.kind() == "NoneType":
        return None
    if not producer.kind().endswith("::Constant") or "Tensor" in declared_type:
        raise _NoRecipe
    constant = getattr(producer, producer.kindOf("value"))("value")
    constant = constant.tolist() if isinstance(constant, _torch().Tensor) else constant
    return _argument(bool(constant) if declared_type in ("bool", "Optional[bool]") else constant)
