"""The text of `repro.py`. The converter's driver adds the last lines, which convert the model.

A run may come from anywhere, so nothing in it becomes code. Texts are written as literals, names have been checked to
be plain identifiers, and comments hold only harmless characters.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..._journal.recipes import Argument, Call, Entries, Items, Number, Recipe, Result, Tensor, ToolObject, TorchName
from ..._source.locations import TOOLS
from . import CannotReproduce

FIRST_WORDS = "# Written by otel-diag repro"
MODEL_FILE = "repro.onnx"
INPUTS_FILE = "repro_inputs.npz"

_UNSAFE_IN_COMMENT = r"[^A-Za-z0-9 .,+_()-]"
_TORCH_NAME = (
    r"bool|u?int\d+|b?float\d+\w*|complex\d+|qu?int\d+|strided|sparse_\w{3}|channels_last(_3d)?"
    r"|(contiguous|preserve)_format"
)
# Any other name in double underscores would reach into Python itself.
_BITWISE_OPERATOR = r"__i?(and|or|xor|lshift|rshift)__"
_PYTHON_OPERATOR = r"getitem|add|sub|mul|floordiv|truediv|mod|pow|neg|eq|ne|lt|le|gt|ge|and_|or_|not_"
# A script makes an instance only of a class whose name says that it configures a converter.
_CLASS_OF_AN_OPTION = r"[A-Z]\w*(Partitioner|Config|Pass|Pipeline)"
_LOADED_INPUTS = f'numpy.load(os.path.join(os.path.dirname(__file__), "{INPUTS_FILE}"))'


class WrittenStage(NamedTuple):
    """One of the program's calls. Its name is an identifier, and each option is an expression."""

    name: str
    options: dict[str, str]


