"""What changed between two runs, as data. This is the JSON of `otel-diag diff`, and the page is drawn from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from ... import _schema as schema
from ..._journal.spans import SpanData
from ..._values import Attributes
from ..._values.tensors import tensors_in
from ..analysis.conversions import ConversionPair, pair_conversions
from ..analysis.index import NO_SPAN, Index
from ..analysis.scan import Scan, scan_run
from ..reading.run import RunDescription
from ..reading.span_facts import RecordedNode
from .matching import Matching

# Below these, two runs of one program differ by chance on a busy machine.
_SLOWER_BY_FACTOR = 2.0
_SLOWER_BY_SECONDS = 0.25
_SLOWER_BY_SHARE = 0.05

# The lists of a `Diff` that hold changes.
SECTIONS = ("new_failures", "fixed", "unverified", "added", "removed", "tensors", "rewired")


class SpanChange(Struct, kw_only=True):
    """A span that differs between the runs. As it is, it stands for a node that was added or removed."""

    change: str | UnsetType = UNSET  # The first divergence says here which list it is from.
    span_id: str
    span: str
    node: RecordedNode | None
    conversion: str | None = None


class FailureChange(SpanChange, kw_only=True):
    """A failure that only one of the runs has."""

    kind: str
    message: str


class TensorChange(SpanChange, kw_only=True):
    """A tensor whose shape or dtype has changed."""

    name: str
    before: str
    after: str


class ProducerChange(SpanChange, kw_only=True):
    """A node that is fed by other nodes than it was."""

    before: list[RecordedNode]
    after: list[RecordedNode]


class Slowdown(Struct):
    """The self time of an op or a span name in each run, in seconds."""

    name: str
    before: float
    after: float


class VersionChange(Struct):
    """Python or a package, of which the runs imported different versions."""

    name: str
    before: str
    after: str


class ConversionChange(Struct):
    """A conversion whose outcome differs. That is None in a run that lacks it."""

    name: str
    before: str | None
    after: str | None


class Pairing(Struct):
    """The names of two conversions that were taken for the same only because of their order."""

    before: str
    after: str


class Diff(Struct):
    """All that `otel-diag diff` says."""

    before: RunDescription
    after: RunDescription
    worse: bool = False
    first_divergence: SpanChange | None = None
    new_failures: list[FailureChange] = []
    fixed: list[FailureChange] = []
    added: list[SpanChange] = []
    removed: list[SpanChange] = []
    tensors: list[TensorChange] = []
    rewired: list[ProducerChange] = []
    slowdowns: list[Slowdown] = []
    versions: list[VersionChange] = []
    conversions: list[ConversionChange] = []
    paired_in_order: list[Pairing] = []
    unverified: list[FailureChange] = []
    verdicts: list[ConversionChange] = []

    def changes(self, section: str) -> list[SpanChange]:
        changes: list[SpanChange] = getattr(self, section)
        return changes


ChangeT = TypeVar("ChangeT", bound=SpanChange)


class _Problem(NamedTuple):
    """A failure or unfinished work, with the number of its span."""

    span: int
    message: str
    conversion: str | None


# By the number of its node, or else of its span, and by its kind.
_Problems = dict[tuple[int, str], _Problem]


def compare(before: Index, after: Index) -> Diff:
    old_scan = scan_run(before.run.choice)
    new_scan = scan_run(after.run.choice)
    pairs = pair_conversions(old_scan.conversions, new_scan.conversions)
    matching = Matching(before, after, pairs)
    diff = Diff(before.run.describe(), after.run.describe())
    old_problems = _problems(before, old_scan)
    new_problems = _problems(after, new_scan)
    _find_new_failures(diff, after, matching, old_problems, new_problems)
    _find_fixed(diff, before, after, matching, pairs, old_problems, new_problems)
    _compare_spans(diff, before, after, matching)
    _name_conversions(diff, "removed", before, old_scan)
    for section in set(SECTIONS) - {"removed"}:
        _name_conversions(diff, section, after, new_scan)
    _set_unverified_apart(diff, old_scan, new_scan)
    diff.conversions = list(_changed_conversions(pairs))
    for was, now in pairs:
        if was and now and was.name != now.name and was.model != now.model:
            diff.paired_in_order.append(Pairing(was.name, now.name))
    newly_ended_badly = after.run.outcome.is_bad and not before.run.outcome.is_bad
    diff.verdicts = [
        ConversionChange(name=now.name, before=was.verdict, after=now.verdict)
        for was, now in pairs
        if was and now and was.verdict != now.verdict
    ]
    diff.worse = (
        newly_ended_badly or bool(diff.new_failures) or any(each.before == schema.MATCHES for each in diff.verdicts)
    )
    diff.first_divergence = _first_divergence(diff, before, after, matching)
    diff.slowdowns = _slowdowns(before, after, matching)
    old_versions = diff.before.versions
    for name, version in diff.after.versions.items():
        if old_versions.get(name, version) != version:
            diff.versions.append(VersionChange(name, old_versions[name], version))
    return diff


def _change(change_type: type[ChangeT], index: Index, number: int, **details: Any) -> ChangeT:
    span = index.load(number)
    node = index.nodes[number]
    described = None if node == NO_SPAN else RecordedNode.of(index.load(node))
    return change_type(span_id=span.start.span.hex(), span=span.name, node=described, **details)


def _node_or_span(index: Index, number: int) -> int:
    node = index.nodes[number]
    return number if node == NO_SPAN else node


def _problems(index: Index, scan: Scan) -> _Problems:
    """The first problem of each kind in each node, or in each span that is outside the nodes, in order of time."""
    problems: _Problems = {}
    for finding in (*scan.unfinished, *scan.failures):
        # A live run may have gone on since it was indexed.
        if (number := index.numbers.get(finding.span.start.span)) is not None:
            problem = _Problem(number, finding.message, finding.conversion)
            problems.setdefault((_node_or_span(index, number), finding.kind), problem)
    return dict(sorted(problems.items(), key=lambda item: index.start_times[item[1].span]))


def _find_new_failures(diff: Diff, after: Index, matching: Matching, old: _Problems, new: _Problems) -> None:
    for (place, kind), problem in new.items():
        if (matching.old_of[place], kind) not in old:
            diff.new_failures.append(_change(FailureChange, after, problem.span, kind=kind, message=problem.message))


def _find_fixed(
    diff: Diff,
    before: Index,
    after: Index,
    matching: Matching,
    pairs: list[ConversionPair],
    old: _Problems,
    new: _Problems,
) -> None:
    still_failing = {place for place, _ in new}
    healthy = {
        was.name: now
        for was, now in pairs
        if was and now and now.outcome == schema.OUTCOME_OK and after.number_of(now.span_id) != NO_SPAN
    }
    for (place, kind), problem in old.items():
        new_place = matching.new_of[place]
        if new_place != NO_SPAN and new_place not in still_failing:
            diff.fixed.append(_change(FailureChange, after, new_place, kind=kind, message=problem.message))
        elif new_place == NO_SPAN and problem.conversion in healthy:
            # The usual fix for an unsupported op is to do without it, so its node is gone.
            gone = _change(FailureChange, before, place, kind=kind, message=problem.message)
            diff.fixed.append(replace(gone, span_id=healthy[problem.conversion].span_id))


def _set_unverified_apart(diff: Diff, old_scan: Scan, new_scan: Scan) -> None:
    """What only a verification can find is not fixed unless the later run has verified that conversion too."""
    kinds = {each.kind for each in old_scan.failures if each.is_from_verification}
    verified = {each.name for each in new_scan.conversions if each.verdict == schema.MATCHES}
    diff.unverified = [each for each in diff.fixed if each.kind in kinds and each.conversion not in verified]
    diff.fixed = [each for each in diff.fixed if each not in diff.unverified]


def _name_conversions(diff: Diff, section: str, index: Index, scan: Scan) -> None:
    """Tells each change of a section which conversion it is in."""
    names = {index.number_of(span_id): each.name for each in scan.conversions for span_id in each.span_ids}
    for change in diff.changes(section) if names else ():
        number = index.number_of(change.span_id)
        while number != NO_SPAN and number not in names:
            number = index.parents[number]
        change.conversion = None if number == NO_SPAN else names[number]


def _changed_conversions(pairs: list[ConversionPair]) -> Iterator[ConversionChange]:
    for was, now in pairs:
        before = was.outcome if was else None
        after = now.outcome if now else None
        if before != after and (named := now or was):
            yield ConversionChange(named.name, before, after)


def _compare_spans(diff: Diff, before: Index, after: Index, matching: Matching) -> None:
    # The calls inside a node pass the same tensors on, and a change is reported once for all of them.
    reported = set()
    for new in after.in_tree_order:
        old = matching.old_of[new]
        if old == NO_SPAN:
            if after.is_node(new):
                diff.added.append(_change(SpanChange, after, new))
            continue
        old_span = before.load(old)
        new_span = after.load(new)
        for name, was, now in _changed_tensors(old_span, new_span):
            if (identity := (_node_or_span(after, new), name, was, now)) not in reported:
                reported.add(identity)
                diff.tensors.append(_change(TensorChange, after, new, name=name, before=was, after=now))
        if old_span.links or new_span.links:
            old_producers = before.producers(old_span)
            new_producers = after.producers(new_span)
            if [matching.new_of[producer] for producer in old_producers] != new_producers:
                was_fed_by = [RecordedNode.of(before.load(producer)) for producer in old_producers]
                is_fed_by = [RecordedNode.of(after.load(producer)) for producer in new_producers]
                diff.rewired.append(_change(ProducerChange, after, new, before=was_fed_by, after=is_fed_by))
    for old in before.in_tree_order:
        if matching.new_of[old] == NO_SPAN and before.is_node(old):
            diff.removed.append(_change(SpanChange, before, old))


def _changed_tensors(old: SpanData, new: SpanData) -> Iterator[tuple[str, str, str]]:
    """The name, the old type and the new type of each tensor that differs in a span or its steps."""
    yield from _changed_tensors_in(old.own_attributes, new.own_attributes)
    for old_event, new_event in zip(old.events, new.events, strict=False):
        if old_event.site and old_event.name == new_event.name:
            yield from _changed_tensors_in(old_event.own, new_event.own)


def _changed_tensors_in(old: Attributes, new: Attributes) -> Iterator[tuple[str, str, str]]:
    for key, new_text in new.items():
        old_text = old.get(key)
        if old_text == new_text or not isinstance(old_text, str) or not isinstance(new_text, str):
            continue
        pairs = zip(tensors_in(old_text), tensors_in(new_text), strict=False)
        for (_, old_sizes, old_dtype), (name, new_sizes, new_dtype) in pairs:
            was = f"[{old_sizes}]:{old_dtype}"
            now = f"[{new_sizes}]:{new_dtype}"
            if was != now:
                yield name or key.rpartition(".")[2], was, now


def _first_divergence(diff: Diff, before: Index, after: Index, matching: Matching) -> SpanChange | None:
    """The change that comes first in the later run's tree."""
    candidates = [(section, change) for section in SECTIONS for change in diff.changes(section)]
    if not candidates:
        return None
    new_positions = [0] * len(after)
    for position, new in enumerate(after.in_tree_order):
        new_positions[new] = position
    # A removed node has no place in the later run. It counts as lying just behind the last span that both have.
    removed_positions = {}
    last_shared = -1
    for old in before.in_tree_order if diff.removed else ():
        if matching.new_of[old] != NO_SPAN:
            last_shared = new_positions[matching.new_of[old]]
        elif before.is_node(old):
            removed_positions[old] = last_shared + 0.5

    def position_of(candidate: tuple[str, SpanChange]) -> float:
        section, change = candidate
        span_id = bytes.fromhex(change.span_id)
        if section == "removed":
            return removed_positions[before.numbers[span_id]]
        return new_positions[after.numbers[span_id]]

    section, change = min(candidates, key=position_of)
    return replace(change, change=section)


