"""Reads the messages of LiteRT's native passes and of its interpreter."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ..toolkit import Clue

# MLIR begins an error with the place that litert-torch gave to the node.
_PLACE_OF_ERROR = re.compile(r"([^\s\"(]+:\d+):\d+: error: (.*)")
_MLIR_OP = re.compile(r"'\w+\.(\w+)'")
_RESULT_SHAPE = re.compile(r"-> \(?tensor<((?:[\d?]+x)*)")
_OP_OF_TENSORFLOW = re.compile(r"^\s*tf\.(\w+)(\(.*)", re.MULTILINE)
_FAILED_OP = re.compile(r"Node number (\d+) \((\w+)\) failed")
_OP_WITHOUT_KERNEL = re.compile(r"(?:op for builtin opcode '|unresolved custom op: )(\w+)")


def clues_in_native_error(message: str) -> Iterator[Clue]:
    for place, problem in _PLACE_OF_ERROR.findall(message):
        op = _MLIR_OP.search(problem)
        basis = "the place and the shape in MLIR's error"
        yield Clue(basis, [place], like_op=op[1] if op else "", shape=_result_shape(problem))
    if op := _OP_OF_TENSORFLOW.search(message):
        yield Clue(f"the name and the shape of tf.{op[1]}", like_op=op[1], shape=_result_shape(op[2]))


def _result_shape(text: str) -> list[str] | None:
    shape = _RESULT_SHAPE.search(text)
    return shape[1].split("x")[:-1] if shape else None


def op_without_kernel_in(message: str) -> Clue | None:
    op = _OP_WITHOUT_KERNEL.search(message)
    return Clue(f"the name {op[1]}", like_op=op[1]) if op else None


def failed_op_in(message: str) -> tuple[int, str] | None:
    """The position and the name of the op at which the interpreter stopped."""
    failed = _FAILED_OP.search(message)
    return (int(failed[1]), failed[2]) if failed else None


def clues_for_result(op: str, name: str, sizes: Sequence[int]) -> list[Clue]:
    """An op's result is named after the modules that the op came from, unless the result is an output of the model."""
    shape = [str(size) if size >= 0 else "?" for size in sizes]
    by_op = Clue(f"the name and the shape of the result of {op}", like_op=op, shape=shape)
    return [by_op._replace(names=list(filter(None, name.split(";")))), by_op]
