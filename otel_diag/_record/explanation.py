"""The attributes that explain a failure: its whole message, its causes, and the lines that a user should look at."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from .. import _schema as schema
from .._source.context import context_of
from .._source.locations import (
    Blame,
    Frame,
    blame,
    cached_while_sources_last,
    frame_at,
    frames_in,
    location_of,
    owner_of,
    text_of,
)
from .._source.tracebacks import (
    MAX_LAST_LINE_LENGTH,
    WHILE_HANDLING,
    StackTrace,
    format_frames,
    frames_raised_through,
    stack_trace,
)
from .._values import Attributes
from .._values.capture import Capture
from .._values.text import MAX_VALUE_SIZE, STACK_TRACE_BYTES, clip, label

_MAX_SOURCE_TEXT_LENGTH = 400
_MAX_CAUSE_LENGTH = 4096
_TORCHSCRIPT_MARK = "<--- HERE"
_TEXT_KEYS = {
    schema.SOURCE: schema.SOURCE_TEXT,
    schema.CALLER: schema.CALLER_TEXT,
    schema.ERROR_RAISED_AT: schema.ERROR_RAISED_AT_TEXT,
}


class Known(NamedTuple):
    """What is known about a failure's place beyond what its exception says."""

    source: object = None  # The model's line, as a span around the failure gives it.
    caller: object = None
    is_in_node: bool = False
    frames: list[Frame] | None = None  # The stack, for an exception that has no traceback.
    source_text: object = None  # The text of `source`, if that was recorded when the model ran.

    def without_frames(self) -> Known:
        """The rest, which can be the key of a cache."""
        return self if self.frames is None else self._replace(frames=None)


def line_attributes(capture: Capture, key: str, frame: Frame | None) -> Attributes:
    """A line as `file:line` under `key`, with its text. That is read now, since the file may be edited later."""
    if frame is None:
        return {}
    attributes: Attributes = {key: label(location_of(frame), 4096)}
    if text := text_of(frame):
        attributes[_TEXT_KEYS[key]] = capture.text(text, _MAX_SOURCE_TEXT_LENGTH)
    return attributes


def place_attributes(capture: Capture, frames: Sequence[Frame], blamed: Blame, known: Known) -> Attributes:
    """The innermost frame, the model's line, and the user's own line if that is another."""
    source = frame_at(known.source) if known.source else None
    # The stack inside a node is the converter's, so it holds a line of the model only if the model is being run.
    if not known.source and (blamed.is_model or not known.is_in_node):
        source = blamed.source
    attributes = line_attributes(capture, schema.SOURCE, source)
    if source is not None and known.source_text:
        attributes[schema.SOURCE_TEXT] = str(known.source_text)
    if source is not None and (context := context_of(capture, source, str(attributes.get(schema.SOURCE_TEXT)))):
        attributes[schema.SOURCE_CONTEXT] = context
    if source is None or owner_of(source[0]) != "user":
        attributes |= line_attributes(capture, schema.CALLER, frame_at(known.caller) or blamed.users)
    return attributes | line_attributes(capture, schema.ERROR_RAISED_AT, frames[-1] if frames else None)


def exception_attributes(
    capture: Capture, error: BaseException | None, error_type: str, message: str, known: Known
) -> Attributes:
    """The attributes of an `exception` event. Without an exception that has been raised, the stack is the caller's.

    `message` is whole, and has not been redacted yet.
    """
    if error is not None:
        capture.redactor.learn_from(frames_raised_through(error))
    short_message = capture.text(message)
    stack = stack_trace(error, known.frames)
    last_line = f"{error_type}: {short_message}"
    attributes: Attributes = {schema.EXCEPTION_TYPE: error_type, schema.EXCEPTION_MESSAGE: short_message}
    if short_message.endswith("…"):
        attributes[schema.ERROR_MESSAGE] = capture.both_ends(message, MAX_VALUE_SIZE)
    blamed_in_message = _blame_in_message(stack, message)
    if not stack.causes and blamed_in_message is None:
        # The frames alone decide all the rest, and the message has been redacted already.
        frames = tuple(stack.frames)
        secret_count = capture.redactor.values.count()
        text = _redacted_frames(capture, secret_count, frames) + last_line[:MAX_LAST_LINE_LENGTH]
        attributes[schema.EXCEPTION_STACKTRACE] = clip(text, STACK_TRACE_BYTES, keep_end=True)
        attributes |= _place_by_frames(capture, secret_count, frames, known.without_frames())
        return attributes

    attributes[schema.EXCEPTION_STACKTRACE] = capture.both_ends(stack.text(last_line), STACK_TRACE_BYTES)
    attributes |= place_attributes(capture, stack.frames, blamed_in_message or _blame_with_causes(stack), known)
    if stack.causes:
        attributes[schema.ERROR_CAUSES] = [
            capture.both_ends(f"{cause.relation} {cause.description}", _MAX_CAUSE_LENGTH) for cause in stack.causes
        ]
        sources = (blame(cause.frames).source for cause in stack.causes)
        attributes[schema.ERROR_CAUSE_SOURCES] = [label(location_of(each), 4096) if each else "" for each in sources]
        if any(cause.is_from_worker for cause in stack.causes):
            attributes[schema.ERROR_FROM_WORKER] = True
    return attributes


# These two take `secret_count` only so that what was cached is not used again once a new secret is known.
@cached_while_sources_last
def _redacted_frames(capture: Capture, secret_count: int, frames: tuple[Frame, ...]) -> str:
    return capture.tail(format_frames(frames, ""), STACK_TRACE_BYTES).removesuffix("\n") + "\n"


@cached_while_sources_last
def _place_by_frames(capture: Capture, secret_count: int, frames: tuple[Frame, ...], known: Known) -> Attributes:
    return place_attributes(capture, frames, blame(frames), known)


def _blame_in_message(stack: StackTrace, message: str) -> Blame | None:
    """torch gives the frames of a data loader's worker, and the lines of TorchScript, only as text in the message."""
    file, _, function = stack.frames[-1] if stack.frames else ("", 0, "")
    if function == "reraise" and file.endswith(os.path.join("torch", "_utils.py")):
        theirs = blame(frames_in(message))
    elif _TORCHSCRIPT_MARK in message:
        # An error of the interpreter has a traceback. One of the compiler has the faulty line first.
        theirs = blame(frames_in(message)[:: 1 if "most recent call last" in message else -1])._replace(is_model=True)
    else:
        return None
    return theirs if theirs.source else None


def _blame_with_causes(stack: StackTrace) -> Blame:
    """A converter wraps the model's exception in its own, and a pool copies its worker's. The line is then theirs."""
    own = blame(stack.frames)
    if not own.is_model:
        for cause in stack.causes:
            if cause.relation == WHILE_HANDLING:
                break
            theirs = blame(cause.frames)
            if theirs.is_model or (cause.is_from_worker and theirs.source):
                return theirs._replace(users=theirs.users or own.users)
    return own
