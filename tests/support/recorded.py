"""A run with all its spans in memory, for tests to look at."""

from otel_diag._report.analysis.index import NO_SPAN, Index
from otel_diag._report.reading.catalog import Choice


class RecordedRun:
    def __init__(self, path):
        self._index = index = Index(Choice(str(path)))
        self._loaded = [index.load(number) for number in range(len(index))]
        self.path = str(path)
        self.id = index.run.id
        self.top = index.run.top
        self.notes = index.run.notes
        self.warnings = index.run.journal_warnings
        self.spans = [self._loaded[number] for number in index.in_tree_order]
        self.roots = [self._loaded[number] for number in index.roots]

    def parent(self, span):
        number = self._index.parents[self._index.numbers[span.start.span]]
        return None if number == NO_SPAN else self._loaded[number]

    def children(self, span):
        return [self._loaded[number] for number in self._index.children(self._index.numbers[span.start.span])]

    def descendants(self, span):
        for child in self.children(span):
            yield child
            yield from self.descendants(child)
