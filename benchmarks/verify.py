"""Measures what `run --verify` adds to a conversion, and the memory and the growth of `otel-diag verify`.

`python benchmarks/verify.py [WAY...]` measures only those converters, and `files` only `otel-diag verify`.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.environments import ROOT, environment
from tests.support.programs import OTEL_DIAG, Shell
from tests.verify.resnet import WAYS, script_for

_MOST_OF_THE_SCRIPT = 0.5
_MOST_OF_TORCHS_TIME = 1 / 20
_MOST_MEMORY = 1.5
_MOST_GROWTH = 11  # For ten times the nodes.
_ROUNDS = 3

_TORCHS_VERIFIER = """
import time
from torch.onnx.verification import verify_onnx_program
began = time.process_time()
verify_onnx_program(program, compare_intermediates=True)
print(time.process_time() - began)
"""
_RUN_ONE = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
session.run(None, {each.name: numpy.ones(each.shape, "float32") for each in session.get_inputs()})
"""
# Two chains of one op with a weight each. In the second, the weight in the middle is multiplied by a factor.
_WRITE_CHAINS = """
import sys, numpy
from onnx import TensorProto, helper, numpy_helper, save
op, (nodes, width, factor, is_external) = sys.argv[1], map(int, sys.argv[2:])
shape = (width, width) if op == "MatMul" else (width,)
for name in "ab":
    generator = numpy.random.default_rng(0)
    weights = [generator.standard_normal(shape, "float32") / numpy.float32(width**0.5) for _ in range(nodes)]
    weights[nodes // 2] *= factor if name == "b" else 1
    weights = [numpy_helper.from_array(each, f"w{number}") for number, each in enumerate(weights)]
    chain = [helper.make_node(op, [f"x{n}", f"w{n}"], [f"x{n + 1}"], f"node{n}") for n in range(nodes)]
    first, last = (helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [4, width]) for n in (0, nodes))
    graph = helper.make_graph(chain, "chain", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    save(model, f"{name}.onnx", save_as_external_data=bool(is_external), location=f"{name}.data")
"""


def _median(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(_ROUNDS))


def _cpu_seconds(shell: Shell, *command: object) -> float:
    """Those of all processes. Inductor's cache would make each round quicker than the one before."""
    with tempfile.TemporaryDirectory() as cache:
        env = {"TORCHINDUCTOR_CACHE_DIR": cache, "ORT_DISABLE_TELEMETRY": "1", "CI": "true"}
        done = shell.run(sys.executable, ROOT / "benchmarks" / "family_time.py", *command, env=env, timeout=3600)
    return float(done.stdout.split()[-1])


def _converter(shell: Shell, way: str) -> bool:
    command = environment("converters") / "bin" / "python", shell.write(script_for(way))
    own = _cpu_seconds(shell, *command)
    prefixes = (*OTEL_DIAG, "run", "--"), (*OTEL_DIAG, "run", "--verify", "--")
    rounds = [[_cpu_seconds(shell, *prefix, *command) for prefix in prefixes] for _ in range(_ROUNDS)]
    if {each["verdict"] for each in shell.json("summary")["verifications"]} != {"matches"}:
        sys.exit(shell.cli("summary").stdout)
    traced, verified = map(statistics.median, zip(*rounds, strict=True))
    added = verified - traced
    print(f"| {way} | {own:.1f} | {added:.1f} | {added / own:.2f} |", flush=True)
    if way != "onnx":
        return added / own <= _MOST_OF_THE_SCRIPT
    torchs = float(
        shell.run(command[0], shell.write(script_for(way) + _TORCHS_VERIFIER), timeout=3600).stdout.split()[-1]
    )
    print(f"| onnx, against torch's verifier | {torchs:.1f} | {added:.1f} | {added / torchs:.3f} |", flush=True)
    return added / own <= _MOST_OF_THE_SCRIPT and added / torchs <= _MOST_OF_TORCHS_TIME


def _usage(shell: Shell, code: int, *command: object) -> tuple[float, float]:
    """The CPU seconds and the peak MiB of a command."""
    process = shell.start(*command, stdout=subprocess.DEVNULL, stderr=None)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code:
        sys.exit(f"{command} did not exit {code}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _files(shell: Shell) -> list[bool]:
    def verify(op: str, nodes: int, width: int, *, is_faulty: bool, is_external: bool = False) -> tuple[float, float]:
        for data in shell.folder.glob("*.data"):
            data.unlink()
        shell.python(_WRITE_CHAINS, op, nodes, width, 3 if is_faulty else 1, int(is_external))
        usages = [_usage(shell, int(is_faulty), *OTEL_DIAG, "verify", "a.onnx", "b.onnx") for _ in range(_ROUNDS)]
        if is_faulty and shell.json("summary")["first_failure"]["node"]["name"] != f"node{nodes // 2}":
            sys.exit("the planted node was not found")
        seconds, peak = map(statistics.median, zip(*usages, strict=True))
        return seconds, peak

    are_met = []
    print("\n| weights of 1 GiB | models | one model, MiB | verify, MiB | ratio |\n| --- | --- | --- | --- | --- |")
    for is_external in (False, True):
        for is_faulty in (False, True):
            _, peak = verify("MatMul", 64, 2048, is_faulty=is_faulty, is_external=is_external)
            one = _median(lambda: _usage(shell, 0, sys.executable, "-c", _RUN_ONE, "a.onnx")[1])
            cells = "external" if is_external else "inside", "differ" if is_faulty else "match"
            print(f"| {' | '.join(cells)} | {one:,.0f} | {peak:,.0f} | {peak / one:.2f} |", flush=True)
            are_met.append(peak / one <= _MOST_MEMORY)
    print("\n| work | 5,000 nodes, s | 50,000 nodes, s | ratio |\n| --- | --- | --- | --- |")
    sizes = []
    for nodes in (5_000, 50_000):
        seconds = [verify("Add", nodes, 64, is_faulty=is_faulty)[0] for is_faulty in (False, True)]
        sizes.append([*seconds, _median(lambda: _usage(shell, 0, sys.executable, "-c", _RUN_ONE, "a.onnx")[0])])
    growths = []
    for work, small, large in zip(("match", "differ", "onnxruntime runs one model"), *sizes, strict=True):
        print(f"| {work} | {small:.1f} | {large:.1f} | {large / small:.1f} |", flush=True)
        growths.append(large / small)
    # Each model must be loaded, and onnxruntime's own time for that grows faster than the nodes.
    are_met.append(max(growths[:2]) <= max(_MOST_GROWTH, growths[2]))
    return are_met


def main() -> int:
    wanted = sys.argv[1:] or [*WAYS, "files"]
    with tempfile.TemporaryDirectory() as folder:
        shell = Shell(Path(folder))
        print("| way | the script, s | added, s | ratio |\n| --- | --- | --- | --- |")
        are_met = [_converter(shell, way) for way in wanted if way != "files"]
        are_met += _files(shell) if "files" in wanted else []
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
