"""Reads the Python and native stacks of live processes with pystack, which the extra `native` installs.

That happens in a process of its own, so that it can be ended at the time limit. The system then lets go of the process
that was being read.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from .._journal.deaths import NativeFrame, ThreadStack
from .._platform import system
from .._settings.handover import untraced_environment
from .._source.tracebacks import is_ours
from . import attaching, own_python
from .dumps import without_signal_handler

TIME_LIMIT = 5.0
HOW_TO_INSTALL = "install otel-diag's extra `native` to see C and C++ frames" if system.can_read_native_stacks else ""
_NOT_ASCII = "no C or C++ frames: pystack cannot read a path or a name that is not ASCII"
_MAX_NATIVE_FRAMES = 100
_MAX_PYTHON_FRAMES = 1000


class Stacks(NamedTuple):
    """A process's threads with the main one first, or else why they could not be read."""

    threads: list[ThreadStack]
    problem: str = ""


def read(pids: Sequence[int], *, after_crash: bool = False) -> dict[int, Stacks]:
    """Takes at most TIME_LIMIT for all the processes together."""
    if not attaching.has_pystack() or not pids:
        return dict.fromkeys(pids, Stacks([], HOW_TO_INSTALL))
    import subprocess

    command = own_python.command_for(__name__, int(after_crash), *pids)
    # With this variable, pystack would fetch debug information over the network.
    environment = untraced_environment() | {"DEBUGINFOD_URLS": ""}
    problem = "pystack gave no answer"
    try:
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": TIME_LIMIT}
        output = subprocess.run(command, env=environment, **options).stdout
    except subprocess.TimeoutExpired as expired:
        output = expired.stdout or b""
        problem = f"reading them took over {TIME_LIMIT:g} s"
    except OSError as error:
        output = b""
        problem = f"pystack could not be started ({error.strerror})"
    found = dict.fromkeys(pids, Stacks([], f"no C or C++ frames: {problem}"))
    for line in output.split(b"\n")[:-1]:
        pid, stacks = msgspec.convert(json.loads(line), tuple[int, Stacks])
        found[pid] = stacks
    return found


def main() -> None:
    after_crash, *pids = map(int, sys.argv[2:])
    for pid in pids:
        print(json.dumps(msgspec.to_builtins([pid, _read_one(pid, bool(after_crash))])), flush=True)


def _read_one(pid: int, after_crash: bool) -> Stacks:
    from pystack.engine import NativeReportingMode, get_process_threads

    try:
        threads = get_process_threads(pid, native_mode=NativeReportingMode.ALL)
    except Exception as error:
        if "UnicodeDecodeError" in str(error):
            return Stacks([], _NOT_ASCII)
        is_refused = isinstance(error, PermissionError) or "not permitted" in str(error)
        reason = "attaching to the process is not allowed" if is_refused else f"pystack says: {error}"
        return Stacks([], f"no C or C++ frames: {reason}")
    stacks = [_describe(each, after_crash) for each in sorted(threads, key=lambda thread: thread.tid != pid)]
    if not all((file + function).isprintable() for stack in stacks for file, _, function in stack.frames):
        return Stacks([], _NOT_ASCII)
    # A library's idle worker threads run no Python, and say nothing about the program.
    return Stacks([stack for stack in stacks if stack.frames or stack.is_active])


def _describe(thread: Any, after_crash: bool) -> ThreadStack:
    from pystack.types import frame_type

    places = ((each.code.filename, max(each.code.location.lineno, 0), each.code.scope) for each in thread.frames)
    frames = [place for place in places if not is_ours(place[0])][-_MAX_PYTHON_FRAMES:]
    # An overflowed stack has hundreds of thousands of frames, so repeats are folded before anything else is done.
    runs = [list(same) for _, same in groupby(thread.native_frames, attrgetter("symbol", "linenumber", "library"))]
    runs = runs[-_MAX_NATIVE_FRAMES:]
    native = list(map(_native_frame, runs))
    is_active = thread.holds_the_gil > 0
    if after_crash:
        native = without_signal_handler(native) if native and "write" in native[-1].function else native
        # A thread that merely writes to a file has the interpreter right above, and no signal's frame.
        is_active = len(native) < len(runs) and _is_signal_return(runs[len(native)][0])
    kinds = [frame_type(run[0], thread.python_version).name for run in runs[: len(native)]]
    first = len(kinds) - kinds[::-1].index("EVAL") if "EVAL" in kinds else 0
    called = [frame for frame, kind in zip(native[first:], kinds[first:], strict=True) if kind == "OTHER"]
    return ThreadStack(str(thread.tid), frames, called, is_active)


def _native_frame(repeats: list[Any]) -> NativeFrame:
    frame = repeats[0]
    location = f"{frame.path}:{frame.linenumber}" if frame.linenumber else ""
    return NativeFrame(frame.symbol.partition("@")[0], frame.library, location, len(repeats))


def _is_signal_return(frame: Any) -> bool:
    return frame.symbol in ("__restore_rt", "__kernel_rt_sigreturn", "???", "__sigaction", "killpg")
