"""Diagnostics, the contexts that collect them, and the engine that reports on those."""

from __future__ import annotations

import sys as _sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _schema
from .._api.context_stacks import Stacks as _Stacks
from .._base.own_imports import own_imports
from .._tracing import api as _api
from .._tracing import generators as _generators
from .._values import sarif as _sarif
from . import _deferred, _model, _recording, formatter, utils
from ._model import DiagnosticOptions, Graph, Level, Location, Rule, Stack, StackFrame, Tag, ThreadFlowLocation

if TYPE_CHECKING:
    from .._record.span import Span

__all__ = ["Diagnostic", "DiagnosticContext", "DiagnosticEngine", "DiagnosticError"]

_Self = TypeVar("_Self", bound="Diagnostic")
_Context = TypeVar("_Context", bound="DiagnosticContext")
_Sarif = _sarif.Sarif

_MAX_CALLERS_OF_A_STEP = 5

# Each context's diagnostics in flight, and the spans of its open `with` blocks. They are kept outside the context,
# because each thread and task needs stacks of its own.
_in_flight: _Stacks[Diagnostic] = _Stacks("otel_diag.infra")
_block_spans: _Stacks[Span | None] = _Stacks("otel_diag.infra.blocks")


class DiagnosticError(RuntimeError):
    """Raised when a context is asked for a diagnostic in flight and has none that fits."""


@dataclass
class Diagnostic:
    """One finding under a rule, with the places, stacks, steps and graphs that explain it.

    Each `with_` method changes the diagnostic in place and returns it, so that calls can be chained.
    """

    rule: Rule
    level: Level
    message: str | None = None
    locations: list[Location] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    thread_flow_locations: list[ThreadFlowLocation] = field(default_factory=list)
    additional_message: str | None = None
    tags: list[Tag] = field(default_factory=list)

    def sarif(self) -> _Sarif:
        plain = self.message or self.rule.message_default_template
        markdown = f"{plain}"
        if self.additional_message:
            markdown += f"\n\n## Additional Message:\n\n{self.additional_message}"
        steps = [each.sarif() for each in self.thread_flow_locations]
        return _Sarif(
            message=_sarif.text(plain, markdown=markdown),
            code_flows=[_Sarif(thread_flows=[_Sarif(locations=steps)])] if steps else [],
            graphs=_sarif.distinct(each.sarif() for each in self.graphs),
            kind="informational" if self.level.name == "NONE" else "fail",
            level=self.level.name.lower(),
            locations=[each.sarif() for each in self.locations],
            properties=_Sarif(tags=_sarif.distinct(str(each.value) for each in self.tags)),
            rule_id=self.rule.id,
            stacks=_sarif.distinct(each.sarif() for each in self.stacks),
        )

    def with_location(self: _Self, location: Location) -> _Self:
        self.locations.append(location)
        return self

    def with_thread_flow_location(self: _Self, location: ThreadFlowLocation) -> _Self:
        self.thread_flow_locations.append(location)
        return self

    def with_stack(self: _Self, stack: Stack) -> _Self:
        self.stacks.append(stack)
        return self

    def with_graph(self: _Self, graph: Graph) -> _Self:
        self.graphs.append(graph)
        return self

    def with_additional_message(self: _Self, message: str) -> _Self:
        """Appends to `additional_message`, on a new line."""
        earlier = self.additional_message
        self.additional_message = message if earlier is None else f"{earlier}\n{message}"
        return self

    def record_python_call_stack(self, frames_to_skip: int) -> Stack:
        """Adds the caller's stack, and its innermost frame as a location."""
        stack = utils.python_call_stack(frames_to_skip + 1)
        self.with_stack(stack)
        if stack.frames:
            self.with_location(stack.frames[0].location)
        return stack

    def record_python_call(
        self, fn: Callable[..., Any], state: Mapping[str, str], message: str | None = None, frames_to_skip: int = 0
    ) -> ThreadFlowLocation:
        """Adds a call of `fn` as the next step."""
        location = utils.function_location(fn)
        location.message = message
        callers = utils.python_call_stack(frames_to_skip + 1, frames_to_log=_MAX_CALLERS_OF_A_STEP)
        stack = Stack([StackFrame(location), *callers.frames], callers.message)
        step = ThreadFlowLocation(location, state, index=len(self.thread_flow_locations), stack=stack)
        self.with_thread_flow_location(step)
        return step

    def pretty_print(self, verbose: bool = False, log_level: Level = Level.ERROR) -> None:
        """Prints the diagnostic, unless its level is below `log_level`."""
        if _model.rank(self.level) < _model.rank(log_level):
            return
        formatter.pretty_print_item_title(f"{self.level.name}: {self.rule.name}")
        print(self.message, self.additional_message, sep="\n")
        if verbose:
            _model.print_heading("Locations")
            places: list[Location | Stack] = [*self.locations, *self.stacks]
            for place in places:
                place.pretty_print()
            _model.print_heading("Thread Flow Locations")
            parts: list[ThreadFlowLocation | Graph] = [*self.thread_flow_locations, *self.graphs]
            for part in parts:
                part.pretty_print(verbose=True)
        else:
            print("<Set verbose=True to see more details>")
        print()


