"""A run's failures, warnings and unfinished work as SARIF 2.1.0."""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from .. import _schema as schema
from .._codec import from_json, to_json
from .._journal.records import ProcessInfo
from .._journal.spans import EventData
from .._journal.verdicts import UNCHECKED_CODE
from .._source.locations import owner_of, repository_around
from .._values import Attributes, sarif
from .._values.program_name import service_name
from .._values.sarif import Sarif, text
from .._version import __version__
from .analysis.findings import Finding, text_in
from .analysis.outcome_text import ending_with_last_words, program_of
from .analysis.scan import Scan
from .reading.run import Run
from .reading.scanned_span import MAX_STEPS, ScannedSpan
from .reading.span_facts import stable_name
from .summary.answer_lines import telling_frames
from .summary.failure_groups import related_exceptions
from .text.wording import counted, native_text

_ROOT_ID = "SRCROOT"
_ENDING_RULE = "exit"
MAX_RESULTS = 25_000
_MEANINGS = {
    "UNSUPPORTED_OPERATOR": "The converter or the runtime has no implementation of this op.",
    "NUMERIC_MISMATCH": "The converted model gives other numbers than its source.",
    "INVALID_ONNX_MODEL": "The model breaks the rules of ONNX.",
    "CANNOT_RUN": "The converted model cannot be loaded, or fails on an input that the original takes.",
    "UNCHECKED": "The converted model was to be compared with the original, and could not be.",
    "DIMENSION_FIXED": "A dimension that was to be dynamic has become fixed.",
    "unfinished": "The process crashed, was killed or timed out during this work.",
    "warning": "A conversion logged a warning.",
    _ENDING_RULE: "The command ended badly, with no failure recorded.",
}


class _Locations:
    """Writes places in files, relative to the Git repository in which the run started."""

    def __init__(self, top: ProcessInfo) -> None:
        self.top = top
        self._working_folder = top.cwd
        # The first release did not record the repository.
        self._root = Path(top.repository or repository_around(top.cwd) or top.cwd)

    def base_ids(self) -> dict[str, Sarif] | None:
        if not self._root.is_absolute():
            return None
        return {_ROOT_ID: Sarif(uri=_file_uri(str(self._root)).rstrip("/") + "/")}

    def of_finding(self, finding: Finding) -> Sarif | None:
        """The model's line, else where it was raised, else the nearest traced function, else the script."""
        source = self._caller_in_its_place(finding) or finding.source or finding.raised_at
        if source and (place := self.of_source(source)):
            return place
        functions = (self.of_function(span.site.attributes) for span in finding.span.outwards())
        return next(filter(None, functions), None) or self.of_program(finding.span.process)

    def related_to(self, finding: Finding) -> list[Sarif] | None:
        if finding.source and self._caller_in_its_place(finding):
            return [Sarif(physical_location=self.of_source(finding.source), message=text("the model's line"))]
        return None

    def _caller_in_its_place(self, finding: Finding) -> str | None:
        """GitHub marks only the repository's files, so the user's own line stands for one in a model library."""
        caller = finding.line.caller
        is_in_library = finding.source is not None and owner_of(finding.source) == "library"
        return caller if is_in_library and caller != finding.source else None

    def of_program(self, process: ProcessInfo) -> Sarif | None:
        """GitHub refuses the whole file if one result has no place."""
        name = service_name(process.command) or "python"
        script = next((word for word in process.command if os.path.basename(word) == name), name)
        return self._of_line(os.path.join(process.cwd, script), 1)

    def of_source(self, source: str) -> Sarif | None:
        file, _, line = source.rpartition(":")
        return self._of_line(file, int(line)) if line.isdecimal() else self._of_line(source, None)

    def of_function(self, attributes: Attributes) -> Sarif | None:
        return self._of_line(attributes.get(schema.FILE_PATH), attributes.get(schema.LINE_NUMBER))

    def _of_line(self, file: object, line: object) -> Sarif | None:
        if not isinstance(file, str) or not file:
            return None
        path = os.path.normpath(os.path.join(self._working_folder, file))
        if self._root.is_absolute() and Path(path).is_relative_to(self._root):
            artifact = Sarif(uri=sarif.uri(os.path.relpath(path, self._root)), uri_base_id=_ROOT_ID)
        else:
            artifact = Sarif(uri=_file_uri(path) if os.path.isabs(path) else sarif.uri(path))
        region = Sarif(start_line=line if type(line) is int and line > 0 else 1)
        return Sarif(artifact_location=artifact, region=region)


