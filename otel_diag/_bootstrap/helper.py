"""Starts a helper for trials, or its worker, in the program's Python. `_experiments/trials/spawned.py` runs it."""

import json
import os
import runpy
import sys

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    header = json.loads(sys.stdin.buffer.readline())
    # The program's own folders come last for now, so that none of its files hides a standard module from us.
    sys.path[:] = [each for each in sys.path if each != folder] + header["path"]
    runpy.run_path(os.path.join(folder, "borrow.py"))
    __import__("otel_diag._experiments.trials.spawned", fromlist=["main"]).main(header)
    os._exit(0)