Diagnostic.additional_message = _deferred.DeferredMessage()  # type: ignore[assignment]


@dataclass
class DiagnosticContext:
    """Collects the diagnostics of one conversion. A `with` block on it is recorded as a span."""

    name: str
    version: str
    options: DiagnosticOptions = field(default_factory=DiagnosticOptions)
    diagnostic_type: type[Diagnostic] = Diagnostic
    diagnostics: list[Diagnostic] = field(init=False, default_factory=list)

    def __enter__(self: _Context) -> _Context:
        span = _api.open_block(self.name, _schema.KIND_CONTEXT, is_conversion=True)
        _block_spans.push(self, span, may_join=False)
        if span is not None and (caller := _sys._getframe(1)).f_code.co_flags & _generators.GENERATOR_FLAGS:
            _generators.note_block(span, caller)
        return self

    def __exit__(
        self, exc_type: type[BaseException] | None, exc_val: BaseException | None, exc_tb: TracebackType | None
    ) -> None:
        frame = _block_spans.top(self)
        if frame is not None:
            span = frame.value  # Popping the frame clears its value.
            _block_spans.pop(frame)
            _api.close_block(span, exc_val)

    @property
    def _inflight_diagnostics(self) -> list[Diagnostic]:
        """The diagnostics in flight, oldest first, for code that reads torch's private list of this name."""
        return _in_flight.values(self)[::-1]

    def sarif(self) -> _Sarif:
        """The context as one run of a SARIF log."""
        used_rules = dict.fromkeys(each.rule for each in self.diagnostics)
        rules = _sarif.distinct(rule.sarif() for rule in used_rules)
        driver = _Sarif(name=self.name, rules=rules, version=self.version)
        return _Sarif(tool=_Sarif(driver=driver), results=[each.sarif() for each in self.diagnostics])

    def add_diagnostic(self, diagnostic: Diagnostic) -> None:
        """Stores a diagnostic. One that has no span becomes an event."""
        cls = type(diagnostic)
        if not issubclass(cls, Diagnostic) and not any(map(_is_torch_diagnostic, cls.__mro__)):
            raise TypeError(f"Expected diagnostic of type {Diagnostic}, got {cls}")
        self.diagnostics.append(diagnostic)
        _recording.record_as_event(diagnostic)

    @contextmanager
    def add_inflight_diagnostic(self, diagnostic: Diagnostic) -> Iterator[Diagnostic]:
        """Holds a diagnostic in flight, as a span, without storing it."""
        frame = _in_flight.push(self, diagnostic)
        try:
            with _recording.record_as_span(diagnostic):
                yield diagnostic
        finally:
            _in_flight.pop(frame)

    def diagnose(self, rule: Rule, level: Level, message: str | None = None, **kwargs: Any) -> Diagnostic:
        """Makes a diagnostic of the context's `diagnostic_type`, stores it and returns it."""
        diagnostic = self.diagnostic_type(rule, level, message, **kwargs)
        self.add_diagnostic(diagnostic)
        return diagnostic

    def push_inflight_diagnostic(self, diagnostic: Diagnostic) -> None:
        """Puts a diagnostic in flight until it is popped. Unlike `add_inflight_diagnostic`, this opens no span."""
        _in_flight.push(self, diagnostic)

    def pop_inflight_diagnostic(self) -> Diagnostic:
        frame = _in_flight.top(self)
        diagnostic = None if frame is None else frame.value
        if frame is None or diagnostic is None:
            raise IndexError("no diagnostic is in flight")
        _in_flight.pop(frame)
        return diagnostic

    def inflight_diagnostic(self, rule: Rule | None = None) -> Diagnostic:
        """The newest diagnostic in flight, or the newest with this rule."""
        for diagnostic in _in_flight.values(self):
            if rule is None or diagnostic.rule == rule:
                return diagnostic
        if rule is None:
            raise DiagnosticError("No inflight diagnostics")
        raise DiagnosticError(f"No inflight diagnostic for rule {rule.name}")

    def pretty_print(self, verbose: bool | None = None, log_level: Level | None = None) -> None:
        """Prints the count of each level, and the diagnostics from `log_level` up. `options` has the defaults."""
        if verbose is None:
            verbose = self.options.log_verbose
        log_level = log_level or self.options.log_level
        counts = Counter(each.level.name for each in self.diagnostics)
        formatter.pretty_print_title(f"Diagnostic Run {self.name} version {self.version}")
        print(f"verbose: {verbose}, log level: {log_level}")
        formatter.pretty_print_title(" ".join(f"{counts[level.name]} {level.name}" for level in Level))
        for each in self.diagnostics:
            each.pretty_print(verbose, log_level)
        unprinted = [
            f"{counts[level.name]} {level.name}"
            for level in Level
            if counts[level.name] and level.value < _model.rank(log_level)
        ]
        if unprinted:
            print(*unprinted, "were not printed due to the log level.")
        print()


