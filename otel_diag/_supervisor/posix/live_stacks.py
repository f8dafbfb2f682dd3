"""Asks the processes of a live run where they are, for `otel-diag show --follow`."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct

from ..._journal.deaths import ThreadStack
from ..._platform.processes import family_of
from ..._settings import handover
from ..._source.locations import Frame, blame, location_of, text_of
from ..._values.text import label
from .. import dumps, native_stacks, stack_analysis
from . import thread_dumps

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
    dump_files: dict[int, Path] = {}
    if supervisor:
        supervisor_pid, folder = supervisor
        paths = {pid: Path(folder, f"{handover.THREADS}-{pid}") for pid in family_of(supervisor_pid)}
        dump_files = {pid: path for pid, path in paths.items() if path.exists()}
        writers = [pid for pid in writers if pid != supervisor_pid]
    found = native_stacks.read(sorted({*writers, *dump_files}))
    unread = {pid: path for pid, path in dump_files.items() if not found[pid].threads}
    dumped = _ask_by_signal(unread) if may_signal and unread else {}

    stacks = []
    for pid, (threads, problem) in found.items():
        note = "; ".join(filter(None, (problem, _HINT))) if pid in unread and not may_signal else problem
        threads = stack_analysis.most_telling_first(threads or dumped.get(pid, []), after_crash=False)
        stacks.append(_describe(pid, threads, note))
    # A process that only waits for another says nothing, unless all do.
    busy = [each for each in stacks if not each.threads or not stack_analysis.is_waiting(each.threads[0])]
    return busy or stacks


def _ask_by_signal(files: dict[int, Path]) -> dict[int, list[ThreadStack]]:
    try:
        earlier_sizes = {pid: path.stat().st_size for pid, path in files.items()}
        for pid in files:
            thread_dumps.ask(pid, thread_dumps.thread_to_ask(pid))
        new_text = {pid: path.read_bytes()[earlier_sizes[pid] :] for pid, path in files.items()}
    except OSError:
        return {}  # The run has just ended.
    return {pid: dumps.threads_in(text.decode("utf-8", "replace")) for pid, text in new_text.items()}


def _describe(pid: int, threads: list[ThreadStack], note: str) -> LiveStack:
    def line(frame: Frame | None) -> tuple[str | None, str | None]:
        return (label(location_of(frame), 4096), label(text_of(frame)) or None) if frame else (None, None)

    frames = threads[0].frames if threads else []
    source = line(blame(frames).source)
    running = line(frames[-1] if frames else None)
    return LiveStack(pid, *source, *running, stack_analysis.storable(threads), note or None)
