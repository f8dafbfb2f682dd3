"""`otel-diag verify`.

B gets a verdict by the same rules as under `run --verify`. A runs without onnxruntime's optimisations. If only
A is quantised, the two are swapped. The command needs the extra `onnx`. It records a run, so `summary`,
`sarif` and `open` work on the result.

- It exits 1 if B differs or cannot run, and 2 if it cannot compare. A model or an input that would not fit into
  the free memory is refused before it is loaded.
- Write the inputs with `numpy.savez("batch.npz", image=array)`. Without them, it makes up floats from the normal
  distribution, indices that fit their table, and masks of ones.
- Values are paired by what computes them, and then by name. The nodes between two paired values are tried as one.
- If the outputs differ, it ranks the 20 nodes that add the largest error to their own result.
"""

from __future__ import annotations

import argparse
import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .. import _schema as schema
from .._experiments.verify.results import CannotCompare
from .._journal.verdicts import percentage
from .._report.reading.catalog import Choice
from .._report.summary.data import Summary, summarise
from .._report.summary.page import Detail, render
from .._report.text.page import Page
from .._report.text.wording import shown_path
from .._tracing.state import tracing
from .options import add_formats, add_settings, given_in, jaeger_holding, run_name, scan_and_warn, with_local_jaeger
from .terminal import CommandError, print_page, to_json

if TYPE_CHECKING:
    from .._experiments.verify.command import RankedNode

_CANNOT_COMPARE = 2
_MAX_ROWS = 10
# The comparison's own sessions are no conversion of the user's, so nothing is hooked.
_OWN_SETTINGS = {"integrations": "none", "instrument": "[]", "propagate": "false"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A.onnx", help="the model that is taken to be right")
    parser.add_argument("second", metavar="B.onnx", help="the same model after an optimiser, fp16 or quantisation")
    parser.add_argument("--inputs", metavar="FILE.npz", help="an array for each input of A (default: seeded numbers)")
    add_settings(parser, "tolerance", "trial_time", "dir", "endpoint", "protocol")
    add_formats(parser)


def main(arguments: argparse.Namespace) -> int:
    if missing := [name for name in ("numpy", "onnx", "onnxruntime") if find_spec(name) is None]:
        cure = 'install otel-diag[onnx], as in: pipx install --force ".[onnx]", or the same with uv tool'
        raise CommandError(f"verify needs {', '.join(missing)}: {cure}", _CANNOT_COMPARE)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from .._experiments.verify.command import compare
    from ..integrations._onnxruntime.driver import Driver

    config = tracing.configure(with_local_jaeger(given_in(arguments)) | _OWN_SETTINGS)
    if config.is_disabled:
        raise CommandError(
            "verify records a run, but OTEL_SDK_DISABLED or OTEL_DIAG_ENABLED turns that off", _CANNOT_COMPARE
        )
    settings = config.settings
    try:
        ranking = compare(arguments.first, arguments.second, arguments.inputs, Driver())
    except CannotCompare as reason:
        raise CommandError(reason, _CANNOT_COMPARE) from None
    run = tracing.output_for(config).run
    tracing.finish()

    scan = scan_and_warn(Choice(run))
    summary = summarise(scan, jaeger_holding(scan.run.sent_to, settings))
    if not summary.verifications:
        raise CommandError(
            f"the result could not be stored in {settings.folder}; name another folder with --dir", _CANNOT_COMPARE
        )
    if arguments.json:
        print(to_json({"ranking": ranking, "summary": summary}))
    else:
        print_page(_page(summary, ranking, run_name(run, settings)))
    result = summary.verifications[-1]
    return 1 if result.is_failure else 0 if result.verdict == schema.MATCHES else _CANNOT_COMPARE


def _page(summary: Summary, ranking: list[RankedNode], name: str) -> Page:
    page = render(summary, Detail.SHORT, name)
    if ranking:
        page.heading("Error that each node adds to its own result")
        page.table(("error", "a cause", "node", "line"), list(map(_row, ranking[:_MAX_ROWS])))
    return page


def _row(node: RankedNode) -> tuple[str, str, str, str]:
    error = "NaN or infinity" if node.error is None else percentage(node.error)
    label = " ".join(str(part) for part in (node.id, node.op, node.name) if part is not None)
    return error, "yes" if node.is_mismatch else "", label, shown_path(node.source or "")
