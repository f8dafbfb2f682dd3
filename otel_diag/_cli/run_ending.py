"""How `otel-diag run` records the end of its command, and what it says about it."""

from __future__ import annotations

import shlex
import signal
import sys
import time
from typing import TYPE_CHECKING, Any

from .._journal.folders import Death, streams_of
from .._journal.reader import tally
from .._record.runtime import runtime
from .._report.catalog import Choice, describe
from .._report.summary import summarise
from .._report.summary_page import render
from .._settings.local_jaeger import trace_link
from .._settings.table import Settings
from .options import jaeger_holding, load
from .terminal import has_colour, say, tell, width_of

if TYPE_CHECKING:
    from .._record.span import Span
    from .child import Child


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def conclude(root: Span, child: Child, code: int, timeout: float | None) -> None:
    plan = root.session.plan
    run, now = plan.outlet().run, child.ended_at
    death = Death(_signal_name(-code), time=now) if code < 0 else Death(code=code, time=now)
    killed = {pid: Death(number.name, time=now) for pid, number in child.killed.items()}
    _record_deaths(run, killed | {child.pid: death})
    ending: dict[str, Any] = {"signal": death.signal} if death.signal else {"code": code}
    root.set({f"diag.exit.{key}": value for key, value in ending.items()})
    if streams_of(run):
        root.set({"diag.error.count": describe(run)["errors"]})
    if timeout:
        root.set_failed("timeout", f"timed out after {timeout:g} s")
    elif code:
        root.set_failed(death.signal or "exit", f"killed by {death.signal}" if death.signal else f"exit code {code}")
    root.finish()
    runtime.note("exit", ending | ({"timeout": f"{timeout:g}"} if timeout else {}))
    runtime.finish()
    if child.pid and streams_of(run):
        _report(run, root, plan.settings, failed=bool(code or timeout))


def _record_deaths(run: str, deaths: dict[int, Death]) -> None:
    for stream in streams_of(run):
        if stream.pid in deaths:
            deadline = time.monotonic() + 1  # A killed process lets go of its lock a moment later.
            while stream.is_alive() and time.monotonic() < deadline:
                time.sleep(0.01)
            try:
                stream.save_death(deaths[stream.pid])
            except OSError:
                continue  # Its spans are marked unfinished all the same.


def _report(path: str, root: Span, settings: Settings, *, failed: bool) -> None:
    entry, streams = describe(path), streams_of(path)
    if len(streams) == 1 and not any(kind == "untraced" for kind, _ in runtime.notes):
        say(
            "nothing was recorded: no Python process called a traced function or a tool that has an integration "
            "(try --instrument MODULE; Python's -E, -I and -S turn the bootstrap off)"
        )
    if alive := [str(stream.pid) for stream in streams if stream.is_alive()]:
        say(f"process {', '.join(alive)} of this run is still going, and sends its later spans at its exit")
    if failed or entry["errors"] or not all(tally(stream).sealed for stream in streams):
        run = load(Choice(path))
        report = summarise(run, jaeger_holding(run.sent_to, settings))
        if report["failed"] and (len(streams) > 1 or any(kind == "threads" for kind, _ in runtime.notes)):
            lines = render(report, short=True).text(has_colour(sys.stderr), width_of(sys.stderr))
            name = entry["id"] if settings.dir is None else shlex.quote(path)
            tell(["", *lines, "", f"More: otel-diag summary {name}", f"      otel-diag open {name}"])
            return
    if len(streams) > 1:
        keys = {each.key for each in root.session.plan.destinations}
        jaeger, sent = jaeger_holding(keys, settings), keys and root.flags and not entry["unsent"]
        say(f"recorded run {entry['id']}" + (f": {trace_link(jaeger, root.trace_id)}" if jaeger and sent else ""))