class Script:
    """What a driver writes its lines from. These may use `model`, its inputs `args`, and `run_args` for a run."""

    def __init__(self, recipe: Recipe) -> None:
        self.imports: set[str] = set()
        self._classes: set[str] = set()
        self.form = recipe.form
        self.is_onnx = bool(recipe.model)
        self.runs = recipe.runs
        self.tolerance = recipe.tolerance
        self.left_out = list(recipe.left_out)
        self._recipe = recipe
        tensors = recipe.tensors
        # The search for wrong numbers fills the weights anew too.
        self._weights = [each for each in tensors if each.is_weight and recipe.tolerance is None]
        self._inputs = [each for each in tensors if each not in self._weights]
        if not self._inputs and not self.is_onnx:
            self._inputs, self._weights = self._weights[:1], self._weights[1:]
        self._variables = {each.name: f"x{number}" for number, each in enumerate(self._inputs)}
        self._variables |= {each.name: f"w{number}" for number, each in enumerate(self._weights)}
        self._results = {call.name: f"v{number}" for number, call in enumerate(recipe.calls)}
        self.stages = [WrittenStage(_identifier(each.name), self._options(each.options)) for each in recipe.stages]
        self.stages = self.stages or [WrittenStage("convert", {})]
        axes = ", ".join(f"{{{', '.join(f'{axis}: Dim.AUTO' for axis in each.dynamic_axes)}}}" for each in self._inputs)
        self.dynamic_axes = [each.dynamic_axes for each in self._inputs]
        # The argument of that name, if any axis is dynamic.
        self.dynamic_shapes = [f"dynamic_shapes=[{axes}]"] if any(each.dynamic_axes for each in self._inputs) else []

    def call(self, function: str, stage: WrittenStage, *arguments: str) -> str:
        """A call with these arguments, and then the stage's options."""
        return f"{function}({', '.join([*arguments, *(f'{name}={text}' for name, text in stage.options.items())])})"

    def _options(self, options: Mapping[str, Argument]) -> dict[str, str]:
        written = {}
        for name, value in options.items():
            try:
                written[_identifier(name)] = self._literal(value)
            except _NotAnOption:
                self.left_out.append(name)
        return written

    def _literal(self, argument: Argument) -> str:
        if isinstance(argument, Tensor | Result):
            names = self._variables if isinstance(argument, Tensor) else self._results
            if argument.name not in names:
                raise CannotReproduce("the record refers to a value that it does not have")
            return names[argument.name]
        if isinstance(argument, TorchName):
            self.imports.add("torch")
            return _torch_name(argument.name)
        if isinstance(argument, Number):
            return f"{'complex' if argument.is_complex else 'float'}({argument.text!a})"
        if isinstance(argument, Items):
            return f"[{', '.join(map(self._literal, argument.items))}]"
        if isinstance(argument, Entries):
            return f"{{{', '.join(f'{key!a}: {self._literal(each)}' for key, each in argument.entries.items())}}}"
        return self._tool_object(argument) if isinstance(argument, ToolObject) else ascii(argument)

    def _tool_object(self, option: ToolObject) -> str:
        module, name = (".".join(map(_identifier, each)) for each in (option.module, option.name))
        pattern = r"[A-Z]\w*\.\w+" if option.arguments is None else _CLASS_OF_AN_OPTION
        if module.partition(".")[0] not in TOOLS or not re.fullmatch(pattern, name):
            raise _NotAnOption
        self._classes.add(f"from {module} import {option.name[0]}")
        if option.arguments is None:
            return name
        return self.call(name, WrittenStage(name, self._options(option.arguments)))

    def text(self, last_lines: Callable[[Script], list[str]], comments: list[str], *, has_inputs: bool) -> str:
        """With `has_inputs`, the script takes the nodes' inputs from INPUTS_FILE as far as that has them."""
        body = [*(self._onnx_lines if self.is_onnx else self._torch_lines)(has_inputs), *last_lines(self)]
        if not any("run_args" in line for line in body[1:] if not line.startswith("run_args")):
            body = [line for line in body if not line.startswith("run_args")]
        if any("Dim.AUTO" in line for line in body):
            self._classes.add("from torch.export import Dim")
        self.imports.update(["numpy", "os"] if has_inputs else [])
        # torch must come first, so that its C++ runtime is the one that is loaded.
        modules = sorted(self.imports, key=lambda name: (name != "torch", name))
        return "\n".join([*comments, f"import {', '.join(modules)}", *sorted(self._classes), "", *body, ""])

    def _torch_lines(self, has_inputs: bool) -> list[str]:
        self.imports.add("torch")
        calls = self._recipe.calls
        if not calls:
            raise CannotReproduce("the record names no operator")
        steps = [f"{self._results[each.name]} = {self._expression(each)}" for each in calls]
        outputs = [self._results[name] for name in self._recipe.outputs if name in self._results]
        if len(calls) == 1:
            steps = [f"return {self._expression(calls[0])}"]
        else:
            steps.append(f"return {', '.join(outputs or [self._results[calls[-1].name]])}")

        def made(tensors: list[Tensor], *, for_run: bool = False) -> str:
            values = [_made_up(each, each.run_shape if for_run else []) for each in tensors]
            if has_inputs:
                values = [f"real.get({each.name!a}, {value})" for each, value in zip(tensors, values, strict=True)]
            return f"({', '.join(values)}{',' if len(values) == 1 else ''})"

        model = "Repro().eval()"
        exported = f"torch.export.export({', '.join([model, 'args', *self.dynamic_shapes])})"
        forms = {
            "exported": exported,
            "decomposed": f"{exported}.run_decompositions({{}})",
            "traced": f"torch.jit.trace({model}, args)",
        }
        has_run_shapes = any(each.run_shape for each in self._inputs)
        run_args = made(self._inputs, for_run=True).replace("fill(", "torch.randn(") if has_run_shapes else "args"
        if any(each.requires_grad for each in self._inputs):
            run_args = f"[x.detach() for x in {run_args}]"
        weights = [f"{self._variables[each.name]} = {_made_up(each, [])}" for each in self._weights]
        return [
            *(line for call in {tuple(each.target): each for each in calls}.values() for line in _declaration(call)),
            "class Repro(torch.nn.Module):",
            f"    def forward({', '.join(['self', *(self._variables[each.name] for each in self._inputs)])}):",
            *(f"        {step}" for step in steps),
            "",
            "def inputs(fill):",
            f"    return {made(self._inputs)}",
            "",
            *[f"real = {{name: torch.from_numpy(array) for name, array in {_LOADED_INPUTS}.items()}}"] * has_inputs,
            "torch.manual_seed(0)",
            *(line.replace("fill(", "torch.rand(") for line in weights),
            "args = inputs(torch.randn)",
            f"run_args = {run_args}",
            f"model = {forms.get(self.form, model)}",
        ]

    def _expression(self, call: Call) -> str:
        arguments = [self._literal(each) for each in call.args]
        arguments += [f"{_identifier(name)}={self._literal(each)}" for name, each in call.kwargs.items()]
        if len(call.target) == 2 and call.target[0] == "operator" and re.fullmatch(_PYTHON_OPERATOR, call.target[1]):
            self.imports.add("operator")
            return f"operator.{call.target[1]}({', '.join(arguments)})"
        if len(call.target) != 3:
            raise CannotReproduce("the record names no operator")
        return f"torch.ops.{'.'.join(map(_identifier, call.target))}({', '.join(arguments)})"

    def _onnx_lines(self, has_inputs: bool) -> list[str]:
        self.imports.update(["numpy", "onnx", "os"])
        arrays = ", ".join(f"{each.name!a}: numpy.ones({each.shape}, {each.dtype!a})" for each in self._recipe.tensors)
        names = ascii([each.name for each in self._weights])
        weights = f"model.graph.initializer.extend(onnx.numpy_helper.from_array(args.pop(x), x) for x in {names})"
        return [
            f'model = onnx.load(os.path.join(os.path.dirname(__file__), "{MODEL_FILE}"))',
            f"args = {{{arrays}}}",
            *[f"args.update({_LOADED_INPUTS})"] * has_inputs,
            *[weights] * bool(self._weights),
            "run_args = args",
        ]


