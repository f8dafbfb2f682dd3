"""Asks the processes of a live run where they are, for `otel-diag show --follow`."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from .._journal.deaths import ThreadStack
from .._processes import family_of
from .._settings import handover
from .._values.places import Frame, blame, location_of, text_of
from .._values.text import label
from . import native_stacks, stack_analysis
from .thread_dumps import ThreadDumps

_HINT = "--stacks asks for the Python stack with a signal, which ends a sleep in C code early"


class LiveStack(Struct):
    """Where one process is, as the JSON of `otel-diag show --follow` gives it."""

    pid: int
    source: str | None
    source_text: str | None
    running: str | None
    running_text: str | None
    threads: list[ThreadStack]
    note: str | None


def read(writers: list[int], supervisor: tuple[int, str] | None, *, may_signal: bool) -> list[LiveStack]:
    """`writers` are the processes that are recording, and `supervisor` is the id and the report folder of `run`."""
    supervised: set[int] = set()
    folder = ""
    if supervisor:
        supervisor_pid, folder = supervisor
        supervised = {pid for pid in family_of(supervisor_pid) if Path(folder, f"{handover.THREADS}-{pid}").exists()}
        writers = [pid for pid in writers if pid != supervisor_pid]

    stacks = []
    for pid, (threads, note) in native_stacks.read(sorted({*writers, *supervised})).items():
        if not threads and pid in supervised:
            if may_signal:
                threads = _ask_by_signal(pid, folder)
            else:
                note = f"{note}; {_HINT}"
        stacks.append(_describe(pid, stack_analysis.most_telling_first(threads, after_crash=False), note))
    # A process that only waits for another says nothing, unless all do.
    busy = [each for each in stacks if not each.threads or not stack_analysis.is_waiting(each.threads[0])]
    return busy or stacks


def _ask_by_signal(pid: int, report_folder: str) -> list[ThreadStack]:
    dumps = ThreadDumps(pid, report_folder)
    dumps.ask_main_thread()
    dumps.ask_other_threads()
    return list(dumps.stacks.values())


def _describe(pid: int, threads: list[ThreadStack], note: str) -> LiveStack:
    def line(frame: Frame | None) -> tuple[str | None, str | None]:
        return (label(location_of(frame), 4096), label(text_of(frame)) or None) if frame else (None, None)

    frames = threads[0].frames if threads else []
    source = line(blame(frames).source)
    running = line(frames[-1] if frames else None)
    return LiveStack(pid, *source, *running, stack_analysis.storable(threads), note or None)
