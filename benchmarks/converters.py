"""Measures what tracing adds to the CPU time of converting ResNet-18 with each of five converters."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.integrations.test_torch import RESNET
from tests.support.environments import ROOT, environment

_MOST_RATIO = 1.05
# The quick ones get more rounds, since a short time is the noisier.
_ROUNDS = {
    "coreml_torchscript": 9,
    "coreml_exported": 9,
    "executorch": 5,
    "openvino_torchscript": 21,
    "openvino_exported": 15,
    "litert": 7,
    "tvm_exported": 7,
}

# Traced and untraced conversions take turns in one process, so that both meet the same machine.
MEASURE = """
import collections, gc, json, sys, time, otel_diag
from tests.programs import converters
# ExecuTorch cannot fuse a weight whose name begins with a digit, as those of a bare Sequential do.
model = torch.nn.Sequential(collections.OrderedDict(resnet=model)).eval()
def seconds(is_traced):
    otel_diag.configure(enabled=is_traced, integrations="auto")
    gc.collect()
    began = time.process_time()
    getattr(converters, sys.argv[1])(model, example)
    return time.process_time() - began
seconds(True)
rounds = []
for number in range(int(sys.argv[2])):
    times = {is_traced: seconds(is_traced) for is_traced in (number % 2 == 0, number % 2 == 1)}
    rounds.append([times[False], times[True]])
print("\\n" + json.dumps(rounds))
"""


def _measure(way: str, rounds: int) -> tuple[list[list[float]], int]:
    """The untraced and the traced seconds of each round, and the nodes of one conversion."""
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"XDG_STATE_HOME": folder, "PYTHONPATH": str(ROOT), "ORT_DISABLE_TELEMETRY": "1"}
        command = [str(environment("converters") / "bin" / "python"), "-c", RESNET + MEASURE, way, str(rounds)]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        summary = subprocess.check_output([sys.executable, "-m", "otel_diag", "summary", "--json"], env=env)
    return json.loads(done.stdout.splitlines()[-1]), json.loads(summary)["run"]["nodes"] // (rounds + 1)


def main() -> int:
    print("| way | nodes | untraced, s | traced to untraced |\n| --- | --- | --- | --- |")
    are_met = []
    for way in sys.argv[1:] or _ROUNDS:
        rounds, nodes = _measure(way, _ROUNDS[way])
        ratio = statistics.median(traced / untraced for untraced, traced in rounds)
        seconds = statistics.median(untraced for untraced, _ in rounds)
        print(f"| {way} | {nodes} | {seconds:.2f} | {ratio:.3f} |", flush=True)
        are_met.append(nodes > 0 and ratio <= _MOST_RATIO)
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
