"""Prints the pictures of one trace as a frame for a notebook. The arguments are the run's folder and the trace's id."""

import sys

from ..analysis.scan import scan_run
from ..reading.catalog import Choice
from .page import as_frame

if __name__ == "__main__":
    print(as_frame(scan_run(Choice(sys.argv[1], bytes.fromhex(sys.argv[2])))), end="")
