"""Spans, warnings and failures for integrations.

These are recorded even while a compiler is tracing, since the hooks sit in the tool's own code and not in the model's.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Any

from .. import _schema as schema
from .._api.decorators import Handle
from .._base.blocks import own_block
from .._base.guard import log_internal_error
from .._codec import to_json
from .._graph.node import Node, redacted_surroundings
from .._journal import recipes
from .._journal.recipes import Recipe
from .._record.failures import recorded_failure
from .._record.graph_node import NodeArguments
from .._record.span import Span
from .._settings.pythons import remember_this_python
from .._source.context import context_of
from .._source.headline import STATED_FAILURE, cause_line
from .._source.locations import frame_at
from .._source.origin import Origin
from .._source.signature import signature_of
from .._tracing import watcher_link
from .._tracing.api import close_block, innermost_open_span, open_block
from .._tracing.state import tracing
from .._values import Attributes
from .._values.printing import printed
from .._values.static import full_name
from . import registry
from .conversion import Conversion
from .replay import Replay, current_replay, latest_suspects

UNSUPPORTED_OPERATOR = "UNSUPPORTED_OPERATOR"
DIMENSION_FIXED = "DIMENSION_FIXED"
NUMERIC_MISMATCH = "NUMERIC_MISMATCH"
INVALID_ONNX_MODEL = "INVALID_ONNX_MODEL"
CANNOT_RUN = "CANNOT_RUN"

MAX_TEXT_LENGTH = 4096
_MAX_IN_A_LIST = 64

_is_attempt = ContextVar("otel_diag.is_attempt", default=False)


@own_block
def attempt() -> Iterator[None]:
    """A block from whose exceptions the tool may recover. They are no failures, so the caller must record the last."""
    token = _is_attempt.set(True)
    try:
        yield
    finally:
        _is_attempt.reset(token)


@contextmanager
def logging_own_errors(activity: str) -> Iterator[None]:
    """For our own work inside a span of the tool's, where an error of ours would pass for the conversion's."""
    try:
        yield
    except Exception:
        log_internal_error(activity)


class _OnException:
    """A block that shows its exception to a function, and lets it go on untouched."""

    def __init__(self, look: Callable[[Exception], None]) -> None:
        self._look = look

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if isinstance(error, Exception):
            self._look(error)


class ToolSpan(Handle):
    """A span around some of a tool's work. It starts at once, and ends with its `with` block or with `end()`.

    It is a `Handle`. Unlike `otel_diag.span`, it is also recorded while torch compiles or exports.
    """

    def __init__(self, span: Span | None, node: Node | None = None) -> None:
        super().__init__(span)
        self._plain_node = node  # Its details are added only if it turns out to have a fault.
        self.is_attempt = _is_attempt.get()
        self._conversion: Conversion | None = None
        self.name = ""  # That of a conversion's span.
        self._source_id = 0
        self._source_replay: Replay | None = None
        self._replay: Replay | None = None

    def __enter__(self) -> ToolSpan:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.end(error)

    def explaining(self, explain: Callable[[Exception], object]) -> _OnException:
        """A block whose exception goes to `explain` first, which may record it as the failure of a node or a line."""

        def explain_if_new(error: Exception) -> None:
            with logging_own_errors("explaining a failure"):
                if self and not self.is_attempt and not recorded_failure(error, self._span):
                    explain(error)

        return _OnException(explain_if_new)

    def end(self, error: BaseException | None = None) -> None:
        if self.is_attempt and isinstance(error, Exception):
            self.give_up(error)
            error = None
        if error is not None and self._plain_node is not None:
            with logging_own_errors("describing a failed node"):
                self.add_details(self._plain_node)
        close_block(self._span, error)
        if self._conversion is not None and self._conversion._is_running:
            self._conversion.__exit__()

    def give_up(self, error: BaseException) -> None:
        """Notes an exception that is no failure."""
        self.log("info", f"gave up: {cause_line(full_name(type(error)), printed(error), None)}")

    def set_origin(self, origin: Origin) -> None:
        """Says which line and module this span stands for. A node has those from its start, and gains their text."""
        if self._span is None:
            return
        texts = {
            schema.SOURCE_TEXT: origin.source_text,
            schema.CALLER: origin.caller,
            schema.CALLER_TEXT: origin.caller_text,
            schema.HELPER: origin.helper,
            schema.HELPER_TEXT: origin.helper_text,
        }
        if not self._span.is_node:
            texts |= {schema.SOURCE: origin.source, schema.MODULE: origin.module}
        capture = self._span.recorder.capture
        attributes: Attributes = {key: capture.text(text, MAX_TEXT_LENGTH) for key, text in texts.items() if text}
        frame = frame_at(origin.source)
        if frame and (context := context_of(capture, frame, origin.source_text or "")):
            attributes[schema.SOURCE_CONTEXT] = context
        self._span.set(attributes)
        self._span.note_model_line(attributes)

    def add_details(self, node: Node, *, is_suspect: bool = True) -> None:
        """Adds what a report shows of a node that has a failure or a warning."""
        self._plain_node = None
        node = node.detailed()
        if is_suspect:
            latest_suspects.append(node.detached())
        self.set_origin(node.origin)
        self.set_list(schema.NODE_INPUT_TYPES, node.input_types)
        self.set_list(schema.REMARKS, node.remarks)
        if node.recipe is not None:
            self.set_recipe(node.recipe)
        self.set_surroundings([node])

    def set_surroundings(self, nodes: Iterable[Node]) -> None:
        """Keeps the part of the graph around these nodes, for the picture in `summary --html`."""
        if self._span is not None:
            with logging_own_errors("describing the nodes around a failed node"):
                capture = self._span.recorder.capture
                nearby = [each for node in nodes for each in redacted_surroundings(node, capture)]
                if nearby:
                    self._span.set({schema.NODE_SURROUNDINGS: [to_json(each).decode() for each in nearby]})

    def set_recipe(self, recipe: Recipe) -> None:
        """Keeps what `otel-diag repro` needs. A node's constants are arguments, so OTEL_DIAG_CAPTURE applies."""
        config = tracing.ensure_config()
        replay = current_replay.get()
        if self._span is None or self._span.recorder.capture.mode != "values" or replay is None:
            return
        capture = self._span.recorder.capture
        error = sys.exc_info()[1]
        failure = signature_of(error, replay.stage, lambda text: capture.text(text, MAX_TEXT_LENGTH)) if error else None
        if (completed := replay.completed(recipe, failure, capture)) is None:
            return
        if self._span.journal is not None and not config.is_capturing:
            completed.python = remember_this_python(tracing.output_for(config).run)
        text = recipes.as_text(completed)
        if text is not None and capture.redactor.values.hide(text) == text:
            self._span.set({schema.NODE_RECIPE: text})

    def set_text(self, key: str, text: str, *, is_redacted: bool = False) -> None:
        """Sets one of our own attributes, whatever OTEL_DIAG_CAPTURE says."""
        if self._span is not None and text:
            self._span.set({key: text if is_redacted else self._span.recorder.capture.text(text, MAX_TEXT_LENGTH)})

    def mark_failed(self, message: str) -> None:
        """Shows the span as failed, without counting a failure."""
        if self._span is not None:
            self._span.set_failed(STATED_FAILURE, message)

    def set_list(self, key: str, texts: Iterable[str]) -> None:
        if self._span is not None and (given := list(texts)[:_MAX_IN_A_LIST]):
            capture = self._span.recorder.capture
            self._span.set({key: [capture.text(text, MAX_TEXT_LENGTH) for text in given]})

    def warn(self, message: object, code: str | None = None) -> None:
        """A warning that bears on the model, which `run` then shows even after a run that succeeded."""
        if self:
            self.log("warning", message, code)
            watcher_link.tell(has_warned=True)

    def note(self, text: str) -> None:
        """Says of a node what is worth knowing, but is no fault. The summary puts the text after the node's op."""
        self.set_text(schema.NODE_NOTE, text)

    def leads_to(self, result: object) -> None:
        """Says that this conversion has made an artifact, so that a `conversion_span` with that `source` continues it.

        An object is known by its identity, and a file or some bytes by their content.
        """
        if self._conversion is not None:
            # A file that was only read is known by its identity, since a server's start should not wait for a hash.
            is_source = id(result) == self._source_id
            entry = registry.Entry(self._conversion, replay=self._source_replay if is_source else self._replay)
            registry.remember(result, entry, by_content=not (is_source and isinstance(result, str | os.PathLike)))

    def fail_without_stack(self, message: str, code: str | None) -> None:
        """For a failure that no exception stands for. Our own stack would say nothing about it."""
        if self._span is not None:
            self._span.fail(message, code, frames=[])


