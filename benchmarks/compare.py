"""otel_diag beside other tracers, interleaved in one run, and the ratios that it is held to.

A shared machine's speed drifts by more than the differences in question. So the two sides of a ratio run on one core:
short measurements in turns, and long ones at the same time, where the scheduler interleaves them.
"""

from __future__ import annotations

import argparse
import compileall
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from processes import CORES, DEPTHS, Setup, output_of, wall_seconds, worker
from tables import SDK, Samples, print_costs, print_targets

from tests.integrations.test_torch import RESNET
from tests.support.environments import ROOT, environment

WORKLOADS = ["flat", "nested", "steps", "nodes", "tensors", "failing", "threads"]
# Neighbours take their turns one after the other, so each stands beside those that it is held to.
TRACERS = {
    "otel_diag lent": Setup("Ours", "lent"),
    "otel_diag under run": Setup("Ours", "run"),
    "ddtrace": Setup("Ddtrace"),
    "otel_diag diagnose_call": Setup("Diagnostics", "exports"),
    "torch 2.0": Setup("TorchOriginal", sends=False),
    "sentry-sdk": Setup("Sentry"),
    "otel_diag": Setup("Ours", "exports"),
    "SDK by hand": Setup("Sdk"),
    "otel_diag hosted": Setup("Hosted"),
    "NXP logger": Setup("NxpOriginal", sends=False),
    "VizTracer": Setup("Viztracer", sends=False),
    "logfire": Setup("Logfire", environment="logfire"),
}
# These pairs are within a few percent of their targets, and get more turns by themselves to tell on which side.
CLOSE = {
    "flat": {"hosted": TRACERS["otel_diag hosted"], "by hand": TRACERS["SDK by hand"]},
    "failing": {"ours": TRACERS["otel_diag"], "peer": TRACERS["sentry-sdk"]},
    "nodes": {"ours": TRACERS["otel_diag"], "peer": TRACERS["ddtrace"]},
}
IDLE = {"off": Setup("Ours", sends=False), "wrapper": Setup("Untraced", sends=False)}
EXPORT = """
def export(depth):
    return export(depth - 1) if depth else torch.onnx.export(model, (example,), verbose=False)
export({depth})
"""
ONE_SPAN = "import otel_diag\nwith otel_diag.span('work'): pass"
IMPORT = "import time; began = time.process_time(); import {}; print(time.process_time() - began)"


def take_turns(samples: Samples, setups: dict[str, Setup], plan: list[tuple[list[str], int, int]]) -> None:
    """Each item of the plan gives workloads, their number of turns, and the traces in one turn."""
    with ExitStack() as stack:
        workers = {label: stack.enter_context(worker(setup)) for label, setup in setups.items()}
        for workloads, turns, traces in plan:
            order = [(label, workload) for workload in workloads for label in workers]
            for _ in range(turns):
                for label, workload in order:
                    samples.add(label, workload, workers[label](workload, traces))
                order.reverse()


def imports(samples: Samples) -> None:
    for module in ("otel_diag", SDK) * 10:
        samples.add(module, "import", {"all": output_of(Setup(), IMPORT.format(module))[0]})


def long_and_short_runs(samples: Samples) -> None:
    def in_a_row(processes: int, traces: int) -> None:
        runs = []
        for _ in range(processes):
            with worker(TRACERS["otel_diag"]) as measure:
                runs.append(measure("flat", traces))
        means = {figure: sum(run[figure] for run in runs) / processes for figure in ("all", "arrived")}
        samples.add("long" if processes == 1 else "short", "flat", means)

    with ThreadPoolExecutor() as pool:
        list(pool.map(in_a_row, (1, 10), (2000, 200)))


def starts(samples: Samples) -> None:
    run = [str(Path(sys.executable).with_name("otel-diag")), "run", "--"]
    for _ in range(10):
        samples.add("python", "start", {"all": wall_seconds(sys.executable, "-c", "")})
        samples.add("run", "start", {"all": wall_seconds(*run, sys.executable, "-c", ONE_SPAN)})


def exports(samples: Samples, depths: Sequence[int]) -> None:
    """Each core takes one depth. A second untraced process shows what the method finds where there is no cost."""
    ways = {"untraced": "plain", "traced": "lent", "untraced again": "plain"}
    running = []
    with ThreadPoolExecutor(len(ways) * len(CORES)) as pool:
        for core, depth in zip(CORES, depths, strict=False):
            for label, start in ways.items():
                setup = Setup(start=start, environment="torch", counts_family=True)
                running.append((label, pool.submit(output_of, setup, RESNET + EXPORT.format(depth=depth), core)))
    for label, future in running:
        seconds, spans = future.result()
        if label == "traced" and spans < 100:
            sys.exit(f"the traced export delivered only {spans} spans")
        samples.add(label, "export", {"all": seconds})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3, help="each starts new processes")
    parser.add_argument("--quick", action="store_true", help="only the flat loop and the other short measurements")
    arguments, samples = parser.parse_args(), Samples()
    for name in ("peers", "logfire", "torch"):
        print(f"preparing the environment {name}", file=sys.stderr, flush=True)
        environment(name)
    compileall.compile_dir(ROOT / "otel_diag", quiet=1)  # As pip has done for every peer.
    for number in range(arguments.rounds):
        print(f"round {number + 1} of {arguments.rounds}", file=sys.stderr, flush=True)
        take_turns(samples, TRACERS, [(["flat"], 8, 8), *([] if arguments.quick else [(WORKLOADS[1:], 2, 4)])])
        for workload, pair in CLOSE.items():
            take_turns(samples, pair, [([workload], 30, 8)])
        take_turns(samples, IDLE, [(["flat"], 10, 200)])
        take_turns(samples, {"sizes": TRACERS["otel_diag"]}, [(["tensors", "huge tensor"], 10, 8)])
        imports(samples)
        starts(samples)
        if not arguments.quick:
            long_and_short_runs(samples)
    for first in () if arguments.quick else range(0, len(DEPTHS), len(CORES)):
        exports(samples, DEPTHS[first:])
    print_costs(samples, sorted(TRACERS, key=lambda label: (not label.startswith("otel"), label.lower())), WORKLOADS)
    print_targets(samples)


if __name__ == "__main__":
    main()
