"""Delivers all streams of a run to one destination, as the holder of that run's shipping lock."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from .._base.guard import log_internal_error
from .._base.unpatched import os, thread, time
from .._journal import NewerFormat
from .._journal.folders import (
    Cursor,
    Stream,
    is_stream_name,
    names_in,
    remove_file,
    shipping_lock,
    streams_of,
    waiting_flag,
)
from .._journal.locks import Lock
from .._journal.memory import HeldStream
from .._journal.reader import process_info, tally
from .._settings.destination import Destination
from .batch import BATCH_BYTES, BatchSender, Fate
from .connect import transport_for
from .follower import Follower, Wanted, is_ours_to_send
from .transport import Reply, RequestResult, Transport

# A batch that keeps failing may grow to this size, in search of a span that the receiver takes.
_MAX_BATCH_SIZE = 8 * BATCH_BYTES


class _Source(NamedTuple):
    """What a follower reads: a stream on disk, or the part of it that its writer holds in memory."""

    stream_name: str
    first_in_memory: int | None = None  # The segment at which the writer moved to memory.


class Delivery:
    """Sends the streams of the run in the folder `run` to one destination, with a follower for each.

    Unless it takes `every_stream`, it leaves alone those that were recorded for another destination. It reads the disk
    only while it holds the lock, but it always sends the streams in `in_memory`, which no other process can.
    """

    def __init__(self, run: str, destination: Destination, *, every_stream: bool = False) -> None:
        self.run = run
        self.destination = destination
        self.key = destination.key
        self._taking_lock = thread.RLock()
        self.lock = Lock(shipping_lock(run, self.key))

        # The owner may set these.
        self.sends_unfinished = True  # The spans that dead processes left open are sent now, and not held back.
        self.wanted: Wanted = is_ours_to_send
        self.ignores_lock = False
        self.in_memory: list[HeldStream] = []

        # These tell how it is going.
        self.sender = BatchSender(self.transport)
        self.caught_up = 0.0  # All that was written before this time of `time.monotonic` has been delivered.
        self.damage: list[str] = []

        self._every_stream = every_stream
        self._is_repeating = False
        self._transport: tuple[Destination, Transport] | None = None
        self._followers: dict[_Source, Follower] = {}
        self._passed_over: set[str] = set()  # The names in the run's folder that are done, or are not ours to send.
        self._read_error: OSError | None = None  # The first one in the present round.

    @property
    def remembers(self) -> bool:
        """Whether every cursor is saved, so that nothing will be sent twice."""
        return all(follower.is_saved for follower in self._followers.values())

    @property
    def has_no_folder(self) -> bool:
        """Whether the run's folder could never be made or has been deleted, so that there is nothing in it to miss."""
        return any(held.first_unstored == 0 for held in self.in_memory)

    def is_left_to_another(self) -> bool:
        """Whether another process is known to hold the shipping lock. If it is free, this takes it."""
        try:
            return not self._take_lock()
        except OSError:
            return False

    def _take_lock(self) -> bool:
        """At exit, the shipper's thread and the program's try at once. Each would take the other for a process."""
        with self._taking_lock:
            return self.lock.acquire()

    def transport(self) -> Transport:
        """The transport, which is made anew if the destination's settings have changed."""
        if self._transport is None or self._transport[0] != self.destination:
            self.close_transport()
            self._transport = self.destination, transport_for(self.destination)
        return self._transport[1]

    def close_transport(self) -> None:
        if self._transport:
            self._transport[1].close()

    def start_over(self) -> None:
        """Sends every stream from its beginning, whatever its cursor says."""
        self._is_repeating = True
        for stream in streams_of(self.run):
            follower = self._followers[_Source(stream.name)] = Follower(stream, self.key, Cursor(), self.wanted)
            follower.repeats_everything = True

    def pump(self, going_on: Callable[[], bool] = lambda: True) -> Reply | None:
        """Sends until nothing is left or `going_on` says no. Returns the failure that stopped it, if one did."""
        try:
            while going_on():
                began = time.monotonic()
                with ExitStack() as locks:
                    in_memory = list(self.in_memory)
                    for held in in_memory:
                        locks.enter_context(held.sending)
                    self._follow_memory(in_memory)
                    failure = self._send_one_batch(going_on)
                if failure or self.caught_up >= began:
                    return failure
        except NewerFormat as error:
            return Reply(RequestResult.FAILED, str(error))
        except (ImportError, LookupError) as error:
            return Reply(RequestResult.FAILED, f"the exporter cannot be set up: {error}")
        except (OSError, MemoryError) as error:
            return Reply(RequestResult.RETRY, getattr(error, "strerror", None) or type(error).__name__)
        except Exception as error:
            log_internal_error("sending")
            return Reply(RequestResult.FAILED, f"an internal error, {type(error).__name__}")
        return self.sender.last_failure

    def _send_one_batch(self, going_on: Callable[[], bool]) -> Reply | None:
        """One round: looks for streams, reads a batch from them all, sends it and moves their cursors."""
        began = time.monotonic()
        self._read_error = None
        try:
            self._follow_disk()
        except OSError as error:
            if not self.has_no_folder:
                self._read_error = error
        self._fill_batch()
        batch = [each for follower in self._followers.values() for each in follower.outgoing]
        waiting = [each for each in batch if each.fate is Fate.WAITING]
        try:
            failure = self.sender.send(waiting, going_on)
        finally:
            self._move_cursors()
        if failure:
            return failure
        if self.lock.held:
            remove_file(waiting_flag(self.run, self.key))
        if self._read_error is None:
            self.caught_up = min([began, *(follower.caught_up for follower in self._followers.values())])
        elif not batch:
            # What could be read has been sent first.
            place = f" {self._read_error.filename}" if self._read_error.filename else " the journal"
            return Reply(RequestResult.RETRY, f"cannot read{place}: {self._read_error.strerror}")
        return None

    def _fill_batch(self) -> None:
        room = _MAX_BATCH_SIZE if self.sender.needs_witnesses else BATCH_BYTES
        for follower in self._followers.values():
            room -= sum(len(each.data) for each in follower.outgoing if each.fate is Fate.WAITING)
        for source, follower in list(self._followers.items()):
            if room <= 0:
                return
            # It goes to the back, so that a busy stream does not keep the others waiting.
            self._followers[source] = self._followers.pop(source)
            transport = self.transport()
            try:
                room -= follower.read(transport, room, self.sends_unfinished)
            except OSError as error:
                self._read_error = self._read_error or error

    def _move_cursors(self) -> None:
        for source, follower in list(self._followers.items()):
            follower.move_cursor()
            if follower.cursor.done and source.first_in_memory is None:
                self.damage += follower.reader.damage
                follower.reader.damage = []
                if follower.is_saved:
                    self._passed_over.add(source.stream_name)
                    del self._followers[source]

    def _follow_memory(self, in_memory: list[HeldStream]) -> None:
        """Keeps one follower for each stream that is in memory now."""
        current = {_Source(held.name, held.first_unstored): held for held in in_memory}
        for source in list(self._followers):
            if source.first_in_memory is not None and source not in current:
                del self._followers[source]  # Its writer is back on the disk, and has stored what is unsent.
        for source, held in current.items():
            if source.first_in_memory is not None and source not in self._followers:
                self._followers[source] = self._follower_for_memory(held)

    def _follower_for_memory(self, held: HeldStream) -> Follower:
        on_disk = self._followers.get(_Source(held.name))
        has_nothing_on_disk = held.first_unstored == 0
        if not (on_disk and has_nothing_on_disk):
            return Follower(held, self.key, held.cursor(self.key))
        # The folder has been deleted under a follower, so we go on from where that one got to.
        self._passed_over.add(held.name)
        del self._followers[_Source(held.name)]
        if 0 in held.held:
            # The whole stream is still in memory. A new follower also reads any segment that the old one found missing.
            return Follower(held, self.key, Cursor(on_disk.cursor.position))
        # The first segments are gone for good, and only the old follower knows the spans that began in them.
        on_disk.read_from(held)
        return on_disk

    def _follow_disk(self) -> None:
        """Keeps one follower for each stream on disk that may have something to send, if the lock is ours."""
        had_lock = self.lock.held
        names = set(names_in(self.run))
        is_ours_to_read = self.ignores_lock or (bool(names) and self._take_lock())
        self._passed_over &= names | {held.name for held in self.in_memory}
        for source, follower in list(self._followers.items()):
            if source.first_in_memory is None and self._is_obsolete(follower, names, had_lock):
                del self._followers[source]
        for name in sorted(names - self._passed_over) if is_ours_to_read else ():
            try:
                if _Source(name) not in self._followers:
                    self._follow(name)
            except OSError as error:
                self._read_error = self._read_error or error

    def _is_obsolete(self, follower: Follower, names: set[str], had_lock: bool) -> bool:
        stream = follower.stream
        if stream.name not in names:
            # Retention or the user has removed it. Our own writer may be about to go on in memory.
            return not follower.outgoing and stream.pid != os.getpid()
        if had_lock or self._is_repeating or self.ignores_lock:
            return False
        # Another shipper has the lock, or may have had it meanwhile and got further.
        return not self.lock.held or stream.cursor(self.key).position > follower.cursor.position

    def _follow(self, name: str) -> None:
        """Gives a stream a follower that starts at its saved cursor, unless it needs none."""
        stream = Stream(os.path.join(self.run, name))
        if not is_stream_name(name):
            self._passed_over.add(name)
        elif stream.segments():
            cursor = stream.cursor(self.key)
            if not cursor.done and self._is_ours(stream):
                self._followers[_Source(name)] = Follower(stream, self.key, cursor, self.wanted)
            else:
                self._passed_over.add(name)

    def _is_ours(self, stream: Stream) -> bool:
        if self._every_stream:
            return True
        info = process_info(stream)
        return info is not None and self.key in info.destinations

    def handled_from(self, held: HeldStream) -> int:
        """How many spans of a writer that went on in memory are not lost: they were sent from there, or are on disk."""
        follower = self._followers.get(_Source(held.name, held.first_unstored))
        return follower.skipped + follower.cursor.spans + follower.settled_beyond_cursor if follower else 0

    def waiting(self, *, dead_only: bool = False) -> int:
        """How many spans on disk have yet to be sent. `dead_only` leaves out the streams of living writers."""
        count = 0
        for stream in streams_of(self.run):
            follower = self._followers.get(_Source(stream.name)) if self.lock.held or self.ignores_lock else None
            if stream.name in self._passed_over or (dead_only and stream.is_alive()):
                continue
            cursor = follower.cursor if follower else stream.cursor(self.key)
            if not cursor.done and self._is_ours(stream):
                count += max(tally(stream).beyond(cursor) - (follower.settled_beyond_cursor if follower else 0), 0)
        return count
