"""Keeps a block current across the `yield` of a generator that is resumed in another context.

A web server runs each step of a streaming response in a new copy of the request's context. A `with` block that the
generator has entered is then current only until its first `yield`.
"""

from __future__ import annotations

import sys
from contextvars import copy_context
from types import FrameType
from typing import TYPE_CHECKING

from .._base.blocks import GENERATOR_FLAGS as GENERATOR_FLAGS
from .._base.guard import recording_suppressed
from .._record.context import generator_blocks, get_current_span

if TYPE_CHECKING:
    from .._record.span import Span


def note_block(span: Span, generator: FrameType) -> None:
    """For a block that a generator has just entered."""
    frame: FrameType | None = generator
    # A generator below `contextmanager` enters the block on behalf of the function with the `with` statement.
    while frame is not None and frame.f_back is not None and frame.f_back.f_globals.get("__name__") == "contextlib":
        frame = frame.f_back.f_back
    if frame is not None and frame.f_code.co_flags & GENERATOR_FLAGS:
        span.generator_id = id(frame)
        generator_blocks.setdefault(id(frame), []).append((span, copy_context()))


def forget_block(span: Span) -> None:
    if others := [each for each in generator_blocks.pop(span.generator_id, ()) if each[0] is not span]:
        generator_blocks[span.generator_id] = others


def resume_block() -> None:
    """If the caller runs inside a generator whose block is open and is not current, this makes it current."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not (blocks := generator_blocks.get(id(frame))):
        frame = frame.f_back
    if frame is None or not blocks or recording_suppressed.get():
        return
    span, context = blocks[-1]
    current: Span | None = get_current_span()
    if span.is_open and (current is None or span not in current.outwards()):
        from .._record.otel_context import otel

        span.previous_current = current
        span.previous_otel_context = otel.current()
        for variable, value in context.items():
            if variable.name.startswith("otel_diag."):
                variable.set(value)
        otel.restore(context.copy().run(otel.current))
