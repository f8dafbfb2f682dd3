"""The lines of the summary that say where a failure or a death happened, and why."""

from __future__ import annotations

import re
import textwrap

from ... import _schema as schema
from ..._journal.deaths import KILLED_FOR_MEMORY, MEMORY_ERROR, NativeFrame, ThreadStack
from ..._source.context import numbered_lines
from ..._source.headline import short_type, shortened
from ..._source.locations import TOOLS, frame_at, short_path
from ..._source.tracebacks import CAUSED_BY, GROUP_MEMBER, WHILE_HANDLING
from ..analysis.findings import ModelLine
from ..text.page import Page
from ..text.wording import duration, mebibytes, native_text, shown_path
from .failure_groups import LED_TO, FirstFailure, Group, MemberLine, RelatedException
from .messages import all_lines, telling_lines
from .open_work import OpenWork

_MAX_NODE_IDS = 12
_MAX_PLACES = 3
_MAX_THREADS = 4
_MAX_NATIVE_FRAMES = 4
_MAX_INPUTS = 8
_MAX_INPUT_TYPE_LENGTH = 120
_MAX_WRAPPER_LENGTH = 120
# A message of no more characters than this may be part of another by chance.
_SHORT_MESSAGE = 20
# A message of no more characters than this may say less than the line that raised it.
_TERSE_MESSAGE = 30
# A class of exception whose name ends otherwise, such as onnxruntime's `Fail`, is named with its tool.
_SELF_EXPLAINING = ("Error", "error", "Exception")
_CAUSE = re.compile(rf"({CAUSED_BY}|{WHILE_HANDLING}|{GROUP_MEMBER}|{LED_TO}) ([^:\s]+): ?(.*)", re.DOTALL)
# These only raise on behalf of other code, so a line in them says nothing.
_RELAYS = ("_pytest/", "pluggy/", "concurrent/futures/", "multiprocessing/pool.py")
_LEAD_IN_TO_ADVICE = re.compile(r"(?<=\.) [^.]*:$")
_INTERPRETER_FUNCTION = re.compile(r"_?Py")
_SYSTEM_LIBRARY = re.compile(r"(^|/)(libc|libffi|libgcc_s|libpthread|libstdc\+\+|(lib)?python[\d.]*|_ctypes)\b")


def members(group: Group) -> str:
    if not group.nodes:
        said_already = (group.test, group.program, group.kind.replace("_", " ").lower())
        return f"in {group.span}" if group.is_in_span and group.span not in said_already else ""
    noun = "node" if len(group.nodes) == 1 else "nodes"
    ids = ", ".join(str(node.id) for node in group.nodes[:_MAX_NODE_IDS])
    left_out = len(group.nodes) - _MAX_NODE_IDS
    return f"{noun} {ids} and {left_out:,} more" if left_out > 0 else f"{noun} {ids}"


def failure_title(group: Group) -> str:
    """As in `UNSUPPORTED_OPERATOR in LRN (node 18) of alexnet.onnx`."""
    count = f"{group.count} x" if group.count > 1 else ""
    place = f"in {_nodes_of(group)}" if group.nodes else members(group)
    parts = (count, _kind_words(group.kind), place, of_conversion(group), group.test and f"in {group.test}")
    return " ".join(filter(None, parts))


def _nodes_of(group: Group) -> str:
    """Nodes that fail only together may have different ops."""
    if all(each.op == group.op for each in group.nodes):
        return op_at(group.op, members(group))
    named = [op_at(each.op, f"node {each.id}") for each in group.nodes]
    if len(named) > _MAX_PLACES:
        named[_MAX_PLACES - 1 :] = [f"{len(named) - _MAX_PLACES + 1:,} more nodes"]
    return f"{', '.join(named[:-1])} and {named[-1]}"


def op_at(op: str | None, nodes: str) -> str:
    return f"{op} ({nodes})" if op else nodes


def _kind_words(kind: str) -> str:
    name, package = short_type(kind), kind.partition(".")[0]
    return f"{package}.{name}" if package in TOOLS and not name.endswith(_SELF_EXPLAINING) else name


def of_conversion(finding: Group | OpenWork) -> str:
    """Nothing, if the conversion has only the name of its script, or of the span that is named already."""
    has_own_name = finding.conversion not in (None, finding.program, finding.span)
    return f"of {finding.conversion}" if has_own_name else ""


def open_work_title(work: OpenWork) -> str:
    """Where the work was. A span that stands only for its process has that program's name."""
    span = "" if work.span == work.program else work.span
    place = op_at(work.node.op, f"node {work.node.id}") if work.node else span
    return f"{place} {of_conversion(work)}".strip()


def open_work_fate(work: OpenWork) -> str:
    if work.state == "open":
        return f"open for {duration(work.seconds)}"
    return work.cause or (f"cut short by {work.signal}" if work.signal else "died or exited here")


