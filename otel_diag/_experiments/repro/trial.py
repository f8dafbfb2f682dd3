"""Runs a reproducer in a fresh, untraced Python, and judges whether it fails as the node did."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..._source.headline import short_type
from . import CannotReproduce
from .choice import FailedNode

_TIME_LIMIT = 600
_LAST_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Fail|Graph|Argument|Implemented)\b.*", re.MULTILINE)
_SAYS_UNSUPPORTED = re.compile(
    r"No ONNX function found|is not supported|Could not find an implementation|not a registered|No Op registered"
    r"|with unrecognized namespace"
)
_SAYS_MISMATCH = re.compile(r"AssertionError: (Tensor-likes|Scalars|The values for attribute 'shape')")
# Names, numbers, shapes and paths differ between the model and the script. The words between them do not.
_PLAIN_WORDS = re.compile(r"(?<![\w./])[A-Za-z]+(?: [A-Za-z]+(?![\w./(]))+")


class ReproResult(NamedTuple):
    is_same: bool
    error: str | None  # The script's exception, or None if it succeeded.


def run_python(python: str, arguments: list[str]) -> tuple[int, str]:
    """The exit code and the output. It runs in an empty folder, so that it leaves nothing in the user's."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "_OTEL_"))}
    environment |= {"OTEL_SDK_DISABLED": "true", "ORT_DISABLE_TELEMETRY": "1", "NO_COLOR": "1"}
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
    code, output = run_python(python, [str(script.resolve())])
    if code == 0:
        return ReproResult(is_same=False, error=None)
    exceptions = _LAST_EXCEPTION.findall(output)
    return ReproResult(
        _is_same_failure(output, failed), exceptions[0] if exceptions else output.strip().splitlines()[-1]
    )


def _is_same_failure(output: str, failed: FailedNode) -> bool:
    failure = failed.failure
    if failure.kind == "INVALID_ONNX_MODEL":
        return "[ONNXRuntimeError]" in output and not _SAYS_UNSUPPORTED.search(output)
    if failed.recipe.action == "compare":
        return _SAYS_MISMATCH.search(output) is not None
    if failure.kind == "UNSUPPORTED_OPERATOR":
        name = failed.recipe.target[1] if failed.recipe.target else failed.node.op or ""
        return any(_SAYS_UNSUPPORTED.search(line) and name in line for line in output.splitlines())
    words = max(_PLAIN_WORDS.findall(failure.message.partition("\n")[0]), key=len, default="")
    return short_type(failure.error_type) in output and words in output
