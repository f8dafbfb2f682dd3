"""`otel-diag run`: a root span around a command, whose processes only write while this one ships."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._instrument.patterns import unmatched_message
from .._journal.folders import Death, streams_of
from .._journal.reader import tally
from .._record.entry import open_block
from .._record.runtime import runtime
from .._report import summary
from .._report.catalog import Choice, describe
from .._settings import grammar
from .._settings.inherited import VARIABLE, Inherited, TraceParent
from .._settings.local_jaeger import jaeger_url, trace_link
from .._settings.table import Settings
from .._values.redact import Redactor
from .._values.text import STACK_TRACE_BYTES, label
from .._version import __version__
from .options import add_settings, given_in, load, typed, with_local_jaeger
from .terminal import Failure, has_colour, say, tell, width_of

if TYPE_CHECKING:
    from .._record.span import Span
    from .child import Child

_PACKAGE = Path(__file__).resolve().parents[1]
_TIMED_OUT = 124


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND [ARGUMENT...]"
    parser.add_argument(
        "--timeout", type=typed(grammar.duration), help="end the command after this long, as 90s or 10m, and exit 124"
    )
    add_settings(
        parser, "endpoint", "protocol", "dir", "service_name", "capture", "log_level", "instrument", "integrations"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command:
        arguments.parser.error("give a command, as in: otel-diag run -- python export.py")
    if os.name != "posix":
        raise Failure("run needs Linux or macOS; elsewhere, set OTEL_DIAG_ENABLED=true and start the program itself")
    from .child import Child

    child, given = Child(), with_local_jaeger(given_in(arguments))
    os.environ.pop(VARIABLE, None)
    root = _open_root(command, given)
    with tempfile.TemporaryDirectory(prefix="otel-diag-") as reports:
        environment = _environment(root, given, reports, bool(arguments.timeout)) if root else dict(os.environ)
        try:
            child.start(command, environment)
        except OSError as error:
            code = 127 if isinstance(error, FileNotFoundError) else 126
            say(f"cannot run {command[0]}: {'command not found' if code == 127 else error.strerror}")
        else:
            code = child.wait(arguments.timeout, lambda: _note_threads(reports))
        child.release_signals()
        if root is not None:
            _note_untraced(reports)
            _warn_of_unmatched(reports, Settings(given).instrument)
            try:
                _conclude(root, child, code, arguments.timeout if child.killed else None)
            except (OSError, Failure) as error:  # The command's exit code stands.
                say(f"cannot report on the run: {error}")
    return _TIMED_OUT if child.killed else code if code >= 0 else 128 - code


def _program_name(command: list[str]) -> str:
    if re.fullmatch(r"(python|pypy)[\d.]*t?", os.path.basename(command[0])) and "-c" not in command:
        after_m = command[command.index("-m") + 1 :][:1] if "-m" in command[:3] else []
        return os.path.basename(next(iter(after_m or [word for word in command if word.endswith(".py")]), "python"))
    return os.path.basename(command[0])


def _open_root(command: list[str], given: dict[str, Any]) -> Span | None:
    settings = Settings(given)
    named = settings.service_name or settings.resource_attributes.get("service.name")
    # This process traces nothing but the root.
    own = {"propagate": "false", "integrations": "none", "instrument": "[]", "formatter": lambda value: None}
    runtime.given = given | own | ({} if named else {"service_name": _program_name(command)})
    plan = runtime.load(again=True)
    if plan.disabled:
        say("tracing is off (OTEL_SDK_DISABLED or OTEL_DIAG_ENABLED), so nothing is recorded")
        return None
    outlet = plan.outlet()
    outlet.ship_to(plan.destinations, plan.settings, supervising=True)
    words = outlet.writer(plan.settings, plan.destinations, command).info.command
    return open_block(f"run {_program_name(words)}", "call", {"diag.command": shlex.join(words)})


def _environment(root: Span, given: dict[str, Any], reports: str, may_time_out: bool) -> dict[str, str]:
    from .child import DUMP_SIGNAL

    plan = root.session.plan
    inherited = Inherited(plan.outlet().run, given, True, True, bool(plan.destinations), variables=plan.variables)
    added = {
        VARIABLE: inherited.text(),
        "TRACEPARENT": TraceParent(root.trace_id, root.span_id, bool(root.flags & 1)).text(),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(_PACKAGE / "_bootstrap"), os.environ.get("PYTHONPATH")))),
        "_OTEL_DIAG_REPORTS": reports,
    }
    return {**os.environ, **added, **({"_OTEL_DIAG_DUMP_SIGNAL": str(DUMP_SIGNAL.value)} if may_time_out else {})}


def _reports(folder: str, kind: str) -> dict[str, str]:
    """What the bootstrap has written, by process id."""
    return {
        path.name.partition("-")[2]: path.read_text(errors="replace") for path in sorted(Path(folder).glob(f"{kind}-*"))
    }


def _note_threads(folder: str) -> None:
    for pid, dump in _reports(folder, "threads").items():
        lines = [line for line in dump.splitlines() if line and f'"{_PACKAGE}{os.sep}' not in line]
        if lines:
            runtime.note("threads", {"text": label("\n".join([f"Process {pid}", *lines]), STACK_TRACE_BYTES)})


def _install_source() -> str:
    """Where this copy came from: the name alone might fetch another project's package."""
    import json
    from importlib import metadata

    try:
        origin = json.loads(metadata.distribution("otel-diag").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        return str(_PACKAGE.parent) if (_PACKAGE.parent / "pyproject.toml").exists() else f"otel-diag=={__version__}"
    vcs = origin.get("vcs_info")
    return Redactor().scrub(f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"])


def _note_untraced(folder: str) -> None:
    for report in dict.fromkeys(_reports(folder, "untraced").values()):
        python, _, reason = report.partition("\n")
        cure = shlex.join([python, "-m", "pip", "install", _install_source()])
        text = f"{python} ran untraced ({reason}); install otel_diag there (Python 3.10 or later): {cure}"
        runtime.note("untraced", {"text": label(text, 4096)})
        say(text)


def _warn_of_unmatched(folder: str, patterns: tuple[str, ...]) -> None:
    matched = "\n".join(_reports(folder, "matched").values()).split()
    for pattern in patterns:
        if pattern not in matched:
            say(unmatched_message(pattern))


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def _conclude(root: Span, child: Child, code: int, timeout: float | None) -> None:
    plan = root.session.plan
    run, death = plan.outlet().run, Death(_signal_name(-code)) if code < 0 else Death(code=code)
    _record_deaths(run, {pid: Death(number.name) for pid, number in child.killed.items()} | {child.pid: death})
    ending: dict[str, Any] = {"signal": death.signal} if death.signal else {"code": code}
    root.set({f"diag.exit.{key}": value for key, value in ending.items()})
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
    jaeger = jaeger_url(settings)
    if len(streams) == 1 and not any(kind == "untraced" for kind, _ in runtime.notes):
        say(
            "nothing was recorded: no Python process called a traced function or a tool that has an integration "
            "(try --instrument MODULE; Python's -E, -I and -S turn the bootstrap off)"
        )
    if alive := [str(stream.pid) for stream in streams if stream.is_alive()]:
        say(f"process {', '.join(alive)} of this run is still going, and sends its later spans at its exit")
    if failed or entry["errors"] or not all(tally(stream).sealed for stream in streams):
        report = summary.summarise(load(Choice(path)), jaeger)
        if report["failed"] and (len(streams) > 1 or any(kind == "threads" for kind, _ in runtime.notes)):
            lines = summary.render(report, short=True).text(has_colour(sys.stderr), width_of(sys.stderr))
            name = entry["id"] if settings.dir is None else shlex.quote(path)
            tell(["", *lines, "", f"More: otel-diag summary {name}", f"      otel-diag open {name}"])
            return
    if len(streams) > 1:
        sent = jaeger and root.session.plan.destinations and root.flags and not entry["unsent"]
        say(f"recorded run {entry['id']}" + (f": {trace_link(jaeger, root.trace_id)}" if jaeger and sent else ""))
