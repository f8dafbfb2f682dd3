"""Delivery, memory and the reports at 100,000 and at 1,000,000 spans."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time

from counter import Counter, counting_receiver

PROGRAM = """
import sys, otel_diag
@otel_diag.traced
def convert(index, scale, op): return 1
with otel_diag.span("convert"):
    for n in range(int(sys.argv[1]) // 2):
        with otel_diag.node(n, op="Conv", name=f"conv{n}"): convert(n, 2.5, "Conv")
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


def measure(spans: int, counter: Counter, variables: dict[str, str]) -> dict[str, float]:
    before, figures = counter.spans, {}
    (figures["exporting for itself, MiB"],) = run(PROGRAM + PEAK, [str(spans)], variables)[1]
    peaks = run(CLI, ["run", "--", sys.executable, "-c", PROGRAM + PEAK, str(spans)], variables)[1]
    figures["traced process under `run`, MiB"], figures["shipper (`run`), MiB"] = peaks
    figures["spans lost"] = before + 2 * spans + 3 - counter.spans  # Each run has one root, and `run` adds another.
    for words in (["summary"], ["show"], ["sarif"], ["diff", variables["OTEL_DIAG_DIR"]]):
        figures[f"`{words[0]}`, seconds"], (figures[f"`{words[0]}`, MiB"],) = run(CLI, words, variables)
    return figures


def main() -> int:
    with counting_receiver() as counter, tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"OTEL_EXPORTER_OTLP_ENDPOINT": counter.url, "OTEL_DIAG_DIR": folder}
        small, large = (measure(spans, counter, variables) for spans in (100_000, 1_000_000))
    print("| | 100,000 spans | 1,000,000 spans | ratio |\n| --- | --- | --- | --- |")
    for name, value in small.items():
        print(f"| {name} | {value:.3g} | {large[name]:.4g} | {f'{large[name] / value:.2f}' if value else ''} |")
    return int(bool(small["spans lost"] or large["spans lost"]))


if __name__ == "__main__":
    sys.exit(main())
