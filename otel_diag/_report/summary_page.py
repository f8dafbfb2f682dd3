"""A run's summary on one screen."""

from __future__ import annotations

import heapq
import os

from .._values import Attributes
from .page import Page
from .summary import FirstFailure, Group, OpenWork, Summary
from .timings import Total
from .wording import counted, duration, first_line

_MOST_ENTRIES = 8
_MOST_NODE_IDS = 12
_MOST_PLACES = 3
_MOST_SLOWEST = 5
_PRODUCERS_IN_SHORT_FORM = 2
_NOTE_TITLES = {"threads": "Threads at the timeout", "untraced": "Not traced", "integration": "Integrations skipped"}


def render(summary: Summary, *, short: bool = False) -> Page:
    """The `short` form follows a command's own output, and has only what went wrong."""
    page = Page()
    _header(page, summary)
    _unfinished(page, summary.unfinished)
    _failures(page, summary.failures, summary.trimmed_failures)
    if summary.first_failure:
        _first_failure(page, summary.first_failure, short)
    if not short:
        _warnings(page, summary.warnings)
        _times(page, summary)
    _notes(page, [note for note in summary.notes if not short or note["kind"] == "threads"])
    if summary.link:
        page.link("Jaeger:", summary.link)
    return page


def _header(page: Page, summary: Summary) -> None:
    run = summary.run
    facts = [
        run.outcome,
        counted(sum(group.count for group in summary.failures) + summary.trimmed_failures, "failure"),
        counted(sum(group.count for group in summary.warnings), "warning"),
        counted(run.nodes, "node"),
        counted(run.spans, "span"),
        duration(run.seconds),
    ]
    page.line("Run", f"{run.id}  {run.command}", style="title")
    page.line("Outcome:", ", ".join(facts), style="bad" if summary.failed else "good")


def _relative(path: str) -> str:
    """A path, relative to the working folder if it lies below that."""
    return path.removeprefix(os.getcwd() + os.sep)


def _place_in_model(page: Page, module: str | None, source: str | None) -> None:
    if module:
        page.line("in", f"{module} at {_relative(source)}" if source else module, depth=3)
    elif source:
        page.line("at", _relative(source), depth=3)


def _members(group: Group) -> str:
    if not group.nodes:
        return f"in {group.span}"
    noun = "node" if len(group.nodes) == 1 else "nodes"
    ids = ", ".join(str(node.id) for node in group.nodes[:_MOST_NODE_IDS])
    left_out = len(group.nodes) - _MOST_NODE_IDS
    return f"{noun} {ids} and {left_out:,} more" if left_out > 0 else f"{noun} {ids}"


def _failures(page: Page, groups: list[Group], trimmed: int) -> None:
    if groups or trimmed:
        page.heading("Failures")
    for number, group in enumerate(groups):
        fate = "ended the run" if group.ended_run else "caught"
        name = " ".join(filter(None, (group.kind, group.op)))
        page.line(f"{group.count} x", f"{name}  {_members(group)}  ({fate})", style="bad", depth=1)
        # Everything that failed is listed. Only the details are limited to the first groups.
        if number < _MOST_ENTRIES:
            page.line("", first_line(group.message), depth=3)
            places = [(node.module, node.source) for node in group.nodes] or [(None, group.source)]
            known_places = [place for place in dict.fromkeys(places) if any(place)]
            for module, source in known_places[:_MOST_PLACES]:
                _place_in_model(page, module, source)
    if trimmed:
        page.line(f"{trimmed:,} x in spans that were removed to fit OTEL_DIAG_MAX_DISK", style="bad", depth=1)


def _warnings(page: Page, groups: list[Group]) -> None:
    if groups:
        page.heading("Warnings")
    for group in groups[:_MOST_ENTRIES]:
        text = f"{first_line(group.message)}  ({_members(group)})"
        if group.level != "warning":
            text = f"{group.level} {group.kind}".rstrip() + f": {text}"
        page.line(f"{group.count} x", text, style="warn", depth=1)
    page.more(len(groups) - _MOST_ENTRIES, "more kinds")


def _first_failure(page: Page, failure: FirstFailure, short: bool) -> None:
    page.heading("What ended the run" if failure.ended_run else "First failure")
    if failure.node is None:
        page.line("", failure.span, depth=1)
    elif failure.span.startswith(("node ", "node_")):
        page.line("", failure.node.label, depth=1)
    else:
        page.line("", f"{failure.node.label}, in {failure.span}", depth=1)
    if failure.raised_at:
        page.line("raised at", _relative(failure.raised_at), depth=2)
    for argument, paths in failure.paths.items():
        page.line("argument", f"{argument} is {' and '.join(map(str, paths[:_MOST_PLACES]))}", depth=2)
    producers = failure.producers[:_PRODUCERS_IN_SHORT_FORM] if short else failure.producers
    for number, producer in enumerate(producers):
        label = "after" if number else "fed by"
        page.line(label, f"{producer.node.label_with_module}, through {producer.input}", depth=2)


def _unfinished(page: Page, unfinished: list[OpenWork]) -> None:
    if unfinished:
        page.heading("Still open" if all(work.state == "open" for work in unfinished) else "Unfinished")
    for work in unfinished[:_MOST_ENTRIES]:
        title = work.node.label if work.node else work.span
        page.line("", f"{title}  (process {work.pid}, {_fate(work)})", style="bad", depth=1)
        if work.node:
            _place_in_model(page, work.node.module, work.node.source)
        for label, place in (("call", work.call), ("step", work.step)):
            if place:
                page.line(label, f"{place.name}  {_relative(place.location or '')}".rstrip(), depth=3)
    page.more(len(unfinished) - _MOST_ENTRIES)


def _fate(work: OpenWork) -> str:
    if work.state == "open":
        return f"open for {duration(work.seconds)}"
    return f"cut short by {work.signal}" if work.signal else "which died or exited here"


def _times(page: Page, summary: Summary) -> None:
    longest = {stage.name for stage in heapq.nlargest(_MOST_ENTRIES, summary.stages, key=lambda stage: stage.seconds)}
    stages = [stage for stage in summary.stages if stage.name in longest]
    _time_table(page, "Time by stage", ("time", "count", "stage"), stages)
    unit = "op" if summary.run.nodes else "span"
    _time_table(page, f"Slowest {unit}s", ("self time", "count", unit), summary.slowest[:_MOST_SLOWEST])


def _time_table(page: Page, title: str, header: tuple[str, ...], totals: list[Total]) -> None:
    if totals:
        page.heading(title)
        page.table(header, [(duration(total.seconds), total.count, total.name) for total in totals])


def _notes(page: Page, notes: list[Attributes]) -> None:
    for kind, title in _NOTE_TITLES.items():
        texts = dict.fromkeys(str(note.get("text", "")) for note in notes if note["kind"] == kind)
        if texts:
            page.heading(title)
        for line in "\n".join(texts).splitlines():
            page.line("", line, depth=1)
