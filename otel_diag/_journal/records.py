"""The records of format 1. Each is a MessagePack array whose first item is its tag.

The writer passes plain tuples in the same order, which is several times faster than building these classes.
"""

from __future__ import annotations

from typing import Annotated, final

from .._codec import Meta, Struct
from .._settings.inherited import RANDOM_TRACE_ID_FLAG, SAMPLED_FLAG

# These are the tags of the records.
PROCESS = 0
SITE = 1
START = 2
END = 3
SET = 4
EVENT = 5
STEP = 6
STEP_END = 7
STATUS = 8
LINK = 9
RENAME = 10
ESCAPE = 11
NOTE = 12
TRIM = 13
DROP = 14
SEAL = 15

# These are the bits of `Start.flags`.
SAMPLED = 1
HOSTED = 2  # The span belongs to the application's tracer, which exports it.
LOCAL_ROOT = 4  # No span of ours in this process encloses it.
REMOTE_PARENT = 8
RANDOM_TRACE_ID = 16  # The trace came with the W3C flag that says so.

# These are the values of `Status.code`, as in OTLP.
UNSET = 0
OK = 1
ERROR = 2

# These are the values of `Seal.then`, which says what follows a segment.
NEXT_SEGMENT = 0
EXITED = 1
IN_MEMORY = 2  # The disk failed, and the writer went on in memory.

Natural = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
SpanId = Annotated[bytes, Meta(min_length=8, max_length=8)]
TraceId = Annotated[bytes, Meta(min_length=16, max_length=16)]
Scalar = str | Integer | float | bool
Attributes = dict[str, Scalar | list[Scalar]]


def is_ours_to_send(flags: int) -> bool:
    """Whether a span with these flags is sampled, and is not exported by the application's tracer."""
    return flags & (SAMPLED | HOSTED) == SAMPLED


def flags_from_w3c(trace_flags: int) -> int:
    return (SAMPLED if trace_flags & SAMPLED_FLAG else 0) | (
        RANDOM_TRACE_ID if trace_flags & RANDOM_TRACE_ID_FLAG else 0
    )


def flags_to_w3c(flags: int) -> int:
    """The flags of a `traceparent`. The standard has those that we do not know set to zero."""
    return (SAMPLED_FLAG if flags & SAMPLED else 0) | (RANDOM_TRACE_ID_FLAG if flags & RANDOM_TRACE_ID else 0)


class Limits(Struct, frozen=True, omit_defaults=True):
    """The user's limits on a span's attributes, events and links, and on the length of a value. Export applies them."""

    attributes: Natural | None = None
    length: Natural | None = None
    events: Natural | None = None
    links: Natural | None = None
    event_attributes: Natural | None = None
    link_attributes: Natural | None = None


class ProcessInfo(Struct):
    """Describes the process that wrote a stream. The names of the fields are part of the format."""

    run: str = ""
    pid: Natural = 0
    started: Natural = 0
    top: bool = False  # This process began the run.
    command: list[str] = []
    cwd: str = ""
    resource: Attributes = {}
    destinations: list[str] = []  # These are their keys, since an address may hold a secret.
    limits: Limits | None = None
    version: str = ""  # This is the release of otel_diag.
    repository: str = ""  # The root of the Git checkout around `cwd`. Only the top process looks for it.


class _Record(Struct, array_like=True, gc=False):
    """The base of all records. The order of their fields is part of the format."""


@final
class Process(_Record, tag=PROCESS):
    """Opens each segment. The counts are those of all earlier segments."""

    info: ProcessInfo
    spans_to_send: Natural
    failures: Natural


@final
class Site(_Record, tag=SITE):
    """What is static about a function. `parameters` are the attribute keys of its positional arguments."""

    id: Natural
    name: str
    attributes: Attributes
    parameters: list[str]


@final
class Start(_Record, tag=START):
    """A span begins. `arguments` go with the site's `parameters`, and `name` replaces the site's if it is given."""

    span: SpanId
    time: Natural
    site: Natural
    trace: TraceId
    parent: SpanId | None
    flags: Natural
    node: Integer | str | None
    arguments: list[Scalar | None]
    attributes: Attributes | None = None
    name: str | None = None
    ancestor: SpanId | None = None  # This is our nearest enclosing span, if the parent is another library's.
    trace_state: str | None = None


@final
class End(_Record, tag=END):
    """A span ends."""

    span: SpanId
    time: Natural
    result: Scalar | None


@final
class Set(_Record, tag=SET):
    """Adds attributes to a span, or replaces them."""

    span: SpanId
    attributes: Attributes


@final
class Event(_Record, tag=EVENT):
    """Adds an event to a span."""

    span: SpanId
    time: Natural
    name: str
    attributes: Attributes


@final
class Step(_Record, tag=STEP):
    """A step begins. That is a call which is recorded as an event of `span`, and not as a span of its own."""

    span: SpanId
    id: Natural
    time: Natural
    site: Natural
    arguments: list[Scalar | None]
    attributes: Attributes | None


@final
class StepEnd(_Record, tag=STEP_END):
    """The step with this `id` ends. It has `attributes` if it failed."""

    span: SpanId
    id: Natural
    result: Scalar | None
    attributes: Attributes | None


@final
class Status(_Record, tag=STATUS):
    """Sets a span's status."""

    span: SpanId
    code: Annotated[int, Meta(ge=UNSET, le=ERROR)]
    message: str


@final
class Link(_Record, tag=LINK):
    """Links a span to the span `target` of the trace `trace`."""

    span: SpanId
    trace: TraceId
    target: SpanId
    attributes: Attributes


@final
class Rename(_Record, tag=RENAME):
    """Gives a span a new name."""

    span: SpanId
    name: str


@final
class Escape(_Record, tag=ESCAPE):
    """An exception left this local root. It is the `index`th failure of the span `origin`."""

    span: SpanId
    origin: SpanId
    index: Natural


@final
class Note(_Record, tag=NOTE):
    """A fact about the process or the run."""

    time: Natural
    kind: str
    details: Attributes


@final
class Trim(_Record, tag=TRIM):
    """Compaction has removed the earlier segments. The records of all spans that were still open follow.

    `removed` counts the spans that all compactions so far have removed, and `unsent` those of them never delivered.
    """

    removed: Natural
    unsent: Natural


@final
class Drop(_Record, tag=DROP):
    """Compaction has removed this many of a span's events."""

    span: SpanId
    events: Natural


@final
class Seal(_Record, tag=SEAL):
    """Closes a segment, and says what follows it. The counts are those of the whole stream so far."""

    then: Natural
    spans_to_send: Natural
    failures: Natural


SpanRecord = Start | End | Set | Event | Step | StepEnd | Status | Link | Rename | Escape | Drop
Record = SpanRecord | Process | Site | Note | Trim | Seal
