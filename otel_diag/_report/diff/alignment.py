"""Pairs the equal items of two sequences, in nearly linear time."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

_MAX_COMPARISONS = 10_000_000


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    """Maps positions in `new` to positions in `old` that hold the same key."""
    # Most of two runs is usually the same, so the equal ends are paired first.
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[-1 - at] != new[-1 - at]), shorter - head)
    pairs = {at: at for at in range(head)}
    pairs.update((len(new) - 1 - at, len(old) - 1 - at) for at in range(tail))

    old_middle = old[head : len(old) - tail]
    new_middle = new[head : len(new) - tail]
    if old_middle and new_middle:
        middle_pairs = _common_stretches(old_middle, new_middle)
        _pair_the_rest_in_order(old_middle, new_middle, middle_pairs)
        pairs.update((head + new_at, head + old_at) for new_at, old_at in middle_pairs.items())
    return pairs


def _common_stretches(old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    """Pairs the longest equal stretches first, because only their neighbours tell repeated keys apart."""
    # Searching a part of `new` costs one comparison for each key, and one for each place where `old` has that key.
    counts = Counter(old)
    cost_until = list(accumulate((1 + counts[key] for key in new), initial=0))
    has_repeats = cost_until[-1] > 2 * len(new)
    if not has_repeats:
        return {}

    matcher = SequenceMatcher(None, new, old, autojunk=False)
    comparisons_left = _MAX_COMPARISONS
    pairs: dict[int, int] = {}
    pending = deque([(range(len(old)), range(len(new)))])
    while pending:
        old_part, new_part = pending.popleft()
        cost = cost_until[new_part.stop] - cost_until[new_part.start]
        if not old_part or not new_part or cost > comparisons_left:
            continue
        comparisons_left -= cost
        new_at, old_at, size = matcher.find_longest_match(new_part.start, new_part.stop, old_part.start, old_part.stop)
        if size:
            pairs.update((new_at + step, old_at + step) for step in range(size))
            pending.append((range(old_part.start, old_at), range(new_part.start, new_at)))
            pending.append((range(old_at + size, old_part.stop), range(new_at + size, new_part.stop)))
    return pairs


def _pair_the_rest_in_order(old: Sequence[Hashable], new: Sequence[Hashable], pairs: dict[int, int]) -> None:
    # Each list is kept last first, so that `pop` gives the earliest position.
    unpaired: dict[Hashable, list[int]] = {}
    taken = set(pairs.values())
    for old_at in reversed(range(len(old))):
        if old_at not in taken:
            unpaired.setdefault(old[old_at], []).append(old_at)
    for new_at, key in enumerate(new):
        if new_at not in pairs and unpaired.get(key):
            pairs[new_at] = unpaired[key].pop()