def _slowdowns(before: Index, after: Index, matching: Matching) -> list[Slowdown]:
    """Compares the spans that both runs have, by op or by name, because single spans are too noisy."""

    @lru_cache(maxsize=64)  # The spans of one node follow each other.
    def name_of_node(number: int) -> str:
        return f"node {after.load(number).get(schema.NODE_OP) or ''}".rstrip()

    old_seconds: dict[str, float] = defaultdict(float)
    new_seconds: dict[str, float] = defaultdict(float)
    for new in after.in_tree_order:
        if (old := matching.old_of[new]) != NO_SPAN:
            node = after.nodes[new]
            name = after.names[new] if node == NO_SPAN else name_of_node(node)
            old_seconds[name] += before.self_seconds(old)
            new_seconds[name] += after.self_seconds(new)

    whole_run = sum(before.self_seconds(old) for old in range(len(before)) if not before.is_command(old))
    noise = _SLOWER_BY_SECONDS + _SLOWER_BY_SHARE * whole_run
    slowdowns = [
        Slowdown(name, was, new_seconds[name])
        for name, was in old_seconds.items()
        if new_seconds[name] > max(was * _SLOWER_BY_FACTOR, was + noise)
    ]
    return sorted(slowdowns, key=lambda slowdown: slowdown.before - slowdown.after)
