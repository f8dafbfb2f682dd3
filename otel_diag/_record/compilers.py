"""Tells whether a compiler is tracing the caller, in code that the compilers can trace themselves."""

from __future__ import annotations

import sys
from typing import Any


class _Loaded:
    torch: Any = None
    paddle: Any = None


# sys.modules seen as attributes. Read as a dictionary, Paddle would guard on every entry and recompile at each import.
loaded = _Loaded()
loaded.__dict__ = sys.modules


def compiling() -> bool:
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
        return False  # Half imported, or too old for SOT.
    return callback is not None
