"""Tells whether a compiler is tracing the caller, in code that the compilers can trace themselves."""

from __future__ import annotations

import sys
from typing import Any


class _Loaded:
    """The compilers' modules, each None until the program has imported it."""

    torch: Any = None
    paddle: Any = None

    def __reduce__(self) -> str:
        return "loaded"


# This object's attributes are `sys.modules` itself. If a wrapper read that as a dictionary, Paddle would guard on
# every entry, and compile the function again after each import.
loaded = _Loaded()
loaded.__dict__ = sys.modules


def is_under_dynamo() -> bool:
    """Whether `torch.compile` is tracing the caller, or would compile the functions that it calls."""
    torch = loaded.torch
    if torch is None:
        return False
    try:
        return bool(torch.compiler.is_dynamo_compiling() or torch._C._dynamo.eval_frame.get_eval_frame_callback())
    except AttributeError:
        return False  # torch is half imported, or too old to say.


def compiling() -> bool:
    """Whether torch or Paddle is turning the caller into a graph. Our code must then stay out of that graph."""
    torch = loaded.torch
    if torch is not None:
        check = getattr(getattr(torch, "compiler", None), "is_compiling", None)
        if check is not None and check():
            return True
    paddle = loaded.paddle
    if paddle is None:
        return False
    try:
        if paddle.jit.sot.psdb.in_sot():
            return True
        # SOT runs a frame that has a try block unsimulated, and would then try to compile each of ours below it.
        callback = paddle.base.core.set_eval_frame(None)
        paddle.base.core.set_eval_frame(callback)
    except AttributeError:
        return False  # Paddle is half imported, or too old to have SOT.
    return callback is not None
