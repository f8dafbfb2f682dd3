"""Appends one process's records to its stream."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, Protocol
from zlib import crc32

from .. import _signals
from .._guard import SuppressRecording, log_warning_once, reraise_signal_exception
from . import records
from .folders import SEGMENT_STEP, Position, Stream, make_private_folder
from .framing import FRAME, HEADER_SIZE, MARK, MAX_RECORD, encode, frame
from .locks import Lock
from .memory import HeldStream
from .retention import Retention
from .segment import SEAL_ROOM, Segment

# Segments start small, so that a short run takes little room, and grow up to a share of the folder's cap.
_FIRST_SEGMENT = 64 << 10
_SEGMENT_GROWTH = 4
_SEGMENTS_PER_CAP = 16
_SMALLEST_SEGMENT = 16 << 10
_LARGEST_SEGMENT = 1 << 20
# The counts in a segment's opening record may grow between our measuring it and writing it.
_OPENING_SLACK = 32

# A record that is past MAX_RECORD has its values cut to these lengths.
_SHRUNK_TEXT = 256
_SHRUNK_ATTRIBUTES = 256
_SHRUNK_LIST = 32
_SHRUNK_TEXT_IN_LIST = 64

_pack = FRAME.pack


class SiteLike(Protocol):
    """What a writer needs of a callsite: its id, and the Site record that defines it."""

    id: int
    record: tuple[Any, ...]


class Journal(Protocol):
    """What the recorder writes to. The recorder keeps the two counts up to date, so that readers need not count."""

    spans_to_send: int
    failures: int
    closed: bool

    def write(self, record: tuple[Any, ...], site: SiteLike | None = None) -> None: ...


class Writer:
    """Writes a new stream in the folder `run`, and goes on in memory if the disk fails.

    `cap` is the most bytes for the whole journal folder. `on_new_segment` is called after each segment but the first
    is opened, which may be the moment at which the writer has moved to memory.
    """

    def __init__(
        self, run: str, info: records.ProcessInfo, cap: int, stall_timeout: float, on_new_segment: Callable[[], None]
    ) -> None:
        self.info = info
        self.cap = cap
        self.spans_to_send = self.failures = 0
        self.closed = False
        self.stream = Stream.new(run, info.started, info.pid)
        self.memory = HeldStream(self.stream.path)
        self._retention = Retention(self.stream, info.destinations, cap, stall_timeout)
        self._largest_size = min(max(cap // _SEGMENTS_PER_CAP, _SMALLEST_SEGMENT), _LARGEST_SEGMENT)
        self._on_new_segment = on_new_segment
        self._alive_lock = Lock(self.stream.lock_path)  # Readers take the writer to be alive while this is held.
        self._thread_lock = threading.RLock()
        # These frames wait to be appended. It is None unless `_write_under_lock` is running.
        self._postponed: list[tuple[bytes, SiteLike | None]] | None = None
        first_size = min(_FIRST_SEGMENT, self._largest_size)
        try:
            make_private_folder(self.stream.path)
            self._alive_lock.acquire()
            self._alive_lock.pin()
            self._retention.reserve(first_size)
        except OSError as error:
            reraise_signal_exception()
            self._give_up_disk(error, from_segment=0)
        self._segment = self._open_segment(0, first_size)

    @property
    def in_memory(self) -> bool:
        return self.memory.first_unstored is not None

    @property
    def dropped(self) -> int:
        """The unsent spans and events that this writer has removed to make room."""
        return self._retention.dropped + self.memory.dropped

    @property
    def position(self) -> Position:
        """The end of what has been written."""
        with self._thread_lock:
            segment = self._segment
            return Position(segment.number, segment.map.tell() if segment.used is None else segment.used)

    def write(self, record: tuple[Any, ...], site: SiteLike | None = None) -> None:
        """Appends a record, after that of its `site` if the present segment does not have it yet.

        This runs for every record. It repeats the work of `frame` to save a call, and usually takes no lock.
        """
        payload = encode(record)
        data = _pack(MARK, len(payload), crc32(payload)) + payload
        segment = self._segment
        try:
            if site is None or site.id in segment.sites:
                segment.append(data)
                return
        except ValueError:
            pass  # The segment is full, or has been stopped.
        if not self.closed:
            self._write_under_lock(data if len(payload) <= MAX_RECORD else _shrunk(record), site)

    def _write_under_lock(self, data: bytes, site: SiteLike | None) -> None:
        """The slow way to write, for a frame that needs a new segment or its site's record."""
        with self._thread_lock:
            if self._postponed is not None:
                # A signal handler or a finaliser has interrupted this very method, which will append the frame for us.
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
                # The alarm has to wait. Its handler often raises TimeoutError, an OSError that `os.path` would swallow.
                with SuppressRecording(), _signals.held(_signals.ALARM):
                    site_size = len(frame(site.record)) if site else 0
                    self._rotate(len(data) + site_size)
            else:
                if site is not None:
                    segment.sites.add(site.id)
                return

    def _rotate(self, needed: int) -> None:
        """Seals the present segment, and opens one with room for at least `needed` bytes of frames."""
        self.check_folder()
        old = self._segment
        usual_size = min(old.size * _SEGMENT_GROWTH, self._largest_size)
        size = max(usual_size, needed + self._overhead())
        try:
            if not self.in_memory:
                self._retention.reserve(size)
        except OSError:
            reraise_signal_exception()  # If the error matters, creating the segment fails too.
        self._seal(records.NEXT_SEGMENT)
        self.memory.keep_bounded(self.info.destinations)
        self._segment = self._open_segment(old.number + SEGMENT_STEP, size)
        if self.memory.first_unstored == self._segment.number:
            # The disk has just failed, so the old segment's seal must no longer promise another file.
            self._seal_file(old, records.IN_MEMORY if self.info.destinations else records.EXITED)
        self._on_new_segment()

    def _overhead(self) -> int:
        """The bytes that a segment needs for itself."""
        return HEADER_SIZE + len(self._opening()) + SEAL_ROOM + _OPENING_SLACK

    def _opening(self) -> bytes:
        return frame(records.Process(self.info, self.spans_to_send, self.failures))

    def _open_segment(self, number: int, size: int) -> Segment:
        """Makes a segment on disk, or failing that in memory."""
        size = max(size, self._overhead())
        path = None if self.in_memory else self.stream.segment_path(number)
        try:
            segment = Segment(number, size, self._opening(), path)
        except OSError as error:
            reraise_signal_exception()
            self._give_up_disk(error, from_segment=number)
            segment = Segment(number, size, self._opening(), path=None)
        if self.info.destinations:
            self.memory.held[number] = segment.map
        return segment

    def _seal(self, then: int) -> None:
        """Ends the present segment on disk and in memory, unless that has been done."""
        segment = self._segment
        if segment.used is None:
            content = segment.stop()
            if self.info.destinations:
                self.memory.held[segment.number] = content + frame(
                    records.Seal(then, self.spans_to_send, self.failures)
                )
            self._seal_file(segment, then)

    def _seal_file(self, segment: Segment, then: int) -> None:
        try:
            segment.seal(frame(records.Seal(then, self.spans_to_send, self.failures)))
        except OSError:
            reraise_signal_exception()  # An unsealed segment reads like that of a process that died.

    def _give_up_disk(self, error: OSError, from_segment: int) -> None:
        """Goes on in memory, and warns the user."""
        is_deleted = not os.path.exists(self.stream.lock_path)
        self.memory.first_unstored = 0 if is_deleted else from_segment
        outcome = "spans are sent from memory, and a crash loses them" if self.info.destinations else "nothing is kept"
        run = os.path.dirname(self.stream.path)
        folder = os.path.dirname(os.path.dirname(run))
        log_warning_once(f"cannot write the journal in {folder} ({error.strerror}): {outcome}", key="journal folder")

    def check_folder(self) -> None:
        """Gives up the disk if the stream has been deleted. No write would show that, as a deleted file takes them."""
        # We look for the lock file, because the folder survives if a shipper saves a cursor there during the deletion.
        if not self.in_memory and not os.path.exists(self.stream.lock_path):
            self._give_up_disk(FileNotFoundError(0, "it was deleted"), from_segment=0)

    def close(self) -> None:
        """Seals the stream, and gives back the room that its last segment did not use."""
        with self._thread_lock:
            if self.closed:
                return
            self.closed = True
            self.check_folder()
            self._seal(records.EXITED)
            self.memory.is_writing = False
            self._alive_lock.release()
            try:
                if not self.in_memory:
                    unused = self._segment.size - (self._segment.used or 0) - SEAL_ROOM
                    self._retention.reserve(-unused)
            except OSError:
                reraise_signal_exception()  # The estimate of disk usage stays too high until the next count.
            self._retention.warn_of_drops()

    def disown(self) -> None:
        """Stops writing without sealing. This is for a forked child, where the file is still the parent's."""
        self.closed = True
        self._segment.unmap()


def _shrunk(record: tuple[Any, ...]) -> bytes:
    """The frame for a record that is too large, with its values cut short."""

    def shrink(value: Any) -> Any:
        if isinstance(value, str):
            return value[:_SHRUNK_TEXT]
        if isinstance(value, dict):
            return {key: shrink(item) for key, item in list(value.items())[:_SHRUNK_ATTRIBUTES]}
        if isinstance(value, list | tuple):
            items = value[:_SHRUNK_LIST]
            return [item[:_SHRUNK_TEXT_IN_LIST] if isinstance(item, str) else shrink(item) for item in items]
        return value

    log_warning_once(f"a record was past the limit of {MAX_RECORD} bytes (MAX_RECORD), so its values were cut")
    return frame([shrink(field) for field in record])
