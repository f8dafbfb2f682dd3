"""What `otel-diag run` makes of the reports of the processes below it."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from .._instrument.patterns import unmatched_message
from .._record.runtime import runtime
from .._settings import handover
from .._values.redact import Redactor
from .._values.text import STACK_TRACE_BYTES, label
from .._version import __version__
from .terminal import say

PACKAGE = Path(__file__).resolve().parents[1]


def note_threads(folder: str) -> None:
    for pid, dump in handover.reports(folder, handover.THREADS).items():
        lines = [line for line in dump.splitlines() if line and f'"{PACKAGE}{os.sep}' not in line]
        if lines:
            runtime.note("threads", {"text": label("\n".join([f"Process {pid}", *lines]), STACK_TRACE_BYTES)})


def _install_source() -> str:
    """Where this copy came from: the name alone might fetch another project's package."""
    import json
    from importlib import metadata

    try:
        origin = json.loads(metadata.distribution("otel-diag").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return str(PACKAGE.parent) if (PACKAGE.parent / "pyproject.toml").exists() else f"otel-diag=={__version__}"
    vcs = origin.get("vcs_info")
    return Redactor().scrub(f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"])


def note_untraced(folder: str) -> None:
    for report in dict.fromkeys(handover.reports(folder, handover.UNTRACED).values()):
        python, _, reason = report.partition("\n")
        cure = shlex.join([python, "-m", "pip", "install", _install_source()])
        text = f"{python} ran untraced ({reason}); install otel_diag there (Python 3.10 or later): {cure}"
        runtime.note("untraced", {"text": label(text, 4096)})
        say(text)


def warn_of_unmatched(folder: str, patterns: tuple[str, ...]) -> None:
    matched = "\n".join(handover.reports(folder, handover.MATCHED).values()).split()
    for pattern in patterns:
        if pattern not in matched:
            say(unmatched_message(pattern))
