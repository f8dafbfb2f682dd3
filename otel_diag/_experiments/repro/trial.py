"""Runs a reproducer in a fresh, untraced Python, and judges whether it fails as the nodes did."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..._platform import system
from ..._source.headline import short_type
from ..._source.signature import Signature, signature_from
from . import CannotReproduce
from .choice import FailedNode

_TIME_LIMIT = 600
# The exceptions with which onnxruntime refuses a model that breaks the rules of ONNX.
_INVALID_MODEL = ("Fail", "InvalidGraph", "InvalidArgument", "RuntimeException")
_MARK = "otel-diag repro failed: "
# This runs the script, and prints its exception and those that it wraps as data.
_RUNNER = f"""
import json, os, runpy, sys, traceback
try:
    runpy.run_path(sys.argv[1], run_name="__main__")
except Exception as error:
    chain = []
    while error is not None and len(chain) < 100:
        frames = traceback.extract_tb(error.__traceback__)[-1:]
        raised_in = "".join(os.path.basename(each.filename) + " " + each.name for each in frames)
        chain.append([type(error).__name__, str(error), raised_in])
        error = error.__cause__ or error.__context__
    sys.exit("\\n" + {_MARK!r} + json.dumps(chain))
"""


class ReproResult(NamedTuple):
    is_same: bool
    error: str | None  # The script's exception, or None if it succeeded.


def run_python(python: str, arguments: list[str]) -> tuple[int, str]:
    """The exit code and the output. It runs in an empty folder, so that it leaves nothing in the user's."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "_OTEL_"))}
    # OpenVINO sends no telemetry if CI is set.
    environment |= {"OTEL_SDK_DISABLED": "true", "ORT_DISABLE_TELEMETRY": "1", "CI": "true", "NO_COLOR": "1"}
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [os.path.abspath(python) if os.sep in python else python, *arguments],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=_TIME_LIMIT,
            )
        except subprocess.TimeoutExpired:
            raise CannotReproduce(f"{python} did not finish within {_TIME_LIMIT} s") from None
        except OSError as error:
            raise CannotReproduce(f"cannot run {python}: {error.strerror}; name another with --python") from None
    return done.returncode, done.stdout or f"exit code {done.returncode}"


def try_script(python: str, script: Path, failed: FailedNode) -> ReproResult:
    code, output = run_python(python, ["-c", _RUNNER, str(script.resolve())])
    reported = [line.removeprefix(_MARK) for line in output.split("\n") if line.startswith(_MARK)]
    death = failed.failure.death
    if name := system.fatal_name(code):
        return ReproResult(death is not None and death.signal == name, f"it died of {name}")
    if not reported:
        return ReproResult(is_same=False, error=output.strip().rpartition("\n")[2] if code else None)
    chain = json.loads(reported[-1])
    # A node that the conversion had not reached is known to fail as the first did, but for its own op.
    names = [failed.node.op or "", failed.node.name or "", *(" ".join(call.target) for call in failed.recipe.calls)]
    expected = _expected(failed)
    same = [each for each in chain if expected is not None and expected.is_repeated_by(signature_from(*each), names)]
    if failed.recipe.tolerance is not None:
        is_invalid = failed.failure.kind == "INVALID_ONNX_MODEL"
        same = [
            each for each in chain if (each[0] in _INVALID_MODEL if is_invalid else each[2].startswith("_comparison"))
        ]
    kind, message, _ = (same or chain[-1:])[0]
    return ReproResult(bool(same), f"{kind}: {message}")


def _expected(failed: FailedNode) -> Signature | None:
    """Release 0.2.0 kept no signature, so one is made from the text of the conversion's failure."""
    if failed.recipe.failure is not None or failed.failure.death:
        return failed.recipe.failure
    return signature_from(short_type(failed.raised.error_type), failed.raised.message)
