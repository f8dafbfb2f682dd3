"""A run's conversions, each with its name and its outcome."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from ... import _schema as schema
from ..._codec import Struct
from ..._journal import records
from ..._journal.folders import streams_of
from ..._journal.spans import SpanData
from ..._values.conversion_names import numbered, prefixed
from ..reading import old_journals
from ..reading.catalog import Choice
from ..reading.lookup import look_up, records_mentioning
from ..reading.scanned_span import ScannedSpan
from .findings import Finding

RUNNING = "running"  # The outcome of a conversion that a live process is still working on.


class Conversion(Struct):
    """A conversion, as the JSON of every report gives it."""

    name: str
    model: str  # Its name without the prefix of `run --name`, and without a number.
    outcome: str
    span_id: str
    later_span_ids: list[str] = []  # The spans that continued it, each a further call of a tool.
    file: str | None = None  # The path of the file after which it is named.
    verdict: str | None = None  # The worst among its artifacts. It is None if it was not to be verified.

    @property
    def span_ids(self) -> list[str]:
        return [self.span_id, *self.later_span_ids]

    @property
    def is_bad(self) -> bool:
        return self.outcome not in (schema.OUTCOME_OK, RUNNING)


class ConversionPair(NamedTuple):
    """One conversion in two runs. It is None in a run that lacks it."""

    before: Conversion | None
    after: Conversion | None


def pair_conversions(before: list[Conversion], after: list[Conversion]) -> list[ConversionPair]:
    """Pairs by name, then by the name without its prefix, and the rest in order if both runs have equally many."""
    olds = {each.span_id: each for each in before}
    news = {each.span_id: each for each in after}
    old_of: dict[str, Conversion] = {}
    for key in (attrgetter("name"), attrgetter("model")):
        candidates: dict[str, list[Conversion]] = {}
        for old in reversed(olds.values()):
            candidates.setdefault(key(old), []).append(old)
        for new in list(news.values()):
            if same := candidates.get(key(new)):
                old_of[new.span_id] = olds.pop(same.pop().span_id)
                del news[new.span_id]
    if len(olds) == len(news):
        old_of |= zip(news, olds.values(), strict=True)
        olds = {}
    pairs = [ConversionPair(old_of.get(new.span_id), new) for new in after]
    return pairs + [ConversionPair(old, None) for old in olds.values()]


def model_of(span: SpanData) -> str | None:
    """The model's name, if this span is a conversion's."""
    if span.extra and schema.CONVERSION_MODEL in span.extra:
        return str(span.extra[schema.CONVERSION_MODEL])
    return old_journals.converted_model(span) if span.process.version == old_journals.FIRST_RELEASE else None


class ConversionCollector:
    """Takes a run's spans as they are read. It keeps only a few facts of a conversion that went well."""

    def __init__(self) -> None:
        self.run_name: str | None = None
        self._found: dict[bytes, tuple[int, Conversion]] = {}  # By span id, with the time of its start.
        self._by_first_span: dict[str, Conversion] = {}
        self._bad_spans: list[ScannedSpan] = []

    def take(self, span: ScannedSpan) -> None:
        if span.extra and schema.RUN_NAME in span.extra:
            self.run_name = str(span.extra[schema.RUN_NAME])
        model = model_of(span)
        if model is None or (span.parent and any(model_of(each) is not None for each in span.parent.outwards())):
            return
        conversion = Conversion(model, model, _recorded_outcome(span), span.start.span.hex())
        # Before 0.3.0, only an export recorded its file.
        if file := span.get(schema.CONVERSION_PATH) or span.get(f"{schema.KEYWORD_PREFIX}output_path"):
            conversion.file = os.path.normpath(os.path.join(span.process.cwd, str(file)))
        if first := self._first_part_of(span):
            first.later_span_ids.append(conversion.span_id)
            if not first.is_bad:
                first.outcome = conversion.outcome
            conversion = first
        self._by_first_span[conversion.span_id] = conversion
        self._found[span.start.span] = span.start.time, conversion
        if conversion.is_bad:
            self._bad_spans.append(span)

    def _first_part_of(self, span: ScannedSpan) -> Conversion | None:
        first_id = (span.extra or {}).get(schema.CONVERSION_CONTINUES)
        return self._by_first_span.get(str(first_id))

    def finish(self, problems: list[Finding], other_findings: list[Finding]) -> list[Conversion]:
        """Names the conversions, in the order of their starts, and tells each finding which one it is in."""
        for span in self._bad_spans:
            if span.is_in_passing_test:
                _, dropped = self._found.pop(span.start.span)
                self._by_first_span.pop(dropped.span_id, None)
        first_spans = (self._found[bytes.fromhex(span_id)] for span_id in self._by_first_span)
        conversions = [conversion for _, conversion in sorted(first_spans, key=lambda each: each[0])]
        counts: Counter[str] = Counter()
        models = {conversion.model for conversion in conversions}
        for conversion in conversions:
            counts[conversion.model] += 1
            # Another model may itself be called `net no. 2`.
            while counts[conversion.model] > 1 and numbered(conversion.model, counts[conversion.model]) in models:
                counts[conversion.model] += 1
            conversion.name = prefixed(self.run_name, numbered(conversion.model, counts[conversion.model]))
        if self.run_name and len(conversions) == 1:
            conversions[0].name = self.run_name

        for finding in other_findings:
            self._place(finding)
        for around in map(self._place, problems):
            # A conversion's own process does not learn of a failure that stayed in a worker.
            if around is not None and around.outcome == schema.OUTCOME_OK:
                around.outcome = schema.OUTCOME_FAILED
        return conversions

    def _place(self, finding: Finding) -> Conversion | None:
        for span in finding.span.outwards():
            if span.start.span in self._found:
                _, around = self._found[span.start.span]
                finding.conversion = around.name
                finding.model = around.model
                return around
        return None


def _recorded_outcome(span: SpanData) -> str:
    if span.end is None:
        return RUNNING
    if recorded := span.get(schema.OUTCOME):
        return str(recorded)
    if span.unfinished:
        return schema.OUTCOME_CRASHED
    return schema.OUTCOME_FAILED if span.status == records.ERROR else schema.OUTCOME_OK


def recorded_conversions(choice: Choice) -> list[Conversion]:
    """The conversions as their own processes saw them. This decodes only the parts of a large run that have any."""
    collector = ConversionCollector()
    for span in look_up(choice, set(_named_spans(choice)), ScannedSpan).values():
        collector.take(span)
    return collector.finish([], [])


def _named_spans(choice: Choice) -> Iterator[bytes]:
    keys = set(schema.NAMING_KEYS)
    for stream in streams_of(choice.path):
        for record in records_mentioning({key.encode() for key in keys}, stream):
            if type(record) is records.Set and not keys.isdisjoint(record.attributes):
                yield record.span
