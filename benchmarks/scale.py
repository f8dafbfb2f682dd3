"""Delivery, memory and the reports at 100,000 and at 1,000,000 spans, with one failure among them."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

from counter import Counter, counting_receiver

SIZES = (100_000, 1_000_000)
ROUNDS = 3
# These may grow by half, where the run grows tenfold.
FLAT_IN_MEMORY = ("`run`, MiB", "`summary`, MiB", "`sarif`, MiB")
MOST_GROWTH = 1.5

PROGRAM = """
import sys, otel_diag
@otel_diag.traced
def convert(index, scale, op): return 1 / (index - 5000)
with otel_diag.span("convert"):
    for n in range(int(sys.argv[1]) // 2):
        try:
            with otel_diag.node(n, op="Conv", name=f"conv{n}"): convert(n, 2.5, "Conv")
        except ZeroDivisionError:
            pass
otel_diag.flush(600)
"""
# The kernel's own peak for the process alone. Its usage figures would count the children, and the parent's before exec.
PEAK = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line), file=sys.stderr)"
CLI = "import sys\nfrom otel_diag._cli import main\nmain(sys.argv[1:])" + PEAK


def run(source: str, words: list[str], variables: dict[str, str]) -> tuple[float, list[float]]:
    """Seconds, and the peak MiB of each process that reports one."""
    began = time.perf_counter()
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, "check": True}
    lines = subprocess.run([sys.executable, "-c", source, *words], env=variables, **options).stderr.splitlines()
    return time.perf_counter() - began, [int(line) / 1024 for line in lines if line.isdecimal()]


def record(spans: int, counter: Counter, variables: dict[str, str]) -> dict[str, float]:
    """Records two runs, of which the second is below `run`."""
    delivered_before = counter.spans
    _, (own_peak,) = run(PROGRAM + PEAK, [str(spans)], variables)
    command = ["run", "--", sys.executable, "-c", PROGRAM + PEAK, str(spans)]
    _, (traced_peak, supervisor_peak) = run(CLI, command, variables)
    expected = 2 * spans + 3  # Each run has one root, and `run` adds another.
    return {
        "exporting for itself, MiB": own_peak,
        "traced process under `run`, MiB": traced_peak,
        "`run`, MiB": supervisor_peak,
        "spans lost": expected - (counter.spans - delivered_before),
    }


def time_reports(variables: dict[str, str]) -> dict[str, float]:
    figures = {}
    for words in (["summary"], ["summary", "--html"], ["sarif"], ["show"], ["diff", variables["OTEL_DIAG_DIR"]]):
        seconds, (peak,) = run(CLI, words, variables)
        name = " ".join(words) if words[0] == "summary" else words[0]
        figures[f"`{name}`, seconds"] = seconds
        figures[f"`{name}`, MiB"] = peak
    return figures


def measure() -> list[dict[str, float]]:
    """The figures for each size. The sizes take turns, so that both meet the same drift of the machine."""
    samples: dict[int, dict[str, list[float]]] = {size: defaultdict(list) for size in SIZES}
    with counting_receiver() as counter, tempfile.TemporaryDirectory() as folder:
        for round_number in range(ROUNDS):
            for size in SIZES:
                variables = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": counter.url}
                variables["OTEL_DIAG_DIR"] = os.path.join(folder, str(size))
                recorded = record(size, counter, variables) if round_number == 0 else {}
                for name, value in (recorded | time_reports(variables)).items():
                    samples[size][name].append(value)
    return [{name: statistics.median(values) for name, values in samples[size].items()} for size in SIZES]


def main() -> int:
    small, large = measure()
    print("| | 100,000 spans | 1,000,000 spans | ratio |\n| --- | --- | --- | --- |")
    for name, value in small.items():
        ratio = f"{large[name] / value:.2f}" if value else ""
        print(f"| {name} | {value:.3g} | {large[name]:.3g} | {ratio} |")
    has_grown = any(large[name] > MOST_GROWTH * small[name] for name in FLAT_IN_MEMORY)
    return int(has_grown or bool(small["spans lost"] or large["spans lost"]))


if __name__ == "__main__":
    sys.exit(main())