def _file_uri(path: str) -> str:
    """`Path.as_uri` would encode a recorded name by this process's locale."""
    reference = sarif.uri(path)
    return reference if reference.startswith("file:") else f"file://{reference}"


class _Steps:
    """A span's steps, sorted once for all of its findings."""

    def __init__(self, span: ScannedSpan) -> None:
        self._steps = sorted((event for event in span.events if event.site), key=lambda step: step.time)
        self._running = span.running_steps[-MAX_STEPS:]

    def until(self, time: int) -> list[EventData]:
        """The last steps that had begun by then, and those that never ended."""
        end = bisect_right(self._steps, time, key=lambda step: step.time)
        earlier = self._steps[max(end - MAX_STEPS, 0) : end]
        later = [step for step in self._running if step.time > time]
        return (earlier + later)[-MAX_STEPS:]


def report(scan: Scan) -> Sarif:
    locations = _Locations(scan.run.top)
    steps_of = cache(_Steps)
    rule_numbers: dict[str, int] = {}
    results = []
    is_unexplained = scan.run.outcome.is_bad and not (scan.failures or scan.unfinished)
    ending = [_result_of_ending(scan.run, locations)] if is_unexplained else []
    kept = _foremost(scan, MAX_RESULTS - len(ending))
    for finding, fingerprints in _with_fingerprints(scan):
        if finding in kept:
            start = finding.span.start
            properties = Sarif(
                trace_id=start.trace.hex(),
                span_id=start.span.hex(),
                ended_run=finding.ended_run,
                conversion=finding.conversion,
                verdict=schema.UNCHECKED if finding.kind == UNCHECKED_CODE else finding.span.get(schema.VERDICT),
                fix=from_json(to_json(finding.fix)),
            )
            result = Sarif(
                rule_id=_rule_of(finding),
                level=finding.level,
                message=_message(finding),
                locations=[_location(locations, finding)],
                related_locations=locations.related_to(finding),
                code_flows=_code_flows(locations, steps_of(finding.span).until(finding.time)),
                partial_fingerprints=fingerprints,
                properties=properties,
            )
            results.append(result)
    results += ending
    for result in results:
        result.rule_index = rule_numbers.setdefault(result.rule_id, len(rule_numbers))

    left_out = len(scan.failures) + len(scan.warnings) + len(scan.unfinished) - len(kept)
    notice = f"{counted(left_out, 'result')} left out, since GitHub takes no more than {MAX_RESULTS:,}"
    invocation = Sarif(
        execution_successful=not scan.run.outcome.is_bad,
        tool_execution_notifications=[Sarif(level="warning", message=text(notice))] if left_out else None,
    )
    run = Sarif(
        tool=Sarif(driver=Sarif(name="otel_diag", version=__version__, rules=list(map(_rule, rule_numbers)))),
        invocations=[invocation],
        original_uri_base_ids=locations.base_ids(),
        results=results,
        properties=Sarif(
            conversions=[
                Sarif(name=each.name, outcome=each.outcome, verdict=each.verdict) for each in scan.conversions
            ],
            verifications=[Sarif(model=each.model, verdict=each.verdict) for each in scan.verifications] or None,
        ),
    )
    return sarif.log([run])


def _foremost(scan: Scan, count: int) -> set[Finding]:
    in_order = dict.fromkeys(filter(None, (scan.answer, *scan.unfinished, *scan.failures, *scan.warnings)))
    return set(islice(in_order, count))


def _rule_of(finding: Finding) -> str:
    return finding.kind or "warning"


