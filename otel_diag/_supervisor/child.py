"""The interface through which `run` holds its command. `posix/` and `windows/` implement it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .timeout import Timeout
    from .watched import WatcherReport


class Child:
    """The command's process, with a watcher of the Pythons below it. The methods are called in this order."""

    pid = 0
    started_at = ended_at = 0
    was_interrupted = False  # We ourselves got Ctrl-C, and it has ended the command or our own work.
    max_folder_length: int | None = None  # For the place of the report folder.

    def prepare_watcher(self, report_folder: str, limit: Timeout) -> dict[str, str]:
        """Returns the variables by which each Python finds the watcher, and learns how to give its stacks."""
        raise NotImplementedError

    def start(self, command: list[str], environment: Mapping[str, str]) -> None:
        raise NotImplementedError

    def start_watcher(self) -> None:
        """No thread may have started before."""

    def wait(self, limit: Timeout) -> int:
        """Waits for the command, and ends all its processes at the limit. Returns its exit status."""
        raise NotImplementedError

    def restore_signals(self) -> None:
        """Lets Ctrl-C stop this process again."""
        raise NotImplementedError

    def report(self) -> WatcherReport:
        raise NotImplementedError

    @contextmanager
    def interrupted_by_sigterm(self) -> Iterator[None]:
        """For long work of our own. SIGTERM then stops it as Ctrl-C does, and ends this process after the report."""
        yield

    def exit_code(self, status: int) -> int:
        """The one with which `run` passes that status on."""
        raise NotImplementedError

    def pass_interrupt_on(self) -> None:
        """Ends this process as Ctrl-C would have, if that has cut the run short."""

    def _interrupt(self, *_: object) -> None:
        self.was_interrupted = True
        raise KeyboardInterrupt
