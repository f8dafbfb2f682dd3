"""Our own copy of `requests` and all below it, whose sockets keep one deadline for a whole request."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from types import SimpleNamespace
from typing import Any

from .._copies import PREFIX, Copies
from .._unpatched import os, thread, time

# These are the layers that test libraries mock, or that gevent patches.
_NETWORK = ("requests", "urllib3", "socks", "http", "urllib", "netrc", "ssl", "socket", "select", "queue")
_PATHS = (os.path.__name__, "genericpath")

_own_os = copy(os)
# A lock of gevent's would start an event loop in our thread, which can deadlock with the program as it starts its own.
_unpatched_threading = {"Lock": thread.allocate_lock, "RLock": thread.RLock, "get_ident": thread.get_ident}
_own_threading = SimpleNamespace(**vars(threading) | _unpatched_threading)
_stand_ins = {"os": _own_os, "threading": _own_threading, "time": time}
_copies = Copies((*_NETWORK, *_PATHS), _stand_ins)
_stand_ins["os.path"] = vars(_own_os)["path"] = _copies.load(os.path.__name__)
requests = _copies.load("requests")

# A program that logs at DEBUG would otherwise print a line for each of our requests.
logging.getLogger(f"{PREFIX}urllib3").propagate = False

_deadline: ContextVar[float] = ContextVar("otel_diag.request_deadline")


def set_deadline(seconds: float) -> None:
    """Gives this thread's next request that long, however slowly its bytes keep moving."""
    _deadline.set(time.monotonic() + seconds)


def _within_deadline(transfer: Callable[..., Any]) -> Callable[..., Any]:
    def limited(connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        seconds_left = _deadline.get() - time.monotonic()
        if seconds_left <= 0:
            raise TimeoutError("timed out")
        connection.settimeout(seconds_left)
        return transfer(connection, *args, **kwargs)

    return limited


def _limit(socket_class: type, *methods: str) -> None:
    for name in methods:
        setattr(socket_class, name, _within_deadline(getattr(socket_class, name)))


_limit(_copies.load("socket").socket, "sendall", "recv_into")
try:
    _limit(_copies.load("ssl").SSLSocket, "send", "recv_into")
except ImportError:
    pass  # This Python was built without TLS.
