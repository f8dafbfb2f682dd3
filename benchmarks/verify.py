"""Measures `run --verify` beside torch's own verifier, and how it and `otel-diag verify` grow with the model."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.integrations.test_torch import RESNET
from tests.support.environments import ROOT, environment

_MOST_OF_TORCHS_TIME = 1 / 20
_GROWTH = 10
_ROUNDS = 3

# Counts all that verifying adds to an export, in the program and in its forked copy.
METER = """
import json, resource, sys, torch
from otel_diag.integrations._torch_onnx import verification
def cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
cost = {"seconds": 0}
def metered(function):
    def wrapper(*args):
        began = cpu()
        function(*args)
        cost["seconds"] += cpu() - began
        cost["peak"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10
    return wrapper
verification.verify = metered(verification.verify)
verification.keep_unoptimized = metered(verification.keep_unoptimized)
"""
BESIDE_TORCH = """
program = torch.onnx.export(model, (torch.randn_like(example),), verbose=False)
from torch.onnx.verification import verify_onnx_program
began = cpu()
verify_onnx_program(program, compare_intermediates=True)
print(json.dumps([cost["seconds"], cpu() - began]))
"""
EXPORTED_CHAIN = """
layers = [each for _ in range(int(sys.argv[1]) // 2) for each in (torch.nn.Linear(128, 128), torch.nn.Tanh())]
torch.onnx.export(torch.nn.Sequential(*layers).eval(), (torch.randn(256, 128),), verbose=False)
print(json.dumps([cost["seconds"], cost["peak"]]))
"""


class Cost(NamedTuple):
    seconds: float
    memory: float


def _environment(folder: str) -> dict[str, str]:
    return os.environ | {"XDG_STATE_HOME": folder, "PYTHONPATH": str(ROOT), "ORT_DISABLE_TELEMETRY": "1"}


def _verified_export(source: str, *arguments: object) -> list[float]:
    """What the program prints. The export must have been compared node by node, or the time would mean nothing."""
    python = environment("torch") / "bin" / "python"
    command = [sys.executable, "-m", "otel_diag", "run", "--verify", "--", python, "-c", METER + source, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(list(map(str, command)), env=_environment(folder), capture_output=True, text=True)
    if done.returncode or "nodes compared, no mismatch" not in done.stderr:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def _export_cost(nodes: int) -> Cost:
    return Cost(*_verified_export(EXPORTED_CHAIN, nodes))


def _write_chain(path: Path, nodes: int, *, is_faulty: bool) -> None:
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper, save

    offsets = np.random.default_rng(0).standard_normal((nodes, 128, 64), dtype="float32")
    if is_faulty:
        offsets[nodes // 2] *= 2
    weights = [numpy_helper.from_array(each, f"w{number}") for number, each in enumerate(offsets)]
    chain = [helper.make_node("Add", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in range(nodes)]
    first, last = (helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [128, 64]) for n in (0, nodes))
    graph = helper.make_graph(chain, "chain", [first], [last], weights)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), path)


def _pair_cost(nodes: int) -> Cost:
    """That of the whole command, for two models that differ in one node."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("a.onnx", "b.onnx")]
        # A child's peak starts at its parent's size, so the models are made in a process of their own.
        if (writer := os.fork()) == 0:
            for file, is_faulty in zip(files, (False, True), strict=True):
                _write_chain(file, nodes, is_faulty=is_faulty)
            os._exit(0)
        os.waitpid(writer, 0)
        command = [sys.executable, "-m", "otel_diag", "verify", *files]
        process = subprocess.Popen(command, env=_environment(folder), stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != 1:
        sys.exit("the planted mismatch was not found")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)


def _print_growth(name: str, cost_of: Callable[[int], Cost], nodes: int) -> bool:
    rounds = [(cost_of(nodes), cost_of(nodes * _GROWTH)) for _ in range(_ROUNDS)]
    small, large = (Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True))
    time_growth = large.seconds / small.seconds
    memory_growth = large.memory / small.memory
    print(f"{name}, from {nodes:,} to {nodes * _GROWTH:,} nodes:")
    print(f"  {small.seconds:.2f} to {large.seconds:.2f} s of CPU time, a ratio of {time_growth:.1f}")
    print(f"  {small.memory / 2**20:.0f} to {large.memory / 2**20:.0f} MiB, a ratio of {memory_growth:.1f}", flush=True)
    return max(time_growth, memory_growth) <= _GROWTH


def main() -> int:
    pairs = [_verified_export(RESNET + BESIDE_TORCH) for _ in range(_ROUNDS)]
    ours, torchs = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(ours / torchs for ours, torchs in pairs)
    print(f"ResNet-18: {ours:.2f} s of CPU time against torch's {torchs:.1f} s, a ratio of {ratio:.3f}", flush=True)
    results = [
        ratio <= _MOST_OF_TORCHS_TIME,
        _print_growth("run --verify", _export_cost, 150),
        _print_growth("otel-diag verify", _pair_cost, 1000),
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
