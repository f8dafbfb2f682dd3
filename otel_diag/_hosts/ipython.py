"""The IPython extension, which shows the short summary under a cell in which a conversion failed."""

from __future__ import annotations

import os
import sys
from typing import Any

from .. import _schema as schema
from .._base.guard import SuppressRecording, log_internal_error
from .._base.lending import IS_LENT
from .._base.own_imports import own_imports
from .._journal.folders import streams_of
from .._record.span import Span
from .._settings import handover
from .._source.locations import forget_source_text, name_cells_with
from .._tracing.scopes import Scopes
from .._tracing.state import tracing

_SECONDS_TO_DRAW = 20
# The working folder leaves the path first, so that no file beside the notebook is imported.
_DRAW = "import sys; sys.path[:] = filter(None, sys.path); from otel_diag._report.html.notebook import main; main()"


class _Cells:
    """Gives each cell a trace of its own."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._open: list[tuple[Scopes, Span, int]] = []  # A magic may run a cell inside another.
        self.events = {"pre_run_cell": self.before_cell, "post_run_cell": self.after_cell}

    def name_of(self, file: str) -> str | None:
        """IPython compiles each cell as a temporary file, and knows which is which."""
        kind, name = self._shell.compile.format_code_name(file) or ("", "")
        return f"{kind} {name}" if name else None

    def before_cell(self, info: Any) -> None:
        try:
            if scopes := Scopes.if_tracing():
                forget_source_text()
                # IPython 9 has counted the cell by now, and earlier ones have not. The history is the same in all.
                number = len(self._shell.history_manager.input_hist_raw)
                name = f"Cell In[{number}]"
                span = scopes.open(name, {schema.CELL: name}, starts_trace=True)
                self._open.append((scopes, span, _count_failures(scopes.run)))
        except Exception:
            log_internal_error("starting a cell")

    def after_cell(self, result: Any) -> None:
        if not self._open:
            return  # This is the cell that loaded the extension.
        scopes, span, failures_before = self._open.pop()
        try:
            with SuppressRecording():
                # Where no conversion failed, IPython's traceback says all there is to say.
                may_have_failed = _count_failures(scopes.run) != failures_before
                error = getattr(result, "error_in_exec", None)
                if error is not None and may_have_failed:
                    scopes.fail(span, error)
                scopes.close(span)
                if may_have_failed:
                    _show_summary(self._shell, scopes.run, span.trace_id)
        except Exception:
            log_internal_error("reporting on a cell")


def _count_failures(run: str) -> int:
    """A number that grows with each failure, and with each process that joins the run and may have had one."""
    writers = [writer for output in tracing.outputs for writer in output.writers]
    return sum(writer.failures for writer in writers) + len(streams_of(run))


def _show_summary(shell: Any, run: str, trace: bytes) -> None:
    from .._report.analysis.scan import scan_run
    from .._report.reading.catalog import Choice
    from .._report.summary.data import summarise
    from .._report.summary.page import Detail, render

    scan = scan_run(Choice(run, trace))
    if scan.has_failed:
        page = render(summarise(scan, jaeger=None), Detail.SHORT, run_name=trace.hex()[:12], is_under_cell=True)
        print(*page.text(), sep="\n", file=sys.stdout)
        has_nodes = any(each.node or each.suspects for each in scan.failures)
        if has_nodes and hasattr(shell, "kernel") and (picture := _picture(run, trace)):
            sys.stdout.flush()
            shell.display_pub.publish({"text/html": picture, "text/plain": ""})


def _picture(run: str, trace: bytes) -> str:
    """Another Python draws it, so that the kernel needs none of the libraries for that. It is empty if that fails."""
    with own_imports:
        import subprocess

    python = [os.environ.get(handover.PYTHON_VARIABLE, ""), "-E"] if IS_LENT else [sys.executable]
    environment = handover.untraced_environment()
    command = [*python, "-c", _DRAW, run, trace.hex()]
    try:
        done = subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=_SECONDS_TO_DRAW)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode()


_loaded: dict[int, _Cells] = {}


def load(shell: Any) -> None:
    tracing.turn_on()
    cells = _loaded[id(shell)] = _Cells(shell)
    name_cells_with(cells.name_of)
    for event, callback in cells.events.items():
        shell.events.register(event, callback)


def unload(shell: Any) -> None:
    cells = _loaded.pop(id(shell))
    cells.after_cell(None)
    for event, callback in cells.events.items():
        shell.events.unregister(event, callback)
    tracing.turn_on(False)
