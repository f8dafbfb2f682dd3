"""Remembers which Relax calls each node became, so that a failure in a later pass of TVM leads back to the node."""

from __future__ import annotations

import sys
from collections import defaultdict
from typing import Any, NamedTuple

from .. import toolkit
from ..toolkit import ModelNode


class _Emitted(NamedTuple):
    """A call that a node became. The call itself is not kept, since it would keep the weights alive."""

    node: ModelNode
    attributes: Any
    argument_types: list[Any]

    def is_like(self, call: Any) -> bool:
        same_types = list(map(str, self.argument_types)) == [str(each.ty) for each in call.args]
        return same_types and sys.modules["tvm_ffi"].structural_equal(self.attributes, call.attrs)

    def has_dtypes_of(self, call: Any) -> bool:
        """This still holds after a pass has renamed the symbols in the shapes, or has bound them."""
        return list(map(_rank_and_dtype, self.argument_types)) == [_rank_and_dtype(each.ty) for each in call.args]


def _rank_and_dtype(tensor_type: Any) -> tuple[object, str]:
    return getattr(tensor_type, "ndim", None), str(getattr(tensor_type, "dtype", None))


class ImportedModel(toolkit.Conversion):
    """A model that one of the frontends imports."""

    lasting = ("_emitted",)

    def __init__(self) -> None:
        super().__init__()
        self._emitted: dict[str, list[_Emitted]] = defaultdict(list)  # By the name of the op.

    def note_result(self, node: ModelNode, result: Any, builder: Any) -> None:
        """Every call behind `result` that no earlier node has led to is this node's."""
        relax = sys.modules["tvm.relax"]
        detached = node.detached()
        pending = list(result) if isinstance(result, list | tuple) else [result]
        while pending:
            expression = pending.pop()
            if not isinstance(expression, relax.Expr) or expression in self.reached:
                continue
            self.reached.add(expression)
            if isinstance(expression, relax.Var):
                pending.append(builder.lookup_binding(expression))
            elif isinstance(expression, relax.Tuple):
                pending.extend(expression.fields)  # With `+=`, TVM would make its own array of the list.
            elif isinstance(expression, relax.TupleGetItem):
                pending.append(expression.tuple_value)
            elif isinstance(expression, relax.Call):
                arguments = list(expression.args)
                pending += arguments
                emitted = _Emitted(detached, expression.attrs, [each.ty for each in arguments])
                self._emitted[op_of(expression)].append(emitted)

    def fail_at_call(self, error: Exception, call: Any) -> None:
        emitted = self._emitted.get(op_of(call), [])
        alike = [each for each in emitted if each.is_like(call)]
        alike = alike or [each for each in emitted if each.has_dtypes_of(call)]
        toolkit.fail_at_suspects(error, [each.node for each in alike or emitted], f"the call of {op_of(call)}")


def _functions_in(module: Any) -> list[Any]:
    functions = module.functions.values() if hasattr(module, "functions") else ()
    return [each for each in functions if isinstance(each, sys.modules["tvm.relax"].Function)]


def identities_of(module: Any) -> list[toolkit.Identity]:
    """A module is known by the parameters of its functions, which most passes leave the same objects."""
    return [toolkit.Identity(function.params[0]) for function in _functions_in(module) if len(function.params)]


def calls_in(module: Any) -> list[Any]:
    relax = sys.modules["tvm.relax"]
    expressions: list[Any] = []
    for function in _functions_in(module):
        relax.analysis.post_order_visit(function, expressions.append)
    return [each for each in expressions if isinstance(each, relax.Call)]


def op_of(call: Any) -> str:
    return str(getattr(call.op, "name", ""))
