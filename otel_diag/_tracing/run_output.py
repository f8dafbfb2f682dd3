"""What this process contributes to one run: the writers of its journal, and the shippers that send it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._base.guard import log_warning, reraise_signal_exception
from .._base.lifecycle import is_exiting
from .._base.own_imports import own_imports
from .._base.unpatched import thread, time
from .._journal import records
from .._journal.folders import make_private_folder, names_in
from .._journal.writer import Writer
from .._platform import system
from .._settings import handover
from .._settings.table import Settings, runs_folder
from .._values import Attributes
from .resource import describe_process

# The exporter is imported only once there is a destination.
if TYPE_CHECKING:
    from .._settings.destination import Destination
    from .._shipping.shipper import Shipper

# A list of runs needs these notes, and reads only the last segment of each stream.
_LISTED_NOTES = ("uncaught", "exit", "tests")

# A forked child keeps its parent's shippers here. The garbage collector would close their connections otherwise,
# which the parent is still using.
_parents_shippers: list[Shipper] = []


def new_run(journal_folder: str) -> tuple[str, bool]:
    """The folder of a new run, and whether this process is that run's top process."""
    multiprocessing = sys.modules.get("multiprocessing.process")
    if multiprocessing is None:
        return os.path.join(runs_folder(journal_folder), os.urandom(8).hex()), True
    with own_imports:
        import hashlib

    # A parent that has traced nothing yet has no run to hand down. Its workers still share its random key, so they
    # and the parent all arrive at the same name.
    parent = multiprocessing.parent_process()
    top_pid = parent.pid if parent else os.getpid()
    seed = bytes(multiprocessing.current_process().authkey) + str(top_pid).encode()
    return os.path.join(runs_folder(journal_folder), hashlib.sha256(seed).hexdigest()[:16]), parent is None