class _NotAnOption(Exception):
    """The record names an object that no script may make."""


def heading(title: str, versions: Mapping[str, str]) -> list[str]:
    packages = ", ".join(f"{name} {version}" for name, version in versions.items() if name == "python" or name in TOOLS)
    return [f"{FIRST_WORDS} for {_harmless(title)}.", f"# Recorded with {_harmless(packages) or 'unknown versions'}."]


def _harmless(text: str) -> str:
    return re.sub(_UNSAFE_IN_COMMENT, " ", text.replace("::", "."))[:300]


def _identifier(name: str) -> str:
    if keyword.iskeyword(name) or (name.startswith("__") and not re.fullmatch(_BITWISE_OPERATOR, name)):
        raise CannotReproduce(f"the record has a name that no operator has: {name}")
    return name


def _torch_name(name: str) -> str:
    if not re.fullmatch(_TORCH_NAME, name):
        raise CannotReproduce(f"the record has a dtype that torch does not have: {name}")
    return f"torch.{name}"


def _made_up(tensor: Tensor, other_shape: list[int]) -> str:
    """An expression over `fill`, which gives floats of a shape. Integers are 0 or 1, which index nearly anything."""
    strides = [] if other_shape else tensor.strides
    storage = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=False))
    filled = f"fill({[storage] if strides else other_shape or tensor.shape})"
    if tensor.dtype.startswith("complex"):
        filled = f"torch.complex({filled}, {filled})"
    elif "float" not in tensor.dtype:
        filled = f"({filled} > 0)"
    filled = filled if tensor.dtype in ("float32", "bool") else f"{filled}.to({_torch_name(tensor.dtype)})"
    filled = f"{filled}.as_strided({tensor.shape}, {strides})" if strides else filled
    return f"{filled}.requires_grad_()" if tensor.requires_grad else filled


def _declaration(call: Call) -> list[str]:
    """Stands in for an operator of the user's or of a library. It has the shapes of its results, and no values."""
    if not call.schema or len(call.target) != 3:
        return []
    namespace, name, overload = call.target
    full_name = ascii(f"{namespace}::{name}" + ("" if overload == "default" else f".{overload}"))
    results = ", ".join(f"torch.empty({each.shape}, dtype={_torch_name(each.dtype)})" for each in call.results)
    return [
        f"if not hasattr(torch.ops.{_identifier(namespace)}, {name!a}):",
        f"    torch.library.define({full_name}, {call.schema!a})",
        f"    torch.library.register_fake({full_name}, lambda *args, **kwargs: ({results}))",
        f'    torch.library.impl({full_name}, "cpu", lambda *args, **kwargs: ({results}))',
        "",
    ]
