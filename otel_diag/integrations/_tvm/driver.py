"""Repeats TVM's import, passes and compile on a part of the model, and runs the result in the virtual machine."""

from __future__ import annotations

import platform
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter, InHelper, Missing, copiers, tensors_of
from ..toolkit import Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

# These name the whole model's inputs, or say how to return its outputs.
_ABOUT_THE_WHOLE_MODEL = ("shape_dict", "dtype_dict", "params", "unwrap_unit_return_tuple", "no_bind_return_tuple")
_FRONTENDS = {"from_exported_program": "tvm.relax.frontend.torch", "from_onnx": "tvm.relax.frontend.onnx"}
_DEFAULT_LEVEL = 2
_COMPILERS = {"compile": "tvm", "build": "tvm.relax"}
TRANSFORM = "transform"
CONTEXT = "pass_context"  # This option has the arguments of the PassContext around a call.
_CLASSES_OF_PASSES = (
    "tvm.ir.transform.ModulePass", "tvm.ir.transform.Sequential", "tvm.relax.transform.transform.FunctionPass",
    "tvm.relax.transform.transform.DataflowBlockPass", "tvm.tirx.transform.function_pass.PrimFuncPass",
)  # fmt: skip


class Driver(BuiltInConverter):
    name = "tvm"
    _runtime = "TVM"
    _note_on_copy = "the helper has compiled the same IRModule again, since an executable cannot be copied"

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import tvm

        result = graph.model()
        weights = {}
        for stage in stages:
            options = stage.without(*_ABOUT_THE_WHOLE_MODEL, CONTEXT).options
            if stage.options.get("shape_dict"):
                options = {**options, "shape_dict": {name: list(each.shape) for name, each in inputs.items()}}
            with tvm.transform.PassContext(**stage.options.get(CONTEXT, {})):
                if stage.name == TRANSFORM:
                    result = options["transform"](result)
                else:
                    result = getattr(sys.modules[(_FRONTENDS | _COMPILERS)[stage.name]], stage.name)(result, **options)
            if stage.name in _FRONTENDS:
                result, weights = tvm.relax.frontend.detach_params(result)
        return result, weights.get("main", [])

    def run(self, artifact: Any, inputs: Any) -> Any:
        return self._load(artifact)(*(((), inputs) if isinstance(inputs, dict) else (inputs, {})))

    def _load(self, artifact: Any) -> Callable[[Any, Any], Any]:
        import numpy
        import tvm

        executable, weights, *_ = artifact
        main = tvm.relax.VirtualMachine(executable, tvm.cpu())["main"]

        def run(*inputs: Any) -> Any:
            return main(*(tvm.runtime.tensor(numpy.array(each, order="C")) for each in tensors_of(inputs)), *weights)

        return run

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        _, weights, module = artifact
        return InHelper(_compiled_again, module, stages[-1], [each.numpy() for each in weights])

    def _reason_not_to_run(self, artifact: Any, stages: Sequence[Stage]) -> str:
        tvm = sys.modules["tvm"]
        target = tvm.target.Target(stages[-1].options.get("target") or tvm.target.Target.current() or "llvm")
        triple = str(target.attrs.get("mtriple", ""))
        is_for_here = target.kind.name in ("llvm", "c") and (not triple or triple.startswith(platform.machine()))
        return "" if is_for_here else f"its target is {triple or target.kind.name}, which does not run here"

    def _completed(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        return stages if stages[-1].name in _COMPILERS else [*stages, Stage("compile", {"target": "llvm"})]

    def switches(self, stages: Sequence[Stage]) -> Sequence[str]:
        """The last stage is the one that failed, and nothing fails without that."""
        return list(dict.fromkeys(filter(None, map(_pass_name, stages[:-1]))))

    def switch_off(self, stages: Sequence[Stage], names: Sequence[str]) -> Sequence[Stage]:
        return [*(each for each in stages[:-1] if _pass_name(each) not in names), stages[-1]]

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        changed = []
        for stage in stages:
            options = dict(
                stage.without(*_ABOUT_THE_WHOLE_MODEL, "keep_params_as_input", "keep_params_in_input").options
            )
            if not options.get(CONTEXT):
                options.pop(CONTEXT, None)
            if hasattr(options.get("target"), "kind"):
                options["target"] = str(options["target"].kind.name)
            passes = _passes_in(options.pop("transform")) if stage.name == TRANSFORM else None
            if passes and all(hasattr(sys.modules["tvm.relax"].transform, name) for name in passes):
                changed += [Stage(name, options) for name in passes]
            else:  # A script cannot make a pass of the program's own, and `repro` names it as left out.
                changed.append(Stage(stage.name, options | ({"passes": NotImplemented} if passes else {})))
        return changed

    def script(self, script: Script) -> list[str]:
        lines = []
        for stage in script.stages:
            if context := stage.options.pop(CONTEXT, None):
                lines.append(f"tvm.transform.PassContext(**{context}).__enter__()")
            if module := (_FRONTENDS | _COMPILERS).get(stage.name):
                script.imports.add(module)
                lines.append(f"model = {script.call(f'{module}.{stage.name}', stage, 'model')}")
            elif stage.name[0].isupper():
                lines.append(f"model = tvm.relax.transform.{stage.name}()(model)")
        if script.runs:
            arrays = "run_args.values()" if script.is_onnx else "(x.contiguous().numpy() for x in run_args)"
            lines.append(f'tvm.relax.VirtualMachine(model, tvm.cpu())["main"](*map(tvm.runtime.tensor, {arrays}))')
        return lines


def _compiled_again(module: Any, stage: Stage, weights: list[Any]) -> tuple[Any, list[Any]]:
    import tvm

    with tvm.transform.PassContext(**stage.options.get(CONTEXT, {})):
        executable = getattr(sys.modules[_COMPILERS[stage.name]], stage.name)(module, **stage.without(CONTEXT).options)
    return executable, list(map(tvm.runtime.tensor, weights))


def context_arguments() -> dict[str, Any]:
    """Those of the current PassContext that are not the defaults. Its instruments are the program's own."""
    context = sys.modules["tvm.ir.transform"].PassContext.current()
    lists = {name: list(map(str, getattr(context, name))) for name in ("required_pass", "disabled_pass")}
    given = {"opt_level": context.opt_level, "config": dict(context.config), **lists}
    return {name: value for name, value in given.items() if value not in (_DEFAULT_LEVEL, {}, [])}


def _pass_name(stage: Stage) -> str:
    return str(stage.options["transform"].info.name) if stage.name == TRANSFORM else ""


def _passes_in(tvm_pass: Any) -> list[str]:
    inner = getattr(tvm_pass, "passes", None)
    return [str(tvm_pass.info.name)] if inner is None else [name for each in inner for name in _passes_in(each)]


def _copy_pass(tvm_pass: Any) -> InHelper:
    """A pass does not tell its arguments. If they matter, the first trial does not repeat the failure."""
    inner = getattr(tvm_pass, "passes", None)
    return InHelper(_pass_named, str(tvm_pass.info.name), None if inner is None else list(inner))


def _pass_named(name: str, inner: list[Any] | None) -> Any:
    import tvm

    # Most passes have the name of their function, and a few only its beginning.
    functions = [each for key, each in sorted(vars(tvm.relax.transform).items()) if key.startswith(name)]
    for function in [*functions, partial(tvm.relax.get_pipeline, name.removeprefix("f_").removesuffix("_pipeline"))]:
        with suppress(TypeError, ValueError):
            return function()
    is_whole = inner is not None and not any(isinstance(each, Missing) for each in inner)
    return tvm.transform.Sequential(inner, name=name) if is_whole else Missing(f"tvm.transform.Pass ({name})")


copiers.update(dict.fromkeys(_CLASSES_OF_PASSES, _copy_pass))
