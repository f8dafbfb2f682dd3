"""What the watcher learns about the Pythons below `run`. `_tracing/watcher_link.py` sends it."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from .._journal.deaths import ThreadStack
from .._journal.records import Attributes
from .._settings import handover
from .._source.locations import read_source

MAX_DUMP_SIZE = 1 << 20


class WatchedProcess(msgspec.Struct):
    """What the watcher has learnt about one Python. The times are nanoseconds since 1970."""

    started: int
    pid: int = 0
    parent_pid: int = 0
    command: list[str] = []
    parent: str = ""  # Its TRACEPARENT.
    peak_memory: int = 0
    imports: list[tuple[str, str, str]] = []  # Each is a package's name, its version and, for a tool, its folder.

    ended: int = 0  # When it crashed or its socket closed. It is 0 while the process lives.
    exiting: bool = False  # It has reached Python's exit handlers.
    exited_at: list[tuple[str, int, str]] = []  # The stack of the SystemExit that left its script.
    out_of_memory_at: list[tuple[str, int, str]] | None = None  # That of an uncaught MemoryError.
    printed: list[Attributes] = []  # The exceptions that it caught and printed, each as the attributes of an event.
    stderr_tail: str = ""  # The last lines that it wrote to `sys.stderr`, less those exceptions.
    opts_out_of_sending: bool = False
    has_warned: bool = False  # An integration has recorded a warning that bears on the model.
    has_recorded_ending: bool = False  # Its uncaught exception is in its own journal.
    is_replaced: bool = False  # It has become another program, through `os.exec`.
    is_helper: bool = False  # otel_diag has forked it for its own work.
    was_killed_for_memory: bool = False
    status: int | None = None  # Its exit status, on a system that tells it to more than the parent.
    dump: str = ""
    has_other_threads: bool = False  # It had several when its dump began.
    replaced_handlers: list[str] = []  # The signals for which a library has taken faulthandler's place.
    asked_dump: str = ""  # The stacks of all its threads after a crash, where it was safe to ask for them.
    native: list[ThreadStack] = []
    native_problem: str = ""

    def take_message(self, line: bytes, sources: dict[str, str]) -> bool:
        """Returns whether the message changes the file to which the program wants its dump copied."""
        try:
            message: dict[str, Any] = json.loads(line[len(handover.MESSAGE_MARK) :])
        except ValueError:
            return False  # A dump has cut into it, or the process died while it was sending.
        for name, value in message.items():
            if name == "imported":
                self.imports.append(value)
            elif name == "printed":
                self.printed.append(value)
            elif name == "replaced_handlers":
                self.replaced_handlers += value
            elif name == "imported_file":
                sources[value] = read_source(value) or ""
            elif name in self.__struct_fields__:  # A later release may say more.
                setattr(self, name, value)
        return "copy_dump" in message


class WatcherReport(msgspec.Struct):
    """All that the watcher has learnt."""

    processes: list[WatchedProcess] = []
    has_unclaimed_kill: bool = False  # The system has just killed for memory a process that was no Python of ours.
    sources: dict[str, str] = {}  # The text of the user's files, as it was when they were imported.
