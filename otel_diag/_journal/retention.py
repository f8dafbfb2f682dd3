"""Keeps the journal folder under its cap, removing delivered data before anything else."""

from __future__ import annotations

import os
import shutil
import time

from .._guard import log_warning, reraise_signal_exception
from .compaction import compact
from .disk_usage import DiskUsage
from .folders import Position, Stream, is_compacted, names_in, replace_file, runs_folder, shipping_lock, streams_of
from .framing import NewerFormat
from .locks import is_held
from .reader import process_info, tally

_SMALL_FILES_BYTES = 1024  # This is reserved with each segment, for the cursors and locks beside it.
_RECOUNT_SECONDS = 3600
_DELIVERY_POLL_SECONDS = 0.01
# After a warning of drops, the next comes when there are this many times as many.
_WARNING_FACTOR = 10

# These are percentages of the cap. We free more than is needed, so that the next segment need not walk the folder
# again, but less so when it costs unsent spans.
_TARGET_REMOVING_DELIVERED = 75
_TARGET_REMOVING_UNSENT = 90
_SHARE_WORTH_WAITING_FOR = 25  # The delivery of a smaller run would free too little.
_COMPACTED_SEGMENT_SHARE = 25


class Retention:
    """Makes room for one writer's segments, at the expense of any run in the same folder.

    When the folder is full, it first removes what has been delivered. Then it waits for a shipper that is making
    progress. Only after that does it remove unsent spans, which it counts in `dropped`.
    """

    def __init__(self, stream: Stream, destinations: list[str], cap: int, stall_timeout: float) -> None:
        self.dropped = 0
        self._stream = stream
        self._destinations = destinations
        self._cap = cap
        self._stall_timeout = stall_timeout
        self._run = os.path.dirname(stream.path)
        self._folder = os.path.dirname(os.path.dirname(self._run))
        self._usage = DiskUsage(self._folder)
        self._stalled_at: Position | None = None  # We have waited in vain for delivery to get past this.
        self._drops_warned_of = 0

    def reserve(self, size: int) -> None:
        """Makes room for `size` more bytes. A negative size gives room back."""
        if size > 0:
            size += _SMALL_FILES_BYTES
        may_wait = True
        while not self._try_reserve(size, may_wait and self._is_being_shipped()):
            may_wait = self._wait_for_delivery()

    def warn_of_drops(self) -> None:
        if self.dropped > self._drops_warned_of:
            self._drops_warned_of = self.dropped
            log_warning(
                f"OTEL_DIAG_MAX_DISK is reached: {self.dropped} unsent spans or events have been dropped so far"
            )

    def _try_reserve(self, size: int, may_wait: bool) -> bool:
        """Reserves the room, or returns False if the caller should wait for delivery and try again."""
        with self._usage.locked() as is_locked:
            if not is_locked:
                return True  # It is better to pass the cap than to hold up the program.
            used, counted_at = self._usage.read()
            if size > 0 and (used + size > self._cap or time.time() - counted_at > _RECOUNT_SECONDS):
                used = _size_of(runs_folder(self._folder))
                counted_at = int(time.time())
                if used + size > self._cap:
                    excess = used + size - self._percent_of_cap(_TARGET_REMOVING_DELIVERED)
                    used -= self._free(excess, may_drop_unsent=False)
                if used + size > self._cap:
                    if may_wait and _size_of(self._run) > self._percent_of_cap(_SHARE_WORTH_WAITING_FOR):
                        return False
                    excess = used + size - self._percent_of_cap(_TARGET_REMOVING_UNSENT)
                    used -= self._free(excess, may_drop_unsent=True)
            self._usage.write(max(used + size, 0), counted_at)
        if self.dropped >= _WARNING_FACTOR * self._drops_warned_of:
            self.warn_of_drops()
        return True

    def _percent_of_cap(self, percent: int) -> int:
        return self._cap * percent // 100

    def _delivered_position(self) -> Position:
        return self._stream.delivered(self._destinations).position

    def _is_being_shipped(self) -> bool:
        has_shipper = any(is_held(shipping_lock(self._run, key)) for key in self._destinations)
        return has_shipper and self._delivered_position() != self._stalled_at

    def _wait_for_delivery(self) -> bool:
        """Waits until more of our stream is delivered, and says whether that happened within the stall timeout.

        This is the one place where traced code waits. The alternative is to drop spans that a collector is taking.
        """
        position = self._delivered_position()
        deadline = time.monotonic() + self._stall_timeout
        if position.segment >= max(self._stream.segments(), default=0):
            return False  # Our own stream is up to date, so the backlog is another's.
        while time.monotonic() < deadline:
            time.sleep(_DELIVERY_POLL_SECONDS)
            if self._delivered_position() != position:
                return True
        self._stalled_at = position
        return False

    def _free(self, wanted: int, *, may_drop_unsent: bool) -> int:
        """Frees about `wanted` bytes, and returns how many it freed."""
        freed = 0
        for run, streams in self._runs_in_order_of_removal():
            if freed >= wanted:
                break
            size_before = _size_of(run)
            try:
                if not self._remove_run(run, streams, may_drop_unsent):
                    for stream in streams:
                        freed_in_run = size_before - _size_of(run)
                        self._compact_stream(stream, wanted - freed - freed_in_run, may_drop_unsent)
            except NewerFormat:
                continue  # We cannot tell what a later release's run has yet to send, so we leave it alone.
            freed += size_before - _size_of(run)
        return freed

    def _runs_in_order_of_removal(self) -> list[tuple[str, list[Stream]]]:
        """Each run with its streams. The oldest comes first, and our own last."""
        root = runs_folder(self._folder)
        paths = [os.path.join(root, name) for name in names_in(root)]
        streams = {run: found for run in paths if (found := streams_of(run))}
        in_order = sorted(streams, key=lambda run: (run == self._run, streams[run][0].started))
        return [(run, streams[run]) for run in in_order]

    def _remove_run(self, run: str, streams: list[Stream], may_drop_unsent: bool) -> bool:
        """Deletes a whole run if no process is writing or sending it, and says whether it did."""
        locks = [os.path.join(run, name) for name in names_in(run) if name.endswith(".lock")]
        if run == self._run or any(map(is_held, locks)) or any(stream.is_alive() for stream in streams):
            return False
        unsent = sum(tally(stream).unsent(stream) for stream in streams)
        if unsent and not may_drop_unsent:
            return False
        shutil.rmtree(run, ignore_errors=True)
        self.dropped += unsent
        return True

    def _compact_stream(self, stream: Stream, wanted: int, may_drop_unsent: bool) -> None:
        """Replaces about `wanted` bytes of a stream's oldest segments by a compacted one."""
        info = process_info(stream) if wanted > 0 else None
        if info is None:
            return
        cursor = stream.delivered(info.destinations)
        may_remove_any = may_drop_unsent or cursor.done or not tally(stream).spans_to_send
        to_remove = []
        for number in stream.segments()[:-1]:  # The last one holds the stream's totals, and may be in use.
            is_delivered = number < cursor.position.segment
            if wanted <= 0 or not (may_remove_any or is_delivered):
                break
            to_remove.append(number)
            if not is_compacted(number):
                wanted -= os.path.getsize(stream.segment_path(number))
        if not to_remove or is_compacted(to_remove[-1]):
            return
        last = to_remove[-1]
        budget = self._percent_of_cap(_COMPACTED_SEGMENT_SHARE)
        compacted = compact(stream, last, cursor.position, budget, first=to_remove[0])
        replace_file(stream.segment_path(last + 1), compacted.data)
        for number in to_remove:
            os.unlink(stream.segment_path(number))
        self.dropped += compacted.dropped_spans + compacted.dropped_events


def _size_of(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += os.path.getsize(os.path.join(parent, name))
            except OSError:
                reraise_signal_exception()
                continue  # The file has been removed since it was listed.
    return total
