"""How a process ended that could not record this itself, and the marks that this leaves on its open spans."""

from __future__ import annotations

from .. import _schema as schema
from .._codec import Struct
from .._source.headline import error_summary
from .records import Attributes, Natural
from .spans import SpanData

_ASKING_TO_STOP = ("SIGINT", "SIGTERM", "SIGHUP")

# Journals store these two values of `Death.cause`, so they never change.
KILLED_FOR_MEMORY = "the system killed it for lack of memory (SIGKILL)"
MEMORY_ERROR = "MemoryError"


class NativeFrame(Struct, omit_defaults=True):
    """A C or C++ function on a thread's stack."""

    function: str
    library: str = ""
    location: str = ""  # Its `file:line`, if the library has debug information.
    repeats: Natural = 1


class ThreadStack(Struct, omit_defaults=True):
    """Where one thread was. Both lists begin with the outermost frame."""

    name: str
    frames: list[tuple[str, Natural, str]] = []  # Each is a file, a line and a function.
    native: list[NativeFrame] = []  # Those that the innermost Python frame had called.
    is_active: bool = False  # It got the fatal signal, or it held the GIL.
    users_line: str | None = None  # The `file:line in function` of its innermost frame in the user's code.


class Death(Struct, omit_defaults=True):
    """How and when a stream's process ended, as far as `otel-diag run` knows."""

    signal: str | None = None
    code: int | None = None
    time: Natural = 0
    cause: str = ""  # In words for the user.
    is_timeout: bool = False
    is_waiting: bool = False  # The process was only waiting for another, or for work.
    threads: list[ThreadStack] = []  # The one to look at comes first.
    stack_note: str = ""  # Why there are no stacks, or no native frames.
    attributes: Attributes = {}  # These go on the spans that were innermost.

    @property
    def message(self) -> str:
        if self.signal:
            return f"the process died of {self.signal}"
        return "the process ended" if self.code is None else f"the process exited with code {self.code}"

    @property
    def outcome(self) -> str:
        """That of a conversion which it has cut short."""
        if self.is_timeout:
            return schema.OUTCOME_TIMED_OUT
        return schema.OUTCOME_INTERRUPTED if self.signal in _ASKING_TO_STOP else schema.OUTCOME_CRASHED


def innermost_with_nodes(spans: list[SpanData]) -> list[tuple[SpanData, SpanData | None]]:
    """Those of a process's open spans that have no other inside them, each with its nearest node."""
    nodes: dict[bytes | None, SpanData | None] = {}
    for span in sorted(spans, key=lambda span: span.start.time):
        is_node = span.get(schema.KIND) == schema.KIND_NODE
        nodes[span.start.span] = span if is_node else nodes.get(span.parent_id)
    parent_ids = {span.parent_id for span in spans}
    return [(span, nodes[span.start.span]) for span in spans if span.start.span not in parent_ids]


def explain_innermost(spans: list[SpanData], death: Death) -> None:
    """Puts the stacks and the summary of a death on the spans in which it happened."""
    conversions: dict[bytes | None, str | None] = {}
    for span in sorted(spans, key=lambda span: span.start.time):
        conversions[span.start.span] = span.get(schema.CONVERSION) or conversions.get(span.parent_id)
        if span.get(schema.CONVERSION_MODEL) is not None:
            span.update({schema.OUTCOME: death.outcome})
    for span, node in innermost_with_nodes(spans):
        span.death = death
        span.update(death.attributes)
        # A span that is sent again must be the same, and the first release gave no summary.
        if span.process.version != "0.1.0":
            source = (node and node.get(schema.NODE_SOURCE)) or span.get(schema.SOURCE)
            op = node and node.get(schema.NODE_OP)
            summary = error_summary(span.start.node, op, source, death.cause or death.message)
            for each in filter(None, (span, node)):
                each.update({schema.ERROR_SUMMARY: summary})
            tags = {schema.ERROR_OP: op, schema.CONVERSION: conversions[span.start.span]}
            marked = [span]
            # The same goes for 0.2.0, which gave no kind and no outcome here, and no tags to the node.
            if span.process.version != "0.2.0":
                tags[schema.ERROR_KIND] = "timeout" if death.is_timeout else death.signal or "died"
                if not death.is_waiting:
                    span.update({schema.OUTCOME: death.outcome})
                marked += [node] if node else []
            for each in marked:
                each.update({key: value for key, value in tags.items() if value})
