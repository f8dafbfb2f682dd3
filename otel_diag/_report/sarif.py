"""A run's failures and warnings as SARIF 2.1.0."""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_right
from collections import Counter
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from .. import _schema as schema
from .._journal.spans import EventData, SpanData
from .._values import sarif
from .._values.sarif import Sarif, text
from .._version import __version__
from . import findings
from .findings import Finding
from .run import Run, describe_node, node_label, stable_name

_ROOT = "SRCROOT"
_MOST_STEPS = 100


def report(run: Run) -> Sarif:
    found = findings.failures(run) + findings.warnings(run) + findings.unfinished(run)
    steps_of = cache(_Steps)
    rules: dict[str, int] = {}
    repeats: Counter[str] = Counter()
    results = []
    for finding in found:
        rule = finding.kind or "warning"
        identity = _identity(rule, finding)
        repeats[identity] += 1
        fingerprint = hashlib.sha256(f"{identity} {repeats[identity]}".encode()).hexdigest()[:32]
        flow = _flow(run, steps_of(finding.span).until(finding.time))
        results.append(_result(run, finding, flow, rule, rules.setdefault(rule, len(rules)), fingerprint))
    described = [Sarif(id=rule, name=rule, short_description=text(_literal(rule))) for rule in rules]
    root = _repository(run.top.cwd)
    return sarif.log(
        [
            Sarif(
                tool=Sarif(driver=Sarif(name="otel_diag", version=__version__, rules=described)),
                invocations=[Sarif(execution_successful=not run.ended_badly)],
                original_uri_base_ids={_ROOT: Sarif(uri=Path(root).as_uri().rstrip("/") + "/")}
                if os.path.isabs(root)
                else None,
                results=results,
            )
        ]
    )


def _identity(rule: str, finding: Finding) -> str:
    """Leaves out what moves when the model is edited elsewhere: node ids, line numbers and messages."""
    node = finding.node
    if node is None:
        return f"{rule} {finding.span.name}"
    return f"{rule} {node.get('diag.node.op')} {stable_name(node)}"


def _literal(message: str) -> str:
    """SARIF reads `[text](target)` in a plain message as a link."""
    return message.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]") if "](" in message else message


@lru_cache(maxsize=64)
def _repository(folder: str) -> str:
    start = Path(folder)
    return str(next((each for each in (start, *start.parents) if os.path.exists(each / ".git")), start))


def _place(run: Run, file: Any, line: Any) -> Sarif | None:
    if not isinstance(file, str) or not file:
        return None
    root, path = _repository(run.top.cwd), os.path.normpath(os.path.join(run.top.cwd, file))
    if os.path.isabs(root) and Path(path).is_relative_to(root):
        artifact = Sarif(uri=sarif.uri(os.path.relpath(path, root)), uri_base_id=_ROOT)
    else:
        artifact = Sarif(uri=Path(path).as_uri() if os.path.isabs(path) else sarif.uri(path))
    return Sarif(artifact_location=artifact, region=Sarif(start_line=line) if type(line) is int and line > 0 else None)


def _code_place(run: Run, attributes: dict[str, Any]) -> Sarif | None:
    return _place(run, attributes.get(schema.FILE_PATH), attributes.get(schema.LINE_NUMBER))


def _best_place(run: Run, finding: Finding) -> Sarif | None:
    """The model's line, else where it was raised, else the nearest traced function."""
    source = str(finding.source or finding.raised_at or "")
    file, _, line = source.rpartition(":")
    if source:
        return _place(run, file, int(line)) if line.isdecimal() else _place(run, source, None)
    places = (_code_place(run, span.site.attributes) for span in (finding.span, *run.ancestors(finding.span)))
    return next(filter(None, places), None)


class _Steps:
    def __init__(self, span: SpanData) -> None:
        self._steps = sorted((event for event in span.events if event.site), key=lambda event: event.time)
        self._running = span.running_steps[-_MOST_STEPS:]

    def until(self, time: int) -> list[EventData]:
        """The last ones begun by then, and those that never ended."""
        end = bisect_right(self._steps, time, key=lambda event: event.time)
        later = [event for event in self._running if event.time > time]
        return (self._steps[max(end - _MOST_STEPS, 0) : end] + later)[-_MOST_STEPS:]


def _flow(run: Run, steps: list[EventData]) -> list[Sarif] | None:
    locations = [
        Sarif(
            location=Sarif(physical_location=_code_place(run, step.attributes), message=text(_literal(step.name))),
            state={
                key.rpartition(".")[2]: text(value)
                for key, value in step.own.items()
                if key.startswith((schema.ARGUMENT_PREFIX, schema.RETURN))
            },
        )
        for step in steps
    ]
    return [Sarif(thread_flows=[Sarif(locations=locations)])] if locations else None


def _result(
    run: Run, finding: Finding, flow: list[Sarif] | None, rule: str, rule_index: int, fingerprint: str
) -> Sarif:
    node = describe_node(finding.node)
    message = finding.message or rule
    logical = node and [
        Sarif(name=node_label(node), fully_qualified_name=node["module"] and str(node["module"]), kind="object")
    ]
    return Sarif(
        rule_id=rule,
        rule_index=rule_index,
        level=finding.level,
        message=text(_literal(f"{node_label(node)}: {message}" if node else message)),
        locations=[Sarif(physical_location=_best_place(run, finding), logical_locations=logical)],
        code_flows=flow,
        partial_fingerprints={"otelDiag/v1": fingerprint},
        properties=Sarif(
            trace_id=finding.span.start.trace.hex(), span_id=finding.span.start.span.hex(), ended_run=finding.ended_run
        ),
    )
