"""Finds the Relax call at which TVM's compiler failed.

TVM rebuilds an exception that passes through native code, without its variables, and its message seldom names an op.
So after a failure each call is tried again alone, until one gives the same error.
"""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable
from typing import Any

from ..._base.guard import reraise_signal_exception
from .. import toolkit
from .calls import calls_in, op_of

_RELAX_OP = re.compile(r"\b(?:relax|R)\.((?:\w+\.)*\w+)")
_MAX_SECONDS = 20


def call_named_in(error: Exception, module: Any) -> Any:
    calls = calls_in(module)
    named = (call for name in _RELAX_OP.findall(str(error)) for call in calls if op_of(call) == f"relax.{name}")
    return next((call for call in named if not op_of(call).startswith("relax.call_")), None)


def call_that_fails_to_legalize(error: Exception, module: Any) -> Any:
    return _first_to_fail(error, module, _legalize)


def call_that_fails_to_build(error: Exception, module: Any, target: Any) -> Any:
    """`module` is one whose calls have not been legalised yet."""

    return _first_to_fail(error, module, lambda call: sys.modules["tvm"].compile(_module_of(call), target=target))


def _legalize(call: Any) -> None:
    builder = sys.modules["tvm.relax"].BlockBuilder()
    builder._begin_binding_block()
    try:
        call.op.get_attr("FLegalize")(builder, call)
    finally:
        builder._end_block()


def _module_of(call: Any) -> Any:
    """A module whose one function makes only this call."""
    relax = sys.modules["tvm.relax"]
    parameters: list[Any] = []

    def with_parameters(argument: Any) -> Any:
        if isinstance(argument, relax.Tuple):
            return relax.Tuple(list(map(with_parameters, argument.fields)))
        if isinstance(argument, relax.Var):
            parameters.append(relax.Var(f"input{len(parameters)}", argument.ty))
            return parameters[-1]
        return argument

    alone = relax.Call(call.op, list(map(with_parameters, call.args)), call.attrs)
    builder = relax.BlockBuilder()
    with builder.function("main", parameters):
        builder.emit_func_output(builder.emit(alone))
    return builder.get()


def _kind_of(call: Any) -> tuple[str, ...]:
    return op_of(call), str(call.attrs), str(call.ty), *(str(each.ty) for each in call.args)


def _first_to_fail(error: Exception, module: Any, work: Callable[[Any], object]) -> Any:
    deadline = time.monotonic() + _MAX_SECONDS
    # Layers that repeat give the same functions.
    distinct = {_kind_of(call): call for call in calls_in(module)[::-1]}
    # A context of our own keeps this work from the program's instruments.
    with toolkit.unrecorded(), sys.modules["tvm.ir.transform"].PassContext():
        for call in reversed(distinct.values()):
            try:
                work(call)
            except Exception as again:
                reraise_signal_exception()
                if str(again) == str(error):
                    return call
            if time.monotonic() > deadline:
                break
    return None
