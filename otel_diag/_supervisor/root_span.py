"""The span that `run` puts around its command, and the environment through which processes join it."""

from __future__ import annotations

import os
import re
import shlex
import signal
import time
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._journal.folders import Death, streams_of
from .._journal.reader import tally
from .._report.listing import count_failures
from .._settings import handover
from .._settings.inherited import VARIABLE, Inherited, TraceParent
from .._settings.table import Settings
from .._tracing.api import open_block
from .._tracing.state import tracing
from .._values import Attributes
from .child import DUMP_SIGNAL, Child
from .child_reports import PACKAGE

if TYPE_CHECKING:
    from .._record.span import Span
    from .._tracing.config import Config

# `run` itself records nothing but the root, whatever the settings ask of the processes below it.
_OWN_SETTINGS = {"propagate": "false", "integrations": "none", "instrument": "[]", "formatter": lambda value: None}


def program_name(command: list[str]) -> str:
    """The name of a command's program. For Python, it is that of the script or module."""
    program = os.path.basename(command[0])
    if not re.fullmatch(r"(python|pypy)[\d.]*t?", program):
        return program
    words = iter(command[1:])
    for word in words:
        if not word.startswith("-"):
            return os.path.basename(word.rstrip(os.sep))
        # These four options take a value, either attached or as the next word.
        option = re.fullmatch(r"-[a-zA-Z]*?([cmWX])(.*)", word, re.DOTALL)
        value = (option[2] or next(words, "")) if option else ""
        if word == "-" or (option and option[1] == "c"):
            break
        if option and option[1] == "m" and value:
            return value
    return program


class RootSpan:
    """The root of a supervised run. This process also sends the spans of all the processes below it."""

    def __init__(self, span: Span, config: Config, flags: dict[str, Any]) -> None:
        self.span = span
        self.config = config
        self.run = tracing.output_for(config).run
        self._flags = flags

    @classmethod
    def open(cls, command: list[str], flags: dict[str, Any]) -> RootSpan | None:
        """Starts a run with the settings given as `flags`. Returns None if the environment turns tracing off."""
        os.environ.pop(VARIABLE, None)  # A `run` below another starts a run of its own.
        settings = Settings(flags)
        keywords = flags | _OWN_SETTINGS
        if not settings.service_name and not settings.resource_attributes.get("service.name"):
            keywords["service_name"] = program_name(command)
        config = tracing.configure(keywords)
        if config.is_disabled:
            return None
        output = tracing.output_for(config)
        output.ship_to(config.destinations, config.settings, as_supervisor=True)
        redacted = output.writer_for(config.settings, config.destinations, command=command).info.command
        span = open_block(f"run {program_name(redacted)}", schema.KIND_CALL, {schema.COMMAND: shlex.join(redacted)})
        return cls(span, config, flags) if span else None

    def child_environment(self, report_folder: str, *, may_time_out: bool) -> dict[str, str]:
        """Our environment, with what makes each Python below us trace into this run."""
        inherited = Inherited(
            self.run,
            self._flags,
            asked=True,
            supervised=True,
            supervisor_sends=bool(self.config.destinations),
            variables=self.config.variables,
        )
        added = {
            VARIABLE: inherited.text(),
            "TRACEPARENT": TraceParent(self.span.trace_id, self.span.span_id, self.span.is_sampled).text(),
            "PYTHONPATH": os.pathsep.join(filter(None, (str(PACKAGE / "_bootstrap"), os.environ.get("PYTHONPATH")))),
            handover.FOLDER_VARIABLE: report_folder,
        }
        if may_time_out:
            added[handover.DUMP_SIGNAL_VARIABLE] = str(DUMP_SIGNAL.value)
        return os.environ | added

    def close(self, child: Child, status: int, timeout: float | None) -> None:
        """Records how the command ended, and delivers the run. `timeout` is given only if it ended the command."""
        death = Death(_signal_name(-status)) if status < 0 else Death(code=status)
        death.time = child.ended_at
        killed = {pid: Death(number.name, time=child.ended_at) for pid, number in child.killed.items()}
        self._save_deaths(killed | {child.pid: death})

        exit_note: Attributes
        if death.signal:
            self.span.set({schema.EXIT_SIGNAL: death.signal})
            exit_note = {"signal": death.signal}
        else:
            self.span.set({schema.EXIT_CODE: status})
            exit_note = {"code": status}
        if timeout:
            self.span.set_failed("timeout", f"timed out after {timeout:g} s")
            exit_note["timeout"] = f"{timeout:g}"
        elif death.signal:
            self.span.set_failed(death.signal, f"killed by {death.signal}")
        elif status:
            self.span.set_failed("exit", f"exit code {status}")
        try:
            tallies = list(map(tally, streams_of(self.run)))
            self.span.set({schema.ERROR_COUNT: count_failures(self.run, tallies)})
        finally:
            # The run is closed and sent even if its journal cannot be read.
            self.span.finish()
            tracing.add_journal_note("exit", exit_note)
            tracing.finish()

    def _save_deaths(self, deaths: dict[int, Death]) -> None:
        """Stores beside each process's stream how that process ended."""
        for stream in streams_of(self.run):
            if stream.pid in deaths:
                deadline = time.monotonic() + 1  # A killed process lets go of its lock a moment later.
                while stream.is_alive() and time.monotonic() < deadline:
                    time.sleep(0.01)
                try:
                    stream.save_death(deaths[stream.pid])
                except OSError:
                    continue  # Its spans are marked unfinished all the same.


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"
