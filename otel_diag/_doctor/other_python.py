"""Checks whether `otel-diag run` can trace another Python, and which integrations fit the tools there."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._base.lending import path_with_bootstrap
from .._settings import handover
from .._version import __version__
from . import Problem

_PROBE = Path(__file__).with_name("probe.py")


@dataclass
class Checked:
    """What was found out about a Python."""

    verdict: str = "cannot be traced"
    integrations: list[tuple[str, str, str]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def check_python(given: str, integrations: Sequence[str]) -> Checked:
    """`given` is a Python's path or name, or the folder of its environment."""
    python = shutil.which(os.path.join(given, "bin", "python") if os.path.isdir(given) else given)
    if python is None:
        return _not_a_python(given, "there is no such program")
    with tempfile.TemporaryDirectory() as folder:
        findings_file = Path(folder, "findings")
        findings_file.touch()
        # The bootstrap starts as it does below `run`, but nothing is recorded.
        python_path = path_with_bootstrap(os.environ.get("PYTHONPATH"))
        added = {"PYTHONPATH": python_path, handover.FOLDER_VARIABLE: folder, "OTEL_DIAG_ENABLED": "false"}
        try:
            done = subprocess.run(
                [python, "-c", _PROBE.read_text(), findings_file, *integrations],
                env=os.environ | added,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        except OSError as error:
            return _not_a_python(given, str(error.strerror))
        findings = [json.loads(line) for line in findings_file.read_text().splitlines()]
        refusals = [text.partition("\n")[2] for text in handover.reports(folder, handover.UNTRACED).values()]
    if not findings:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return _not_a_python(given, last_words or "it did not run the check")
    return _judge(python, findings, refusals, done.returncode)


def _not_a_python(given: str, reason: str) -> Checked:
    cure = "give the Python that runs your conversion, as in --python .venv/bin/python"
    return Checked(problems=[Problem(f"{given} does not work as a Python: {reason}", cure)])


def _judge(python: str, findings: list[tuple[str, Any]], refusals: list[str], status: int) -> Checked:
    latest = dict(findings)
    if refusals:
        return Checked(problems=[Problem(f"{python} would run untraced: {refusals[0]}", "convert in another Python")])
    if "copy" not in latest:
        cause = f"{python} does not read PYTHONPATH or sitecustomize, as with -E, -I or -S"
        return Checked(problems=[Problem(cause, "start it without those flags")])

    checked = Checked(f"is Python {latest['python']}, and is traced with ")
    if latest["copy"] is None:
        checked.verdict += f"the otel_diag {__version__} that `otel-diag run` lends it"
    else:
        checked.verdict += "its own otel_diag {}, in {}".format(*latest["copy"])
    checked.integrations = [tuple(value) for kind, value in findings if kind == "integration"]
    if "checking" not in latest:
        checked.verdict += f"; `{python} -m otel_diag doctor` checks that one's integrations"
    elif name := latest["checking"]:
        cause = f"{python} ended with status {status} when the tool of the integration {name} was imported"
        checked.problems.append(Problem(cause, "repair that tool's installation"))
    return checked
