"""Finds a smallest set of items for which a predicate holds. It knows nothing of graphs or converters."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence

Items = Sequence[int]


class Shrinker:
    """Asks `holds` about each set at most once. If `holds` raises, `smallest` is the best result so far."""

    def __init__(self, items: Items, holds: Callable[[Items], bool], max_size: int | None = None) -> None:
        """The predicate must be known to hold for all of `items`, which are in ascending order.

        Shrinking gives up, with a larger set, once it is clear that more than `max_size` items are needed.
        """
        self._max_size = max_size or len(items)
        self.smallest = items
        self._holds = holds
        self._answers = {tuple(items): True}

    def holds(self, items: Items) -> bool:
        key = tuple(sorted(items))
        if key not in self._answers:
            self._answers[key] = bool(key) and self._holds(key)
            if self._answers[key] and len(key) < len(self.smallest):
                self.smallest = key
        return self._answers[key]

    def is_refuted(self, items: Items) -> bool:
        return self._answers.get(tuple(sorted(items))) is False

    def shrink(self, items: Items, nearest_first: Callable[[int, Items], Items] | None = None) -> Items:
        """A subset from which no item can be dropped. The item that completes it comes first.

        `nearest_first` orders the items before a given one by how likely they are to be needed along with it.
        """
        # Most often one item is enough. Halving finds that item with sets whose sizes add up to no more than all.
        window = items
        while len(window) > 1:
            first_half = window[: len(window) // 2]
            if self.holds(first_half):
                items = window = first_half
            else:
                window = window[len(window) // 2 :]
        if self.holds(window):
            return window
        if self._max_size == 1:
            return items

        *earlier, last = self._shortest_prefix(items)
        needed = [last]
        others = list(nearest_first(last, earlier) if nearest_first else earlier[::-1])
        while others and not self.holds(needed):
            if len(needed) == self._max_size:
                return sorted([*needed, *others])
            count = self._fewest_to_add(needed, others)
            needed.append(others[count - 1])
            others = others[: count - 1]
        # The predicate need not hold for every superset, so an item may have been taken in vain.
        for item in list(needed):
            if self.holds(rest := [each for each in needed if each != item]):
                needed = rest
        return needed

    def _shortest_prefix(self, items: Items) -> Items:
        return items[: bisect_left(range(len(items)), True, 1, key=lambda length: self.holds(items[:length]))]

    def _fewest_to_add(self, needed: list[int], others: list[int]) -> int:
        """The count is doubled until it is enough, since it is usually small."""
        enough = 1
        while enough < len(others) and not self.holds(needed + others[:enough]):
            enough *= 2
        counts = range(min(enough, len(others)))
        return bisect_left(counts, True, enough // 2 + 1, key=lambda count: self.holds(needed + others[:count]))
