"""Pairs the spans of two runs by structure and name. Node ids play no part, since one insertion shifts them all."""

from __future__ import annotations

from array import array
from collections.abc import Sequence

from ... import _schema as schema
from ..._journal.spans import SpanData
from ..analysis.conversions import ConversionPair
from ..analysis.index import NO_SPAN, Index
from ..reading.span_facts import stable_name
from .alignment import align

# A span that has no node in it, or a call that has several, is not known by a node.
_NO_NODE = 0


class Matching:
    """Which span of one run is which of the other. A span without a counterpart has `NO_SPAN`."""

    def __init__(self, before: Index, after: Index, conversions: list[ConversionPair]) -> None:
        self._before = before
        self._after = after
        self.old_of = array("i", [NO_SPAN]) * len(after)
        self.new_of = array("i", [NO_SPAN]) * len(before)
        self._old_keys = _keys(before)
        self._new_keys = _keys(after)

        # A conversion is paired by its name alone, wherever it lies. With none on one side, it is like any other span.
        self._old_conversions: set[int] = set()
        self._new_conversions: set[int] = set()
        if any(pair.before for pair in conversions) and any(pair.after for pair in conversions):
            for pair in conversions:
                self._pair_conversions(pair)

        self._pair_siblings(_outermost(before), _outermost(after))
        # A parent comes before its children in this order, so it has been paired by then.
        for new in after.in_tree_order:
            if (old := self.old_of[new]) != NO_SPAN and (new_children := array("i", after.children(new))):
                self._pair_siblings(array("i", before.children(old)), new_children)

    def _pair_conversions(self, pair: ConversionPair) -> None:
        olds = list(map(self._before.number_of, pair.before.span_ids)) if pair.before else []
        news = list(map(self._after.number_of, pair.after.span_ids)) if pair.after else []
        self._old_conversions.update(olds)
        self._new_conversions.update(news)
        if not olds or not news or NO_SPAN in (*olds, *news):
            return
        if len(olds) == len(news) == 1:
            self._pair_only_parts(olds[0], news[0])
            return
        by_name = align([self._before.names[old] for old in olds], [self._after.names[new] for new in news])
        for new_at, old_at in by_name.items():
            self._pair(olds[old_at], news[new_at])

    def _pair_only_parts(self, old: int, new: int) -> None:
        # One side may have gained a span around its work that only gives it a name.
        if self._before.names[old] != self._after.names[new]:
            old, new = (
                _inner(self._before, old, self._after.names[new]),
                _inner(self._after, new, self._before.names[old]),
            )
        self._pair(old, new)

    def _pair_siblings(self, olds: Sequence[int], news: Sequence[int]) -> None:
        if self._old_conversions:
            olds = array("i", (old for old in olds if old not in self._old_conversions))
            news = array("i", (new for new in news if new not in self._new_conversions))
        old_keys = [self._old_keys[old] for old in olds]
        new_keys = [self._new_keys[new] for new in news]
        if old_keys == new_keys:
            for old, new in zip(olds, news, strict=True):
                self._pair(old, new)
            return
        for new_at, old_at in align(old_keys, new_keys).items():
            self._pair(olds[old_at], news[new_at])

        # A stage is still the same stage when the one node in it is another.
        olds = [old for old in olds if self.new_of[old] == NO_SPAN and not self._before.is_node(old)]
        news = [new for new in news if self.old_of[new] == NO_SPAN and not self._after.is_node(new)]
        by_name = align([self._before.names[old] for old in olds], [self._after.names[new] for new in news])
        for new_at, old_at in by_name.items():
            self._pair(olds[old_at], news[new_at])

    def _pair(self, old: int, new: int) -> None:
        self.old_of[new] = old
        self.new_of[old] = new


def _inner(index: Index, span: int, name: str) -> int:
    """The span's child with this name, or else the span itself."""
    return next((child for child in index.children(span) if index.names[child] == name), span)


def _outermost(index: Index) -> list[int]:
    """The roots, as they would be without `otel-diag run`."""
    return [span for root in index.roots for span in (index.children(root) if index.is_command(root) else [root])]


def _keys(index: Index) -> array[int]:
    """For each span, a hash of what it is known by. Its counterpart in another run has the same."""
    keys = array("q", [0]) * len(index)
    # For a span with nodes in it, this is what its parent is known by if it has no other such child.
    contents = array("q", [_NO_NODE]) * len(index)
    for number in reversed(index.in_tree_order):
        if index.is_node(number):
            keys[number] = contents[number] = _node_key(index.load(number))
            continue
        name = index.names[number]
        inside = [contents[child] for child in index.children(number) if contents[child] != _NO_NODE]
        # A call around one node is known by that node.
        only_content = inside[0] if len(inside) == 1 else _NO_NODE
        keys[number] = hash((name, only_content))
        if inside:
            contents[number] = only_content or hash((name,))
    return keys


def _node_key(node: SpanData) -> int:
    # An id that is text is a name, and does not shift as a number does.
    stable_id = node.start.node if isinstance(node.start.node, str) else None
    return hash((schema.KIND_NODE, str(node.get(schema.NODE_OP)), str(stable_name(node) or stable_id)))
