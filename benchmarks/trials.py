"""Measures the CPU time and the number of trials that locating a failure of LiteRT takes, beside `find_culprits`."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.environments import ROOT, environment
from tests.support.planted import PLANTS, planted_script
from tests.support.programs import OTEL_DIAG, Shell

_LAYERS = 15
_MOST_FURTHER_TRIALS = 8
# The reference also comes after a failed conversion, which has warmed the tool's caches.
_FIND_CULPRITS = """
import contextlib, time, litert_torch.debug
with contextlib.suppress(ValueError):
    litert_torch.convert(model, args)
began = time.process_time()
next(litert_torch.debug.find_culprits(model, args))
print(time.process_time() - began)
"""


def _cpu_seconds(shell: Shell, *command: str) -> float:
    done = shell.run(sys.executable, ROOT / "benchmarks" / "family_time.py", *command, code=None, timeout=3600)
    return float(done.stdout.split()[-1])


def _locate(shell: Shell, python: str, script: str) -> tuple[int, int, float]:
    """The nodes, the trials, and their CPU seconds."""
    without, with_trials = (
        _cpu_seconds(shell, *OTEL_DIAG, "run", f"--trial-time={limit}", "--", python, shell.write(script))
        for limit in ("0", "30m")
    )
    if shell.json("summary")["first_failure"]["certainty"] != "confirmed":
        sys.exit("the node was not found")
    sizes = [span.get("diag.trial.nodes") for span in shell.latest().spans if span.name.startswith("trial of")]
    return max(sizes), len(sizes), with_trials - without


def main() -> int:
    python = str(environment("converters") / "bin" / "python")
    small, large = (planted_script("litert", 0, layers) for layers in (_LAYERS, 10 * _LAYERS))
    with tempfile.TemporaryDirectory() as folder:
        shell = Shell(Path(folder))
        results = [_locate(shell, python, script) for script in (small, large)]
        reference = shell.write(small.replace(PLANTS["litert"].conversion, _FIND_CULPRITS))
        peers_seconds = float(shell.run(python, reference, timeout=3600).stdout.split()[-1])
    print("| nodes | trials | CPU, s |\n| --- | --- | --- |")
    for nodes, trials, seconds in results:
        print(f"| {nodes:,} | {trials} | {seconds:.1f} |")
    (_, few, seconds), (_, many, _) = results
    print(
        f"\nfind_culprits takes {peers_seconds:.1f} s on the smaller one. The ratio is {seconds / peers_seconds:.2f}."
    )
    return int(seconds > peers_seconds or many - few > _MOST_FURTHER_TRIALS)


if __name__ == "__main__":
    sys.exit(main())
