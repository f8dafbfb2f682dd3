"""Appends one process's records to its stream."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, Protocol
from zlib import crc32

from .. import _signals
from .._guard import SuppressRecording, log_warning_once, reraise_signal_exception
from . import records as r
from .folders import Position, Stream, make_private_folder
from .framing import FRAME, HEADER_SIZE, MARK, MAX_RECORD, encode, frame
from .locks import Lock
from .memory import HeldStream
from .retention import Retention
from .segment import SEAL_ROOM, Segment

_FIRST_SEGMENT = 64 << 10
_SMALLEST_SEGMENT = 16 << 10
_LARGEST_SEGMENT = 1 << 20
_pack = FRAME.pack


class SiteLike(Protocol):
    id: int
    record: tuple[Any, ...]


class Journal(Protocol):
    """What the recorder writes to. It keeps the two counts up, which spares readers from counting."""

    spans_to_send: int
    failures: int
    closed: bool

    def write(self, record: tuple[Any, ...], site: SiteLike | None = None) -> None: ...


class Writer:
    def __init__(
        self, run: str, info: r.ProcessInfo, cap: int, stall_timeout: float, changed: Callable[[], None]
    ) -> None:
        """`changed` is called after each new segment, which may be the first in memory."""
        self.info, self.cap = info, cap
        self.spans_to_send = self.failures = 0
        self.closed = False
        self.stream = Stream.new(run, info.started)
        self.memory = HeldStream(self.stream.path)
        self._retention = Retention(self.stream, info.destinations, cap, stall_timeout)
        self._largest = min(max(cap // 16, _SMALLEST_SEGMENT), _LARGEST_SEGMENT)
        self._changed = changed
        self._alive = Lock(self.stream.lock_path)
        self._turn = threading.RLock()
        self._postponed: list[tuple[bytes, SiteLike | None]] | None = None
        try:
            make_private_folder(self.stream.path)
            self._alive.acquire()
            self._alive.pin()
            self._retention.reserve(min(_FIRST_SEGMENT, self._largest))
        except OSError as error:
            reraise_signal_exception()
            self._give_up_disk(error, 0)
        self._segment = self._open(0, min(_FIRST_SEGMENT, self._largest))

    @property
    def in_memory(self) -> bool:
        return self.memory.first_unstored is not None

    @property
    def dropped(self) -> int:
        return self._retention.dropped + self.memory.dropped

    @property
    def position(self) -> Position:
        with self._turn:
            segment = self._segment
            return Position(segment.number, segment.map.tell() if segment.used is None else segment.used)

    def write(self, record: tuple[Any, ...], site: SiteLike | None = None) -> None:
        payload = encode(record)
        data = _pack(MARK, len(payload), crc32(payload)) + payload
        segment = self._segment
        try:
            if site is None or site.id in segment.sites:
                segment.append(data)
                return
        except ValueError:
            pass
        if not self.closed:
            self._write_in_turn(data if len(payload) <= MAX_RECORD else _shrunk(record), site)

    def _write_in_turn(self, data: bytes, site: SiteLike | None) -> None:
        with self._turn:
            if self._postponed is not None:  # A signal handler or a finaliser has interrupted this very method.
                self._postponed.append((data, site))
                return
            self._postponed = waiting = [(data, site)]
            try:
                while waiting and not self.closed:
                    self._append(*waiting.pop(0))
            finally:
                self._postponed = None

    def _append(self, data: bytes, site: SiteLike | None) -> None:
        while True:
            segment = self._segment
            whole = data if site is None or site.id in segment.sites else frame(site.record) + data
            try:
                segment.append(whole)
            except ValueError:
                # An alarm's handler often raises TimeoutError, which is an OSError, and `os.path` swallows those.
                with SuppressRecording(), _signals.held(_signals.ALARM):
                    self._rotate(len(data) + (len(frame(site.record)) if site else 0))
            else:
                if site is not None:
                    segment.sites.add(site.id)
                return

    def _rotate(self, needed: int) -> None:
        self.check_folder()
        old = self._segment
        size = max(min(old.size * 4, self._largest), needed + self._overhead())
        try:
            if not self.in_memory:
                self._retention.reserve(size)
        except OSError:
            reraise_signal_exception()  # If it matters, creating the segment fails too.
        self._seal(r.NEXT_SEGMENT)
        self.memory.keep_bounded(self.info.destinations)
        self._segment = self._open(old.number + 2, size)
        if self.memory.first_unstored == self._segment.number:
            self._seal_file(old, r.IN_MEMORY if self.info.destinations else r.EXITED)
        self._changed()

    def _overhead(self) -> int:
        return HEADER_SIZE + len(self._opening()) + SEAL_ROOM + 32

    def _opening(self) -> bytes:
        return frame(r.Process(self.info, self.spans_to_send, self.failures))

    def _open(self, number: int, size: int) -> Segment:
        size = max(size, self._overhead())
        try:
            segment = Segment(
                number, size, self._opening(), None if self.in_memory else self.stream.segment_path(number)
            )
        except OSError as error:
            reraise_signal_exception()
            self._give_up_disk(error, number)
            segment = Segment(number, size, self._opening(), None)
        if self.info.destinations:
            self.memory.held[number] = segment.map
        return segment

    def _seal(self, then: int) -> None:
        segment = self._segment
        if segment.used is None:
            content = segment.stop()
            if self.info.destinations:
                self.memory.held[segment.number] = content + frame(r.Seal(then, self.spans_to_send, self.failures))
            self._seal_file(segment, then)

    def _seal_file(self, segment: Segment, then: int) -> None:
        try:
            segment.seal(frame(r.Seal(then, self.spans_to_send, self.failures)))
        except OSError:
            reraise_signal_exception()  # An unsealed segment reads like that of a process that died.

    def _give_up_disk(self, error: OSError, number: int) -> None:
        deleted = not os.path.exists(self.stream.lock_path)
        self.memory.first_unstored = 0 if deleted else number
        outcome = "spans are sent from memory, and a crash loses them" if self.info.destinations else "nothing is kept"
        folder = os.path.dirname(os.path.dirname(os.path.dirname(self.stream.path)))
        log_warning_once(f"cannot write the journal in {folder} ({error.strerror}): {outcome}", key="journal folder")

    def check_folder(self) -> None:
        """A deleted file takes writes as before, so only a look shows that they go nowhere."""
        # Not at the folder, which survives its deletion if a shipper saves a cursor there at that moment.
        if not self.in_memory and not os.path.exists(self.stream.lock_path):
            self._give_up_disk(FileNotFoundError(0, "it was deleted"), 0)

    def close(self) -> None:
        with self._turn:
            if self.closed:
                return
            self.closed = True
            self.check_folder()
            self._seal(r.EXITED)
            self.memory.writing = False
            self._alive.release()
            try:
                if not self.in_memory:
                    self._retention.reserve((self._segment.used or 0) + SEAL_ROOM - self._segment.size)
            except OSError:
                reraise_signal_exception()  # The ledger stays too high until its next count.
            self._retention.warn_of_drops()

    def disown(self) -> None:
        """In a forked child: the file is the parent's."""
        self.closed = True
        self._segment.unmap()


def _shrunk(record: tuple[Any, ...]) -> bytes:
    def shrink(value: Any) -> Any:
        if isinstance(value, str):
            return value[:256]
        if isinstance(value, dict):
            return {key: shrink(item) for key, item in list(value.items())[:256]}
        if isinstance(value, list | tuple):
            return [item[:64] if isinstance(item, str) else shrink(item) for item in value[:32]]
        return value

    log_warning_once(f"a record was past the limit of {MAX_RECORD} bytes (MAX_RECORD), so its values were cut")
    return frame([shrink(field) for field in record])
