"""Checks the searches of docs/how-to/jaeger.md against a Jaeger, whatever its storage."""

import re
import sys

from .environments import ROOT
from .programs import wait_until
from .servers import search, trace_of

END_AS_TOLD = [sys.executable, ROOT / "tests" / "programs" / "end_as_told.py"]
MODELS = ("alexnet", "lrn_warns", "lrn_fails", "softmax_raises", "saving_raises", "lrn_crashes", "lrn_hangs")

# Every model has an LRN node, and `lrn_warns` logs a warning with the code of a failure.
EXPECTED = {
    "error=true": {"lrn_fails", "softmax_raises", "saving_raises", "lrn_crashes", "lrn_hangs"},
    "diag.error.op=LRN": {"lrn_fails", "lrn_crashes", "lrn_hangs"},
    "diag.error.kind=UNSUPPORTED_OPERATOR": {"lrn_fails"},
    "diag.error.kind=ValueError": {"softmax_raises"},
    "diag.conversion=alexnet.onnx": {"alexnet"},
    "diag.outcome=failed": {"lrn_fails", "softmax_raises", "saving_raises"},
    "diag.outcome=crashed": {"lrn_crashes"},
    "diag.outcome=timed_out": {"lrn_hangs"},
    "diag.exit.signal=SIGSEGV": {"lrn_crashes"},
    "diag.exit.code=0": {"alexnet", "lrn_warns", "lrn_fails"},
    "diag.run.id=<id>": {"alexnet"},
}


def documented_searches():
    section = (ROOT / "docs" / "how-to" / "jaeger.md").read_text().partition("## Searches")[2].partition("\n## ")[0]
    return re.findall(r"^\| `([^`]+)` \|", section, re.M)


def run_documented_searches(shell, ui, env):
    """Records a run for each model, and returns the models that each search finds."""
    runs = {}
    for model in MODELS:
        flags = ["--timeout=5s"] if model == "lrn_hangs" else []
        shell.cli("run", *flags, "--", *END_AS_TOLD, model, env=env, code=None)
        run = runs[model] = shell.latest()
        wait_until(lambda run=run: len(trace_of(ui, run.spans[0].start.trace)) == len(run.spans))
    models = {run.spans[0].start.trace.hex(): model for model, run in runs.items()}
    found = {}
    for text in documented_searches():
        tags = dict(each.split("=") for each in text.replace("<id>", runs["alexnet"].id).split())
        found[text] = {models[trace] for trace in search(ui, "end_as_told.py", tags)}
    return found
