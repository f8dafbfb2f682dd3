"""Forks once for each of many jobs under a small disk cap. The cost of a job must stay flat, and the cap must hold."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.receiver import Receiver

_CAP = 16 << 20
_MOST_GROWTH = 1.5  # The last quarter's cost to the first's, both relative to jobs that are not traced.

# The machine's speed drifts, so each traced job is followed by a fork that records nothing.
JOBS = """
import json, os, sys, time, otel_diag
from otel_diag._journal.disk_usage import size_on_disk
count = int(sys.argv[1])
job = otel_diag.traced(name="job")(lambda n: None)
def seconds_for(work, n):
    began = time.perf_counter()
    if (pid := os.fork()) == 0:
        work(n)
        os._exit(0)
    os.waitpid(pid, 0)
    return time.perf_counter() - began
traced, idle, peak = [], [], 0
with otel_diag.span("root"):
    for n in range(count):
        traced.append(seconds_for(job, n))
        if n % 4 == 0:
            idle.append(seconds_for(abs, n))
        if n % 97 == 0:
            peak = max(peak, size_on_disk(os.environ["OTEL_DIAG_DIR"]))
print(json.dumps([traced, idle, peak]))
"""


def _mean(seconds: list[float], start: float, end: float) -> float:
    part = seconds[int(len(seconds) * start) : int(len(seconds) * end)]
    return sum(part) / len(part)


def measure(mode: str, jobs: int) -> bool:
    """Prints one row, and returns whether it meets the targets."""
    with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
        environment = {"OTEL_DIAG_DIR": folder, "XDG_STATE_HOME": folder, "OTEL_DIAG_MAX_DISK": str(_CAP)}
        environment |= {"OTEL_DIAG_ENABLED": "true"} if mode == "recording only" else receiver.env
        command = [sys.executable, "-c", JOBS, str(jobs)]
        if mode == "under run":
            command = [sys.executable, "-m", "otel_diag", "run", "--", *command]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
        subprocess.run(
            [sys.executable, "-m", "otel_diag", "send", f"--dir={folder}", f"--endpoint={receiver.url}"],
            capture_output=True,
        )
        arrived = len({span.id for span in receiver.named("job")})
    traced, idle, peak = json.loads(done.stdout)
    dropped = sum(map(int, re.findall(r"(\d+) unsent spans", done.stderr)))
    below_cap = 500 / jobs
    parts = {"below the cap": (0, below_cap), "first quarter": (0, 0.25), "last quarter": (0.75, 1)}
    costs = {name: _mean(traced, *part) / _mean(idle, *part) for name, part in parts.items()}
    growth = costs["last quarter"] / costs["first quarter"]
    shown = ", ".join(f"{name} {cost:.2f}" for name, cost in costs.items())
    print(f"{mode}: {_mean(traced, 0, 1) * 1000:.1f} ms a job; to an idle fork: {shown}; growth {growth:.2f}")
    print(f"  peak {peak / 2**20:.2f} MiB of {_CAP >> 20}; {arrived} of {jobs} arrived, {dropped} counted as dropped")
    return growth <= _MOST_GROWTH and peak <= _CAP and arrived + dropped >= jobs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    jobs = parser.parse_args().jobs
    results = [measure(mode, jobs) for mode in ("sending", "under run", "recording only")]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
