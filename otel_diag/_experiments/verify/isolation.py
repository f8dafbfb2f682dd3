"""Runs a verification in a forked copy of the program.

Whatever it does there to random numbers, buffers, imports or stdout is thrown away, and so is a crash of onnxruntime.
"""

from __future__ import annotations

import os
import pickle
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable
from typing import BinaryIO, NoReturn

from ..._base.forking import fork
from ..._base.guard import recording_suppressed
from .results import CannotCompare, ShowProgress, Verification

_SECONDS_BETWEEN_UPDATES = 0.1
# A lock that another thread held at the fork is never released in the copy, which would then wait for ever.
_MAX_SECONDS_FOR_ONE_STEP = 900

Work = Callable[[ShowProgress], Verification]


def in_copy_of_process(work: Work, show: ShowProgress) -> Verification:
    if not hasattr(os, "fork"):
        raise CannotCompare("verifying needs Linux or macOS")
    reading, writing = os.pipe()
    with open(reading, "rb", buffering=0) as pipe:
        try:
            pid = _fork()
            if pid == 0:
                _work_and_exit(work, writing)
        finally:
            os.close(writing)
        try:
            answer = _await_answer(pipe, show)
        finally:
            ending = _end(pid)
    if isinstance(answer, Verification):
        return answer
    raise answer or CannotCompare(f"the comparison {ending}")


def _fork() -> int:
    try:
        return fork()
    except OSError as error:
        raise CannotCompare(f"no process could be started for it: {error.strerror}") from None


def _work_and_exit(work: Work, writing: int) -> NoReturn:
    last_update = 0.0

    def send(message: object) -> None:
        data = pickle.dumps(message)
        pipe.write(len(data).to_bytes(8, "little") + data)
        pipe.flush()

    def show(text: str) -> None:
        nonlocal last_update
        if time.monotonic() > last_update + _SECONDS_BETWEEN_UPDATES or not text.startswith("node"):
            last_update = time.monotonic()
            send(text)

    try:
        pipe = open(writing, "wb")  # noqa: SIM115
        recording_suppressed.set(True)
        _silence()
        send(work(show))
    except CannotCompare as reason:
        send(CannotCompare(str(reason)))
    except Exception as error:
        send(CannotCompare(f"the comparison failed with {type(error).__name__}: {error}"))
    finally:
        os._exit(0)


def _silence() -> None:
    """The model may print, and the program's signal handlers are not for us."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = open(nowhere, "w")  # noqa: SIM115
    warnings.simplefilter("ignore")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def _await_answer(pipe: BinaryIO, show: ShowProgress) -> Verification | CannotCompare | None:
    """None if the process ended without one."""
    waiting = select.poll()
    waiting.register(pipe, select.POLLIN)
    received = b""
    while waiting.poll(_MAX_SECONDS_FOR_ONE_STEP * 1000):
        if not (data := pipe.read(1 << 16)):
            return None
        received += data
        while len(received) >= 8 and len(received) >= (end := 8 + int.from_bytes(received[:8], "little")):
            message = pickle.loads(received[8:end])
            received = received[end:]
            if not isinstance(message, str):
                return message  # type: ignore[no-any-return]
            show(message)
    return CannotCompare(f"one step of the comparison took more than {_MAX_SECONDS_FOR_ONE_STEP} s")


def _end(pid: int) -> str:
    """Ends the process if it still runs, and says how it ended."""
    try:
        os.kill(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except OSError:
        return "ended early"  # The program's own handler of SIGCHLD has collected it.
    if code == -signal.SIGKILL:
        return "was killed, probably for lack of memory"
    return f"died of {signal.Signals(-code).name}" if code < 0 else "ended early"
