"""Traces TVM's compiler: each pass, also those that native code runs, and the generation of code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Function, ToolSpan
from .driver import CONTEXT, TRANSFORM, Driver, context_arguments
from .modules import identities_of


class _Compilation(toolkit.Conversion):
    """The passes below one call from the program. A pass that fails does not say that it has ended."""

    def __init__(self) -> None:
        super().__init__()
        self.open_passes: list[tuple[str, ToolSpan]] = []
        # The passes deeper than this depth raised, and have not been closed. TVM may go on, as constant folding does.
        self.abandoned: tuple[int, Exception] | None = None

    def begin_pass(self, name: str) -> None:
        self.give_up_abandoned()
        self.open_passes.append((name, toolkit.tool_span(name)))

    def end_pass(self, name: str) -> None:
        self.give_up_abandoned()
        while self.open_passes:
            open_name, span = self.open_passes.pop()
            span.end()
            if open_name == name:
                break

    def give_up_abandoned(self) -> None:
        if self.abandoned is not None:
            kept, error = self.abandoned
            self.abandoned = None
            while len(self.open_passes) > kept:
                _, span = self.open_passes.pop()
                span.give_up(error)
                span.end()

    def fail(self, error: BaseException) -> None:
        self.abandoned = None
        while self.open_passes:
            self.open_passes.pop()[1].end(error)


class PassHooks(Integration):
    """Records each compile and each pass."""

    def install(self) -> None:
        with self.part("the compile"):
            self.wrap("tvm:compile", _entry_hook("tvm.compile"))
            self.wrap("tvm.relax:build", _entry_hook("relax.build"))
        with self.part("the generation of code"):
            self.wrap("tvm.relax.vm_build:_vmcodegen", _step_hook("VM code generation"))
            self.wrap("tvm.relax.vm_build:_vmlink", _step_hook("build and link"))
        with self.part("the passes"):
            self._instrument_class = _instrument_class(self.require("tvm.ir.instrument:PassInstrument"))
            self.wrap("tvm.ir.transform:Pass.__call__", self._run_pass)
            self.wrap("tvm.ir.transform:PassContext.__init__", self._create_context)
        with self.part("which model the virtual machine runs"):
            self.wrap("tvm.relax:VirtualMachine.__init__", _create_machine)
            if toolkit.is_verifying():
                self.wrap("tvm.relax:VirtualMachine.__getitem__", _get_function)

    def explain_uncaught(self, error: Exception) -> None:
        """The machine's functions are native, so the machine and the inputs are looked for on the failing line."""
        for objects in toolkit.objects_in_failed_calls(error):
            machines = {id(each): each for each in objects if toolkit.Conversion.of(each) and _is_tvms(each)}
            if len(machines) == 1:
                items = [item for each in objects for item in (each if isinstance(each, list | tuple) else [each])]
                tensors = {
                    id(each): each for each in items if hasattr(each, "numpy") or hasattr(each, "__array_interface__")
                }
                toolkit.repeatable_run(machines.popitem()[1], [*tensors.values()] or None).failed(error)
                return

    def _create_context(self, create: Function, /, *args: Any, **kwargs: Any) -> Any:
        """A context with the program's own instruments gets ours now, since to add one later would restart them."""
        if isinstance(kwargs.get("instruments"), list | tuple) and kwargs["instruments"]:
            kwargs["instruments"] = [*kwargs["instruments"], self._instrument_class()]
        return create(*args, **kwargs)

    def _run_pass(self, run: Function, tvm_pass: Any, /, *args: Any, **kwargs: Any) -> Any:
        context = sys.modules["tvm.ir.transform"].PassContext.current()
        is_lent = not len(context.instruments)
        if is_lent:
            context.override_instruments([self._instrument_class()])
        module = args[0] if args else kwargs.get("mod")
        try:
            stage = toolkit.Stage(TRANSFORM, {"transform": tvm_pass})
            return _follow(str(tvm_pass.info.name), module, stage, lambda: run(tvm_pass, *args, **kwargs))
        finally:
            if is_lent:
                context.override_instruments([])


def _is_tvms(value: object) -> bool:
    return type(value).__module__.startswith("tvm")


def _create_machine(create: Function, machine: Any, /, *args: Any, **kwargs: Any) -> None:
    executable = args[0] if args else kwargs.get("rt_mod")
    with toolkit.repeatable_run(executable):
        create(machine, *args, **kwargs)
    toolkit.pass_on(executable, machine)


def _get_function(get: Function, machine: Any, name: str, /) -> Any:
    """The machine's functions are native, so a verification needs one of its own around the main one."""
    function = get(machine, name)
    artifact: Any = toolkit.repeatable_run(machine).verified if name == "main" else None

    def run(main: Function, /, *args: Any) -> Any:
        inputs = artifact.copy_of_inputs(args)
        outputs = main(*args)
        artifact.check_run(inputs, outputs)
        return outputs

    return toolkit.hooked(function, run) if artifact else function


def _instrument_class(base: Any) -> Any:
    class OtelDiagInstrument(base):  # type: ignore[misc]
        def run_before_pass(self, module: Any, info: Any) -> None:
            if compilation := _Compilation.current():
                compilation.begin_pass(str(info.name))

        def run_after_pass(self, module: Any, info: Any) -> None:
            if compilation := _Compilation.current():
                compilation.end_pass(str(info.name))

    return OtelDiagInstrument


def _entry_hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        options = toolkit.arguments(original, args, kwargs)
        module = options.pop("mod", None)
        return _follow(name, module, toolkit.Stage(original.__name__, options), lambda: original(*args, **kwargs))

    return around


def _step_hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        compilation = _Compilation.current()
        if compilation is None:
            return original(*args, **kwargs)
        compilation.begin_pass(name)
        result = original(*args, **kwargs)
        compilation.end_pass(name)
        return result

    return around


def _follow(name: str, module: Any, stage: toolkit.Stage, call: Callable[[], Any]) -> Any:
    if compilation := _Compilation.current():
        return _follow_nested(compilation, call)
    is_compile = stage.name != TRANSFORM
    source = next(filter(toolkit.Conversion.of, identities_of(module)), None)
    with (
        toolkit.repeatable(Driver(), stage.name, source, {**stage.options, CONTEXT: context_arguments()}) as repeatable,
        toolkit.conversion_span(name, "IRModule", source) if is_compile or source else toolkit.tool_span(name) as span,
    ):
        if not span:
            return call()
        span.leads_to(source)
        with _Compilation() as compilation:
            try:
                result = call()
            except BaseException as error:
                compilation.fail(error)
                raise
            compilation.end_pass("")
    for artifact in [result] if is_compile else identities_of(result) if source else ():
        span.leads_to(artifact)
    if is_compile:
        imported = repeatable.original and repeatable.original.imported
        weights = sys.modules["tvm.relax"].frontend.detach_params(imported)[1].get("main", []) if imported else []
        if verified := repeatable.verify((result, weights, module), span):
            verified.runs.weights_among_inputs = len(weights)
    return result


def _follow_nested(compilation: _Compilation, call: Callable[[], Any]) -> Any:
    compilation.give_up_abandoned()
    open_count = len(compilation.open_passes)
    try:
        return call()
    except Exception as error:
        compilation.abandoned = open_count, error
        raise
