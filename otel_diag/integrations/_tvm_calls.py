"""Remembers which Relax calls each node became, so that a failure in a later pass of TVM leads back to the node."""

from __future__ import annotations

import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import toolkit
from .toolkit import ModelNode

_RELAX_OP = re.compile(r"\b(?:relax|R)\.((?:\w+\.)*\w+)")
_MOST_REMEMBERED = 16


class _Emitted(NamedTuple):
    """A call that a node became. The call itself is not kept, since it would keep the weights alive."""

    node: ModelNode
    attributes: Any
    argument_types: list[Any]

    def is_like(self, call: Any) -> bool:
        same_types = list(map(str, self.argument_types)) == [str(each.ty) for each in call.args]
        return same_types and sys.modules["tvm_ffi"].structural_equal(self.attributes, call.attrs)


class ImportedModel:
    """A model that one of the frontends has imported."""

    def __init__(self) -> None:
        self._emitted: dict[str, list[_Emitted]] = defaultdict(list)  # By the name of the op.
        self._seen: set[Any] = set()
        self._first_parameters: set[Any] = set()

    def note_result(self, node: ModelNode, result: Any, builder: Any) -> None:
        """Every call behind `result` that no earlier node has led to is this node's."""
        relax = sys.modules["tvm.relax"]
        detached = node.detached()
        pending = list(result) if isinstance(result, list | tuple) else [result]
        while pending:
            expression = pending.pop()
            if not isinstance(expression, relax.Expr) or expression in self._seen:
                continue
            self._seen.add(expression)
            if isinstance(expression, relax.Var):
                pending.append(builder.lookup_binding(expression))
            elif isinstance(expression, relax.Tuple):
                pending += expression.fields
            elif isinstance(expression, relax.TupleGetItem):
                pending.append(expression.tuple_value)
            elif isinstance(expression, relax.Call):
                arguments = list(expression.args)
                pending += arguments
                emitted = _Emitted(detached, expression.attrs, [each.ty for each in arguments])
                self._emitted[_op_of(expression)].append(emitted)

    def finish(self, module: Any) -> None:
        self._seen = set()
        self.note_module(module)
        _recent.appendleft(self)

    def note_module(self, module: Any) -> None:
        """A module is known by the parameters of its functions, which most passes leave the same objects."""
        self._first_parameters.update(_first_parameters(module))

    def has_led_to(self, module: Any) -> bool:
        return not self._first_parameters.isdisjoint(_first_parameters(module))

    def explain(self, error: Exception, module: Any, pass_name: str) -> None:
        """`module` is the one that the failed pass was given."""
        calls = [call for call in _calls_in(module) if _op_of(call) in self._emitted]
        if pass_name == "LegalizeOps":
            calls = [call for call in calls if _fails_to_legalise(call, error)]
            ops = list(map(_op_of, calls))
        else:
            ops = [f"relax.{name}" for name in _RELAX_OP.findall(str(error))]
        op = next((each for each in ops if each in self._emitted), None)
        if op is None:
            return
        calls = [call for call in calls if _op_of(call) == op][:1]
        alike = [each for each in self._emitted[op] if any(map(each.is_like, calls))]
        toolkit.fail_at_suspects(error, [each.node for each in alike or self._emitted[op]], f"the call of {op}")


def _fails_to_legalise(call: Any, error: Exception) -> bool:
    """TVM rebuilds an exception that passes through native code, without its variables. So we try each call again."""
    if not call.op.has_attr("FLegalize") or (legalise := call.op.get_attr("FLegalize")) is None:
        return False
    builder = sys.modules["tvm.relax"].BlockBuilder()
    builder._begin_binding_block()
    try:
        legalise(builder, call)
    except Exception as again:
        return str(again) == str(error)
    finally:
        builder._end_block()
    return False


_recent: deque[ImportedModel] = deque(maxlen=_MOST_REMEMBERED)


def imported_model_of(module: Any) -> ImportedModel | None:
    return next((model for model in _recent if model.has_led_to(module)), None)


def _functions_in(module: Any) -> list[Any]:
    functions = module.functions.values() if hasattr(module, "functions") else ()
    return [each for each in functions if isinstance(each, sys.modules["tvm.relax"].Function)]


def _first_parameters(module: Any) -> Iterator[Any]:
    return (function.params[0] for function in _functions_in(module) if len(function.params))


def _calls_in(module: Any) -> list[Any]:
    relax = sys.modules["tvm.relax"]
    expressions: list[Any] = []
    for function in _functions_in(module):
        relax.analysis.post_order_visit(function, expressions.append)
    return [each for each in expressions if isinstance(each, relax.Call)]


def _op_of(call: Any) -> str:
    return str(getattr(call.op, "name", ""))
