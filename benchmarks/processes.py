"""Starts the measured processes, each with a receiver and a journal folder of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier
from typing import NamedTuple

from counter import Counter, counting_receiver

from tests.support.environments import ROOT, environment

CORES = sorted(os.sched_getaffinity(0))[-2:] if hasattr(os, "sched_getaffinity") else [0]


class Setup(NamedTuple):
    tracer: str = ""  # A class of tracers.py.
    start: str = "plain"  # Or "exports", with an endpoint set, or "run", below `otel-diag run`.
    environment: str = "peers"
    sends: bool = True


@contextmanager
def _python(setup: Setup, words: list[str], core: int) -> Iterator[tuple[subprocess.Popen[str], Counter]]:
    with counting_receiver() as counter, tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        variables = {key: text for key, text in os.environ.items() if not key.startswith(("OTEL_", "DD_", "SENTRY_"))}
        variables |= {"PYTHONPATH": str(ROOT), "XDG_STATE_HOME": folder, "no_proxy": "127.0.0.1"}
        variables["BENCH_RECEIVER"] = counter.url
        if setup.start != "plain":
            variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = counter.url
        command = [
            *([sys.executable, "-m", "otel_diag", "run", "--"] if setup.start == "run" else []),
            *(["taskset", "-c", str(core)] if sys.platform == "linux" else []),
            str(environment(setup.environment) / "bin" / "python"),
            *words,
        ]
        pipe = subprocess.PIPE
        try:
            with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, stderr=log, text=True) as process:
                yield process, counter
        finally:
            if process.returncode:
                log.seek(0)
                sys.exit(f"{setup} ended with {process.returncode}:\n{log.read()}")


def output_of(setup: Setup, source: str, core: int = CORES[-1], gate: Barrier | None = None) -> tuple[float, int]:
    """The number that a program prints last, and how many spans it delivered. It begins when all are at the `gate`."""
    with _python(setup, ["-c", f"print(flush=True); input()\n{source}"], core) as (process, counter):
        process.stdout.readline()
        if gate:
            gate.wait(60)
        return float(process.communicate("\n")[0].split()[-1]), counter.spans


@contextmanager
def worker(setup: Setup) -> Iterator[Callable[[str, int], dict[str, float]]]:
    """Yields a function that measures some traces of a workload. It gives no figures for one that the tracer lacks."""
    program = str(Path(__file__).with_name("workloads.py"))
    with _python(setup, [program, setup.tracer], CORES[-1]) as (process, counter):
        prepared: dict[str, bool] = {}

        def ask(workload: str, traces: int) -> dict[str, float]:
            before = counter.spans
            print(json.dumps([workload, traces]), file=process.stdin, flush=True)
            figures = json.loads(process.stdout.readline())
            if figures and setup.sends:
                deadline = time.monotonic() + 5  # A flush need not wait for a request that is under way.
                while counter.spans < before + figures["spans"] and time.monotonic() < deadline:
                    time.sleep(0.01)
                figures["arrived"] = (counter.spans - before) / figures["spans"]
            return figures

        def measure(workload: str, traces: int) -> dict[str, float]:
            if workload not in prepared:
                prepared[workload] = bool(ask(workload, 4))  # Also the warm-up.
            return ask(workload, traces) if prepared[workload] else {}

        yield measure
