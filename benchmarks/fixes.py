"""Measures the time to a fix beside the plain script's time, and the memory of the worker over the trials."""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.cases import Case, run_plainly
from tests.support.environments import ROOT, environment
from tests.support.programs import Shell

# Each converter's model with three blockers, and one fault of each other kind.
_CASES = (
    "depth_head_has_three_blockers",
    "coreml_exported_has_three_blockers",
    "executorch_has_three_blockers",
    "litert_has_three_blockers",
    "openvino_torchscript_has_three_blockers",
    "tvm_exported_has_three_blockers",
    "runtime_has_no_double_conv",
    "runtime_fusion_loses_a_cast",
    "optimiser_drops_epsilon",
    "int8_head_joins_pixels_and_scores",
    "torchscript_opset_13_lacks_tril_and_solve",
)
_MOST_RATIO = 10
_MOST_GROWTH = 1.5


def _measure(case: Case, shell: Shell) -> tuple[float, float, list[float]]:
    """The seconds of the plain script and of `run --fix`, and the worker's bytes after each trial."""
    python = str(environment(case.environment) / "bin" / "python")
    started = time.monotonic()
    run_plainly(case, shell, python)
    between = time.monotonic()
    shell.lend("run", "--fix", "--", python, case.path, code=None, timeout=1200)
    ended = time.monotonic()
    memory = [size for span in shell.latest().spans if (size := span.get("diag.attr.memory"))]
    return between - started, ended - between, memory


def main() -> int:
    print("| case | plain, s | with --fix, s | ratio | trials | memory: most to first |\n|" + " --- |" * 6)
    ratios, growths = [], []
    for name in _CASES:
        with tempfile.TemporaryDirectory() as folder:
            plain, fixing, memory = _measure(Case(ROOT / "tests" / "cases" / f"{name}.py"), Shell(Path(folder)))
            is_fixed = Path(folder, "fix.py").exists()
        ratios += [fixing / plain] * is_fixed
        growths.append(max(memory) / memory[0])
        ratio = f"{fixing / plain:.1f}" if is_fixed else "no fix"
        print(f"| {name} | {plain:.1f} | {fixing:.1f} | {ratio} | {len(memory)} | {growths[-1]:.2f} |", flush=True)
    median = statistics.median(ratios)
    print(f"\nThe median ratio is {median:.1f}, for {len(ratios)} fixes. Memory grew by at most {max(growths):.2f}.")
    return int(median > _MOST_RATIO or max(growths) > _MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