class AnswerLines:
    """Adds the details below a title. With `is_full` nothing is shortened, and the stacks are printed."""

    def __init__(self, page: Page, *, is_full: bool, indent: int = 0) -> None:
        self._page = page
        self._indent = indent
        self._is_full = is_full
        self._has_shown_context = False
        self.already_shown: set[str] = set()  # The messages that the verdicts above have given.

    def _add(self, label: str, recorded: str, *, dim: bool = False, depth: int = 1) -> None:
        self._page.line(label, recorded, style="dim" if dim else None, depth=self._indent + depth)

    def code(self, label: str, location: str | None, text: str | None, *, dim: bool = False) -> None:
        if location:
            place = location if self._is_full else shown_path(location)
            self._add(label, f"{place}   {text or ''}".rstrip(), dim=dim)

    def model_line(self, line: ModelLine, module: str | None = None, *, has_context: bool = True) -> None:
        """With context, the code stands below its place, as a compiler shows it. Otherwise it stands beside that."""
        if module and module[0].isdigit():
            module = f"module {module}"  # A position in a Sequential would not read as a name.
        frame = frame_at(line.source)
        is_below = has_context and frame and line.source_text
        place = line.source if self._is_full or not line.source else shown_path(line.source)
        beside = "" if is_below else line.source_text or ""
        if module:
            self._add("in", f"{module} at {place}   {beside}".rstrip() if place else module)
        elif place:
            self._add("at", f"{place}   {beside}".rstrip())
        if frame and is_below:
            self._page.code(lines_around(line, frame[1]), frame[1], self._indent + 1)
        if line.source:
            self.code("called from", line.caller, line.caller_text)

    def places(self, group: Group, *, has_context: bool = False) -> None:
        by_place: dict[object, MemberLine] = {}
        for line in group.lines:
            by_place.setdefault(line if self._is_full else line.source or line.module, line)
        lines = list(by_place.values())[: None if self._is_full else _MAX_PLACES]
        for number, line in enumerate(lines):
            self.model_line(line, line.module, has_context=has_context and not number)
            # A warning is about the very line that drew it, which may be in a helper.
            if not number and (self._is_full or group.level == "warning"):
                self.code("which reaches", group.helper, group.helper_text)
        self._page.more(len(by_place) - len(lines), "more lines")

    def failure(self, group: Group) -> None:
        """Says where the failure is, and then why. Only the first failure has the source around its line."""
        self.places(group, has_context=self._is_full or not self._has_shown_context)
        self._has_shown_context |= bool(group.source_text)
        if group.nodes and not group.source:
            self._add("the model's line is not known", "", dim=True)
        message = [] if group.message in self.already_shown else self._lines_of(group.message, group)
        if group.nodes and not self._is_full and _is_wrapper(group.kind, group.causes):
            message = [shortened(line, _MAX_WRAPPER_LENGTH) for line in message]
        for number, line in enumerate(message):
            self._add("    " if number else "why:", line)
        if group.suggestion:
            self._add("did you mean", group.suggestion + "?")
        for number, cause in enumerate(group.causes, 1):
            self._cause(cause, group, group.causes[number:])
        if len(group.stages) > 1 and group.certainty != schema.OBSERVED and group.raised_at:
            self._add("during", " > ".join(group.stages))
        if group.input_types:
            # A size that is a formula over dynamic dimensions can fill several lines.
            types = [each if self._is_full else shortened(each, _MAX_INPUT_TYPE_LENGTH) for each in group.input_types]
            is_cut = len(types) > _MAX_INPUTS and not self._is_full
            self._add("its inputs are", ", ".join([*types[:_MAX_INPUTS], "…"] if is_cut else types))
        for remark in group.remarks:
            self._add("", remark)
        raised_at = group.raised_at if self._is_full or _helps_to_know_where_raised(group) else None
        self._innermost_frame("raised at", raised_at, group.raised_at_text, group)
        if self._is_full and group.stack and (group.raised_at or group.causes):
            self._stack_text(group.stack)

    def origin_of_data(self, failure: FirstFailure) -> None:
        """Without a line of the model, the node's producer helps to find the place."""
        for argument, paths in failure.paths.items():
            self._add("argument", f"{argument} is {' and '.join(map(str, paths[:_MAX_PLACES]))}")
        producers = failure.producers if self._is_full else [] if failure.source else failure.producers[:1]
        for number, producer in enumerate(producers):
            self._add("after" if number else "fed by", f"{producer.node.label_with_module}, through {producer.input}")

    def usual_fix(self, lines: list[str]) -> None:
        """Each is given only once."""
        if lines and lines[0] not in self.already_shown:
            self.already_shown.add(lines[0])
            for number, line in enumerate(lines):
                self._add("     " if number else "help:", line)

    def open_work(self, work: OpenWork) -> None:
        self.model_line(work, work.node.module if work.node else None)
        for line in work.lines[1:]:
            self.model_line(line, line.module, has_context=False)
        for remark in work.remarks:
            self._add("", remark)
        if work.test and open_work_title(work) != work.test:
            self._add("in the test", work.test)
        if work.stages and work.stages != [work.span]:
            self._add("during", " > ".join(work.stages))
        for label, place in (("call", work.call), ("step", work.step)):
            if place:
                self._add(label, f"{place.name}  {shown_path(place.location or '')}".rstrip())
        frames = next((thread.frames for thread in work.threads if thread.frames), [])
        function = f" in {frames[-1][2]}" if frames and frames[-1][2] != "<module>" else ""
        self._innermost_frame("running", work.running, work.running_text, work, function)
        if self._is_full and work.stacks:
            self._stack_text(work.stacks)
        else:
            self.threads(work.threads)
        if work.peak_memory and work.cause in (KILLED_FOR_MEMORY, MEMORY_ERROR):
            self._add("the process had reached", mebibytes(work.peak_memory))
        if work.stack_note:
            self._add("", work.stack_note, dim=True)

    def threads(self, threads: list[ThreadStack]) -> None:
        """The native frames of the first thread, and the user's line in each of the others."""
        if not threads:
            return
        first, *others = threads
        for number, frame in enumerate(telling_frames(first.native)):
            self._add("in native code" if number == 0 else "  called by", native_text(frame, is_short=True))
        busy = [thread for thread in others if thread.users_line]
        for thread in busy[:_MAX_THREADS]:
            self._add("another thread is at", shown_path(thread.users_line or ""))

    def _innermost_frame(
        self, label: str, location: str | None, text: str | None, line: ModelLine, function: str = ""
    ) -> None:
        if location and location != line.source and not (line.source and location == line.caller):
            self.code(label, location + function, text, dim=isinstance(line, Group) and bool(line.source))
        if not line.source and line.caller != location:
            self.code("called from", line.caller, line.caller_text)

    def _cause(self, cause: RelatedException, group: Group, later: list[RelatedException]) -> None:
        parts = _CAUSE.fullmatch(cause.message)
        relation, error_type, message = parts.groups() if parts else ("", "", cause.message)
        title = error_type if self._is_full else short_type(error_type)
        place = f" at {shown_path(cause.location)}" if cause.location and cause.location != group.source else ""
        lines = self._lines_of(message, group)
        if not self._is_full:
            already_shown = "\n".join(self._lines_of(group.message, group))
            if len(message) > _SHORT_MESSAGE and all(line.strip() in already_shown for line in lines):
                lines = []  # The failure's own message has just said it.
            elif relation == LED_TO:
                # A wrapper mostly repeats what it wraps, among general advice.
                is_tools_own = group.nodes and error_type.partition(".")[0] in TOOLS
                lines = [] if is_tools_own else [_LEAD_IN_TO_ADVICE.sub("", line) for line in lines[:1]]
            elif _is_wrapper(error_type, later):
                lines = [shortened(line, _MAX_WRAPPER_LENGTH) for line in lines]
            if not lines and group.source and (relation == LED_TO or not place):
                return
        self._add(relation, f"{title}{place}: {lines[0]}" if lines else f"{title}{place}")
        for line in lines[1:]:
            self._add("", line, depth=2)

    def _lines_of(self, message: str, group: Group) -> list[str]:
        if self._is_full:
            return all_lines(message)
        return telling_lines(message, is_place_known=bool(group.source and (group.nodes or group.stages)))

    def _stack_text(self, text: str) -> None:
        for line in text.split("\n"):
            self._add("", line, dim=True, depth=2)


