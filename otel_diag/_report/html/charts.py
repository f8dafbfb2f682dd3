"""The charts of a verification: the error of each output, and the errors that were measured along the graph."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..._journal.verdicts import WORST_FIRST, GraphError, OutputError, Verification, share_words
from ..text.wording import shown_path

_MAX_CHARTS = 6
_MAX_BARS = 12
_MAX_MARKS = 64
_MAX_MARKS_LISTED = 3
# Errors are drawn on a logarithmic scale between these powers of ten.
_LOWEST = -8
_HIGHEST = 1


class Bar(NamedTuple):
    output: str
    length: float  # This and all other places on a chart are percentages of its side.
    value: str
    is_bad: bool


class Mark(NamedTuple):
    start: float
    length: float
    height: float
    text: str
    is_cause: bool


class Chart(NamedTuple):
    verification: Verification
    bars: list[Bar]
    outputs_left_out: int
    tolerance: float | None
    tolerance_text: str
    marks: list[Mark]
    listed: list[Mark]  # The few marks that are spelt out below the chart.
    ticks: list[tuple[float, str]]


def charts_of(verifications: list[Verification]) -> list[Chart]:
    measured = sorted((each for each in verifications if each.errors), key=lambda each: WORST_FIRST.index(each.verdict))
    return list(map(_chart, measured[:_MAX_CHARTS]))


def _chart(result: Verification) -> Chart:
    measured = result.graph_errors[:_MAX_MARKS]
    count = max([1, result.nodes, *(each.last + 1 for each in measured)])
    marks = [_mark(each, count) for each in measured]
    telling = [each for each in marks if each.is_cause or result.has_local_errors]
    return Chart(
        verification=result,
        bars=list(map(_bar, result.errors[:_MAX_BARS])),
        outputs_left_out=max(len(result.errors) - _MAX_BARS, 0),
        tolerance=_place(result.tolerance) if result.tolerance else None,
        tolerance_text=_words(result.tolerance or 0),
        marks=sorted(marks, key=lambda each: each.is_cause),
        listed=sorted(telling, key=lambda each: (not each.is_cause, -each.height))[:_MAX_MARKS_LISTED],
        ticks=[(_place(10.0**power), _words(10.0**power)) for power in range(_LOWEST, _HIGHEST, 2)],
    )


def _bar(error: OutputError) -> Bar:
    value = error.problem if error.error is None else _words(error.error)
    value += ", within the original's own noise" * error.is_within_noise
    return Bar(error.output, _place(error.error), value, error.is_mismatch)


def _mark(error: GraphError, count: int) -> Mark:
    if error.op:
        place = f"{error.op} (node {error.id})" + (f" at {shown_path(error.source)}" if error.source else "")
    elif error.first == error.last:
        place = f"the node in place {error.first + 1:,}"
    else:
        place = f"the nodes in places {error.first + 1:,} to {error.last + 1:,}"
    size = "a NaN, an infinity or another shape" if error.error is None else _words(error.error)
    text = f"{place}: {size}" + (", a confirmed cause" if error.is_cause else "")
    length = 100 * (error.last - error.first + 1) / count
    return Mark(100 * error.first / count, length, _place(error.error), text, error.is_cause)


def _place(error: float | None) -> float:
    if error is None or not math.isfinite(error):
        return 100
    power = math.log10(error) if error > 0 else _LOWEST
    return 100 * min(max((power - _LOWEST) / (_HIGHEST - _LOWEST), 0), 1)


def _words(error: float) -> str:
    return share_words(error) if error else "0"
