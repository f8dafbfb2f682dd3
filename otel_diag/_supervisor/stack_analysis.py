"""Finds the thread to look at among a process's stacks, and words all of them as text."""

from __future__ import annotations

from .._journal.deaths import ThreadStack
from .._report.text.wording import native_text
from .._source.locations import blame, location_of, owner_of, short_path
from .._source.tracebacks import frame_lines
from .._values.text import label

# A thread whose innermost frame is in one of these only waits for another thread or process.
_WAITING_IN = ("threading.py", "queue.py", "selectors.py", "subprocess.py", "concurrent/", "multiprocessing/")
_OTHER_PROCESSES = ("subprocess.py", "concurrent/", "multiprocessing/")
_MAX_THREADS = 64
# faulthandler gives no more frames than this.
_FRAMES_OF_A_FULL_DUMP = 100
_MAX_FUNCTIONS_IN_A_CYCLE = 10
_DEEP_NATIVE_RECURSION = 1000


def _is_in(file: str, modules: tuple[str, ...]) -> bool:
    return owner_of(file) == "tool" and short_path(file).startswith(modules)


def is_waiting(thread: ThreadStack) -> bool:
    return not thread.frames or _is_in(thread.frames[-1][0], _WAITING_IN)


def waits_for_other_processes(thread: ThreadStack) -> bool:
    return is_waiting(thread) and any(_is_in(file, _OTHER_PROCESSES) for file, _, _ in thread.frames)


def most_telling_first(threads: list[ThreadStack], *, after_crash: bool) -> list[ThreadStack]:
    """Sorts threads, of which the main one is given first, and notes the user's line in each."""
    for thread in threads:
        if line := blame(thread.frames).source:
            thread.users_line = f"{location_of(line)} in {line[2]}"

    def rank(thread: ThreadStack) -> tuple[bool, ...]:
        has_crashed = after_crash and thread.is_active
        return not has_crashed, not thread.users_line, is_waiting(thread), not thread.is_active

    return sorted(threads, key=rank)[:_MAX_THREADS]


def has_overflowed(thread: ThreadStack) -> bool:
    """Whether a stack looks like an endless recursion."""
    innermost = thread.frames[-_FRAMES_OF_A_FULL_DUMP:]
    in_python = len(innermost) == _FRAMES_OF_A_FULL_DUMP and len(set(innermost)) <= _MAX_FUNCTIONS_IN_A_CYCLE
    return in_python or any(frame.repeats >= _DEEP_NATIVE_RECURSION for frame in thread.native)


def storable(threads: list[ThreadStack]) -> list[ThreadStack]:
    """Escapes what JSON cannot carry, such as a file name that is not UTF-8. The files can then no longer be read."""
    for thread in threads:
        thread.frames = [(label(file, 4096), line, label(function)) for file, line, function in thread.frames]
        thread.users_line = thread.users_line and label(thread.users_line, 4096)
    return threads


def as_text(threads: list[ThreadStack]) -> str:
    paragraphs = []
    for thread in threads:
        lines = [f"Thread {thread.name} (most recent call last):", *frame_lines(thread.frames)]
        paragraphs.append("\n".join([*lines, *(f"  C: {native_text(frame)}" for frame in thread.native)]))
    return "\n\n".join(paragraphs)
