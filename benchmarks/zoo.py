"""`otel-diag zoo` over 200 and 2,000 runs of one zoo. Its memory must stay flat, and its time linear."""

from __future__ import annotations

import os
import statistics
import sys
import tempfile

from scale import CLI, MOST_GROWTH, ROUNDS, run

SIZES = (200, 2000)

# A fork for each run saves the start of Python. The parent records nothing, so each child has a run of its own.
NIGHTS = """
import os, sys, otel_diag
for number in range(int(sys.argv[1])):
    if os.fork() == 0:
        otel_diag.configure(enabled=True)
        with otel_diag.span(f"model{number % 100}.onnx", kind="compile"):
            for n in range(200):
                with otel_diag.node(n, op=f"Op{n}", inputs=[f"v{n}"], outputs=[f"v{n + 1}"]) as node:
                    if n == number % 7 and number % 3:
                        node.fail("no converter", code="UNSUPPORTED_OPERATOR")
        sys.exit()
    os.wait()
"""


def main() -> int:
    seconds: dict[int, list[float]] = {size: [] for size in SIZES}
    peaks = {}
    with tempfile.TemporaryDirectory() as folder:
        variables = {size: os.environ | {"OTEL_DIAG_DIR": os.path.join(folder, str(size))} for size in SIZES}
        for size in SIZES:
            run(NIGHTS, [str(size)], variables[size])
            assert len(os.listdir(os.path.join(folder, str(size), "runs"))) == size
        for _ in range(ROUNDS):
            for size in SIZES:
                taken, (peaks[size],) = run(CLI, ["zoo"], variables[size])
                seconds[size].append(taken)
    few, many = SIZES
    time_ratio = statistics.median(seconds[many]) / statistics.median(seconds[few])
    memory_ratio = peaks[many] / peaks[few]
    print(f"| | {few:,} runs | {many:,} runs | ratio |\n| --- | --- | --- | --- |")
    medians = " | ".join(f"{statistics.median(each):.3g}" for each in seconds.values())
    print(f"| `zoo`, seconds | {medians} | {time_ratio:.2f} |")
    print(f"| `zoo`, MiB | {peaks[few]:.3g} | {peaks[many]:.3g} | {memory_ratio:.2f} |")
    return int(memory_ratio > MOST_GROWTH or time_ratio > MOST_GROWTH * many / few)


if __name__ == "__main__":
    sys.exit(main())
