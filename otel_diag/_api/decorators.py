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
    """A decorator that records each call as a span.

    `skip` names the arguments to leave out, and "return" leaves out the result. A name that is no argument gives a
    warning.

    It takes functions, methods, coroutines, generators and async generators, above or below `staticmethod`,
    `classmethod`, `property` and `contextmanager`. It keeps the function's kind, signature and type hints. A
    generator's span covers its iteration, and the consumer's spans stay outside. Under `torch.compile`,
    `torch.export` and Paddle SOT the function compiles whole, and its compiled calls are not recorded.
    """
    return _decorator(schema.KIND_CALL, SpanStarter, function, name, skip)


@overload
def step(function: F, /, *, name: str | None = None, skip: Iterable[str] = ()) -> F: ...
@overload
def step(*, name: str | None = None, skip: Iterable[str] = ()) -> Callable[[F], F]: ...
def step(function: Any = None, /, *, name: str | None = None, skip: Iterable[str] = ()) -> Any:
    """A decorator like `traced`, which records each call as an event of the current span.

    With no span open it records nothing.
    """
    return _decorator(schema.KIND_STEP, StepStarter, function, name, skip)


class Handle:
    """A span, as `span`, `node` and `current` give it.

    While tracing is off, and once the span has ended, it does nothing. `bool(handle)` says whether it records.
    """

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
        """Marks the span and its nearest node as failed.

        The code is an Enum member or text. If `exception` is raised later, it counts as the same failure.
        """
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
    """A `with` block that is recorded as a span. It yields a `Handle`.

    The usual kinds are `context`, `pass` and `compile`. Each further keyword becomes the attribute
    `diag.attr.<key>`.
    """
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
    """A `with` block for the work on one node of a graph. It yields a `Handle`.

    `source` is the model's `file:line`. Give the node's result as the keyword `output`, and `summary --html` shows
    its shape.

    `inputs` and `outputs` are collections of the names of values, and link the node to its producers. The first
    1,024 of each count. An iterator, which would be consumed, and a tensor without a name are left out with a
    warning. Names are
    matched only within one conversion, or else within the root span.
    Nodes inside a node are its subgraph,
    and see the outer names too.
    """
    graph_node = NodeArguments(node_id, op, name, module, source, inputs, outputs)
    return Block(f"node_{node_id}", schema.KIND_NODE, attributes, graph_node)


def current() -> Handle:
    """Returns the `Handle` of the innermost open span."""
    return Handle(None if compiling() else innermost_open_span())


def flush(timeout: float = 5.0) -> bool:
    """Waits until the spans that have ended are delivered.

    It returns True only if each span that has a destination was delivered, and none has been rejected or dropped
    since the last flush.
    """
    try:
        return tracing.flush(timeout)
    except Exception:
        log_internal_error("flushing")
        return False


@own_block
def origins(**named: Any) -> Iterator[None]:
    """A `with` block that names the objects from which `paths_of` starts, as in `origins(model=model)`.

    When an exception leaves a traced call, its tensor arguments get their paths as `diag.path.<name>`. The arguments
    of the enclosing traced calls serve as roots too. If two have the same name, the innermost call's is used.
    A search stops after 0.1 s, and all searches under one root span after 1 s. `diag.paths_stopped` then says so.
    """
    enclosing = origin_blocks.get()
    origin_blocks.set((*enclosing, named))
    try:
        yield
    finally:
        named.clear()  # A task's copy of the context may outlive the block, and must not keep these objects alive.
        origin_blocks.set(enclosing)


def paths_of(value: object) -> Paths:
    """Lists the expressions that reach this very object from the roots of the open `origins` blocks, shortest first.

    An expression reads like `model.layers[0].weight`. The search follows stored attributes, items, closure cells,
    the globals that a function names, and torch's and Paddle's modules. It runs none of your code, so it does not
    see through a property or your own `__getitem__`.

    It stops at depth 16, at 200,000 references or 32 paths, or after one second. The list's `stopped_early` is then
    `depth`, `count` or `time`. It is `changed` if another thread has resized a container, and otherwise None.
    """
    from .._values.access_paths.search import search

    return search(named_origins().items(), [value])[0]
