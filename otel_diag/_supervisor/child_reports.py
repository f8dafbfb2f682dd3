"""Reads what the Python processes below `run` have written to their report folder."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from .._settings import handover
from .._values.redact import Redactor
from .._version import __version__

PACKAGE = Path(__file__).resolve().parents[1]


def thread_dumps(folder: str) -> dict[int, str]:
    """What each Python has written in answer to the dump's signal. Every Python has an entry from its start."""
    return {int(pid): dump for pid, dump in handover.reports(folder, handover.THREADS).items()}


def threads_note(pid: int, dump: str) -> str:
    """A process's dump without our own frames."""
    lines = [line for line in dump.splitlines() if line and f'"{PACKAGE}{os.sep}' not in line]
    return "\n".join([f"Process {pid}", *lines])


def untraced_pythons(folder: str) -> list[str]:
    """A message for each Python that could not be traced, with the command that cures it."""
    messages = []
    for report in dict.fromkeys(handover.reports(folder, handover.UNTRACED).values()):
        python, _, reason = report.partition("\n")
        cure = shlex.join([python, "-m", "pip", "install", _install_source()])
        messages.append(f"{python} ran untraced ({reason}); install otel_diag there (Python 3.10 or later): {cure}")
    return messages


def unmatched_patterns(folder: str, patterns: tuple[str, ...]) -> list[str]:
    """A message for each `--instrument` pattern that matched nothing in any process."""
    if not patterns:
        return []
    from .._instrument.patterns import unmatched_message

    matched = "\n".join(handover.reports(folder, handover.MATCHED).values()).split()
    return [unmatched_message(pattern) for pattern in patterns if pattern not in matched]


def _install_source() -> str:
    """Where this copy was installed from. The name alone might fetch another project's package."""
    import json
    from importlib import metadata

    try:
        origin = json.loads(metadata.distribution("otel-diag").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return str(PACKAGE.parent) if (PACKAGE.parent / "pyproject.toml").exists() else f"otel-diag=={__version__}"
    vcs = origin.get("vcs_info")
    return Redactor().scrub(f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"])