class RunOutput:
    """The writers and shippers that this process has for the run in the folder `run`.

    There is a writer for each choice of settings that the process has recorded under, and a shipper for each
    destination. Of all the run's processes, only the one that holds a destination's lock sends to it.
    """

    def __init__(self, run: str, *, is_top: bool, is_supervised: bool, service: str | None) -> None:
        self.run = run
        self._service = service
        self.writers: list[Writer] = []
        self._is_top = is_top
        self._is_supervised = is_supervised
        self._shippers: dict[str, Shipper] = {}
        self._paused_for_fork: list[Shipper] = []
        self._added_for_fork: list[Shipper] = []
        self._lock = thread.RLock()
        self._stall_timeout = 2.0
        self._losses_at_last_flush = 0
        # Once exit has waited for a collector in vain, later exit handlers do not wait for it again.
        self._has_given_up = False
        if is_supervised:
            handover.wait_for_root()

    def ship_to(
        self,
        destinations: list[Destination],
        settings: Settings,
        *,
        as_supervisor: bool = False,
        is_forking: bool = False,
    ) -> None:
        """Starts a shipper for each new destination.

        A supervisor sends every stream of the run. It holds back a dead process's open spans until it knows how that
        process died. During a fork, only the lock is taken. A transport may import modules such as `logging`, whose
        fork handlers would then release locks that they had not acquired.
        """
        self._stall_timeout = 0 if self._has_given_up else settings.exit_timeout
        with self._lock:
            for destination in destinations:
                if destination.key not in self._shippers:
                    shipper = self._add_shipper(destination, as_supervisor)
                    if is_forking:
                        self._added_for_fork.append(shipper)
                    else:
                        self._start_shipper(shipper)
                self._shippers[destination.key].delivery.destination = destination

    def writer_for(
        self,
        settings: Settings,
        destinations: list[Destination],
        notes: Sequence[tuple[str, Attributes]] = (),
        command: list[str] | None = None,
        started: int | None = None,
    ) -> Writer:
        """The writer for these settings. A new one begins with `notes`.

        `command` and `started` are recorded in place of this process's own command and the present time.
        """
        self.ship_to(destinations, settings)
        info = describe_process(
            os.path.basename(self.run), self._is_top, settings, destinations, command, self._service
        )
        info.started = started or info.started
        with self._lock:
            for writer in self.writers:
                if _is_recorded_alike(writer.info, info) and writer.cap == settings.max_disk:
                    return writer
            writer = Writer(self.run, info, settings.max_disk, self._stall_timeout, self._wake_shippers)
            self.writers.append(writer)
            for kind, details in notes:
                self.write_note(kind, details)
            self._wake_shippers()
            return writer

    def write_note(self, kind: str, details: Attributes, moment: int | None = None) -> None:
        if self.writers:
            self.writers[-1].write((records.NOTE, moment or time.time_ns(), kind, details))

    def write_last_notes(self, earlier_notes: Sequence[tuple[str, Attributes]]) -> None:
        if memory := system.memory():
            self.write_note("memory", {"pid": os.getpid(), "peak": memory.peak})
        # They are repeated without their attributes, which may be long.
        for kind, details in earlier_notes:
            if kind in _LISTED_NOTES:
                self.write_note(kind, {key: value for key, value in details.items() if "." not in key})

    def flush(self, deadline: float) -> bool:
        """True if all that has ended is delivered by the deadline, and nothing was given up since the last flush."""
        for writer in self.writers:
            writer.storage.check_folder()
        self._wake_shippers()
        results = [self._drain.flush(shipper, self.writers, deadline) for shipper in list(self._shippers.values())]
        earlier_losses = self._losses_at_last_flush
        try:
            self._losses_at_last_flush = self._count_losses()
        except OSError:
            reraise_signal_exception()
            return False
        return all(results) and self._losses_at_last_flush == earlier_losses

    def send_what_is_only_in_memory(self) -> None:
        """A pool may terminate its worker after any task, and spans that have no place on disk would go with it."""
        for shipper in list(self._shippers.values()):
            if shipper.delivery.in_memory and shipper.failure is None:
                shipper.wait(time.monotonic(), self._stall_timeout, renewed_by_progress=True)

    def send_unless_another_will(self) -> None:
        for shipper in list(self._shippers.values()):
            if shipper.delivery.in_memory or not shipper.delivery.is_left_to_another():
                shipper.wait(time.monotonic(), self._stall_timeout, renewed_by_progress=True)

    def close_writers(self) -> None:
        """The first half of exit. It lets the shippers start on the rest, while other outputs are being closed."""
        for writer in self.writers:
            writer.close()
        self._wake_shippers()
        for shipper in self._shippers.values():
            shipper.delivery.sends_unfinished = True
            shipper.hurry()

    def finish_sending(self, since: float) -> None:
        """The second half of exit. It waits for the shippers, and warns of whatever they could not deliver."""
        for shipper in self._shippers.values():
            delivery = shipper.delivery
            # A child that cannot get the lock leaves its spans to the process that has it.
            is_responsible = self._is_top or bool(delivery.in_memory) or not delivery.is_left_to_another()
            try:
                if is_responsible:
                    self._drain.drain(shipper, since, self._stall_timeout)
            finally:
                shipper.stop()
                if is_responsible and (warning := self._drain.describe_undelivered(shipper, self.writers)):
                    self._has_given_up = is_exiting() and shipper.failure is not None
                    log_warning(warning)
                delivery.lock.release()
        self._remove_folder_if_unused()
        self.writers = []
        self._shippers = {}

    def before_fork(self) -> None:
        self._paused_for_fork += [shipper for shipper in list(self._shippers.values()) if shipper.pause()]

    def after_fork_in_parent(self) -> None:
        while self._paused_for_fork:
            self._paused_for_fork.pop().start()
        while self._added_for_fork:
            self._start_shipper(self._added_for_fork.pop())

    def after_fork_in_child(self) -> None:
        """Lets go of the parent's files and threads. The child opens its own when it records something."""
        for writer in self.writers:
            writer.disown()
        _parents_shippers.extend(self._shippers.values())
        self.writers = []
        self._is_top = False
        self._shippers = {}
        self._paused_for_fork = []
        self._added_for_fork = []
        self._lock = thread.RLock()  # A thread that the child lacks may have held the old one.

    def _add_shipper(self, destination: Destination, as_supervisor: bool) -> Shipper:
        with own_imports:
            from .._shipping import drain
            from .._shipping.delivery import Delivery
            from .._shipping.shipper import Shipper

        self._drain = drain
        delivery = Delivery(self.run, destination, every_stream=as_supervisor)
        delivery.sends_unfinished = not as_supervisor
        shipper = self._shippers[delivery.key] = Shipper(delivery)
        try:
            make_private_folder(self.run)
        except OSError:
            reraise_signal_exception()  # The writer meets the same error, and warns of it.
        delivery.is_left_to_another()  # This takes the lock if it is free.
        return shipper

    def _start_shipper(self, shipper: Shipper) -> None:
        delivery = shipper.delivery
        if not delivery.is_left_to_another() or self._is_top:
            try:
                # This imports the transport in the caller's thread. If the shipper's thread did, while the program
                # imports the same library, either of them could see a half-made module.
                with own_imports:
                    delivery.transport()
            except Exception:
                reraise_signal_exception()  # The shipper meets the same error, and warns of it.
            shipper.start()
        elif not self._is_supervised:
            shipper.start()  # It takes over if this process outlives the one that ships now.

    def _wake_shippers(self) -> None:
        """Tells the shippers that there is more to send, and where it is if a writer has lost its disk."""
        for key, shipper in list(self._shippers.items()):
            storages = [writer.storage for writer in self.writers if key in writer.info.destinations]
            shipper.delivery.in_memory = [storage.memory for storage in storages if storage.in_memory]
            if shipper.delivery.in_memory:
                shipper.start()
            shipper.nudge()

    def _count_losses(self) -> int:
        """A number that grows whenever a span is rejected or dropped. One span may add to it more than once."""
        stored = [each for each in self.writers if each.storage.memory.first_unstored != 0]
        in_cursors = sum(each.stream.cursor(key).rejected for each in stored for key in each.info.destinations)
        in_shippers = sum(each.delivery.sender.rejected for each in self._shippers.values())
        return in_cursors + in_shippers + sum(each.storage.dropped for each in self.writers)

    def _remove_folder_if_unused(self) -> None:
        """A process that only offered a run to its children leaves nothing behind if none of them recorded."""
        try:
            names = names_in(self.run) if self._is_top else []
            if self._is_top and all(name.endswith(".lock") for name in names):
                for name in names:
                    os.unlink(os.path.join(self.run, name))
                os.rmdir(self.run)
        except OSError:
            reraise_signal_exception()  # A child has just begun to use it.


def _is_recorded_alike(one: records.ProcessInfo, other: records.ProcessInfo) -> bool:
    return one.resource == other.resource and one.limits == other.limits and one.destinations == other.destinations
