"""A run's failures, warnings and unfinished work as SARIF 2.1.0."""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_right
from collections import Counter
from functools import cache
from pathlib import Path

from .. import _schema as schema
from .._journal.spans import EventData
from .._values import Attributes, sarif
from .._values.sarif import Sarif, text
from .._version import __version__
from .answer_lines import telling_frames
from .ending import how_it_ended, program_of
from .failure_groups import related_exceptions
from .findings import Finding, text_in
from .run import Run
from .scan import Scan
from .scanned_span import MOST_STEPS, ScannedSpan
from .span_facts import stable_name
from .wording import native_text

_ROOT_ID = "SRCROOT"
_ENDING_RULE = "exit"


class _Locations:
    """Writes places in files, relative to the Git repository in which the run started."""

    def __init__(self, working_folder: str) -> None:
        self._working_folder = working_folder
        folder = Path(working_folder)
        self._root = next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), folder)

    def base_ids(self) -> dict[str, Sarif] | None:
        if not self._root.is_absolute():
            return None
        return {_ROOT_ID: Sarif(uri=self._root.as_uri().rstrip("/") + "/")}

    def of_finding(self, finding: Finding) -> Sarif | None:
        """The model's line, else where it was raised, else the nearest traced function."""
        if source := finding.source or finding.raised_at:
            return self.of_source(source)
        functions = (self.of_function(span.site.attributes) for span in finding.span.outwards())
        return next(filter(None, functions), None)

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
            artifact = Sarif(uri=Path(path).as_uri() if os.path.isabs(path) else sarif.uri(path))
        region = Sarif(start_line=line) if type(line) is int and line > 0 else None
        return Sarif(artifact_location=artifact, region=region)


class _Steps:
    """A span's steps, sorted once for all of its findings."""

    def __init__(self, span: ScannedSpan) -> None:
        self._steps = sorted((event for event in span.events if event.site), key=lambda step: step.time)
        self._running = span.running_steps[-MOST_STEPS:]

    def until(self, time: int) -> list[EventData]:
        """The last steps that had begun by then, and those that never ended."""
        end = bisect_right(self._steps, time, key=lambda step: step.time)
        earlier = self._steps[max(end - MOST_STEPS, 0) : end]
        later = [step for step in self._running if step.time > time]
        return (earlier + later)[-MOST_STEPS:]


def report(scan: Scan) -> Sarif:
    locations = _Locations(scan.run.top.cwd)
    steps_of = cache(_Steps)
    rule_numbers: dict[str, int] = {}
    repeats: Counter[str] = Counter()
    results = []
    for finding in (*scan.failures, *scan.warnings, *scan.unfinished):
        rule = finding.kind or "warning"
        identity = _identity(rule, finding)
        repeats[identity] += 1
        fingerprint = _fingerprint(f"{identity} {repeats[identity]}")
        start = finding.span.start
        result = Sarif(
            rule_id=rule,
            rule_index=rule_numbers.setdefault(rule, len(rule_numbers)),
            level=finding.level,
            message=_message(rule, finding),
            locations=[_location(locations, finding)],
            code_flows=_code_flows(locations, steps_of(finding.span).until(finding.time)),
            partial_fingerprints={"otelDiag/v1": fingerprint},
            properties=Sarif(trace_id=start.trace.hex(), span_id=start.span.hex(), ended_run=finding.ended_run),
        )
        results.append(result)

    if scan.run.outcome.is_bad and not (scan.failures or scan.unfinished):
        results.append(_result_of_ending(scan.run, locations, rule_numbers.setdefault(_ENDING_RULE, len(rule_numbers))))

    rules = [Sarif(id=rule, name=rule, short_description=_plain_text(rule)) for rule in rule_numbers]
    run = Sarif(
        tool=Sarif(driver=Sarif(name="otel_diag", version=__version__, rules=rules)),
        invocations=[Sarif(execution_successful=not scan.run.outcome.is_bad)],
        original_uri_base_ids=locations.base_ids(),
        results=results,
    )
    return sarif.log([run])


def _result_of_ending(run: Run, locations: _Locations, rule_number: int) -> Sarif:
    """A run that ended badly has a result, even if nothing in it failed."""
    source = text_in(run.exit, schema.SOURCE)
    return Sarif(
        rule_id=_ENDING_RULE,
        rule_index=rule_number,
        level="error",
        message=_plain_text(f"{program_of(run)} {how_it_ended(run)}"),
        locations=[Sarif(physical_location=locations.of_source(source))] if source else None,
        partial_fingerprints={"otelDiag/v1": _fingerprint(f"{_ENDING_RULE} {program_of(run)} 1")},
        properties=Sarif(ended_run=True),
    )


def _fingerprint(identity: str) -> str:
    return hashlib.sha256(identity.encode()).hexdigest()[:32]


def _identity(rule: str, finding: Finding) -> str:
    """Names a finding without what moves when the model is edited elsewhere: node ids, line numbers and messages."""
    node = finding.span.node
    if node is None:
        return f"{rule} {finding.span.name}"
    return f"{rule} {node.get(schema.NODE_OP)} {stable_name(node)}"


def _plain_text(message: str) -> Sarif:
    # SARIF reads `[text](target)` as a link even in a plain message.
    if "](" in message:
        message = message.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return Sarif(text=message)


def _message(rule: str, finding: Finding) -> Sarif:
    message = finding.message or rule
    # A viewer shows the message alone, so it names the type of an exception whose rule is no more than that.
    if finding.span.get(schema.ENDING) and not finding.death:
        message = f"{finding.error_type}: {finding.message}".removesuffix(": ")
    if finding.span.get(schema.ENDING) or finding.ended_process:
        message = "\n".join([message, *(cause.message for cause in related_exceptions(finding))])
    if finding.death and finding.death.threads and (native := telling_frames(finding.death.threads[0].native)):
        message += f", in {native_text(native[0], is_short=True)}"
    place = node.label if (node := finding.node) else finding.test
    return _plain_text(f"{place}: {message}" if place else message)


def _location(locations: _Locations, finding: Finding) -> Sarif:
    node = finding.node
    logical = [Sarif(name=node.label, fully_qualified_name=node.module, kind="object")] if node else None
    return Sarif(physical_location=locations.of_finding(finding), logical_locations=logical)


def _code_flows(locations: _Locations, steps: list[EventData]) -> list[Sarif] | None:
    flow = []
    for step in steps:
        place = Sarif(physical_location=locations.of_function(step.attributes), message=_plain_text(step.name))
        state = {
            key.rpartition(".")[2]: text(value)
            for key, value in step.own.items()
            if key.startswith((schema.ARGUMENT_PREFIX, schema.RETURN))
        }
        flow.append(Sarif(location=place, state=state))
    return [Sarif(thread_flows=[Sarif(locations=flow)])] if flow else None
