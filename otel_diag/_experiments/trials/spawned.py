"""A helper that is a new Python, for a system that cannot fork. Each of its workers loads a snapshot of the program.

The snapshot is the standard input of both. It is a file without a name, so the weights are gone once they have ended.
"""

from __future__ import annotations

import faulthandler
import json
import os
import shutil
import socket
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from ..._base.guard import SuppressRecording, recording_suppressed, reraise_signal_exception
from ..._base.lending import BOOTSTRAP_FOLDER, path_with_bootstrap
from ..._codec import from_json, to_json
from ..._platform import system
from ..._platform.base import Group, Launch
from ..._settings import handover
from ..._tracing.state import tracing
from ..._values.capture import Capture
from ..._values.printing import printed
from ..._values.program_name import is_python
from . import messages, server
from .link import Gone
from .messages import Offer, Reply, Request

if TYPE_CHECKING:
    from .worker import Worker

_MAX_REASON_LENGTH = 300


def start(worker: Worker, offer: Offer, end: socket.socket, path: str) -> None:
    """Runs in the program. Raises Gone."""
    from .. import snapshot

    if hasattr(sys, "frozen") or not is_python([sys.executable or "none"]):
        raise Gone("a helper needs a Python to start, and this program has its own built in")
    unset = tempfile.tempdir
    folder, tempfile.tempdir = tempfile.gettempdir(), unset  # The program may yet choose its temporary folder.
    if (memory := system.memory()) and shutil.disk_usage(folder).free < memory.now:
        raise Gone(f"{folder} may have no room for a copy of the model")
    try:
        with SuppressRecording(), tempfile.TemporaryFile(dir=folder) as file:
            header = {"path": [os.path.abspath(each) for each in sys.path if isinstance(each, str)], "socket": path}
            file.write(json.dumps(header | {"offer": to_json(offer).decode()}).encode() + b"\n")
            snapshot.write(file, worker)
            file.seek(0)
            system.start_detached(Launch(_arguments(), _environment(), folder, file, end))
    except Exception as error:
        reraise_signal_exception()
        raise Gone(f"the model could not be copied to a helper ({type(error).__name__}: {printed(error)})") from None


def _arguments(*more: str) -> list[str]:
    flags = ["-B", *["-" + "O" * sys.flags.optimize] * bool(sys.flags.optimize), f"-Xutf8={sys.flags.utf8_mode}"]
    flags += ["-E"] * sys.flags.ignore_environment + ["-s"] * sys.flags.no_user_site
    return [*flags, os.path.join(BOOTSTRAP_FOLDER, "helper.py"), *more]


def _environment() -> dict[str, str]:
    """That of the program, less what would have the helper traced."""
    variables = handover.untraced_environment()
    python_path = path_with_bootstrap(variables.get("PYTHONPATH")).partition(os.pathsep)[2]
    return variables | {"PYTHONPATH": python_path}


def main(header: dict[str, Any]) -> None:
    """Runs in the helper, and in a worker, whose one argument is its temporary folder."""
    recording_suppressed.set(True)
    end = system.inherited_socket()
    end.set_inheritable(False)
    end.setblocking(True)
    system.disable_crash_reports()
    if scratch := "".join(sys.argv[1:]):
        warnings.simplefilter("ignore")
        sys.path[:] = header["path"]
        server.work(_answer, end, scratch, _set_alarm)
    else:
        server.serve(from_json(header["offer"].encode(), type=Offer), end, header["socket"], _start_worker)


def _start_worker(connection: socket.socket, _others: list[socket.socket], scratch: str) -> Group:
    os.lseek(0, 0, os.SEEK_SET)
    return system.start_group(Launch(_arguments(scratch), os.environ, scratch, sys.stdin.buffer, connection))


@cache
def _restored_worker() -> Worker | str:
    from .. import snapshot

    try:
        worker: Worker = snapshot.read(sys.stdin.buffer)
    except Exception as error:
        text = f"{type(error).__name__}, as the model was copied to a helper: {printed(error)}"
        return Capture(tracing.ensure_config().settings).text(text, _MAX_REASON_LENGTH)
    return worker


def _answer(request: Request, scratch: str, note_start: Callable[[], None]) -> Reply:
    worker = _restored_worker()
    return Reply(messages.INVALID, worker) if isinstance(worker, str) else worker.answer(request, scratch, note_start)


def _set_alarm(seconds: int) -> None:
    if seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()
