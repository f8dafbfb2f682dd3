"""Reads the text that faulthandler writes, which is the only form in which a dying Python can give its stacks."""

from __future__ import annotations

import os
import re

from .._journal.deaths import NativeFrame, ThreadStack
from .._source.tracebacks import is_ours

FATAL_HEADER = "Fatal Python error: "
AFTER_THE_STACKS = "Extension modules: "

_SIGNALS = {
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Segmentation fault": "SIGSEGV",
}
_THREAD = re.compile(r"(Current thread|Thread|Stack)( 0x[0-9a-f]+)?(?: \[(.*)\])? \(most recent call first\):")
_FRAME = re.compile(r'  File "(.*)", line (\d+|\?\?\?) in (.*)')
# Python 3.14 adds the C stack of the thread that crashed.
_C_FRAME = re.compile(r'  Binary file "(.*?)"(?:, at ([^+ ]*)\S*)? \[.*')
_ESCAPE = r"\\(x[89a-f][0-9a-f]|u[0-9a-f]{4}|U000[0-9a-f]{5})"
_FIRST_PYTHON_FRAME = "_PyEval_EvalFrame"


def fatal_signal(dump: str) -> str | None:
    """The signal of a crash. A dump that was asked for has none."""
    return _SIGNALS.get(_part_of_crash(dump).partition("\n")[0]) if FATAL_HEADER in dump else None


def has_broken_off(dump: str) -> bool:
    """Whether the dump of a crash ends early, because faulthandler tripped over a thread that was still running."""
    return dump.count(FATAL_HEADER) > 1 or not dump.endswith("\n")


def _part_of_crash(dump: str) -> str:
    """What follows the first header. A second one comes from a fault of faulthandler itself."""
    return dump.split(FATAL_HEADER)[1]


def threads_in(dump: str) -> list[ThreadStack]:
    """The stacks in a dump, with the main thread first."""
    is_crash = FATAL_HEADER in dump
    threads: dict[str, ThreadStack] = {}
    thread = ThreadStack("")
    c_frames = []
    for line in (_part_of_crash(dump) if is_crash else dump).splitlines():
        if header := _THREAD.search(line):
            kind, identity, name = header.groups("")
            thread = ThreadStack(name or identity.strip() or "current", is_active=is_crash and kind != "Thread")
            threads[identity] = thread
        elif frame := _FRAME.fullmatch(line):
            file, function = (_unescaped(frame[1]), _unescaped(frame[3]))
            if not is_ours(file):
                thread.frames.insert(0, (file, int(frame[2]) if frame[2].isdecimal() else 0, function))
        elif frame := _C_FRAME.fullmatch(line):
            c_frames.append(NativeFrame(frame[2] or "???", frame[1]))
    for thread in threads.values():
        if thread.is_active:
            thread.native = _below_python(without_signal_handler(c_frames[::-1]))
    return list(reversed(threads.values()))


def _unescaped(text: str) -> str:
    """faulthandler escapes all that is not ASCII. It leaves a backslash as it is, as in the path `C:\\build\\x64`."""
    return text if os.path.exists(text) else re.sub(_ESCAPE, lambda match: chr(int(match[1][1:], 16)), text)


def _below_python(frames: list[NativeFrame]) -> list[NativeFrame]:
    interpreter = [number for number, frame in enumerate(frames) if frame.function.startswith(_FIRST_PYTHON_FRAME)]
    return frames[interpreter[-1] + 1 :] if interpreter else frames


def is_in_python(frame: NativeFrame) -> bool:
    return re.search(r"(^|/)(lib)?python[\d.]*t?(\.so[\d.]*)?$", frame.library) is not None


def without_signal_handler(frames: list[NativeFrame]) -> list[NativeFrame]:
    """Cuts faulthandler off the inner end of a stack. A stack that does not end in it comes back as it is.

    Its functions often have no symbols, so they are known by their libraries: the C library's return from a signal,
    then Python, and then perhaps the C library's `write`.
    """
    end = len(frames)
    while end and "write" in frames[end - 1].function and not is_in_python(frames[end - 1]):
        end -= 1
    handler_end = end
    while end and is_in_python(frames[end - 1]):
        end -= 1
    return frames[: end - 1] if 0 < end < handler_end else frames
