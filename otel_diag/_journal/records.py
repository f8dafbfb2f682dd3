"""The records of format 1. Each is a MessagePack array whose first item is its tag.

The writer passes plain tuples in the same order, which is several times faster than building these classes.
"""

from __future__ import annotations

from typing import Annotated, final

from msgspec import Meta, Struct

PROCESS, SITE, START, END, SET, EVENT, STEP, STEP_END, STATUS, LINK, RENAME, ESCAPE, NOTE, TRIM, DROP, SEAL = range(16)

# Start.flags
SAMPLED, HOSTED, LOCAL_ROOT, REMOTE_PARENT = 1, 2, 4, 8
# Status.code, as in OTLP
UNSET, OK, ERROR = range(3)
# Seal.then
NEXT_SEGMENT, EXITED, IN_MEMORY = range(3)

Natural = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
SpanId = Annotated[bytes, Meta(min_length=8, max_length=8)]
TraceId = Annotated[bytes, Meta(min_length=16, max_length=16)]
Scalar = str | Integer | float | bool
Attributes = dict[str, Scalar | list[Scalar]]


def is_ours_to_send(flags: int) -> bool:
    """Whether sending this span is up to us."""
    return flags & (SAMPLED | HOSTED) == SAMPLED


class Limits(Struct, frozen=True, omit_defaults=True):
    attributes: Natural | None = None
    length: Natural | None = None
    events: Natural | None = None
    links: Natural | None = None


class ProcessInfo(Struct):
    run: str = ""
    pid: Natural = 0
    started: Natural = 0
    top: bool = False
    command: list[str] = []
    cwd: str = ""
    resource: Attributes = {}
    destinations: list[str] = []
    limits: Limits | None = None
    version: str = ""


class _Record(Struct, array_like=True, gc=False):
    pass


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
    ancestor: SpanId | None = None  # Our nearest span above, where the parent is another library's.
    trace_state: str | None = None


@final
class End(_Record, tag=END):
    span: SpanId
    time: Natural
    result: Scalar | None


@final
class Set(_Record, tag=SET):
    span: SpanId
    attributes: Attributes


@final
class Event(_Record, tag=EVENT):
    span: SpanId
    time: Natural
    name: str
    attributes: Attributes


@final
class Step(_Record, tag=STEP):
    span: SpanId
    id: Natural
    time: Natural
    site: Natural
    arguments: list[Scalar | None]
    attributes: Attributes | None


@final
class StepEnd(_Record, tag=STEP_END):
    span: SpanId
    id: Natural
    result: Scalar | None
    attributes: Attributes | None


@final
class Status(_Record, tag=STATUS):
    span: SpanId
    code: Annotated[int, Meta(ge=UNSET, le=ERROR)]
    message: str


@final
class Link(_Record, tag=LINK):
    span: SpanId
    trace: TraceId
    target: SpanId
    attributes: Attributes


@final
class Rename(_Record, tag=RENAME):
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
    """Earlier segments are gone, and all spans then open follow. The counts are cumulative."""

    removed: Natural
    unsent: Natural


@final
class Drop(_Record, tag=DROP):
    span: SpanId
    events: Natural


@final
class Seal(_Record, tag=SEAL):
    then: Natural
    spans_to_send: Natural
    failures: Natural


SpanRecord = Start | End | Set | Event | Step | StepEnd | Status | Link | Rename | Escape | Drop
Record = SpanRecord | Process | Site | Note | Trim | Seal
