"""Gives a writer its segments: on disk, or in memory for as long as the disk fails."""

from __future__ import annotations

from .._base.guard import log_warning, log_warning_once, reraise_signal_exception
from .._base.unpatched import os
from . import records
from .disk_usage import BLOCK, in_blocks
from .folders import Stream, is_absent, make_private_folder
from .framing import frame
from .locks import Lock
from .memory import HeldStream
from .retention import Retention
from .segment import SEAL_ROOM, Segment, check_room

# This is reserved for what a stream has beside its segments: its folder and its run's, its lock and a cursor.
_SMALL_FILES_BYTES = 4 * BLOCK
# The disk is tried again with each new segment. The first one in memory is small, so that this happens soon.
_FIRST_SEGMENT_IN_MEMORY = 16 << 10
# A return to the disk waits this long for a request that is sending from memory, and is put off otherwise.
_SECONDS_FOR_A_REQUEST = 0.05


class Storage:
    """The place of one stream. No method raises OSError: a fault moves the stream to memory, with a warning.

    Once the disk works again, the segments in memory are written there, unless the user has deleted the folder.
    """

    def __init__(self, stream: Stream, destinations: list[str], cap: int, stall_timeout: float) -> None:
        self.memory = HeldStream(stream.path)
        self._stream = stream
        self._destinations = destinations
        self._stall_timeout = stall_timeout
        self._retention = Retention(stream, cap, stall_timeout)
        self._alive_lock = Lock(stream.lock_path)  # Readers take the writer to be alive while this is held.
        self._is_deleted = False
        self._failed_size = 0  # The size of the segment that could not be made.
        self._last_on_disk: tuple[Segment, records.Seal] | None = None

    @property
    def in_memory(self) -> bool:
        return self.memory.first_unstored is not None

    @property
    def dropped(self) -> int:
        """The unsent spans and events that this writer has removed to make room."""
        return self._retention.dropped + self.memory.dropped

    def open_first(self, size: int, least_size: int, opening: bytes) -> Segment:
        """Makes the folder and the first segment. The arguments are those of `open_next`."""
        try:
            self._claim_folder()
        except OSError:
            reraise_signal_exception()  # It is tried once more, and the user is told then.
        else:
            self._reserve(in_blocks(size) + _SMALL_FILES_BYTES)
        return self.open_next(0, size, least_size, opening)

    def make_room(self, size: int) -> None:
        """Prepares for a segment of this size, which may mean waiting for delivery."""
        self.check_folder()
        if not self.in_memory:
            self._reserve(in_blocks(size))

    def open_next(self, number: int, size: int, least_size: int, opening: bytes) -> Segment:
        """Makes a segment that begins with `opening`. In memory it may be smaller, down to `least_size`."""
        self.memory.keep_bounded(self._destinations)
        segment = None
        if not self._is_deleted:
            try:
                segment = self._open_on_disk(number, size, opening)
            except OSError as error:
                reraise_signal_exception()
                if not self.in_memory:
                    self._move_to_memory(number, size, error.strerror or "an error")
                    size = max(_FIRST_SEGMENT_IN_MEMORY, least_size)
        segment = segment or Segment(number, size, opening, path=None)
        if self._is_worth_holding(segment):
            self.memory.held[number] = segment.map
        return segment

    def seal(self, segment: Segment, seal: records.Seal) -> None:
        """Ends a segment on disk and in memory, unless that has been done."""
        if segment.used is not None:
            return
        content = segment.stop()
        if segment.path:
            self._last_on_disk = segment, seal
            self._seal_file(segment, seal)
        elif seal.then == records.NEXT_SEGMENT:
            seal = _going_on_in_memory(seal)  # If this one reaches the disk, the next may still fail to.
        if self._is_worth_holding(segment):
            self.memory.held[segment.number] = content + frame(seal)

    def check_folder(self) -> None:
        """Gives up the disk if the stream has been deleted. No write would show that, as a deleted file takes them."""
        try:
            # We look for the lock file, as the folder survives if a shipper saves a cursor there during the deletion.
            if not self.in_memory and is_absent(self._stream.lock_path):
                self._is_deleted = True
                self._last_on_disk = None
                self._move_to_memory(0, 0, "it was deleted")
        except OSError:
            reraise_signal_exception()

    def close(self, segment: Segment, seal: records.Seal) -> None:
        """Seals the last segment, and gives back the room that it did not use."""
        self.check_folder()
        self.seal(segment, seal)
        if not self.in_memory:
            self._reserve(in_blocks((segment.used or 0) + SEAL_ROOM) - in_blocks(segment.size))
        elif not self._is_deleted:
            self._try_disk_for_last_time(seal)
        self.memory.is_writing = False
        self._alive_lock.release()
        self._retention.warn_of_drops()

    def _claim_folder(self) -> None:
        if not self._alive_lock.held:
            make_private_folder(self._stream.path)
            # A reader that tries the lock holds it for an instant.
            if not self._alive_lock.acquire(timeout=1.0):
                raise BlockingIOError(0, "its lock is taken")
        self._alive_lock.pin()

    def _reserve(self, size: int) -> None:
        try:
            self._retention.reserve(size)
        except OSError:
            reraise_signal_exception()  # The next count corrects the estimate of the folder's size.

    def _open_on_disk(self, number: int, size: int, opening: bytes) -> Segment:
        path = self._stream.segment_path(number)
        self._claim_folder()
        if not self.in_memory:
            return Segment(number, size, opening, path)
        # With less room than this, the stream would soon have to move to memory again.
        check_room(path, max(size, self._failed_size))
        if not self.memory.sending.acquire(timeout=_SECONDS_FOR_A_REQUEST):
            raise BlockingIOError
        try:
            stored = self.memory.store()
            segment = Segment(number, size, opening, path)
            self.memory.first_unstored = None
        finally:
            self.memory.sending.release()
        self._account_for_return(stored + size)
        return segment

    def _try_disk_for_last_time(self, seal: records.Seal) -> None:
        has_lock = False
        try:
            self._claim_folder()
            # If a request hangs, its spans are better sent twice than lost.
            has_lock = self.memory.sending.acquire(timeout=self._stall_timeout)
            stored = self.memory.store()
            self.memory.first_unstored = None
            self._account_for_return(stored)
        except OSError:
            reraise_signal_exception()
            self._mark_end_of_disk()
            spans_on_disk = self._last_on_disk[1].spans_to_send if self._last_on_disk else 0
            # A writer that has a destination counts its losses once it has tried to send them.
            if not self._destinations and (lost := seal.spans_to_send - spans_on_disk):
                log_warning(f"{lost} spans had no place in the journal and are lost")
        finally:
            if has_lock:
                self.memory.sending.release()

    def _move_to_memory(self, first_unstored: int, failed_size: int, reason: str) -> None:
        self.memory.first_unstored = first_unstored
        self._failed_size = failed_size
        self._mark_end_of_disk()
        if self._destinations:
            outcome = "spans are sent from memory, and a crash loses them"
        else:
            outcome = "nothing is kept" if self._is_deleted else "spans wait in memory, and a crash loses them"
        run = os.path.dirname(self._stream.path)
        folder = os.path.dirname(os.path.dirname(run))
        log_warning_once(f"cannot write the journal in {folder} ({reason}): {outcome}", key="journal folder")

    def _account_for_return(self, size: int) -> None:
        self._reserve(size)
        if self.memory.dropped:
            log_warning(f"{self.memory.dropped} spans have had no place in the journal so far, and are lost")

    def _mark_end_of_disk(self) -> None:
        """Changes the seal of the last file, which promises another."""
        if self._last_on_disk:
            segment, seal = self._last_on_disk
            self._seal_file(segment, _going_on_in_memory(seal))

    def _is_worth_holding(self, segment: Segment) -> bool:
        """Whether a copy in memory could still be sent, or be stored later."""
        return bool(self._destinations) or (segment.path is None and not self._is_deleted)

    @staticmethod
    def _seal_file(segment: Segment, seal: records.Seal) -> None:
        try:
            segment.seal(frame(seal))
        except OSError:
            reraise_signal_exception()  # An unsealed segment reads like that of a process that died.


def _going_on_in_memory(seal: records.Seal) -> records.Seal:
    return records.Seal(records.IN_MEMORY, seal.spans_to_send, seal.failures)
