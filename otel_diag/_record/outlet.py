"""A process's part in a run: its writers, its shippers, and its last wait for them."""

from __future__ import annotations

import hashlib
import os
import shlex
import sys
import time
from typing import TYPE_CHECKING

from .._export.delivery import Delivery
from .._export.shipper import Shipper
from .._guard import warn
from .._journal import records as r
from .._journal.folders import make_private_folder, names_in, runs_folder, streams_of
from .._journal.writer import Writer
from .._settings.destination import Destination
from .._settings.table import Settings, state_folder
from .._values import Attributes
from .resource import describe_process

if TYPE_CHECKING:
    from .runtime import Runtime


def new_run(folder: str) -> tuple[str, bool]:
    """A run's folder, and whether this is its top process."""
    family = sys.modules.get("multiprocessing.process")
    if family is None:
        return os.path.join(runs_folder(folder), os.urandom(8).hex()), True
    # Workers whose parent has traced nothing yet still have its random key, and so arrive at the same run.
    parent = family.parent_process()
    seed = bytes(family.current_process().authkey) + str(parent.pid if parent else os.getpid()).encode()
    return os.path.join(runs_folder(folder), hashlib.sha256(seed).hexdigest()[:16]), parent is None


def send_command(run: str) -> str:
    usual = os.path.dirname(run) == runs_folder(state_folder())
    return f"otel-diag send {os.path.basename(run) if usual else shlex.quote(run)}"


