"""Recognises an exception that has been seen before, so that it counts as one failure however many spans it leaves.

An exception is never marked, which the program could notice. Nor is it kept, which would keep its frames alive, and
the tensors in them.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import CodeType, TracebackType
from typing import Any, Generic, NamedTuple, TypeVar

from .._base.blocks import GENERATOR_FLAGS
from .._source.tracebacks import has_causes, is_ours, link_of, traceback_of
from .._values import Attributes
from .._values.printing import printed
from .._values.static import derives_from

SpanT = TypeVar("SpanT")

_MAX_REMEMBERED = 256
_MAX_RELATED = 32
_weak_reference_offset = vars(type)["__weakrefoffset__"].__get__  # It is 0 for a class that takes none.


class Failure(NamedTuple):
    """One failure, known by the span where it began."""

    origin_id: bytes
    number: int  # Which of that span's failures it is, counted from 0.
    code: Attributes
    node_id: bytes | None  # The span id of the origin's nearest node.
    summary: str
    tags: Attributes  # Those by which users search for it.


_TracebackMark = tuple[int, int, CodeType, int]


def _mark_of(error: BaseException, entry: TracebackType) -> _TracebackMark:
    """Identifies one entry of a traceback. Addresses alone would not do, since Python uses them again."""
    return id(entry), id(type(error)), entry.tb_frame.f_code, entry.tb_lasti


class _Sighting(Generic[SpanT]):
    """What is remembered of one exception: its failure, where it was seen, and a way to know it again."""

    __slots__ = ("arguments", "failure", "mark", "reference", "span", "text_hash")

    def __init__(self, error: BaseException, failure: Failure, span: SpanT | None) -> None:
        self.failure = failure
        self.span = span
        self.reference: weakref.ref[BaseException] | None = None
        self.mark: _TracebackMark | None = None
        self.text_hash: int | None = None
        self.arguments: object = None
        if _weak_reference_offset(type(error)):
            self.reference = weakref.ref(error)
        else:
            # Builtin exceptions take no weak reference. They are known by their traceback, or by their text if they
            # have not been raised yet.
            entry = _first_lasting_entry(error)
            if entry is None:
                self.text_hash = _text_hash(error)
            else:
                self.mark = _mark_of(error, entry)

    def is_of(self, error: BaseException) -> bool:
        if self.reference is not None and self.reference() is error:
            return True
        if self.mark is not None:
            entry = traceback_of(error)
            while entry is not None:
                if id(entry) == self.mark[0] and _mark_of(error, entry) == self.mark:
                    return True
                entry = entry.tb_next
        if self.arguments is not None:
            return link_of(error, "args") is self.arguments
        return self.text_hash is not None and self.text_hash == _text_hash(error)


class FailureTracker(Generic[SpanT]):
    """Remembers which failure each recent exception belongs to."""

    def __init__(self) -> None:
        self._sightings: dict[int, _Sighting[SpanT]] = {}

    def remember(self, error: BaseException, failure: Failure, span: SpanT | None) -> None:
        """`span` is where the exception was seen, or None if it has left the outermost span."""
        sighting = _Sighting(error, failure, span)
        if span is None:
            # The program may replace the traceback before the exception ends the process, but its text stays.
            sighting.text_hash = _text_hash(error)
            # Another exception may have the same text and address, but never the same tuple while we hold that.
            arguments: Any = link_of(error, "args")
            if arguments and all(type(each) in (str, int) for each in arguments):
                sighting.arguments = arguments
        sightings = self._sightings
        sightings.pop(id(error), None)  # This moves it to the newest end.
        sightings[id(error)] = sighting
        if len(sightings) > _MAX_REMEMBERED:
            # The keys are copied first, because other threads add to the dictionary.
            for oldest in list(sightings)[: _MAX_REMEMBERED // 4]:
                sightings.pop(oldest, None)

    def alias(self, original_id: int, copy: BaseException) -> None:
        if sighting := self._sightings.get(original_id):
            self._sightings[id(copy)] = sighting

    def clear(self) -> None:
        self._sightings.clear()

    def recognise(
        self, error: BaseException, could_come_from: Callable[[SpanT | None], bool], *, through_handlers: bool = False
    ) -> Failure | None:
        """The failure that this exception continues, because it is, wraps or groups one that is remembered.

        Only a weak reference is proof. Any other match also needs `could_come_from` to accept the span where the
        exception was seen. With `through_handlers`, so does wrapping one in a handler without saying `from`.
        """
        if not self._sightings:
            return None
        for related in _related_exceptions(error, through_handlers) if has_causes(error) else (error,):
            sighting = self._sightings.get(id(related))
            if sighting and sighting.is_of(related) and (sighting.reference or could_come_from(sighting.span)):
                return sighting.failure
        return None


def _first_lasting_entry(error: BaseException) -> TracebackType | None:
    # `contextlib` throws an exception into its generator, and then takes that frame off the traceback again.
    # A hook does the same with its own.
    entry = traceback_of(error)
    while entry and entry.tb_next:
        code = entry.tb_frame.f_code
        if not code.co_flags & GENERATOR_FLAGS and not is_ours(code.co_filename):
            break
        entry = entry.tb_next
    return entry


def _text_hash(error: BaseException) -> int:
    return hash((id(type(error)), printed(error)))


def _reports_context(error: BaseException) -> bool:
    """Whether a handler raised this to pass on the exception that it caught, and did not simply fail by itself."""
    context = link_of(error, "__context__")
    return context is not None and (isinstance(error, SystemExit) or printed(context) in printed(error))


def _related_exceptions(error: BaseException, through_handlers: bool) -> list[BaseException]:
    """The exception itself, then its causes and the members of groups."""
    related = [error]
    for each in related:
        if len(related) >= _MAX_RELATED:
            break
        cause = link_of(each, "__cause__")
        # `raise ... from None` replaces the exception that was being handled, so it is the same failure.
        if cause is None and (link_of(each, "__suppress_context__") or (through_handlers and _reports_context(each))):
            cause = link_of(each, "__context__")
        if isinstance(cause, BaseException):
            related.append(cause)
        if derives_from(type(each), "builtins", "BaseExceptionGroup"):
            related += each.exceptions[:_MAX_RELATED]  # type: ignore[attr-defined]
    return related
