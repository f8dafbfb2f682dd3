"""The text of `repro.py`.

A run may come from anywhere, so nothing in it becomes code. Texts are written as literals, names have been checked to
be plain identifiers, and comments hold only harmless characters.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping

from ..._journal.recipes import Argument, Items, Number, Recipe, Tensor, TorchName, tensors_in
from . import CannotReproduce

FIRST_WORDS = "# Written by otel-diag repro"
MODEL_FILE = "repro.onnx"
INPUTS_FILE = "repro_inputs.npz"

_PACKAGES = ("python", "torch", "onnx", "onnxscript", "onnx_ir", "onnxruntime", "numpy")
_UNSAFE_IN_COMMENT = re.compile(r"[^A-Za-z0-9 .,+_()-]")
_TORCH_NAME = re.compile(
    r"bool|u?int\d+|b?float\d+\w*|complex\d+|qu?int\d+|strided|sparse_\w{3}|channels_last(_3d)?|(contiguous|preserve)_format"
)
# Any other name in double underscores would reach into Python itself.
_BITWISE_OPERATOR = re.compile(r"__i?(and|or|xor|lshift|rshift)__")
_LOADED_INPUTS = f'numpy.load(os.path.join(os.path.dirname(__file__), "{INPUTS_FILE}"))'
_DEFAULT_TOLERANCE = 1e-4


def script_for(recipe: Recipe, title: str, versions: Mapping[str, str], *, has_inputs: bool) -> str:
    """With `has_inputs`, the script takes the node's inputs from INPUTS_FILE as far as that has them."""
    packages = ", ".join(f"{name} {versions[name]}" for name in _PACKAGES if name in versions)
    comments = [
        f"{FIRST_WORDS} for {_harmless(title)}.",
        f"# Recorded with {_harmless(packages) or 'unknown versions'}.",
    ]
    body = _onnx_lines(recipe, has_inputs) if recipe.action in ("run", "check") else _torch_lines(recipe, has_inputs)
    return "\n".join([*comments, *body, ""])


def _harmless(text: str) -> str:
    return _UNSAFE_IN_COMMENT.sub(" ", text.replace("::", "."))[:300]


def _identifier(name: str) -> str:
    if keyword.iskeyword(name) or (name.startswith("__") and not _BITWISE_OPERATOR.fullmatch(name)):
        raise CannotReproduce(f"the record has a name that no operator has: {name}")
    return name


def _torch_name(name: str) -> str:
    if not _TORCH_NAME.fullmatch(name):
        raise CannotReproduce(f"the record has a dtype that torch does not have: {name}")
    return f"torch.{name}"


def _literal(argument: Argument, variables: Mapping[str, str]) -> str:
    if isinstance(argument, Tensor):
        return variables[argument.name]
    if isinstance(argument, TorchName):
        return _torch_name(argument.name)
    if isinstance(argument, Number):
        return f"{'complex' if argument.is_complex else 'float'}({argument.text!a})"
    if isinstance(argument, Items):
        return f"[{', '.join(_literal(each, variables) for each in argument.items)}]"
    return ascii(argument)


def _made_up(tensor: Tensor) -> str:
    """An expression over `fill`, which gives floats of a shape. Integers are 0 or 1, which index nearly anything."""
    filled = f"fill({tensor.shape})"
    if tensor.dtype.startswith("complex"):
        filled = f"torch.complex({filled}, {filled})"
    elif "float" not in tensor.dtype:
        filled = f"({filled} > 0)"
    return filled if tensor.dtype in ("float32", "bool") else f"{filled}.to({_torch_name(tensor.dtype)})"


