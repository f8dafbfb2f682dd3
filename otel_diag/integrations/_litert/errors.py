"""Infers the node behind an error of LiteRT's native passes or of its interpreter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .. import toolkit
from ..toolkit import ModelNode

# MLIR begins an error with the place that litert-torch gave to the node.
_PLACE_OF_ERROR = re.compile(r"([^\s\"(]+:\d+):\d+: error: (.*)")
_MLIR_OP = re.compile(r"'\w+\.(\w+)'")
_RESULT_SHAPE = re.compile(r"-> \(?tensor<((?:[\d?]+x)*)")
_OP_OF_TENSORFLOW = re.compile(r"^\s*tf\.(\w+)(\(.*)", re.MULTILINE)
_FAILED_OP = re.compile(r"Node number (\d+) \((\w+)\) failed")
_OP_WITHOUT_KERNEL = re.compile(r"(?:op for builtin opcode '|unresolved custom op: )(\w+)")
_MARK = "litert_torch.mark_tensor.default"  # It only marks the ends of a pattern, and computes nothing.
_WORD_IN_NAME = re.compile(r"[A-Z]{3,}|[A-Z]?[a-z]{2,}")


class Lowered(NamedTuple):
    """A node that has been lowered, with what MLIR keeps of it."""

    node: ModelNode
    place: str  # The last line of its stack, which for a layer is inside torch, and is shared by many.
    scope: str  # The classes and names of the modules around it.
    first_name: str  # That of the node from which it was decomposed.
    shape: list[str]  # An unknown size is `?`.

    def has_word_of(self, op: str) -> bool:
        """As `aten.reflection_pad2d` has a word of `MIRROR_PAD`."""
        return any(word.lower() in f"{self.node.op} {self.first_name}" for word in _WORD_IN_NAME.findall(op))


def explain_native_error(error: Exception, lowered: Sequence[Lowered]) -> None:
    text = str(error)
    places = (each for each in _PLACE_OF_ERROR.findall(text) if any(node.place == each[0] for node in lowered))
    if found := next(places, None):
        place, problem = found
        suspects = _narrowed([each for each in lowered if each.place == place], _result_shape(problem), "")
        if op := _MLIR_OP.search(problem):
            suspects = [each for each in suspects if f".{op[1]}." in (each.node.op or "")] or suspects
        _fail_at(error, suspects, "the place and the shape in MLIR's error")
    elif op := _OP_OF_TENSORFLOW.search(text):
        suspects = [each for each in lowered if each.has_word_of(op[1])]
        _fail_at(error, _narrowed(suspects, _result_shape(op[2]), ""), f"the name and the shape of tf.{op[1]}")


def explain_failed_run(error: Exception, lowered: Sequence[Lowered], *, is_same_model: bool) -> None:
    """The interpreter gives the number of its op, whose result is named after the modules that it came from.

    Unless the nodes are known to be of the model that ran, both that name and the shape must fit.
    """
    if is_same_model and (unknown := _OP_WITHOUT_KERNEL.search(str(error))):
        _fail_at(error, [each for each in lowered if each.has_word_of(unknown[1])], f"the name {unknown[1]}")
        return
    failed = _FAILED_OP.search(str(error))
    interpreters = (each for each in toolkit.variables_in(error, "self") if hasattr(each, "_get_op_details"))
    interpreter = next(interpreters, None) if failed else None
    if failed is None or interpreter is None:
        return
    try:
        op = interpreter._get_op_details(int(failed[1]))
        result = interpreter._get_tensor_details(int(op["outputs"][0]), 0)
    except (ValueError, IndexError):
        return  # The op is in another subgraph.
    if op["op_name"] != failed[2]:
        return
    lowered = [each for each in lowered if each.node.op != _MARK]
    scopes = set(result["name"].split(";")) - {""}
    suspects = [each for each in lowered if each.scope in scopes]
    shape = [str(size) if size >= 0 else "?" for size in result["shape_signature"]]
    if is_same_model:
        # The model's outputs have names of their own.
        suspects = suspects or [each for each in lowered if each.has_word_of(failed[2])]
    else:
        suspects = [each for each in suspects if sorted(each.shape) == sorted(shape)]
    _fail_at(error, _narrowed(suspects, shape, failed[2]), f"the name and the shape of the result of {failed[2]}")


def _result_shape(text: str) -> list[str] | None:
    shape = _RESULT_SHAPE.search(text)
    return shape[1].split("x")[:-1] if shape else None


def _narrowed(suspects: list[Lowered], shape: list[str] | None, op: str) -> list[Lowered]:
    """Each hint counts only if some node fits it. A pass may have moved the channels to another place in the shape."""
    suspects = [each for each in suspects if each.has_word_of(op)] or suspects
    same_sizes = [each for each in suspects if shape is not None and sorted(each.shape) == sorted(shape)]
    return [each for each in same_sizes if each.shape == shape] or same_sizes or suspects


def _fail_at(error: Exception, suspects: list[Lowered], basis: str) -> None:
    toolkit.fail_at_suspects(error, [each.node for each in suspects], basis)
