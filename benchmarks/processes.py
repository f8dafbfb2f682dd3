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
from typing import NamedTuple

from counter import Counter, counting_receiver

from tests.support.environments import ROOT, environment
from tests.support.programs import LENDER

CORES = sorted(os.sched_getaffinity(0))[-2:] if hasattr(os, "sched_getaffinity") else [0]
# CPython maps and unmaps a chunk of its frame stack whenever a call crosses a chunk's end. Whether a hot call does so
# turns on the depth of the stack, and moves an export by up to a tenth either way. These depths span one chunk.
DEPTHS = range(0, 120, 20)
_FAMILY_TIME = [sys.executable, str(Path(__file__).with_name("family_time.py"))]


class Setup(NamedTuple):
    tracer: str = ""  # A class of tracers.py.
    start: str = "plain"  # Or "exports", with an endpoint set, or "run" or "lent", below `otel-diag run`.
    environment: str = "peers"
    sends: bool = True
    counts_family: bool = False  # The last line of output is the CPU time of all processes, `run` included.


def _variables(state_folder: str, *, is_lent: bool) -> dict[str, str]:
    variables = {key: text for key, text in os.environ.items() if not key.startswith(("OTEL_", "DD_", "SENTRY_"))}
    return variables | {
        "PYTHONPATH": "" if is_lent else str(ROOT),
        "XDG_STATE_HOME": state_folder,
        "no_proxy": "127.0.0.1",
        "ORT_DISABLE_TELEMETRY": "1",
    }


@contextmanager
def _python(setup: Setup, words: list[str], core: int) -> Iterator[tuple[subprocess.Popen[str], Counter]]:
    with counting_receiver() as counter, tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        variables = _variables(folder, is_lent=setup.start == "lent")
        variables["BENCH_RECEIVER"] = counter.url
        if setup.start != "plain":
            variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = counter.url
        pinned = ["taskset", "-c", str(core)] if sys.platform == "linux" else []
        run = [*LENDER, "run", "--"] if setup.start in ("run", "lent") else []
        launchers = [*pinned, *_FAMILY_TIME, *run] if setup.counts_family else [*run, *pinned]
        command = [*launchers, str(environment(setup.environment) / "bin" / "python"), *words]
        pipe = subprocess.PIPE
        try:
            with subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, stderr=log, text=True) as process:
                yield process, counter
        finally:
            if process.returncode:
                log.seek(0)
                sys.exit(f"{setup} ended with {process.returncode}:\n{log.read()}")


def output_of(setup: Setup, source: str, core: int = CORES[-1]) -> tuple[float, int]:
    """The number that a script prints last, and how many spans it delivered."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(source)
        with _python(setup, [str(script)], core) as (process, counter):
            return float(process.communicate()[0].split()[-1]), counter.spans


def wall_seconds(*command: str) -> float:
    """How long a command takes with no destination set, and with an empty journal folder."""
    with tempfile.TemporaryDirectory() as folder:
        variables = _variables(folder, is_lent=True)
        began = time.perf_counter()
        subprocess.run(command, env=variables, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - began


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
