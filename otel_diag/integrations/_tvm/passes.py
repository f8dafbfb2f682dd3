"""Traces TVM's compiler: each pass, also those that native code runs, and the generation of code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Function, ToolSpan
from . import retries
from .calls import ImportedModel, identities_of

_BUILD = "build and link"


class _Compilation(toolkit.Conversion):
    """The passes below one call from the program. A pass that fails does not say that it has ended."""

    def __init__(self, model: ImportedModel | None, module: Any) -> None:
        super().__init__()
        self.model = model
        self.first_module = module
        self.module = module  # The last that a pass was given.
        self.open_passes: list[tuple[str, ToolSpan]] = []
        # The passes deeper than this depth raised, and have not been closed. TVM may go on, as constant folding does.
        self.abandoned: tuple[int, Exception] | None = None

    def begin_pass(self, name: str, module: Any) -> None:
        self.give_up_abandoned()
        self.module = module
        self.open_passes.append((name, toolkit.tool_span(name)))

    def end_pass(self, name: str, module: Any) -> None:
        self.give_up_abandoned()
        self.module = module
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

    def explain(self, error: Exception) -> None:
        names = [name for name, _ in self.open_passes]
        if self.model is None:
            return
        if names[-1:] == ["LegalizeOps"]:
            call = retries.call_that_fails_to_legalize(error, self.module)
        elif _BUILD in names:
            target = next(toolkit.variables_in(error, "target"))
            call = retries.call_that_fails_to_build(error, self.first_module, target)
        else:
            call = retries.call_named_in(error, self.module)
        if call is not None:
            self.model.fail_at_call(error, call)


class PassHooks(Integration):
    """Records each compile and each pass."""

    def install(self) -> None:
        with self.part("the compile"):
            self.wrap("tvm:compile", _entry_hook("tvm.compile"))
            self.wrap("tvm.relax:build", _entry_hook("relax.build"))
        with self.part("the generation of code"):
            self.wrap("tvm.relax.vm_build:_vmcodegen", _step_hook("VM code generation"))
            self.wrap("tvm.relax.vm_build:_vmlink", _step_hook(_BUILD))
        with self.part("the passes"):
            self._instrument_class = _instrument_class(self.require("tvm.ir.instrument:PassInstrument"))
            self.wrap("tvm.ir.transform:Pass.__call__", self._run_pass)
            self.wrap("tvm.ir.transform:PassContext.__init__", self._create_context)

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
            return _follow(str(tvm_pass.info.name), module, lambda: run(tvm_pass, *args, **kwargs), is_compile=False)
        finally:
            if is_lent:
                context.override_instruments([])


def _instrument_class(base: Any) -> Any:
    class OtelDiagInstrument(base):  # type: ignore[misc]
        def run_before_pass(self, module: Any, info: Any) -> None:
            if compilation := _Compilation.current():
                compilation.begin_pass(str(info.name), module)

        def run_after_pass(self, module: Any, info: Any) -> None:
            if compilation := _Compilation.current():
                compilation.end_pass(str(info.name), module)

    return OtelDiagInstrument


def _entry_hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return _follow(name, args[0] if args else kwargs.get("mod"), lambda: original(*args, **kwargs), is_compile=True)

    return around


def _step_hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        compilation = _Compilation.current()
        if compilation is None:
            return original(*args, **kwargs)
        compilation.begin_pass(name, compilation.module)
        result = original(*args, **kwargs)
        compilation.end_pass(name, compilation.module)
        return result

    return around


def _follow(name: str, module: Any, call: Callable[[], Any], *, is_compile: bool) -> Any:
    if compilation := _Compilation.current():
        return _follow_nested(compilation, call)
    source = next(filter(ImportedModel.of, identities_of(module)), None)
    model = ImportedModel.of(source)
    span = toolkit.conversion_span(name, "IRModule", source) if is_compile or model else toolkit.tool_span(name)
    if not span:
        return call()
    span.leads_to(source)
    with span, _Compilation(model, module) as compilation:
        try:
            with span.explaining(compilation.explain):
                result = call()
        except BaseException as error:
            compilation.fail(error)
            raise
        compilation.end_pass("", module)
    for identity in identities_of(result) if model and not is_compile else ():
        span.leads_to(identity)
    return result


def _follow_nested(compilation: _Compilation, call: Callable[[], Any]) -> Any:
    compilation.give_up_abandoned()
    open_count = len(compilation.open_passes)
    try:
        return call()
    except Exception as error:
        compilation.abandoned = open_count, error
        raise
