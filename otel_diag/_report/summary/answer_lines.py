"""The lines of the summary that say where a failure or a death happened, and why."""

from __future__ import annotations

import re
import textwrap

from ... import _schema as schema
from ..._journal.deaths import KILLED_FOR_MEMORY, MEMORY_ERROR, NativeFrame, ThreadStack
from ..._source.headline import short_type, shortened
from ..._source.locations import short_path
from ..._source.tracebacks import CAUSED_BY, GROUP_MEMBER, WHILE_HANDLING
from ..analysis.findings import ModelLine
from ..text.page import Page
from ..text.wording import duration, mebibytes, native_text, shown_path
from .failure_groups import LED_TO, FirstFailure, Group, RelatedException
from .open_work import OpenWork

_MAX_NODE_IDS = 12
_MAX_PLACES = 3
_MAX_THREADS = 4
_MAX_NATIVE_FRAMES = 4
_MAX_LINE_LENGTH = 500
_MAX_INPUT_TYPE_LENGTH = 120
# A message of no more characters than this may be part of another by chance.
_SHORT_MESSAGE = 20
# A longer message keeps its first and last lines, and a few between them that read like a cause.
_MAX_MESSAGE_LINES = 10
_LINES_AT_EACH_END = 3
_LIKE_A_CAUSE = re.compile(r"error|because|cause|reason|expected|mismatch|unsupported|not supported|cannot", re.I)
# These are the marks below a quoted line of code, and the advice that torch adds to every error.
_SAYS_NOTHING = re.compile(
    r"\s*[~^]+$|Set TORCHDYNAMO_VERBOSE|The error above occurred when calling torch|For (more information|extended logs"
    r"|C\+\+ stack trace|more debugging help)[, ]|If you suspect the guard was triggered"
    # OpenVINO says which of its source files an error passed through, and JAX that it has shortened the traceback.
    r"|Check 'false' failed at|Exception from src/|FrontEnd API failed with|For simplicity, JAX has removed|-{20}$"
)
_CAUSE = re.compile(rf"({CAUSED_BY}|{WHILE_HANDLING}|{GROUP_MEMBER}|{LED_TO}) ([^:\s]+): ?(.*)", re.DOTALL)
# These only raise on behalf of other code, so a line in them says nothing.
_RELAYS = ("_pytest/", "pluggy/", "concurrent/futures/", "multiprocessing/pool.py")
_LEAD_IN_TO_ADVICE = re.compile(r"(?<=\.) [^.]*:$")
_INTERPRETER_FUNCTION = re.compile(r"_?Py")
_SYSTEM_LIBRARY = re.compile(r"(^|/)(libc|libffi|libgcc_s|libpthread|libstdc\+\+|(lib)?python[\d.]*|_ctypes)\b")


def members(group: Group) -> str:
    if not group.nodes:
        return f"in {group.span}" if group.is_in_span and group.span not in (group.test, group.program) else ""
    noun = "node" if len(group.nodes) == 1 else "nodes"
    ids = ", ".join(str(node.id) for node in group.nodes[:_MAX_NODE_IDS])
    left_out = len(group.nodes) - _MAX_NODE_IDS
    return f"{noun} {ids} and {left_out:,} more" if left_out > 0 else f"{noun} {ids}"


def failure_title(group: Group) -> str:
    count = f"{group.count} x" if group.count > 1 else ""
    name = " ".join(filter(None, (count, short_type(group.kind), group.op)))
    parts = (name, members(group), of_conversion(group), group.test and f"in {group.test}")
    return "  ".join(filter(None, parts))


def of_conversion(finding: Group | OpenWork) -> str:
    """Nothing, if the conversion has only the name of its script, or of the span that is named already."""
    has_own_name = finding.conversion not in (None, finding.program, finding.span)
    return f"of {finding.conversion}" if has_own_name else ""


