"""The time limit of a command, and what was seen when it ran out."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .native_stacks import Stacks


class Timeout:
    """With 0 seconds there is no limit."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.time = 0  # When it ran out.
        self.killed: dict[int, str | None] = {}  # The processes that it ended, with the last signal sent, if any.
        self.native: dict[int, Stacks] = {}
        self.dumps: dict[int, str] = {}  # What faulthandler wrote of each process's threads.
