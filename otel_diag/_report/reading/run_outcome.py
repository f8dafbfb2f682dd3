"""How a run ended, which its top process knows."""

from __future__ import annotations

from typing import NamedTuple

from ..._journal import records


class RunOutcome(NamedTuple):
    """How a run ended, in a few words."""

    text: str
    is_bad: bool = False
    is_exit: bool = False  # A command below `run` ended with an exit code of its own.
    is_death: bool = False
    is_running: bool = False


def top_process(processes: list[records.ProcessInfo]) -> records.ProcessInfo:
    """The process that began the run. If its journal is lost, the oldest one stands in."""
    oldest = processes[0] if processes else records.ProcessInfo()
    return next((process for process in processes if process.top), oldest)


def outcome_of(top_notes: list[records.Note], *, is_alive: bool, top_died: bool) -> RunOutcome:
    details = {note.kind: note.details for note in top_notes}
    if ending := details.get("exit"):
        if "timeout" in ending:
            return RunOutcome(f"timed out after {ending['timeout']} s", is_bad=True, is_death=True)
        if "signal" in ending:
            return RunOutcome(f"killed by {ending['signal']}", is_bad=True, is_death=True)
        return RunOutcome(f"exit {ending.get('code')}", is_bad=bool(ending.get("code")), is_exit=True)
    if "uncaught" in details:
        return RunOutcome(f"uncaught {details['uncaught'].get('type')}", is_bad=True)
    if is_alive:
        return RunOutcome("running", is_running=True)
    return RunOutcome("died", is_bad=True, is_death=True) if top_died else RunOutcome("finished")
