"""Records the program's own calls of `torch.jit.trace` as conversions, while a verification is asked for."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from ..._conversion import registry
from ..._conversion.original import TRACE, Example, note_example
from ..._conversion.replay import current_replay
from ..._experiments.repeatable import is_verifying
from ..._source.tracebacks import is_called_by_a_tool
from .. import Converter, toolkit
from ..toolkit import Function, Stage

_weights: WeakKeyDictionary[Any, list[int]] = WeakKeyDictionary()


class TraceHooks(Converter):
    """The hooks are installed only for a verification, since TorchScript's compiler knows `trace` by its identity."""

    _runtime = "TorchScript"
    _has_later_stages = False

    def install(self) -> None:
        if is_verifying():
            self.wrap("torch.jit:trace", self._trace)
            with self.part("the runs of a traced model"):
                self.wrap("torch.jit:ScriptModule.__call__", _run)
                self.wrap("torch.jit:ScriptModule.save", _save)
                self.wrap("torch.jit:load", _load)

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        if graph.is_module:
            return graph.model()
        return sys.modules["torch"].jit.trace(graph.module, inputs, check_trace=False)

    def _load(self, artifact: Any) -> Callable[[Any, Any], Any]:
        return lambda args, kwargs: artifact(*args, **kwargs)

    def _trace(self, trace: Function, /, *args: Any, **kwargs: Any) -> Any:
        torch = sys.modules["torch"]
        given = toolkit.arguments(trace, args, kwargs)
        model, inputs = given.get("func"), given.get("example_inputs", ())
        if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction) or not _is_programs_own_call():
            return trace(*args, **kwargs)
        inputs = (inputs,) if isinstance(inputs, torch.Tensor | dict) else tuple(inputs or ())
        name = getattr(model, "__name__", None) or toolkit.model_name(model)
        details = {"is_traced": True, "is_captured_by_tool": True}
        options = {key: value for key, value in given.items() if key == "strict"}
        with (
            toolkit.repeatable(self, "trace", model, {}, inputs, **details).without_standby() as call,
            toolkit.conversion_span(TRACE, name) as span,
        ):
            if original := call.original:
                original.example = Example(
                    model, inputs, given.get("example_kwarg_inputs") or {}, capture=[(TRACE, options)]
                )
                original.example.place = job.places[0] if call._replay and (job := call._replay.job) else None
            traced = trace(*args, **kwargs)
        span.leads_to(traced)
        if original := call.original:
            if isinstance(traced, torch.jit.ScriptModule):
                _weights[traced] = _versions_in(traced)
            note_example(traced, original.example)
            call.verify(traced, span, f"the trace of {name}")
        return traced


def _is_programs_own_call() -> bool:
    is_nested = current_replay.get() is not None or sys.modules["torch"].jit.is_tracing()
    return is_verifying() and not is_nested and not is_called_by_a_tool()


def _versions_in(module: Any) -> list[int]:
    """A trace shares its weights with the model, and the program may load others into both."""
    return [each._version for each in module.parameters()]


def _run(run: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_as_verified = module in _weights and _weights[module] == _versions_in(module)
    is_compared = is_as_verified and not sys.modules["torch"]._C._is_any_autocast_enabled() and _is_programs_own_call()
    artifact = toolkit.repeatable_run(module).verified if is_compared else None
    inputs = artifact and artifact.copy_of_inputs((args, kwargs))
    outputs = run(module, *args, **kwargs)
    if artifact:
        artifact.check_run(inputs, outputs)
    return outputs


def _save(save: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = save(module, *args, **kwargs)
    is_as_verified = _weights.get(module) == _versions_in(module)
    if (
        is_as_verified
        and isinstance(path := args[0] if args else kwargs.get("f"), str | os.PathLike)
        and (entry := registry.entry_of(module))
    ):
        registry.remember(path, replace(entry, example=None))
    return result


def _load(load: Function, /, *args: Any, **kwargs: Any) -> Any:
    module = load(*args, **kwargs)
    _weights[module] = _versions_in(module)
    toolkit.pass_on(args[0] if args else kwargs.get("f"), module)
    return module
