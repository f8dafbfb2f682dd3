"""Keeps the journal folder under its cap, removing delivered data before anything else."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._guard import log_warning, reraise_signal_exception
from .compaction import compact
from .folders import Position, Stream, names_in, replace_file, runs_folder, shipping_lock, streams_of
from .framing import NewerFormat
from .locks import Lock, is_held
from .reader import process_info, tally

_SMALL_FILES = 1024  # Charged with each segment, for the cursors and locks beside it.
_RECOUNT_SECONDS = 3600
_LOCK_TIMEOUT = 2.0


class Retention:
    """A ledger file holds the folder's estimated size, so that the folder is walked only when it seems full."""

    def __init__(self, stream: Stream, destinations: list[str], cap: int, stall_timeout: float) -> None:
        self._stream, self._destinations, self._cap, self._stall_timeout = stream, destinations, cap, stall_timeout
        self._run = os.path.dirname(stream.path)
        self._folder = os.path.dirname(os.path.dirname(self._run))
        self._ledger = os.path.join(self._folder, "usage")
        self._stalled_at: Position | None = None
        self.dropped = 0
        self._drops_warned_of = 0

    def reserve(self, size: int) -> None:
        """Makes room for `size` more bytes; a negative size gives room back."""
        size += _SMALL_FILES if size > 0 else 0
        patient = True
        while not self._try_reserve(size, patient and self._is_being_shipped()):
            patient = self._wait_for_delivery()

    def warn_of_drops(self) -> None:
        if self.dropped > self._drops_warned_of:
            self._drops_warned_of = self.dropped
            log_warning(
                f"OTEL_DIAG_MAX_DISK is reached: {self.dropped} unsent spans or events have been dropped so far"
            )

    def _try_reserve(self, size: int, may_wait: bool) -> bool:
        with self._locked() as locked:
            if not locked:
                return True
            used, counted = self._read_ledger()
            if size > 0 and (used + size > self._cap or time.time() - counted > _RECOUNT_SECONDS):
                used, counted = _size_of(runs_folder(self._folder)), int(time.time())
                if used + size > self._cap:
                    used -= self._remove(used + size - self._cap * 3 // 4, unsent=False)
                if used + size > self._cap:
                    if may_wait and _size_of(self._run) > self._cap // 4:
                        return False
                    used -= self._remove(used + size - self._cap * 9 // 10, unsent=True)
            # Written in place: a torn ledger only causes a recount.
            with open(os.open(self._ledger, os.O_WRONLY | os.O_CREAT, 0o600), "w") as ledger:
                ledger.write(f"{max(used + size, 0):20} {counted:20}")
        if self.dropped >= 10 * self._drops_warned_of:
            self.warn_of_drops()
        return True

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        """Gives up after a while: a stopped process must not hold up the others."""
        lock = Lock(self._ledger + ".lock")
        try:
            yield lock.acquire(_LOCK_TIMEOUT)
        finally:
            lock.release()

    def _read_ledger(self) -> tuple[int, int]:
        try:
            with open(self._ledger) as ledger:
                used, counted = map(int, ledger.read(64).split())
        except (OSError, ValueError):
            reraise_signal_exception()
            return 0, 0
        return used, counted

    def _position(self) -> Position:
        return self._stream.delivered(self._destinations).position

    def _is_being_shipped(self) -> bool:
        shipping = any(is_held(shipping_lock(self._run, key)) for key in self._destinations)
        return shipping and self._position() != self._stalled_at

    def _wait_for_delivery(self) -> bool:
        """The one place where traced code waits: the alternative is to drop spans that a collector is taking."""
        before, deadline = self._position(), time.monotonic() + self._stall_timeout
        if before.segment >= max(self._stream.segments(), default=0):
            return False  # The backlog is not ours.
        while time.monotonic() < deadline:
            time.sleep(0.01)
            if self._position() != before:
                return True
        self._stalled_at = before
        return False

    def _remove(self, wanted: int, *, unsent: bool) -> int:
        """Frees about `wanted` bytes, oldest run first, and returns how many it freed."""
        root = runs_folder(self._folder)
        runs = [(streams, run) for name in names_in(root) if (streams := streams_of(run := os.path.join(root, name)))]
        freed = 0
        for streams, run in sorted(runs, key=lambda each: (each[1] == self._run, each[0][0].started)):
            if freed >= wanted:
                break
            before = _size_of(run)
            try:
                if not self._remove_run(run, streams, unsent):
                    for stream in streams:
                        self._shorten(stream, wanted - freed - before + _size_of(run), unsent)
            except NewerFormat:
                continue  # Not ours to judge.
            freed += before - _size_of(run)
        return freed

    def _remove_run(self, run: str, streams: list[Stream], unsent: bool) -> bool:
        locks = [os.path.join(run, name) for name in names_in(run) if name.endswith(".lock")]
        if run == self._run or any(map(is_held, locks)) or any(stream.is_alive() for stream in streams):
            return False
        waiting = sum(tally(stream).unsent(stream) for stream in streams)
        if waiting and not unsent:
            return False
        shutil.rmtree(run, ignore_errors=True)
        self.dropped += waiting
        return True

    def _shorten(self, stream: Stream, wanted: int, unsent: bool) -> None:
        info = process_info(stream) if wanted > 0 else None
        if info is None:
            return
        cursor = stream.delivered(info.destinations)
        free = unsent or cursor.done or not tally(stream).spans_to_send
        old = []
        for number in stream.segments()[:-1]:  # The last holds the stream's totals, and may be in use.
            if wanted <= 0 or not (free or number < cursor.position.segment):
                break
            old.append(number)
            wanted -= 0 if number % 2 else os.path.getsize(stream.segment_path(number))
        if not old or old[-1] % 2:
            return
        remainder = compact(stream, old[-1], cursor.position, self._cap // 4, old[0])
        replace_file(stream.segment_path(old[-1] + 1), remainder.data)
        for number in old:
            os.unlink(stream.segment_path(number))
        self.dropped += remainder.unsent + remainder.events


def _size_of(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += os.path.getsize(os.path.join(parent, name))
            except OSError:
                reraise_signal_exception()
                continue  # Removed meanwhile.
    return total