class Outlet:
    def __init__(self, run: str, top: bool, supervised: bool, runtime: Runtime) -> None:
        self.run, self.top, self.supervised, self._runtime = run, top, supervised, runtime
        self.patience = 2.0
        self.writers: list[Writer] = []
        self.shippers: dict[str, Shipper] = {}
        self._paused: list[Shipper] = []
        self._rejections_told = 0
        self._gave_up = False  # At exit, so that later exit handlers do not wait for the same collector again.

    def ship_to(self, destinations: list[Destination], settings: Settings, *, supervising: bool = False) -> None:
        """A supervisor sends every stream, and ends a dead process's spans only once it knows how that died."""
        self.patience = 0 if self._gave_up else settings.exit_timeout
        with self._runtime.lock:
            for destination in destinations:
                if destination.key not in self.shippers:
                    delivery = Delivery(self.run, destination, every_stream=supervising)
                    delivery.may_close = not supervising
                    self._add_shipper(delivery)
                self.shippers[destination.key].delivery.destination = destination

    def _add_shipper(self, delivery: Delivery) -> None:
        shipper = self.shippers[delivery.key] = Shipper(delivery)
        try:
            make_private_folder(self.run)
        except OSError:
            pass  # The writer reports it.
        if delivery.acquire() or self.top:
            try:
                delivery.transport()  # Imported here: two threads that import at once can see half-made modules.
            except Exception:
                pass  # The shipper meets it again, and reports it.
            shipper.start()
        elif not self.supervised:
            shipper.start()  # To take over if this process outlives the one that ships now.

    def writer(self, settings: Settings, destinations: list[Destination], command: list[str] | None = None) -> Writer:
        self.ship_to(destinations, settings)
        info = describe_process(os.path.basename(self.run), self.top, settings, destinations, command)
        with self._runtime.lock:
            for writer in self.writers:
                same = writer.info.resource == info.resource and writer.info.limits == info.limits
                if same and writer.info.destinations == info.destinations and writer.cap == settings.max_disk:
                    return writer
            if not self.writers:
                self._finish_with_worker()
            writer = Writer(self.run, info, settings.max_disk, self.patience, self._writer_changed)
            self.writers.append(writer)
            for kind, details in self._runtime.notes:
                writer.write((r.NOTE, time.time_ns(), kind, details))
            self._writer_changed()
            return writer

    def _finish_with_worker(self) -> None:
        family, util = sys.modules.get("multiprocessing.process"), sys.modules.get("multiprocessing.util")
        if family and util and family.parent_process():
            util.Finalize(None, self._runtime.leave_worker, exitpriority=-1000)

    def note(self, kind: str, details: Attributes) -> None:
        for writer in self.writers[-1:]:
            writer.write((r.NOTE, time.time_ns(), kind, details))

    def _writer_changed(self) -> None:
        for key, shipper in list(self.shippers.items()):
            for writer in self.writers:
                held = shipper.delivery.in_memory
                if writer.in_memory and key in writer.info.destinations and writer.memory not in held:
                    held.append(writer.memory)
                    shipper.start()
            shipper.nudge()

    def flush(self, began: float, timeout: float) -> bool:
        for writer in self.writers:
            writer.check_folder()
        self._writer_changed()
        delivered = all([self._flush(each, began, timeout) for each in list(self.shippers.values())])  # noqa: C419
        rejections = self._rejections()
        delivered &= rejections == self._rejections_told
        self._rejections_told = rejections
        return delivered

    def _flush(self, shipper: Shipper, began: float, timeout: float) -> bool:
        delivery = shipper.delivery
        own = [(each, each.position) for each in self.writers if delivery.key in each.info.destinations]
        while not delivery.acquire():  # Another process ships the run, and its cursors tell how far it is.
            if all(each.in_memory or each.stream.cursor(delivery.key).position >= at for each, at in own):
                if not delivery.in_memory:
                    return True
                break
            if time.monotonic() >= began + timeout:
                return False
            time.sleep(0.01)
        since = time.monotonic()
        return shipper.wait(since, began + timeout - since, renewed_by_progress=False)

    def save_unstored(self) -> None:
        """After a pool's task: what is only in memory would go with a worker that is terminated."""
        for shipper in list(self.shippers.values()):
            if shipper.delivery.in_memory and shipper.failure is None:
                shipper.wait(time.monotonic(), self.patience, renewed_by_progress=True)

    def _rejections(self) -> int:
        """A count that grows whenever a span is given up."""
        stored = (each.stream.cursor(key).rejected for each in self.writers for key in each.info.destinations)
        seen = (each.delivery.rejected for each in self.shippers.values())
        return sum(stored) + sum(seen) + sum(each.dropped for each in self.writers)

    def close(self) -> None:
        if self.writers and (error := self._runtime.uncaught) is not None:
            from .failures import describe_uncaught

            self.note("uncaught", describe_uncaught(error))
        for writer in self.writers:
            writer.close()
        self._writer_changed()
        for shipper in self.shippers.values():
            shipper.delivery.may_close = True

    def drain(self, began: float) -> None:
        for shipper in self.shippers.values():
            delivery = shipper.delivery
            # A child leaves its spans to whoever holds the lock, who looks once more after letting go of it.
            responsible = self.top or bool(delivery.in_memory) or delivery.acquire()
            try:
                while responsible and shipper.wait(began, self.patience, renewed_by_progress=True):
                    if not delivery.lock.held:
                        self._await_other_shipper(delivery)
                        break
                    shipper.stop()
                    delivery.lock.release()
                    if not delivery.waiting(dead_only=True) or not delivery.acquire():
                        break
                    began = time.monotonic()
            finally:
                shipper.stop()
                if responsible:
                    self._report(shipper)
                delivery.lock.release()
        self._remove_if_empty()
        self.writers, self.shippers = [], {}

    def _await_other_shipper(self, delivery: Delivery) -> None:
        waiting, deadline = delivery.waiting(dead_only=True), time.monotonic() + self.patience
        while waiting and time.monotonic() < deadline:
            time.sleep(0.05)
            self.shippers[delivery.key].nudge()
            if (left := delivery.waiting(dead_only=True)) < waiting:
                waiting, deadline = left, time.monotonic() + self.patience

    def _report(self, shipper: Shipper) -> None:
        delivery, parts = shipper.delivery, []
        reason = shipper.failure.detail if shipper.failure else "no answer"
        held = [each for each in self.writers if each.memory in delivery.in_memory]
        if (lost := sum(each.owed - delivery.handled_from(each.memory) for each in held)) > 0:
            parts.append(f"{lost} spans had no place in the journal, did not reach {delivery.destination} and are lost")
        if delivery.rejected:
            parts.append(
                f"{delivery.destination} rejected {delivery.rejected} spans ({delivery.rejection or 'no reason'})"
            )
        if not held and (waiting := delivery.waiting(dead_only=True)):
            parts.append(
                f"{waiting} spans did not reach {delivery.destination} ({reason}) and wait on disk; "
                f"send them with: {send_command(self.run)}"
            )
        if parts:
            self._gave_up = self._runtime.exiting and shipper.failure is not None
            warn("; ".join(parts))

    def _remove_if_empty(self) -> None:
        if self.top and not streams_of(self.run) and all(name.endswith(".lock") for name in names_in(self.run)):
            try:
                for name in names_in(self.run):
                    os.unlink(os.path.join(self.run, name))
                os.rmdir(self.run)
            except OSError:
                pass  # A child has just begun to use it.

    def before_fork(self) -> None:
        self._paused += [shipper for shipper in list(self.shippers.values()) if shipper.pause()]

    def after_fork_in_parent(self) -> None:
        while self._paused:
            self._paused.pop().start()

    def after_fork_in_child(self) -> None:
        for writer in self.writers:
            writer.disown()
        _parents_connections.extend(self.shippers.values())
        self.top, self.writers, self.shippers, self._paused = False, [], {}, []


# Kept from the garbage collector in a forked child, which would shut them down under the parent.
_parents_connections: list[Shipper] = []


def finish_all(outlets: list[Outlet]) -> None:
    for outlet in outlets:
        outlet.close()
    began = time.monotonic()
    for outlet in outlets:
        for shipper in outlet.shippers.values():
            shipper.hurry()
    for outlet in outlets:
        outlet.drain(began)
