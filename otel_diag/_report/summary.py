"""The JSON form of a run's summary, from which the others are drawn."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from .. import _schema as schema
from .._journal.records import SAMPLED
from .._settings.local_jaeger import trace_link
from . import findings
from .findings import Finding
from .run import Run, describe_node, is_command, is_node

_CHAIN = 6


def summarise(run: Run, jaeger: str | None) -> dict[str, Any]:
    failures = findings.failures(run)
    first, unfinished = findings.foremost(failures), findings.innermost_open(run)
    problem = findings.first_problem(run, first)
    target = problem or next(iter(run.roots), None)
    link = None
    if jaeger and run.sent_to and target and target.start.flags & SAMPLED:
        link = trace_link(jaeger, target.start.trace, problem.start.span if problem else None)
    return {
        "run": run.describe(),
        "failed": run.ended_badly or bool(failures or run.trimmed_failures) or any(s.unfinished for s in unfinished),
        "trimmed_failures": run.trimmed_failures,
        "failures": _grouped(
            failures, lambda each: (each.kind, each.node and each.node.get(schema.NODE_OP), each.ended_run)
        ),
        "first_failure": _explain(run, first) if first else None,
        "warnings": _grouped(findings.warnings(run), lambda each: (each.kind, each.logged_as, _pattern(each.message))),
        "unfinished": findings.describe_open(run, unfinished),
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
                "level": first.level if first.level == "error" else first.logged_as,
                "op": first.node and first.node.get(schema.NODE_OP),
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
            if key.startswith(schema.PATH_PREFIX) and isinstance(value, list):
                paths.setdefault(key.removeprefix(schema.PATH_PREFIX), value)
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


def _slowest(run: Run) -> list[dict[str, Any]]:
    """A node's time includes its calls, but not the nodes of its subgraphs. Without nodes, spans stand in."""
    own = {span.start.span: run.seconds(span) for span in run.spans if is_node(span)}
    for node in (run.by_id[each] for each in own):
        if (parent := run.parent(node)) and (outer := run.node_of(parent)):
            own[outer.start.span] -= run.seconds(node)
    timed = ((str(run.by_id[each].get(schema.NODE_OP) or "node"), amount) for each, amount in own.items())
    totals = _totals(
        timed if own else ((span.name, amount) for span, amount in run.self_times() if not is_command(span))
    )
    return sorted(totals, key=lambda each: -each["seconds"])[:10]