def lines_around(line: ModelLine, number: int) -> dict[int, str]:
    """The source at a line that has this number, by number, without the indentation that all of it shares."""
    lines = numbered_lines(line.source_context or "")
    if lines.get(number, "").split() != (line.source_text or "").split():
        return {number: (line.source_text or "").expandtabs(4)}
    return dict(zip(lines, textwrap.dedent("\n".join(lines.values())).split("\n"), strict=True))


def _is_wrapper(error_type: str, later: list[RelatedException]) -> bool:
    """Whether this is a converter's exception around another. Its message mostly prints the node."""
    return error_type.partition(".")[0] in TOOLS and any(each.message.startswith(CAUSED_BY) for each in later)


def _helps_to_know_where_raised(group: Group) -> bool:
    """A line inside a tool is of no use to someone who has the model's line and a message that gives the cause."""
    place = group.raised_at or ""
    if short_path(place).startswith(_RELAYS):
        return False
    is_in_tool = short_path(place).partition("/")[0] in TOOLS or not group.raised_at_text
    is_in_tool |= group.certainty == schema.CONFIRMED
    return not (group.source and is_in_tool and len(group.message) > _TERSE_MESSAGE)


def telling_frames(native: list[NativeFrame]) -> list[NativeFrame]:
    """Innermost first. Where the C library merely aborted or slept, the frames that called it come first."""
    own = [frame for frame in native if not _SYSTEM_LIBRARY.search(frame.library)]
    # The interpreter's own functions say only that Python code was running.
    candidates = own or [frame for frame in native if not _INTERPRETER_FUNCTION.match(frame.function)]
    named = [frame for frame in candidates if frame.function != "???"]
    return (named or own)[::-1][: _MAX_NATIVE_FRAMES if own else 1]
