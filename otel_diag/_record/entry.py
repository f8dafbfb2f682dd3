"""The ways in for the public APIs. Each is cheap while tracing is off, and none raises."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._guard import fault
from .._values.text import label
from .callsite import Callsite
from .runtime import get_current, is_silenced, open_span, runtime, session_for

if TYPE_CHECKING:
    from .span import Span
    from .wrappers import Begin, Call

KINDS = ("call", "context", "node", "pass", "compile", "step")
_BLOCKS = {kind: Callsite(kind, {"diag.kind": kind}) for kind in KINDS}


def call_recorder(site: Callsite) -> Begin:
    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        try:
            outer = get_current()
            # What `session_for` would find, a call sooner.
            session = outer.session if outer is not None and outer.open and not is_silenced() else session_for(outer)
            if session is None:
                return None
            arguments, attributes = site.capture(session.capture, args, kwargs)
            span = session.start(outer, site, arguments, attributes)
            span.call = args, kwargs
            return span
        except RecursionError:
            return None  # Without room to report it; the program is about to meet its own.
        except Exception:
            fault("starting a span")
            return None

    return begin


def step_recorder(site: Callsite) -> Begin:
    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        try:
            span = open_span()
            if span is None:
                return None
            arguments, attributes = site.capture(span.session.capture, args, kwargs)
            return span.step(site, arguments, attributes)
        except Exception:
            fault("recording a step")
            return None

    return begin


class Node(NamedTuple):
    id: object
    op: object = None
    name: object = None
    module: object = None
    source: object = None
    inputs: Any = None
    outputs: Any = None


def open_block(
    name: object,
    kind: str,
    keywords: Mapping[str, Any] | None = None,
    *,
    node: Node | None = None,
    path: str | None = None,
    is_conversion: bool = False,
) -> Span | None:
    """Starts the span of a `with` block. `is_conversion` gives it a scope of its own for the names of values."""
    try:
        outer = get_current()
        session = session_for(outer)
        if session is None:
            return None
        title = session.capture.name(name)
        attributes = session.capture.attributes(keywords) if keywords else {}
        if path is None and kind == "context":
            path = _path_below(outer, title)
        if path is not None:
            attributes["diag.context.path"] = session.capture.name(path)
        if node is None:
            span = session.start(outer, _BLOCKS[kind], [], attributes, title)
        else:
            span = session.start_node(outer, _BLOCKS["node"], node, title, attributes)
        span.path, span.is_conversion = path, is_conversion
        return span
    except Exception:
        fault("starting a span")
        return None


def close_block(span: Span | None, error: BaseException | None) -> None:
    if span is not None:
        span.finish() if error is None else span.raised(error)


def hold_process_span(name: str) -> None:
    """Where a command-line tool logs outside any span, opens one that lasts until the process exits."""
    plan = runtime.plan
    # Only below `run`: in a long-lived program of the user's, it would swallow all that follows.
    if plan is not None and plan.inherited.supervised and not runtime.exiting and open_span() is None:
        import threading

        if threading.current_thread() is threading.main_thread() and (span := open_block(name, "context")):
            runtime.last_words.append(lambda: close_block(span, runtime.uncaught))


def log(level: str, message: object, code: object = None) -> None:
    try:
        if (span := open_span()) is not None:
            span.log(level, message, code)
    except Exception:
        fault("recording a message")


def log_failure(message: object, code: object, error: BaseException) -> None:
    """An error that is about to be raised. With no span open it gets one of its own."""
    try:
        span = open_span()
        own = None if span else open_block("error", "call")
        try:
            if (span := span or own) is not None:
                span.log("error", message, code)
                span.fail(message, code, error)
        finally:
            close_block(own, None)
    except Exception:
        fault("recording an error")


def note(kind: str, **details: str) -> None:
    runtime.note(kind, {key: label(value) for key, value in details.items()})


def _path_below(outer: Span | None, name: str) -> str:
    while outer is not None and outer.path is None:
        outer = outer.outer
    return name if outer is None else label(f"{outer.path}/{name}")
