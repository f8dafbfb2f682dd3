"""The tables that `make bench` prints."""

from __future__ import annotations

from collections import defaultdict
from statistics import mean, median, quantiles
from typing import NamedTuple

SDK = "opentelemetry.sdk.trace"
DIAGNOSE_CALL = "otel_diag diagnose_call"
Key = tuple[str, str]  # Who, and which workload.


class Samples:
    def __init__(self) -> None:
        self._figures: dict[Key, list[dict[str, float]]] = defaultdict(list)

    def add(self, label: str, workload: str, figures: dict[str, float]) -> None:
        if figures:
            self._figures[label, workload].append(figures)

    def of(self, key: Key, figure: str) -> list[float]:
        return [each[figure] for each in self._figures[key] if figure in each]

    def lost(self, key: Key) -> float:
        return max(1 - mean(self.of(key, "arrived") or [1]), 0)


class Target(NamedTuple):
    what: str
    limit: float | None
    ours: Key
    theirs: Key
    figure: str


def _flat(what: str, limit: float, ours: str, theirs: str, figure: str) -> Target:
    return Target(what, limit, (ours, "flat"), (theirs, "flat"), figure)


TARGETS = (
    _flat("`traced` in the caller, to the SDK by hand", 0.2, "otel_diag", "SDK by hand", "caller"),
    _flat("`traced` in the caller, to ddtrace", 0.5, "otel_diag", "ddtrace", "caller"),
    _flat("the traced process under `run`, to ddtrace", 0.5, "otel_diag under run", "ddtrace", "all"),
    _flat("a process that exports for itself, to the SDK by hand", 0.4, "otel_diag", "SDK by hand", "all"),
    _flat("hosted mode in the caller, to the SDK by hand", 1.0, "hosted", "by hand", "caller"),
    _flat("`diagnose_call` with tracing on, to torch 2.0's", 0.3, "otel_diag diagnose_call", "torch 2.0", "caller"),
    _flat("`traced` with tracing off, to an empty wrapper", 3, "off", "wrapper", "caller"),
    Target("`import otel_diag`, to the SDK's", 0.3, ("otel_diag", "import"), (SDK, "import"), "all"),
    Target("a 1 GB tensor, to a 1 kB one", 1.1, ("sizes", "huge tensor"), ("sizes", "tensors"), "caller"),
    _flat("a span among 1,000,000, to one among 100,000", 1.1, "long", "short", "all"),
    _flat("a lent `traced` call, to an installed one", 1.7, "otel_diag lent", "otel_diag under run", "caller"),
    _flat("`diagnose_call` in the caller, to a ddtrace span", 1.0, DIAGNOSE_CALL, "ddtrace", "caller"),
    Target("the same with a small array", 2.0, (DIAGNOSE_CALL, "tensors"), ("ddtrace", "tensors"), "caller"),
    Target("a failing call in the caller, to sentry-sdk", 1.0, ("ours", "failing"), ("peer", "failing"), "caller"),
    Target("a node context with one message, to ddtrace", 0.4, ("ours", "nodes"), ("peer", "nodes"), "caller"),
    Target('`run` around one span, wall time, to `python -c ""`', 10, ("run", "start"), ("python", "start"), "all"),
    Target("ResNet-18's export and `run`, to untraced", 1.04, ("traced", "export"), ("untraced", "export"), "all"),
    Target("as a control, untraced to untraced", None, ("untraced again", "export"), ("untraced", "export"), "all"),
)  # fmt: skip


def _middle_half(values: list[float]) -> tuple[float, float]:
    low, _, high = quantiles(values, method="inclusive") if len(values) > 1 else values * 3
    return low, high


def _row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |")


def _cost(samples: Samples, key: Key) -> str:
    if not (whole := samples.of(key, "all")):
        return "-"
    low, high = _middle_half(whole)
    lost = f" LOST {samples.lost(key):.2%}" if samples.lost(key) else ""
    return (
        f"{median(samples.of(key, 'caller')):.1f} / {median(whole):.1f} ±{(high - low) / 2 / median(whole):.0%}{lost}"
    )


def print_costs(samples: Samples, labels: list[str], workloads: list[str]) -> None:
    print("CPU µs for each operation: in the caller / in the whole process, ± half the latter's interquartile range\n")
    _row("tracer", *workloads)
    _row(*["---"] * (len(workloads) + 1))
    for label in labels:
        _row(label, *(_cost(samples, (label, each)) for each in workloads))


def print_targets(samples: Samples) -> None:
    print()
    _row("ratio of CPU time", "at most", "median", "middle half", "pairs", "target")
    _row(*["---"] * 6)
    for what, limit, ours, theirs, figure in TARGETS:
        ratios = [a / b for a, b in zip(samples.of(ours, figure), samples.of(theirs, figure), strict=True)]
        if not ratios:
            continue
        verdict = "-" if limit is None else "met" if median(ratios) <= limit else "NOT MET"
        if samples.lost(ours) or samples.lost(theirs):
            verdict = "SPANS LOST"
        spread = "{:.3f} to {:.3f}".format(*_middle_half(ratios))
        _row(what, limit or "-", f"{median(ratios):.3f}", spread, len(ratios), verdict)