def tool_span(name: str, kind: str = schema.KIND_PASS, /, **attributes: Any) -> ToolSpan:
    """A span for a stage or a pass."""
    return ToolSpan(open_block(name, kind, attributes, is_conversion=kind == schema.KIND_COMPILE))


def conversion_span(
    name: str, model: str | None, source: object = None, conversion: Conversion | None = None, /, **attributes: Any
) -> ToolSpan:
    """A span for a tool's work on one model. `model` is the name of its output or input file, else its class.

    `source` is what is being converted. If an earlier conversion has led to it, this span continues that one.
    `conversion` runs for as long as the span is recorded.
    """
    conversion = conversion or Conversion()
    earlier = conversion._take_up(source)
    facts: dict[str, Any] = {"model": conversion._model or model, "earlier": earlier, "converted": source}
    span = ToolSpan(opened := open_block(name, schema.KIND_COMPILE, attributes, is_conversion=True, **facts))
    if opened is not None:
        if start := opened.conversion_start:
            conversion._start = start
            conversion._model = start.model
        span._conversion = conversion.__enter__()
        span.name = name
        span._source_id = id(source)
        span._source_replay = (registry.entry_of(source) or registry.Entry()).replay
        span._replay = current_replay.get() or span._source_replay
    return span


def current_span() -> ToolSpan:
    """The innermost open span. It is not for a `with` block, which would end it."""
    return ToolSpan(innermost_open_span())


