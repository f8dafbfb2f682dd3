"""The API for new code: decorators and `with` blocks that need no diagnostic context and no rule."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from .. import _schema as schema
from .._base.blocks import own_block
from .._base.guard import log_internal_error, log_warning_once
from .._hooks.compilers import compiling
from .._hooks.wrappers import decorate
from .._record.callsite import Callsite
from .._record.context import get_current_span, named_origins, origin_blocks
from .._record.graph_node import NodeArguments
from .._tracing import generators
from .._tracing.api import SpanStarter, StepStarter, close_block, innermost_open_span, open_block
from .._tracing.state import tracing

if TYPE_CHECKING:
    from .._record.span import Span
    from .._values.access_paths.search import Paths

if TYPE_CHECKING:
    F = TypeVar("F", bound="Callable[..., Any] | property | classmethod[Any, Any, Any]")
else:
    F = TypeVar("F")  # To compile the bound would slow `import otel_diag` by a tenth.


def _decorator(
    kind: str, starter: type[SpanStarter | StepStarter], function: Any, name: str | None, skip: Iterable[str]
) -> Any:
    """Implements `traced` and `step`. `function` is None if they were called with keywords only."""
    skipped = (skip,) if isinstance(skip, str) else tuple(skip)

    def apply(target: Any) -> Any:
        if isinstance(target, type):
            raise TypeError(f"{target.__name__} is a class: trace its methods with otel_diag.instrument()")
        if isinstance(target, str):
            raise TypeError(f"a name is given by keyword: name={target!r}")
        return decorate(target, lambda each: starter(Callsite.of(each, kind, name, skipped)).begin, tracing)

    return apply if function is None else apply(function)


@overload
def traced(function: F, /, *, name: str | None = None, skip: Iterable[str] = ()) -> F: ...
@overload
def traced(*, name: str | None = None, skip: Iterable[str] = ()) -> Callable[[F], F]: ...
def traced(function: Any = None, /, *, name: str | None = None, skip: Iterable[str] = ()) -> Any:
    """Records each call as a span. `skip` names arguments to leave out, and "return" the result."""
    return _decorator(schema.KIND_CALL, SpanStarter, function, name, skip)


@overload
def step(function: F, /, *, name: str | None = None, skip: Iterable[str] = ()) -> F: ...
@overload
def step(*, name: str | None = None, skip: Iterable[str] = ()) -> Callable[[F], F]: ...
def step(function: Any = None, /, *, name: str | None = None, skip: Iterable[str] = ()) -> Any:
    """Records each call as an event of the current span."""
    return _decorator(schema.KIND_STEP, StepStarter, function, name, skip)


class Handle:
    """A span, as `span`, `node` and `current` give it. It does nothing while tracing is off or once the span ends."""

    def __init__(self, span: Span | None) -> None:
        self._span = span

    def __reduce__(self) -> tuple[Any, ...]:
        """A closure that is sent to a worker may hold a handle. The span stays here, so the copy does nothing."""
        return Handle, (None,)

    def __bool__(self) -> bool:
        """Whether the span is being recorded, so that a program can skip work that only tracing needs."""
        return self._span is not None and self._span.is_open

    def set(self, /, **attributes: Any) -> None:
        """Sets `diag.attr.<key>` for each keyword; a key with a dot is kept as it is."""
        try:
            if self._span is not None and self._span.is_open:
                captured = self._span.recorder.capture.attributes(attributes)
                self._span.set(captured)
                self._span.note_model_line(captured)
        except Exception:
            log_internal_error("setting attributes")

    def log(self, level: str, message: object, code: object = None) -> None:
        """Adds a `log` event. The level is debug, info, warning, error or critical."""
        try:
            if self._span is not None and self._span.is_open:
                self._span.log(_level_name(level), message, code)
        except Exception:
            log_internal_error("recording a message")

    def fail(self, message: object, code: object = None, *, exception: BaseException | None = None) -> None:
        """Marks the span and its nearest node as failed. If `exception` is raised later, it is the same failure."""
        try:
            if self._span is not None and self._span.is_open:
                self._span.fail(message, code, exception)
        except Exception:
            log_internal_error("recording a failure")

    @property
    def url(self) -> str | None:
        """The span's page in Jaeger, if it is recorded and a Jaeger is known."""
        if self._span is None:
            return None
        from .._settings.local_jaeger import jaeger_url, trace_link

        base = jaeger_url(self._span.recorder.settings)
        return trace_link(base, self._span.trace_id, self._span.span_id) if base else None


