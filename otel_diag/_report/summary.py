"""One screen about a run. `summarise` gives the JSON form, from which the others are drawn."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from .._journal.records import SAMPLED
from .._journal.spans import SpanData
from .._settings.local_jaeger import trace_link
from . import findings
from .findings import Finding
from .page import Page, counted, first_line, seconds
from .run import Run, describe_node, is_command, is_node, node_label

_CHAIN = 6
_GROUPS, _IDS, _ROWS = 8, 12, 5


def summarise(run: Run, jaeger: str | None) -> dict[str, Any]:
    failures = findings.failures(run)
    first, unfinished = findings.foremost(failures), findings.innermost_open(run)
    problem = findings.first_problem(run, first)
    target = problem or next(iter(run.roots), None)
    link = None
    if jaeger and run.sent and target and target.start.flags & SAMPLED:
        link = trace_link(jaeger, target.start.trace, problem.start.span if problem else None)
    return {
        "run": run.describe(),
        "failed": run.ended_badly or bool(failures) or any(each.unfinished for each in unfinished),
        "failures": _grouped(
            failures, lambda each: (each.kind, each.node and each.node.get("diag.node.op"), each.ended_run)
        ),
        "first_failure": _explain(run, first) if first else None,
        "warnings": _grouped(findings.warnings(run), lambda each: (each.kind, _pattern(each.message))),
        "unfinished": [findings.describe_open(run, span) for span in unfinished],
        "stages": _stages(run),
        "slowest": _slowest(run),
        "notes": [
            {"kind": note.kind, **note.details}
            for note in run.notes
            if note.kind in ("integration", "untraced", "threads")
        ],
        "link": link,
    }


def _pattern(message: str) -> str:
    return re.sub(r"'[^']*'|\d+", "#", message[:200])


def _grouped(found: list[Finding], key: Callable[[Finding], object]) -> list[dict[str, Any]]:
    groups: dict[object, list[Finding]] = {}
    for each in found:
        groups.setdefault(key(each), []).append(each)
    described = []
    for members in groups.values():
        first, nodes = members[0], {id(each.node): each.node for each in members if each.node}
        described.append(
            {
                "kind": first.kind,
                "op": first.node and first.node.get("diag.node.op"),
                "count": len(members),
                "ended_run": first.ended_run,
                "message": first.message,
                "span": first.span.name,
                "source": first.source,
                "nodes": list(map(describe_node, nodes.values())),
            }
        )
    return sorted(described, key=lambda group: not group["ended_run"])


def _explain(run: Run, failure: Finding) -> dict[str, Any]:
    chain: list[dict[str, Any]] = []
    node = failure.node
    while node is not None and len(chain) < _CHAIN and (producers := run.producers(node)):
        # The input with a history of its own is the data; the others are weights.
        name, node = next((each for each in producers if each[1].links), producers[0])
        chain.append({"input": name, "node": describe_node(node), "other_inputs": len(producers) - 1})
    paths: dict[str, Any] = {}
    for span in (failure.span, *run.ancestors(failure.span)):
        for key, value in (span.extra or {}).items():
            if key.startswith("diag.path.") and isinstance(value, list):
                paths.setdefault(key.removeprefix("diag.path."), value)
    return failure.describe() | {"producers": chain, "paths": paths}


def _totals(timed: Iterable[tuple[str, float]]) -> list[dict[str, Any]]:
    times: dict[str, float] = {}
    counts: Counter[str] = Counter()
    for name, amount in timed:
        times[name] = times.get(name, 0.0) + amount
        counts[name] += 1
    return [{"name": name, "count": counts[name], "seconds": max(amount, 0.0)} for name, amount in times.items()]


def _stages(run: Run) -> list[dict[str, Any]]:
    """The first level of the tree at which the work divides."""
    level = run.roots
    while len(level) == 1 and (below := run.children(level[0])) and not is_node(below[0]):
        level = below
    return _totals((span.name, run.seconds(span)) for span in level if not is_command(span) and not is_node(span))


def self_times(run: Run) -> Iterable[tuple[SpanData, float]]:
    for span in run.spans:
        own = run.seconds(span)
        for child in run.children(span):
            own -= run.seconds(child)
        yield span, max(own, 0.0)


def _slowest(run: Run) -> list[dict[str, Any]]:
    """A node's time includes its calls, but not the nodes of its subgraphs. Without nodes, spans stand in."""
    own = {span.start.span: run.seconds(span) for span in run.spans if is_node(span)}
    for node in (run.by_id[each] for each in own):
        if (parent := run.parent(node)) and (outer := run.node_of(parent)):
            own[outer.start.span] -= run.seconds(node)
    timed = ((str(run.by_id[each].get("diag.node.op") or "node"), amount) for each, amount in own.items())
    totals = _totals(
        timed if own else ((span.name, amount) for span, amount in self_times(run) if not is_command(span))
    )
    return sorted(totals, key=lambda each: -each["seconds"])[:10]