def node_span(node: Node) -> ToolSpan:
    """A span for the work on a node. It is kept light, because a model has thousands."""
    origin = node.origin
    keywords: dict[str, Any] = {} if node.output is None else {"output": node.output}
    if origin.caller:
        keywords[schema.CALLER] = origin.caller
    graph_node = NodeArguments(node.id, node.op, node.name, origin.module, origin.source, node.inputs, node.outputs)
    return ToolSpan(open_block(f"node_{node.id}", schema.KIND_NODE, keywords, node=graph_node), node)


def finding_span(node: Node, certainty: str = schema.INFERRED, *, is_suspect: bool = True) -> ToolSpan:
    """A span for a finding about a node that no hook is inside. `certainty` says how the node is known."""
    node = node.detailed()
    span = node_span(node)
    if span._span is not None:
        span._span.certainty = certainty
    span.add_details(node, is_suspect=is_suspect)
    return span


def line_span(name: str, origin: Origin, /, **attributes: Any) -> ToolSpan:
    """A span for a failure or a warning that belongs to a line of the model, and to no node."""
    span = tool_span(name, schema.KIND_CONTEXT, **attributes)
    span.set_origin(origin)
    return span


def stage(name: str | Callable[[Any], str], explain: Callable[[Exception], object] = bool) -> Callable[..., Any]:
    """A hook for `wrap` that records each call as a pass. A `name` that is a function gets the first argument."""

    def around(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with tool_span(name if isinstance(name, str) else name(args[0])) as span, span.explaining(explain):
            return original(*args, **kwargs)

    return around