def _level_name(level: object) -> str:
    """Our name for a level that is given by any of its names, or as a number of the `logging` module."""
    from .._settings.table import LOG_LEVELS, level_of_number, log_level

    if level in LOG_LEVELS:
        return str(level)
    if isinstance(level, int):
        return level_of_number(level)
    try:
        return log_level(str(level))
    except ValueError as problem:
        log_warning_once(f"log level {level!r} is not valid: {problem}; using info")
        return "info"


class Block:
    """The context manager that `span` and `node` return."""

    def __init__(self, name: object, kind: str, attributes: dict[str, Any], node: NodeArguments | None = None) -> None:
        self._name = name
        self._kind = kind
        self._attributes = attributes
        self._node = node
        self._spans: list[Span | None] = []  # There is one for each `with` statement that is inside the block now.

    # This explains a likely mistake at run time. Type checkers must not see it, or they would accept that mistake.
    if not TYPE_CHECKING:

        def __call__(self, *_: object) -> None:
            raise TypeError("span() and node() are for `with` blocks; decorate a function with otel_diag.traced")

    def __enter__(self) -> Handle:
        opened = None
        if not compiling():
            is_conversion = self._kind == schema.KIND_COMPILE
            opened = open_block(self._name, self._kind, self._attributes, node=self._node, is_conversion=is_conversion)
            if opened is not None and (caller := sys._getframe(1)).f_code.co_flags & generators.GENERATOR_FLAGS:
                generators.note_block(opened, caller)
        self._spans.append(opened)
        return Handle(opened)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        # Several threads or tasks may be inside one block at once, and each must end its own span.
        innermost = get_current_span() if len(self._spans) > 1 else None
        own = innermost if innermost in self._spans else self._spans[-1]
        self._spans.remove(own)
        close_block(own, error)


def span(name: str, /, kind: str = schema.KIND_CONTEXT, **attributes: Any) -> Block:
    """A block that is recorded as a span. The kind is context, pass, compile, call, node or step."""
    if kind not in schema.KINDS:
        log_warning_once(f"span kind {kind!r} is not valid: expected one of {', '.join(schema.KINDS)}; using context")
        kind = schema.KIND_CONTEXT
    return Block(name, kind, attributes)


def node(
    node_id: int | str,
    /,
    op: str | None = None,
    name: str | None = None,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    module: str | None = None,
    source: str | None = None,
    **attributes: Any,
) -> Block:
    """A block that works on one node of a graph. `inputs` and `outputs` name values, and link it to its producers."""
    graph_node = NodeArguments(node_id, op, name, module, source, inputs, outputs)
    return Block(f"node_{node_id}", schema.KIND_NODE, attributes, graph_node)


def current() -> Handle:
    """The innermost open span."""
    return Handle(None if compiling() else innermost_open_span())


def flush(timeout: float = 5.0) -> bool:
    """Waits for the spans that have ended. True only if each one that has a destination was delivered."""
    try:
        return tracing.flush(timeout)
    except Exception:
        log_internal_error("flushing")
        return False


@own_block
def origins(**named: Any) -> Iterator[None]:
    """Names the objects from which `paths_of`, and the paths of a failed call's tensors, start."""
    enclosing = origin_blocks.get()
    origin_blocks.set((*enclosing, named))
    try:
        yield
    finally:
        named.clear()  # A task's copy of the context may outlive the block, and must not keep these objects alive.
        origin_blocks.set(enclosing)


def paths_of(value: object) -> Paths:
    """The expressions that reach this very object from the roots of the open `origins` blocks, shortest first."""
    from .._values.access_paths.search import search

    return search(named_origins().items(), [value])[0]
