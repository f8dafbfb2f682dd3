"""Measures what tracing adds to the CPU time of converting ResNet-18 with each of five converters."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from processes import CORES, DEPTHS

from tests.integrations.test_torch import RESNET
from tests.support.environments import ROOT, environment

_MOST_RATIO = 1.05
_WAYS = (
    "coreml_torchscript", "coreml_exported", "executorch", "openvino_torchscript", "openvino_exported", "litert",
    "tvm_exported",
)  # fmt: skip

# Each line of input is a depth of the stack at which to convert. The answer goes to a descriptor of its own.
MEASURE = """
import collections, gc, os, sys, time, otel_diag
from tests.programs import converters
way, is_traced, answers = sys.argv[1], sys.argv[2] == "True", int(sys.argv[3])
otel_diag.configure(enabled=is_traced, integrations="auto", trial_time=60)
# ExecuTorch cannot fuse a weight whose name begins with a digit, as those of a bare Sequential do.
model = torch.nn.Sequential(collections.OrderedDict(resnet=model)).eval()
def convert(depth):
    return convert(depth - 1) if depth else getattr(converters, way)(model, example)
for line in sys.stdin:
    gc.collect()
    began = time.process_time()
    convert(int(line))
    os.write(answers, f"{time.process_time() - began}\\n".encode())
"""


@contextmanager
def _converter(way: str, is_traced: bool, env: dict[str, str]) -> Iterator[tuple[IO[str], IO[str]]]:
    """Yields the input and the answers of a process that converts."""
    reading, writing = os.pipe()
    python = str(environment("converters") / "bin" / "python")
    command = ["taskset", "-c", str(CORES[-1]), python, "-c", RESNET + MEASURE, way, str(is_traced), str(writing)]
    with tempfile.TemporaryFile("w+") as log, open(reading) as answers:
        options = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "text": True}
        process = subprocess.Popen(command, env=env, pass_fds=[writing], **options)
        os.close(writing)
        try:
            yield process.stdin, answers
        finally:
            process.communicate()
            if process.returncode:
                log.seek(0)
                sys.exit(log.read())


def _measure(way: str) -> tuple[list[list[float]], int]:
    """The untraced and the traced seconds at each depth, and the nodes of one conversion.

    The two run at the same time on one core, so that both meet the same machine.
    """
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"XDG_STATE_HOME": folder, "PYTHONPATH": str(ROOT), "ORT_DISABLE_TELEMETRY": "1"}
        with _converter(way, False, env) as untraced, _converter(way, True, env) as traced:
            for depth in (0, *DEPTHS):
                for commands, _ in (untraced, traced):
                    print(depth, file=commands, flush=True)
                rounds.append([float(answers.readline()) for _, answers in (untraced, traced)])
        summary = subprocess.check_output([sys.executable, "-m", "otel_diag", "summary", "--json"], env=env)
    # The first round has imported the tool.
    return rounds[1:], json.loads(summary)["run"]["nodes"] // len(rounds)


def main() -> int:
    print("| way | nodes | untraced, s | traced to untraced |\n| --- | --- | --- | --- |")
    are_met = []
    for way in sys.argv[1:] or _WAYS:
        rounds, nodes = _measure(way)
        ratio = statistics.median(traced / untraced for untraced, traced in rounds)
        seconds = statistics.median(untraced for untraced, _ in rounds)
        print(f"| {way} | {nodes} | {seconds:.2f} | {ratio:.3f} |", flush=True)
        are_met.append(nodes > 0 and ratio <= _MOST_RATIO)
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
