"""Gives each failure one origin, however many spans its exception leaves."""

from __future__ import annotations

import enum
import sys
import weakref
from time import time_ns
from typing import TYPE_CHECKING, Any, NamedTuple

from .._journal import records as r
from .._values import Attributes
from .._values.printing import printed
from .._values.stacks import link_of, traceback_of
from .._values.static import derives_from, full_name, instance_dict
from .._values.text import label
from .otel import exception_attributes
from .paths import record_paths

if TYPE_CHECKING:
    from .callsite import Callsite
    from .span import Span

_REMEMBERED = 256
_MOST_CAUSES = 32
_PATH_SECONDS = 1.0
_GENERATORS = 0x20 | 0x200  # CO_GENERATOR and CO_ASYNC_GENERATOR, without importing `inspect`.


class Failure(NamedTuple):
    origin: bytes
    ordinal: int
    code: Attributes
    node: bytes | None  # The origin's nearest node.


class _Sighting(NamedTuple):
    """Recognises an exception again without marking it or keeping it, and so its frames, alive."""

    failure: Failure
    span: Span | None  # None once it has left its root.
    reference: weakref.ref[BaseException] | None
    # Builtin exceptions take no weak reference, and addresses are reused: this is where it was when last seen.
    place: tuple[int, int, Any, int] | None
    wording: int = 0  # At a root, a hash that outlasts a replaced traceback.


class Ledger:
    """The failures below one local root."""

    def __init__(self) -> None:
        self.count = 0
        self.has_code = False
        self.path_seconds = _PATH_SECONDS
        self.sightings: dict[int, _Sighting] = {}


_escaped: dict[int, _Sighting] = {}  # Exceptions that have left a root. One of them may end the process.


def is_failure(error: BaseException, site: Callsite) -> bool:
    if isinstance(error, SystemExit):
        return not (error.code is None or (isinstance(error.code, int) and error.code == 0))
    if isinstance(error, StopIteration | StopAsyncIteration):
        return not site.stops_iteration
    return not isinstance(error, GeneratorExit)


def code_attributes(code: object) -> Attributes:
    if code is None:
        return {}
    name, number = (code.name, code.value) if isinstance(code, enum.Enum) else (code, code)
    found: Attributes = {"diag.error.code": label(printed(name))}
    if type(number) is int and abs(number) < 2**63:
        found["diag.error.number"] = number
    return found


def reported(span: Span, message: object, code: object, error: BaseException | None, kind: str) -> None:
    """A failure that the program states. It fails the nearest node even if the program goes on inside it."""
    text, codes = span.session.capture.message(message), code_attributes(code)
    if error is not None:
        kind = full_name(type(error))
    kind = label(kind or str(codes.get("diag.error.code", "failure")))
    sightings = _ledger(span).sightings
    seen = _recognise(sightings, span, error) if error is not None else None
    failure = seen or _originate(span, error, kind, text, codes)
    _fail(span, failure, kind, text)
    if (node := _nearest_node(span)) is not None and node.open:
        _fail(node, failure, kind, text)
    # `except X: fail(...); raise` is one failure.
    for each in (error, sys.exc_info()[1]):
        if each is not None and (each is error or _recognise(sightings, span, each) is None):
            _remember(sightings, span, each, failure)


def raised(span: Span, error: BaseException) -> None:
    if not is_failure(error, span.site):
        return
    kind, text = label(full_name(type(error))), span.session.capture.message(error)
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        text = f"exit code {text}"
    ledger = _ledger(span)
    failure = _recognise(ledger.sightings, span, error)
    if failure is None:
        code = instance_dict(error).get("error_code")
        failure = _originate(span, error, kind, text, code_attributes(code if isinstance(code, enum.Enum) else None))
    _fail(span, failure, kind, text or kind)
    if span.call is not None:
        ledger.path_seconds -= record_paths(span, ledger.path_seconds)
    if span.root is None:
        span.write((r.ESCAPE, span.span_id, failure.origin, failure.ordinal))
        _remember(_escaped, None, error, failure)
    else:
        _remember(ledger.sightings, span, error, failure)


def describe_uncaught(error: BaseException) -> Attributes:
    """The exception that ends the process, and the failure that it continues. `origin` is empty if it is none."""
    failure = None
    for each in _related(error, through_handlers=True):
        if (sighting := _escaped.get(id(each))) and (_is_same(sighting, each) or sighting.wording == _wording(each)):
            failure = sighting.failure
            break
    origin, index = (failure.origin.hex(), failure.ordinal) if failure else ("", 0)
    return {"type": label(full_name(type(error))), "origin": origin, "index": index}