def _torch_lines(recipe: Recipe, has_inputs: bool) -> list[str]:
    if len(recipe.target) != 3:
        raise CannotReproduce("the record names no operator")
    tensors = tensors_in([*recipe.args, *recipe.kwargs.values()])
    variables = {tensor.name: f"x{number}" for number, tensor in enumerate(tensors)}
    arguments = [_literal(each, variables) for each in recipe.args]
    arguments += [f"{_identifier(name)}={_literal(each, variables)}" for name, each in recipe.kwargs.items()]
    values = list(map(_made_up, tensors))
    if has_inputs:
        values = [f"real.get({each.name!a}, {value})" for each, value in zip(tensors, values, strict=True)]
    real = f"real = {{name: torch.from_numpy(array) for name, array in {_LOADED_INPUTS}.items()}}"
    return [
        "import numpy, os, torch" if has_inputs else "import torch",
        "",
        *_declaration(recipe),
        "class Repro(torch.nn.Module):",
        f"    def forward({', '.join(['self', *variables.values()])}):",
        f"        return torch.ops.{'.'.join(map(_identifier, recipe.target))}({', '.join(arguments)})",
        "",
        "def inputs(fill):",
        f"    return ({', '.join(values)}{',' if len(values) == 1 else ''})",
        "",
        *([real] if has_inputs else []),
        "torch.manual_seed(0)",
        *_action_lines(recipe),
    ]


def _declaration(recipe: Recipe) -> list[str]:
    """Stands in for an operator of the user's or of a library. It has the shapes of its results, and no values."""
    if not recipe.schema:
        return []
    namespace, name, overload = recipe.target
    full_name = ascii(f"{namespace}::{name}" + ("" if overload == "default" else f".{overload}"))
    results = ", ".join(f"torch.empty({each.shape}, dtype={_torch_name(each.dtype)})" for each in recipe.results)
    return [
        f"torch.library.define({full_name}, {recipe.schema!a})",
        f"torch.library.register_fake({full_name}, lambda *args, **kwargs: ({results}))",
        f'torch.library.impl({full_name}, "cpu", lambda *args, **kwargs: ({results}))',
        "",
    ]


def _action_lines(recipe: Recipe) -> list[str]:
    if recipe.action == "compile":
        return ["torch.compile(Repro())(*inputs(torch.randn))"]
    options = f"dynamo={recipe.action != 'export_torchscript'}" + (
        f", opset_version={recipe.opset}" if recipe.opset else ""
    )
    if recipe.action != "compare":
        return [f'torch.onnx.export(Repro().eval(), inputs(torch.randn), "{MODEL_FILE}", {options})']
    tolerance = recipe.tolerance or _DEFAULT_TOLERANCE
    return [
        f"program = torch.onnx.export(Repro().eval(), inputs(torch.randn), {options})",
        "# Some faults show only for zeros, or for values that are equal.",
        "for fill in (torch.randn, torch.zeros, *[lambda shape: torch.randn(shape).round()] * 50):",
        "    given = inputs(fill)",
        "    for actual, expected in zip(program(*given), torch.utils._pytree.tree_leaves(Repro()(*given))):",
        "        expected = torch.view_as_real(expected) if expected.is_complex() else expected",
        "        largest = expected.double().nan_to_num(0, 0, 0).abs().max().item() * expected.is_floating_point()",
        f"        torch.testing.assert_close(actual, expected, rtol=0, atol={tolerance!r} * largest, equal_nan=True)",
    ]


def _onnx_lines(recipe: Recipe, has_inputs: bool) -> list[str]:
    model = f'model = os.path.join(os.path.dirname(__file__), "{MODEL_FILE}")'
    if recipe.action == "check":
        return ["import onnx, os", "", model, "onnx.checker.check_model(model, full_check=True)"]
    inputs = ", ".join(f"{each.name!a}: numpy.ones({each.shape}, {each.dtype!a})" for each in tensors_in(recipe.args))
    return [
        "import numpy, onnxruntime, os",
        "",
        model,
        'session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])',
        f"inputs = {{{inputs}}}",
        *([f"inputs.update({_LOADED_INPUTS})"] if has_inputs else []),
        "session.run(None, inputs)",
    ]
