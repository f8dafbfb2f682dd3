"""Pairs the spans of two runs by structure and name. Node ids play no part: one insertion shifts them all."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from .. import _schema as schema
from .._journal.spans import SpanData
from .run import Run, is_command, is_node, stable_name

_MOST_COMPARISONS = 10_000_000


def _keys(run: Run) -> dict[bytes, Hashable]:
    keys: dict[bytes, Hashable] = {}
    holds: dict[bytes, Hashable] = {}
    for span in reversed(run.spans):
        own = span.start.span
        if is_node(span):
            stable_id = span.start.node if isinstance(span.start.node, str) else None
            keys[own] = holds[own] = ("node", str(span.get(schema.NODE_OP)), str(stable_name(span) or stable_id))
            continue
        # A call around one node is known by that node.
        inside = [holds[each.start.span] for each in run.children(span) if each.start.span in holds]
        keys[own] = (span.name, inside[0] if len(inside) == 1 else None)
        if inside:
            holds[own] = inside[0] if len(inside) == 1 else span.name
    return keys


def _top(run: Run) -> list[SpanData]:
    return [span for root in run.roots for span in (run.children(root) if is_command(root) else [root])]


def match(before: Run, after: Run) -> dict[bytes, SpanData]:
    """For each span of `after` that has one, its counterpart in `before`."""
    old_keys, new_keys = _keys(before), _keys(after)
    pairs: dict[bytes, SpanData] = {}
    pending = [(_top(before), _top(after))]
    while pending:
        old, new = pending.pop()
        found = align([old_keys[each.start.span] for each in old], [new_keys[each.start.span] for each in new])
        # A stage is still the same stage when the one node in it is another.
        old_left = [at for at in sorted(set(range(len(old))) - set(found.values())) if not is_node(old[at])]
        new_left = [at for at in range(len(new)) if at not in found and not is_node(new[at])]
        by_name = align([old[at].name for at in old_left], [new[at].name for at in new_left])
        found |= {new_left[new_at]: old_left[old_at] for new_at, old_at in by_name.items()}
        for new_at, old_at in found.items():
            pairs[new[new_at].start.span] = old[old_at]
            if (old_below := before.children(old[old_at])) and (new_below := after.children(new[new_at])):
                pending.append((old_below, new_below))
    return pairs


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    """Maps positions in `new` to positions in `old` that hold the same key."""
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[-1 - at] != new[-1 - at]), shorter - head)
    found = {at: at for at in range(head)} | {len(new) - 1 - at: len(old) - 1 - at for at in range(tail)}
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if not old or not new:
        return found
    middle = _common_runs(old, new)
    free: dict[Hashable, deque[int]] = {}
    for at in sorted(set(range(len(old))) - set(middle.values())):
        free.setdefault(old[at], deque()).append(at)
    for at, key in enumerate(new):
        if at not in middle and free.get(key):
            middle[at] = free[key].popleft()
    return found | {head + new_at: head + old_at for new_at, old_at in middle.items()}


def _common_runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    """Where keys repeat, only their neighbours tell them apart. Longest runs first, as far as a fixed effort goes."""
    counts = Counter(old)
    effort_until = list(accumulate((1 + counts[key] for key in new), initial=0))
    if effort_until[-1] <= 2 * len(new):
        return {}
    matcher, effort_left = SequenceMatcher(None, new, old, autojunk=False), _MOST_COMPARISONS
    found: dict[int, int] = {}
    pending = deque([(0, len(old), 0, len(new))])
    while pending:
        old_from, old_to, new_from, new_to = pending.popleft()
        effort = effort_until[new_to] - effort_until[new_from]
        if old_from == old_to or not 0 < effort <= effort_left:
            continue
        effort_left -= effort
        new_at, old_at, size = matcher.find_longest_match(new_from, new_to, old_from, old_to)
        if size:
            found |= {new_at + step: old_at + step for step in range(size)}
            pending += (old_from, old_at, new_from, new_at), (old_at + size, old_to, new_at + size, new_to)
    return found
