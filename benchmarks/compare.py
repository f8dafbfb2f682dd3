"""otel_diag beside other tracers, interleaved in one run, and the ratios that it is held to."""

from __future__ import annotations

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from counter import counting_receiver

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.integrations.test_torch import RESNET
from tests.support.environments import ROOT, environment

WORKLOADS = ["flat", "nested", "steps", "nodes", "tensors", "failing", "threads"]
# Its class in tracers.py, its environment, and how it is started.
TRACERS = {
    "otel_diag": ("Ours", "peers", "exports"),
    "otel_diag under run": ("Ours", "peers", "run"),
    "otel_diag hosted": ("Hosted", "peers", "plain"),
    "otel_diag diagnose_call": ("Diagnostics", "peers", "exports"),
    "SDK by hand": ("Sdk", "peers", "plain"),
    "ddtrace": ("Ddtrace", "peers", "plain"),
    "sentry-sdk": ("Sentry", "peers", "plain"),
    "logfire": ("Logfire", "logfire", "plain"),
    "torch 2.0": ("TorchOriginal", "peers", "plain"),
    "NXP logger": ("NxpOriginal", "peers", "plain"),
}
SENDS_NOTHING = ("torch 2.0", "NXP logger")
EXPORT = RESNET + "torch.onnx.export(model, (example,), verbose=False)\nimport time\nprint(time.process_time())"
IMPORT = "import time; began = time.process_time(); import {}; print(time.process_time() - began)"


class Bench:
    def __init__(self, url: str, folder: str) -> None:
        self.url, self.samples = url, {}
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "DD_", "SENTRY_"))}
        self.variables = kept | {"PYTHONPATH": str(ROOT), "XDG_STATE_HOME": folder, "no_proxy": "127.0.0.1"}

    def python(self, name: str, how: str, *words: object) -> Any:
        prefix = [sys.executable, "-m", "otel_diag", "run", "--"] if how == "run" else []
        variables = self.variables | ({} if how == "plain" else {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url})
        command = [*prefix, str(environment(name) / "bin" / "python"), *map(str, words)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout.splitlines()[-1])

    def note(self, key: tuple[str, ...], value: float) -> None:
        self.samples.setdefault(key, []).append(value)

    def workloads(self, label: str, tracer: tuple[str, str, str], traces: int, names: list[str]) -> None:
        cls, name, how = tracer
        for workload, figures in self.python(
            name, how, Path(__file__).with_name("workloads.py"), cls, self.url, traces, *names
        ).items():
            for figure, value in figures.items():
                self.note((label, workload, figure), value)

    def round(self, everything: bool) -> None:
        for label, tracer in TRACERS.items():
            self.workloads(label, tracer, 12, WORKLOADS if everything else ["flat"])
        self.workloads("off", ("Ours", "peers", "plain"), 1000, ["flat"])
        self.workloads("wrapper", ("Untraced", "peers", "plain"), 1000, ["flat"])
        self.workloads("sizes", TRACERS["otel_diag"], 40, ["tensors", "huge tensor"])
        for module in ("otel_diag", "opentelemetry.sdk.trace"):
            self.note((module,), self.python("peers", "plain", "-c", IMPORT.format(module)))
        if everything:
            for traces in (200, 2000):
                self.workloads(f"{traces} traces", TRACERS["otel_diag"], traces, ["flat"])
            # Side by side: one after the other, the machine's own drift is several times the 2% in question.
            for order in (("plain", "run"), ("run", "plain")) * 2:
                with ThreadPoolExecutor() as pool:
                    list(
                        pool.map(lambda how: self.note(("export", how), self.python("torch", how, "-c", EXPORT)), order)
                    )

    def cell(self, label: str, workload: str) -> str:
        if (label, workload, "all") not in self.samples:
            return "-"
        caller, whole, arrived = (self.samples[label, workload, figure] for figure in ("caller", "all", "arrived"))
        lost = "" if label in SENDS_NOTHING or min(arrived) >= 1 else f" LOST {1 - min(arrived):.1%}"
        return f"{median(caller):.1f} / {median(whole):.1f} ±{(max(whole) - min(whole)) / 2 / median(whole):.0%}{lost}"

    def target(self, what: str, limit: float, ours: tuple[str, ...], theirs: tuple[str, ...]) -> None:
        if ours in self.samples:
            ratios = [a / b for a, b in zip(self.samples[ours], self.samples[theirs], strict=True)]
            sending = [
                side for side in (ours, theirs) if len(side) == 3 and side[0] not in (*SENDS_NOTHING, "off", "wrapper")
            ]
            lost = any(min(self.samples[(*side[:2], "arrived")]) < 1 for side in sending)
            verdict = "spans lost" if lost else "met" if median(ratios) <= limit else "NOT MET"
            print(f"| {what} | {limit} | {median(ratios):.3f} | {min(ratios):.2f} to {max(ratios):.2f} | {verdict} |")

    def report(self) -> None:
        print("CPU µs for each operation: in the caller / in the whole process, ± half the range of the latter\n")
        print(f"| tracer | {' | '.join(WORKLOADS)} |\n|{' --- |' * (len(WORKLOADS) + 1)}")
        for label in TRACERS:
            print(f"| {label} | {' | '.join(self.cell(label, each) for each in WORKLOADS)} |")
        print(f"\n| ratio of CPU time | at most | median | range | |\n|{' --- |' * 5}")
        for what, limit, ours, theirs, figure in (
            ("`traced` in the caller, to the SDK by hand", 0.2, "otel_diag", "SDK by hand", "caller"),
            ("`traced` in the caller, to ddtrace", 0.5, "otel_diag", "ddtrace", "caller"),
            ("the traced process under `run`, to ddtrace", 0.5, "otel_diag under run", "ddtrace", "all"),
            ("a process that exports for itself, to the SDK by hand", 0.4, "otel_diag", "SDK by hand", "all"),
            ("hosted mode in the caller, to the SDK by hand", 1.0, "otel_diag hosted", "SDK by hand", "caller"),
            ("`diagnose_call` with tracing on, to torch 2.0's", 0.3, "otel_diag diagnose_call", "torch 2.0", "caller"),
            ("`traced` with tracing off, to an empty wrapper", 3, "off", "wrapper", "caller"),
            ("a span among 1,000,000, to one among 100,000", 1.1, "2000 traces", "200 traces", "all"),
        ):
            self.target(what, limit, (ours, "flat", figure), (theirs, "flat", figure))
        self.target("`import otel_diag`, to the SDK's import", 0.3, ("otel_diag",), ("opentelemetry.sdk.trace",))
        self.target(
            "a 1 GB tensor, to a 1 kB one", 1.1, ("sizes", "huge tensor", "caller"), ("sizes", "tensors", "caller")
        )
        self.target("ResNet-18's export under `run`, to untraced", 1.02, ("export", "run"), ("export", "plain"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6, help="every third has all the workloads")
    parser.add_argument("--quick", action="store_true", help="only the flat loop and the short measurements")
    arguments = parser.parse_args()
    compileall.compile_dir(ROOT / "otel_diag", quiet=1)  # As pip has done for every peer.
    with counting_receiver() as url, tempfile.TemporaryDirectory() as folder:
        bench = Bench(url, folder)
        for number in range(arguments.rounds):
            print(f"round {number + 1} of {arguments.rounds}", file=sys.stderr, flush=True)
            bench.round(not arguments.quick and number % 3 == 0)
        bench.report()


if __name__ == "__main__":
    main()
