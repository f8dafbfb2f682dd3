"""A span's place in its trace, and the records that can be written for it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

from .. import _schema as schema
from .._journal import records
from .._settings.inherited import TraceParent
from .._values import Attributes
from .failure_tracker import FailureTracker

if TYPE_CHECKING:
    from typing_extensions import Self

    from .._journal.writer import Journal
    from .._settings.table import Settings
    from .._values.capture import Capture
    from .._values.conversion_names import ConversionNames, ConversionStart
    from .callsite import Callsite

# The searches for the paths of failed calls' tensors may take this long in all, below one root.
_PATH_SEARCH_SECONDS = 1.0


class RecordingRules(Protocol):
    """The part of a recorder that says what is recorded, and how values become attributes."""

    settings: Settings
    capture: Capture
    conversion_names: ConversionNames


class RootFailures:
    """What a local root knows of all the failures below it."""

    def __init__(self) -> None:
        self.count = 0
        self.has_code = False
        self.path_seconds_left = _PATH_SEARCH_SECONDS
        self.tracker: FailureTracker[BaseSpan] = FailureTracker()


class BaseSpan:
    """The fields of a span, and the methods that write to it. `Span` adds its life: becoming current, and ending.

    There is no `__init__`, because a span is made at every traced call. The recorder fills in the fields that have
    no default, and the others cost nothing until they are set.
    """

    recorder: RecordingRules
    site: Callsite
    trace_id: bytes
    span_id: bytes
    flags: int

    is_open = True
    is_remote = False  # It stands for a span of another process.
    journal: Journal | None = None
    trace_state: str | None = None

    # Our span around this one, and the outermost one in this process. Both are None at a local root.
    enclosing: Self | None = None
    root: Self | None = None

    is_node = False
    node_id: int | str | None = None  # That of the span itself, or else of the nearest node around it.
    # The name is on a conversion's own span, which alone has an outcome, and on a local root inside a conversion.
    conversion: str | None = None
    outcome: str | None = None
    conversion_start: ConversionStart | None = None
    # These go into the explanation of a failure. They are the node's op, the model's line and the user's line.
    op: object = None
    certainty: str = schema.OBSERVED  # How it is known that a failure inside this node is the node's.
    source: object = None
    source_text: object = None
    caller: object = None
    call_arguments: tuple[tuple[Any, ...], dict[str, Any]] | None = None  # Kept only while the call runs.

    has_yielded = False  # It is a generator's span, into which an exception from anywhere may be thrown.
    has_failed = False
    has_error_code = False
    has_error_summary = False
    failures_begun_here = 0
    root_failures: RootFailures | None = None  # Only a local root has them, from the first failure on.

    @property
    def is_sampled(self) -> bool:
        return bool(self.flags & records.SAMPLED)

    def as_parent(self) -> dict[str, str]:
        """The W3C variables that make this span the parent of another process's spans."""
        parent = TraceParent(self.trace_id, self.span_id, records.flags_to_w3c(self.flags))
        return parent.as_variables(self.trace_state)

    def outwards(self) -> Iterator[Self]:
        """This span, and then each one around it."""
        span: Self | None = self
        while span is not None:
            yield span
            span = span.enclosing

    def write(self, record: tuple[Any, ...]) -> None:
        if self.journal is not None:
            self.journal.write(record)

    def set(self, attributes: Attributes) -> None:
        if self.journal is not None:
            self.journal.write((records.SET, self.span_id, attributes))

    def note_model_line(self, attributes: Attributes) -> None:
        """Remembers the model's line, if these attributes of the span give it."""
        self.source = attributes.get(schema.NODE_SOURCE) or attributes.get(schema.SOURCE, self.source)
        self.source_text = attributes.get(schema.SOURCE_TEXT, self.source_text)
        self.caller = attributes.get(schema.CALLER, self.caller)

    def event(self, name: str, attributes: Attributes, time: int) -> None:
        if self.journal is not None:
            self.journal.write((records.EVENT, self.span_id, time, name, attributes))

    def link(self, trace_id: bytes, span_id: bytes, attributes: Attributes) -> None:
        self.write((records.LINK, self.span_id, trace_id, span_id, attributes))

    def set_failed(self, error_type: str, message: str, attributes: Attributes | None = None) -> None:
        """Gives the span the status ERROR. It keeps the type and message of its first failure.

        `attributes` are set in any case, and share a record with the type.
        """
        if not self.has_failed:
            self.has_failed = True
            self.set({schema.ERROR_TYPE: error_type, **(attributes or {})})
            self._set_error_status(message)
        elif attributes:
            self.set(attributes)

    def _set_error_status(self, message: str) -> None:
        if self.journal is not None:
            self.journal.write((records.STATUS, self.span_id, records.ERROR, message))