def _is_torch_diagnostic(cls: type) -> bool:
    """Recognises torch's own class by its name, so that torch need not be imported."""
    return cls.__name__ == "Diagnostic" and cls.__module__.startswith("torch.onnx.")


class DiagnosticEngine:
    """Makes contexts, and reports on all of them."""

    def __init__(self) -> None:
        self.contexts: list[DiagnosticContext] = []

    def __repr__(self) -> str:
        return self.to_json()

    def sarif_log(self) -> _Sarif:
        return _sarif.log([each.sarif() for each in self.contexts])

    def to_json(self) -> str:
        return formatter.sarif_to_json(self.sarif_log())

    def dump(self, file_path: str, compress: bool = False) -> None:
        """Writes the SARIF log, with gzip if `compress`. Values in it are not redacted."""
        with own_imports:
            import gzip

        data = self.to_json().encode()
        with open(file_path, "wb") as file:
            file.write(gzip.compress(data) if compress else data)

    def clear(self) -> None:
        del self.contexts[:]

    def create_diagnostic_context(
        self,
        name: str,
        version: str,
        options: DiagnosticOptions | None = None,
        diagnostic_type: type[Diagnostic] = Diagnostic,
    ) -> DiagnosticContext:
        context = DiagnosticContext(name, version, options or DiagnosticOptions(), diagnostic_type)
        self.contexts.append(context)
        return context

    def pretty_print(self, verbose: bool = False, level: Level = Level.ERROR) -> None:
        formatter.pretty_print_title(f"{len(self.contexts)} Diagnostic Run")
        for each in self.contexts:
            each.pretty_print(verbose, level)