def _rule(name: str) -> Sarif:
    meaning = _MEANINGS.get(name, f"A conversion reported {name}.")
    return Sarif(
        id=name,
        name=name,
        short_description=_plain_text(name),
        full_description=_plain_text(meaning),
        help=_plain_text(f"{meaning} For the whole cause, run `otel-diag summary --full` on the run or its bundle."),
    )


def _with_fingerprints(scan: Scan) -> Iterator[tuple[Finding, dict[str, str]]]:
    repeats: Counter[object] = Counter()
    for finding in (*scan.failures, *scan.warnings, *scan.unfinished):
        identity = _identity(_rule_of(finding), finding)
        repeats[identity] += 1
        yield finding, _fingerprints(f"{identity} {repeats[identity]}")


def _result_of_ending(run: Run, locations: _Locations) -> Sarif:
    """A run that ended badly has a result, even if nothing in it failed."""
    source = text_in(run.exit, schema.SOURCE)
    identity = f"{_ENDING_RULE} {program_of(run)} 1"
    return Sarif(
        rule_id=_ENDING_RULE,
        level="error",
        message=_plain_text(ending_with_last_words(run)),
        locations=[Sarif(physical_location=(source and locations.of_source(source)) or locations.of_program(run.top))],
        partial_fingerprints=_fingerprints(identity),
        properties=Sarif(ended_run=True),
    )


def _fingerprints(identity: str) -> dict[str, str]:
    """GitHub's `upload-sarif` adds a `primaryLocationLineHash` of its own, and warns if it finds another."""
    return {"otelDiag/v1": hashlib.sha256(identity.encode()).hexdigest()[:32]}


def _identity(rule: str, finding: Finding) -> str:
    """Names a finding without what moves when the model is edited elsewhere: node ids, line numbers and messages."""
    node = finding.node_span
    if node is None:
        return f"{rule} {finding.span.name}"
    return f"{rule} {node.get(schema.NODE_OP)} {stable_name(node)}"


def _plain_text(message: str) -> Sarif:
    # SARIF reads `[text](target)` as a link even in a plain message.
    if "](" in message:
        message = message.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return Sarif(text=_with_braces_doubled(message))


def _with_braces_doubled(message: object) -> str:
    """A single brace begins a placeholder."""
    return str(message).replace("{", "{{").replace("}", "}}")


def _message(finding: Finding) -> Sarif:
    message = finding.message or _rule_of(finding)
    # A viewer shows the message alone, so it names the type of an exception whose rule is no more than that.
    if finding.span.get(schema.ENDING) and not finding.death:
        message = f"{finding.error_type}: {finding.message}".removesuffix(": ")
    if finding.span.get(schema.ENDING) or finding.ended_process:
        message = "\n".join([message, *(cause.message for cause in related_exceptions(finding))])
    if finding.death and finding.death.threads and (native := telling_frames(finding.death.threads[0].native)):
        message += f", in {native_text(native[0], is_short=True)}"
    if finding.span.get(schema.VERDICT) and finding.level == "error":
        message = "\n".join([message, *finding.listed(schema.REMARKS)])
    if finding.fix:
        message += f"\nFix: {finding.fix.text}"
    place = node.label if (node := finding.node) else finding.test
    conversion = finding.conversion if finding.conversion != finding.program else None
    return _plain_text(": ".join(filter(None, (conversion, place, message))))


def _location(locations: _Locations, finding: Finding) -> Sarif:
    node = finding.node
    logical = [Sarif(name=node.label, fully_qualified_name=node.module, kind="object")] if node else None
    return Sarif(physical_location=locations.of_finding(finding), logical_locations=logical)


def _code_flows(locations: _Locations, steps: list[EventData]) -> list[Sarif] | None:
    flow = []
    for step in steps:
        function = locations.of_function(step.attributes) or locations.of_program(locations.top)
        place = Sarif(physical_location=function, message=_plain_text(step.name))
        state = {
            key.rpartition(".")[2]: text(_with_braces_doubled(value))
            for key, value in step.own.items()
            if key.startswith((schema.ARGUMENT_PREFIX, schema.RETURN))
        }
        flow.append(Sarif(location=place, state=state))
    return [Sarif(thread_flows=[Sarif(locations=flow)])] if flow else None