def open_work_title(work: OpenWork) -> str:
    """Where the work was. A span that stands only for its process has that program's name."""
    place = work.node.label if work.node else "" if work.span == work.program else work.span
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
        self.already_shown: set[str] = set()  # The messages that the verdicts above have given.

    def _add(self, label: str, recorded: str, *, dim: bool = False, depth: int = 1) -> None:
        self._page.line(label, recorded, style="dim" if dim else None, depth=self._indent + depth)

    def code(self, label: str, location: str | None, text: str | None, *, dim: bool = False) -> None:
        if location:
            place = location if self._is_full else shown_path(location)
            self._add(label, f"{place}   {text or ''}".rstrip(), dim=dim)

    def model_line(self, line: ModelLine, module: str | None = None) -> None:
        if module and module[0].isdigit():
            module = f"module {module}"  # A position in a Sequential would not read as a name.
        if module and line.source:
            self._add("in", f"{module} at {shown_path(line.source)}   {line.source_text or ''}".rstrip())
        elif module:
            self._add("in", module)
        else:
            self.code("", line.source, line.source_text)
        if line.source:
            self.code("called from", line.caller, line.caller_text)

    def places(self, group: Group) -> None:
        lines = group.lines if self._is_full else group.lines[:_MAX_PLACES]
        for line in lines:
            self.model_line(line, line.module)
        self._page.more(len(group.lines) - len(lines), "more lines")
        if self._is_full:
            self.code("the op is in", group.helper, group.helper_text)

    def failure(self, group: Group) -> None:
        self.places(group)
        if group.message not in self.already_shown:
            self._message(group.message)
        if group.input_types:
            # A size that is a formula over dynamic dimensions can fill several lines.
            types = [each if self._is_full else shortened(each, _MAX_INPUT_TYPE_LENGTH) for each in group.input_types]
            self._add("its inputs are", ", ".join(types))
        if len(group.stages) > 1 and group.certainty != schema.OBSERVED and group.raised_at:
            self._add("during", " > ".join(group.stages))
        for remark in group.remarks:
            self._add("", remark)
        if group.suggestion:
            self._add("did you mean", group.suggestion + "?")
        if group.nodes and not group.source:
            self._add("the model's line is not known", "", dim=True)
        is_relayed = short_path(group.raised_at or "").startswith(_RELAYS) and not self._is_full
        self._innermost_frame("raised at", None if is_relayed else group.raised_at, group.raised_at_text, group)
        for cause in group.causes:
            self._cause(cause, group)
        if self._is_full and group.stack:
            self._stack_text(group.stack)

    def origin_of_data(self, failure: FirstFailure, most_producers: int | None) -> None:
        for argument, paths in failure.paths.items():
            self._add("argument", f"{argument} is {' and '.join(map(str, paths[:_MAX_PLACES]))}")
        for number, producer in enumerate(failure.producers[:most_producers]):
            self._add("after" if number else "fed by", f"{producer.node.label_with_module}, through {producer.input}")

    def open_work(self, work: OpenWork) -> None:
        self.model_line(work, work.node.module if work.node else None)
        for line in work.lines[1:]:
            self.model_line(line, line.module)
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

    def _cause(self, cause: RelatedException, group: Group) -> None:
        parts = _CAUSE.fullmatch(cause.message)
        relation, error_type, message = parts.groups() if parts else ("", "", cause.message)
        title = error_type if self._is_full else short_type(error_type)
        place = f" at {shown_path(cause.location)}" if cause.location and cause.location != group.source else ""
        lines = self._lines_of(message)
        if not self._is_full:
            already_shown = "\n".join(self._lines_of(group.message))
            if len(message) > _SHORT_MESSAGE and all(line.strip() in already_shown for line in lines):
                lines = []  # The failure's own message has just said it.
            elif relation == LED_TO:
                # A wrapper mostly repeats what it wraps, among general advice.
                lines = [_LEAD_IN_TO_ADVICE.sub("", line) for line in lines[:1]]
        self._add(relation, f"{title}{place}: {lines[0]}" if lines else f"{title}{place}")
        for line in lines[1:]:
            self._add("", line, depth=2)

    def _message(self, message: str) -> None:
        for line in self._lines_of(message):
            self._add("", line)

    def _lines_of(self, message: str) -> list[str]:
        lines = [line.rstrip() for line in textwrap.dedent(message).expandtabs(4).split("\n") if line.strip()]
        if self._is_full:
            return lines
        lines = [line for line in lines if not _SAYS_NOTHING.match(line)] or lines
        return [shortened(line, _MAX_LINE_LENGTH) for line in _most_telling(lines)]

    def _stack_text(self, text: str) -> None:
        for line in text.split("\n"):
            self._add("", line, dim=True, depth=2)


def _most_telling(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_MESSAGE_LINES:
        return lines
    middle = range(_LINES_AT_EACH_END, len(lines) - _LINES_AT_EACH_END)
    causes = [number for number in middle if _LIKE_A_CAUSE.search(lines[number]) and "File " not in lines[number]]
    left_out = set(middle).difference(causes[: _MAX_MESSAGE_LINES - 2 * _LINES_AT_EACH_END])
    kept = []
    for number, line in enumerate(lines):
        if number not in left_out:
            kept.append(line)
        elif number - 1 not in left_out:
            kept.append("…")
    return kept


def telling_frames(native: list[NativeFrame]) -> list[NativeFrame]:
    """Innermost first. Where the C library merely aborted or slept, the frames that called it come first."""
    own = [frame for frame in native if not _SYSTEM_LIBRARY.search(frame.library)]
    # The interpreter's own functions say only that Python code was running.
    candidates = own or [frame for frame in native if not _INTERPRETER_FUNCTION.match(frame.function)]
    named = [frame for frame in candidates if frame.function != "???"]
    return (named or own)[::-1][: _MAX_NATIVE_FRAMES if own else 1]
