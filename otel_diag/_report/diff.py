"""What changed between two runs. `compare` gives the JSON form, from which the others are drawn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._journal.spans import SpanData
from .._values.tensors import tensors_in
from . import findings
from .matching import match
from .page import Page, first_line, seconds
from .run import Run, describe_node, is_command, is_node, node_in_module, node_label

# Below these, two runs of one program differ by chance on a busy machine.
_SLOWER_BY_FACTOR, _SLOWER_BY_SECONDS, _SLOWER_BY_SHARE = 2.0, 0.25, 0.05
_ROWS = 20
_SECTIONS = {
    "new_failures": ("Newly failing", "bad"),
    "fixed": ("Fixed", "good"),
    "added": ("Nodes added", None),
    "removed": ("Nodes removed", None),
    "tensors": ("Shapes and dtypes changed", "warn"),
    "rewired": ("Fed by other nodes", None),
}


def _entry(run: Run, span: SpanData, **details: Any) -> dict[str, Any]:
    return {"span_id": span.start.span.hex(), "span": span.name, "node": describe_node(run.node_of(span)), **details}


def _problems(run: Run) -> dict[tuple[bytes, str], tuple[SpanData, str]]:
    """By the node, else the span, and the kind of failure."""
    found = {
        ((each.node or each.span).start.span, each.kind): (each.span, each.message)
        for each in (*reversed(findings.failures(run)), *findings.unfinished(run))
    }
    return dict(sorted(found.items(), key=lambda item: item[1][0].start.time))


def compare(before: Run, after: Run) -> dict[str, Any]:
    old_of = match(before, after)
    new_of = {old.start.span: after.by_id[new] for new, old in old_of.items()}
    changes: dict[str, list[dict[str, Any]]] = {name: [] for name in _SECTIONS}
    old_problems, new_problems = _problems(before), _problems(after)
    for (place, kind), (span, message) in new_problems.items():
        if place not in old_of or (old_of[place].start.span, kind) not in old_problems:
            changes["new_failures"].append(_entry(after, span, kind=kind, message=message))
    still_failing = {place for place, _ in new_problems}
    for (place, kind), (_, message) in old_problems.items():
        if place in new_of and new_of[place].start.span not in still_failing:
            changes["fixed"].append(_entry(after, new_of[place], kind=kind, message=message))
    told = set()
    for span in after.spans:
        old = old_of.get(span.start.span)
        if old is None:
            changes["added"] += [_entry(after, span)] if is_node(span) else []
            continue
        for name, was, now in _tensor_changes(old, span):
            if (key := (id(after.node_of(span) or span), name, was, now)) not in told:
                told.add(key)
                changes["tensors"].append(_entry(after, span, name=name, before=was, after=now))
        if span.links or old.links:
            was_fed, now_fed = (
                [node for _, node in run.producers(each)] for run, each in ((before, old), (after, span))
            )
            if [new_of.get(each.start.span) for each in was_fed] != now_fed:
                feeds = {"before": list(map(describe_node, was_fed)), "after": list(map(describe_node, now_fed))}
                changes["rewired"].append(_entry(after, span, **feeds))
    changes["removed"] = [
        _entry(before, span) for span in before.spans if is_node(span) and span.start.span not in new_of
    ]
    worse = after.ended_badly and not before.ended_badly
    return {
        "before": before.describe(),
        "after": after.describe(),
        "worse": worse or bool(changes["new_failures"]),
        "first_divergence": _first_divergence(before, after, changes, new_of),
        **changes,
        "slowdowns": _slowdowns(before, after, old_of),
    }


def _tensor_changes(old: SpanData, new: SpanData) -> Iterator[tuple[str, str, str]]:
    places = [(old.own_attributes, new.own_attributes)]
    places += [(a.own, b.own) for a, b in zip(old.events, new.events, strict=False) if a.site and a.name == b.name]
    for was, now in places:
        for key, value in now.items():
            if isinstance(value, str) and isinstance(earlier := was.get(key), str) and earlier != value:
                for a, b in zip(tensors_in(earlier), tensors_in(value), strict=False):
                    if a[1:] != b[1:]:
                        yield b[0] or key.rpartition(".")[2], f"[{a[1]}]:{a[2]}", f"[{b[1]}]:{b[2]}"


def _first_divergence(
    before: Run, after: Run, changes: dict[str, list[dict[str, Any]]], new_of: dict[bytes, SpanData]
) -> dict[str, Any] | None:
    order = {span.start.span.hex(): float(at) for at, span in enumerate(after.spans)}
    last_shared = -1.0
    removed_at = {}
    for span in before.spans if changes["removed"] else ():  # A removed node lies behind the last shared span.
        if span.start.span in new_of:
            last_shared = order[new_of[span.start.span].start.span.hex()]
        else:
            removed_at[span.start.span.hex()] = last_shared + 0.5
    candidates = [
        ((removed_at if name == "removed" else order)[entry["span_id"]], name, entry)
        for name, entries in changes.items()
        for entry in entries
    ]
    first = min(candidates, key=lambda each: each[0], default=None)
    return first and {"change": first[1], **first[2]}


def _slowdowns(before: Run, after: Run, old_of: dict[bytes, SpanData]) -> list[dict[str, Any]]:
    """Self time of the spans that both runs have, by op or by name: single spans are too noisy to compare."""
    earlier = {span.start.span: amount for span, amount in before.self_times() if not is_command(span)}
    was: Counter[str] = Counter()
    now: Counter[str] = Counter()
    for span, amount in after.self_times():
        if old := old_of.get(span.start.span):
            node = after.node_of(span)
            name = f"node {node.get('diag.node.op') or ''}".rstrip() if node else span.name
            was[name] += earlier[old.start.span]  # type: ignore[assignment]
            now[name] += amount  # type: ignore[assignment]
    noise = _SLOWER_BY_SECONDS + _SLOWER_BY_SHARE * sum(earlier.values())
    slower = [name for name in now if now[name] > max(was[name] * _SLOWER_BY_FACTOR, was[name] + noise)]
    return [
        {"name": name, "before": was[name], "after": now[name]}
        for name in sorted(slower, key=lambda n: was[n] - now[n])
    ]


def _line(change: str, entry: dict[str, Any]) -> str:
    place = node_in_module(entry["node"]) if entry["node"] else entry["span"]
    if change in ("new_failures", "fixed"):
        kind = f"{entry['kind']}: "
        return f"{place}: {kind}{first_line(entry['message']).removeprefix(kind)}"
    if change == "tensors":
        return f"{place}: {entry['name']} {entry['before']} -> {entry['after']}"
    if change == "rewired":
        was, now = (", ".join(map(node_label, entry[side])) or "no node" for side in ("before", "after"))
        return f"{place}: {was} -> {now}"
    return place


def render(diff: dict[str, Any]) -> Page:
    page = Page()
    for side in ("before", "after"):
        run = diff[side]
        page.line(
            f"{side.capitalize()}:".ljust(7), f"{run['id']}  {run['outcome']}, {run['nodes']:,} nodes  {run['command']}"
        )
    if first := diff["first_divergence"]:
        page.heading("First divergence")
        page.line(f"{_SECTIONS[first['change']][0]}:", _line(first["change"], first), depth=1)
    for change, (title, style) in _SECTIONS.items():
        if entries := diff[change]:
            page.heading(f"{title} ({len(entries):,})")
            for entry in entries[:_ROWS]:
                page.line("", _line(change, entry), style=style, depth=1)
            page.more(len(entries) - _ROWS)
    if diff["slowdowns"]:
        page.heading("Slower")
        page.table(
            ("before", "after", "self time of"),
            [(seconds(s["before"]), seconds(s["after"]), s["name"]) for s in diff["slowdowns"]],
        )
    elif not first:
        page.heading(
            "No differences in the spans, but the later run ended badly" if diff["worse"] else "No differences"
        )
    return page