def render(summary: dict[str, Any], *, short: bool = False) -> Page:
    page, run = Page(), summary["run"]
    failures = sum(group["count"] for group in summary["failures"])
    warnings = sum(group["count"] for group in summary["warnings"])
    page.line("Run", f"{run['id']}  {run['command']}", style="title")
    totals = [
        counted(failures, "failure"),
        counted(warnings, "warning"),
        counted(run["nodes"], "node"),
        counted(run["spans"], "span"),
    ]
    style = "bad" if summary["failed"] else "good"
    page.line("Outcome:", f"{run['outcome']}, {', '.join(totals)}, {seconds(run['seconds'])}", style=style)
    _render_unfinished(page, summary["unfinished"])
    _render_groups(page, "Failures", summary["failures"], "bad")
    if summary["first_failure"]:
        _render_first(page, summary["first_failure"], short)
    if not short:
        _render_groups(page, "Warnings", summary["warnings"], "warn")
        _render_times(page, summary)
    _render_notes(page, [note for note in summary["notes"] if not short or note["kind"] == "threads"])
    if summary["link"]:
        page.link("Jaeger:", summary["link"])
    return page


def _nearby(source: object) -> str:
    """A path, relative to here if it lies below."""
    return str(source).removeprefix(os.getcwd() + os.sep)


def _render_groups(page: Page, title: str, groups: list[dict[str, Any]], style: str) -> None:
    if groups:
        page.heading(title)
    for number, group in enumerate(groups):
        nodes = group["nodes"]
        ids = ", ".join(str(node["id"]) for node in nodes[:_IDS]) + (
            f" and {len(nodes) - _IDS:,} more" if nodes[_IDS:] else ""
        )
        place = f"node{'s' * (len(nodes) > 1)} {ids}" if nodes else f"in {group['span']}"
        if style == "warn":
            if number < _GROUPS:
                page.line(f"{group['count']} x", f"{first_line(group['message'])}  ({place})", style=style, depth=1)
            continue
        fate = "ended the run" if group["ended_run"] else "caught"
        name = " ".join(filter(None, (group["kind"], group["op"])))
        page.line(f"{group['count']} x", f"{name}  {place}  ({fate})", style=style, depth=1)
        if number < _GROUPS:  # The list of what failed stays whole; only the details are rationed.
            page.line("", first_line(group["message"]), depth=3)
            places = dict.fromkeys((node["module"], node["source"]) for node in nodes) or {
                (None, group["source"]): None
            }
            for module, source in [each for each in places if any(each)][:3]:
                page.line(
                    "in" if module else "at", " at ".join(filter(None, (module, source and _nearby(source)))), depth=3
                )
    if style == "warn" and groups[_GROUPS:]:
        page.line(f"and {len(groups) - _GROUPS} more kinds; --json lists all", style="dim", depth=1)


def _render_first(page: Page, first: dict[str, Any], short: bool) -> None:
    page.heading("What ended the run" if first["ended_run"] else "First failure")
    node = first["node"] and node_label(first["node"])
    inside = None if node and first["span"].startswith(("node ", "node_")) else first["span"]
    page.line("", ", in ".join(filter(None, (node, inside))), depth=1)
    if first["raised_at"]:
        page.line("raised at", _nearby(first["raised_at"]), depth=2)
    for name, paths in first["paths"].items():
        page.line("argument", f"{name} is {' and '.join(map(str, paths[:3]))}", depth=2)
    for index, each in enumerate(first["producers"][: 2 if short else _CHAIN]):
        module = f" in {each['node']['module']}" if each["node"]["module"] else ""
        page.line(
            "fed by" if index == 0 else "after", f"{node_label(each['node'])}{module}, through {each['input']}", depth=2
        )


def _render_unfinished(page: Page, unfinished: list[dict[str, Any]]) -> None:
    if unfinished:
        page.heading("Still open" if all(each["state"] == "open" for each in unfinished) else "Unfinished")
    for each in unfinished[:_GROUPS]:
        node = each["node"]
        fate = (
            f"open for {seconds(each['seconds'])}"
            if each["state"] == "open"
            else f"cut short by {each['signal'] or 'its end'}"
        )
        page.line(
            "", f"{node_label(node) if node else each['span']}  (process {each['pid']}, {fate})", style="bad", depth=1
        )
        if node and (node["module"] or node["source"]):
            page.line(
                "in", " at ".join(filter(None, (node["module"], node["source"] and _nearby(node["source"])))), depth=3
            )
        for part in ("call", "step"):
            if found := each[part]:
                page.line(part, f"{found['name']}  {_nearby(found['location'] or '')}".rstrip(), depth=3)
    if unfinished[_GROUPS:]:
        page.line(f"and {len(unfinished) - _GROUPS:,} more; --json lists all", style="dim", depth=1)


def _render_times(page: Page, summary: dict[str, Any]) -> None:
    longest = sorted(summary["stages"], key=lambda each: -each["seconds"])[:_GROUPS]
    stages = [each for each in summary["stages"] if any(each is kept for kept in longest)]
    slowest = "op" if summary["run"]["nodes"] else "span"
    for title, header, rows in (
        ("Time by stage", ("time", "count", "stage"), stages),
        (f"Slowest {slowest}s", ("self time", "count", slowest), summary["slowest"][:_ROWS]),
    ):
        if rows:
            page.heading(title)
            page.table(header, [(seconds(each["seconds"]), each["count"], each["name"]) for each in rows])


def _render_notes(page: Page, notes: list[dict[str, Any]]) -> None:
    for kind, title in (
        ("threads", "Threads at the timeout"),
        ("untraced", "Not traced"),
        ("integration", "Integrations skipped"),
    ):
        texts = dict.fromkeys(str(note.get("text", "")) for note in notes if note["kind"] == kind)
        if texts:
            page.heading(title)
        for line in "\n".join(texts).splitlines():
            page.line("", line, depth=1)
