"""A run's summary on one screen."""

from __future__ import annotations

import os
from typing import Any

from .page import Page, counted, first_line, seconds
from .run import node_in_module, node_label

_GROUPS, _IDS, _ROWS = 8, 12, 5


def render(summary: dict[str, Any], *, short: bool = False) -> Page:
    page, run = Page(), summary["run"]
    failures = sum(group["count"] for group in summary["failures"]) + summary["trimmed_failures"]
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
    _unfinished(page, summary["unfinished"])
    _failures(page, summary["failures"], summary["trimmed_failures"])
    if summary["first_failure"]:
        _first_failure(page, summary["first_failure"], short)
    if not short:
        _warnings(page, summary["warnings"])
        _times(page, summary)
    _notes(page, [note for note in summary["notes"] if not short or note["kind"] == "threads"])
    if summary["link"]:
        page.link("Jaeger:", summary["link"])
    return page


def _nearby(source: object) -> str:
    """A path, relative to here if it lies below."""
    return str(source).removeprefix(os.getcwd() + os.sep)


def _in_model(page: Page, module: str | None, source: str | None) -> None:
    if module or source:
        page.line("in" if module else "at", " at ".join(filter(None, (module, source and _nearby(source)))), depth=3)


def _members(group: dict[str, Any]) -> str:
    nodes = group["nodes"]
    if not nodes:
        return f"in {group['span']}"
    ids = ", ".join(str(node["id"]) for node in nodes[:_IDS])
    more = f" and {len(nodes) - _IDS:,} more" if nodes[_IDS:] else ""
    return f"{'nodes' if nodes[1:] else 'node'} {ids}{more}"


def _failures(page: Page, groups: list[dict[str, Any]], trimmed: int) -> None:
    if groups or trimmed:
        page.heading("Failures")
    for number, group in enumerate(groups):
        fate = "ended the run" if group["ended_run"] else "caught"
        name = " ".join(filter(None, (group["kind"], group["op"])))
        page.line(f"{group['count']} x", f"{name}  {_members(group)}  ({fate})", style="bad", depth=1)
        if number < _GROUPS:  # The list of what failed stays whole; only the details are rationed.
            page.line("", first_line(group["message"]), depth=3)
            places = [(node["module"], node["source"]) for node in group["nodes"]] or [(None, group["source"])]
            for module, source in list(filter(any, dict.fromkeys(places)))[:3]:
                _in_model(page, module, source)
    if trimmed:
        page.line(f"{trimmed:,} x in spans that were removed to fit OTEL_DIAG_MAX_DISK", style="bad", depth=1)


def _warnings(page: Page, groups: list[dict[str, Any]]) -> None:
    if groups:
        page.heading("Warnings")
    for group in groups[:_GROUPS]:
        logged = "" if group["level"] == "warning" else f"{group['level']} {group['kind']}".rstrip() + ": "
        text = f"{logged}{first_line(group['message'])}  ({_members(group)})"
        page.line(f"{group['count']} x", text, style="warn", depth=1)
    page.more(len(groups) - _GROUPS, "more kinds")


def _first_failure(page: Page, first: dict[str, Any], short: bool) -> None:
    page.heading("What ended the run" if first["ended_run"] else "First failure")
    node = first["node"] and node_label(first["node"])
    inside = None if node and first["span"].startswith(("node ", "node_")) else first["span"]
    page.line("", ", in ".join(filter(None, (node, inside))), depth=1)
    if first["raised_at"]:
        page.line("raised at", _nearby(first["raised_at"]), depth=2)
    for name, paths in first["paths"].items():
        page.line("argument", f"{name} is {' and '.join(map(str, paths[:3]))}", depth=2)
    for index, each in enumerate(first["producers"][: 2 if short else None]):
        page.line("after" if index else "fed by", f"{node_in_module(each['node'])}, through {each['input']}", depth=2)


def _unfinished(page: Page, unfinished: list[dict[str, Any]]) -> None:
    if unfinished:
        page.heading("Still open" if all(each["state"] == "open" for each in unfinished) else "Unfinished")
    for each in unfinished[:_GROUPS]:
        node = each["node"]
        if each["state"] == "open":
            fate = f"open for {seconds(each['seconds'])}"
        else:
            fate = f"cut short by {each['signal']}" if each["signal"] else "which died or exited here"
        title = node_label(node) if node else each["span"]
        page.line("", f"{title}  (process {each['pid']}, {fate})", style="bad", depth=1)
        if node:
            _in_model(page, node["module"], node["source"])
        for part in ("call", "step"):
            if found := each[part]:
                page.line(part, f"{found['name']}  {_nearby(found['location'] or '')}".rstrip(), depth=3)
    page.more(len(unfinished) - _GROUPS)


def _times(page: Page, summary: dict[str, Any]) -> None:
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


def _notes(page: Page, notes: list[dict[str, Any]]) -> None:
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
