"""Draws a picture for a notebook's kernel, which starts another Python for that."""

from __future__ import annotations

import sys

from ..analysis.scan import scan_run
from ..reading.catalog import Choice
from .page import as_frame


def main() -> None:
    """The arguments are the run's folder and the trace's id."""
    print(as_frame(scan_run(Choice(sys.argv[1], bytes.fromhex(sys.argv[2])))), end="")