def _wording(error: BaseException) -> int:
    return hash((id(type(error)), printed(error)))


def _ledger(span: Span) -> Ledger:
    root = span.root or span
    if root.all_failures is None:
        root.all_failures = Ledger()
    return root.all_failures


def _nearest_node(span: Span | None) -> Span | None:
    while span is not None and not span.is_node:
        span = span.outer
    return span


def _originate(span: Span, error: BaseException | None, kind: str, message: str, code: Attributes) -> Failure:
    node = _nearest_node(span)
    failure = Failure(span.span_id, span.own_failures, code, node.span_id if node else None)
    span.own_failures += 1
    origin: Attributes = {"diag.error.origin": True}
    span.event("exception", exception_attributes(span, error, kind, message) | code | origin, time_ns())
    span.set(origin)
    if span.journal is not None:
        span.journal.failures += 1
    root, ledger = span.root or span, _ledger(span)
    ledger.count += 1
    totals: Attributes = {"diag.error.count": ledger.count}
    if code and not ledger.has_code:
        ledger.has_code, totals["diag.error.first_code"] = True, code["diag.error.code"]
    if root.open:
        root.set(totals)
    return failure


def _fail(span: Span, failure: Failure, kind: str, message: str) -> None:
    span.set_failed(kind, message)
    if failure.code and not span.has_code and span.span_id in (failure.origin, failure.node):
        span.has_code = True
        span.set(failure.code)


def _remember(sightings: dict[int, _Sighting], span: Span | None, error: BaseException, failure: Failure) -> None:
    head, wording = traceback_of(error), _wording(error) if span is None else 0
    # `contextlib` throws an exception into its generator, and then takes that frame off the traceback again.
    while head and head.tb_next and head.tb_frame.f_code.co_flags & _GENERATORS:
        head = head.tb_next
    try:
        sighting = _Sighting(failure, span, weakref.ref(error), None, wording)
    except TypeError:
        place = (id(type(error)), id(head), head.tb_frame.f_code, head.tb_lasti) if head else None
        sighting = _Sighting(failure, span, None, place or (id(type(error)), 0, printed(error), 0), wording)
    sightings.pop(id(error), None)
    sightings[id(error)] = sighting
    if len(sightings) > _REMEMBERED:
        for oldest in list(sightings)[: _REMEMBERED // 4]:  # From a copy, since other threads add to it.
            sightings.pop(oldest, None)


def _recognise(sightings: dict[int, _Sighting], span: Span, error: BaseException) -> Failure | None:
    """The failure that this exception continues: it is, wraps or groups one that was seen inside `span`."""
    for each in _related(error) if sightings else ():
        sighting = sightings.get(id(each))
        if sighting and _is_same(sighting, each) and (sighting.reference or _is_within(sighting.span, span)):
            return sighting.failure
    return None


def _related(error: BaseException, *, through_handlers: bool = False) -> list[BaseException]:
    """The exception, its causes and its members. `through_handlers` adds those that were being handled."""
    found = [error]
    for each in found:
        if len(found) >= _MOST_CAUSES:
            break
        cause = link_of(each, "__cause__")
        if cause is None and (through_handlers or link_of(each, "__suppress_context__")):
            cause = link_of(each, "__context__")
        if isinstance(cause, BaseException):
            found.append(cause)
        if derives_from(type(each), "builtins", "BaseExceptionGroup"):
            found += each.exceptions[:_MOST_CAUSES]  # type: ignore[attr-defined]
    return found


def _is_same(sighting: _Sighting, error: BaseException) -> bool:
    if sighting.reference is not None:
        return sighting.reference() is error
    assert sighting.place is not None
    if not sighting.place[1]:  # It had not been raised yet.
        return sighting.place == (id(type(error)), 0, printed(error), 0)
    entry = traceback_of(error)
    while entry is not None:
        if (id(type(error)), id(entry), entry.tb_frame.f_code, entry.tb_lasti) == sighting.place:
            return True
        entry = entry.tb_next
    return False


def _is_within(inner: Span | None, span: Span) -> bool:
    while inner is not None and inner is not span:
        inner = inner.outer
    return inner is span
