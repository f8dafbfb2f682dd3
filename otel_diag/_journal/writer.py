"""Appends one process's records to its stream."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol
from zlib import crc32

from .._base import signals
from .._base.guard import SuppressRecording, log_warning_once
from .._base.unpatched import thread
from . import records
from .folders import SEGMENT_STEP, Position, Stream
from .framing import FRAME, HEADER_SIZE, MARK, MAX_RECORD, encode, frame
from .segment import SEAL_ROOM
from .storage import Storage

# Segments start small, so that a short run takes little room, and grow up to a share of the folder's cap.
_FIRST_SEGMENT = 64 << 10
# A run may have thousands of workers, and one that is killed never gives back the room that it has not used.
_FIRST_SEGMENT_OF_CHILD = 8 << 10
_SEGMENT_GROWTH = 4
_SEGMENTS_PER_CAP = 16
_SMALLEST_SEGMENT = 16 << 10
_MAX_SEGMENT_SIZE = 1 << 20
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
    """Writes a new stream in the folder `run`, and goes on in memory while the disk fails.

    `cap` is the most bytes for the whole journal folder. `on_new_segment` is called after each segment but the first
    is opened, which may be the moment at which the writer has moved to memory, or back.
    """

    def __init__(
        self, run: str, info: records.ProcessInfo, cap: int, stall_timeout: float, on_new_segment: Callable[[], None]
    ) -> None:
        self.info = info
        self.cap = cap
        self.spans_to_send = self.failures = 0
        self.closed = False
        self.stream = Stream.new(run, info.started, info.pid)
        self.storage = Storage(self.stream, info.destinations, cap, stall_timeout)
        self._largest_size = min(max(cap // _SEGMENTS_PER_CAP, _SMALLEST_SEGMENT), _MAX_SEGMENT_SIZE)
        self._on_new_segment = on_new_segment
        self._thread_lock = thread.RLock()
        # These frames wait for `_write_under_lock` to append them. No later frame may overtake them.
        self._waiting: list[tuple[bytes, SiteLike | None]] = []
        self._is_appending = False
        usual_size = min(_FIRST_SEGMENT if info.top else _FIRST_SEGMENT_OF_CHILD, self._largest_size)
        least_size = self._overhead()
        size = max(usual_size, least_size)
        self._segment = self.storage.open_first(size, least_size, self._opening())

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
            if not self._waiting and (site is None or site.id in segment.sites):
                segment.append(data)
                return
        except ValueError:
            pass  # The segment is full, or has been stopped.
        if not self.closed:
            self._write_under_lock(data if len(payload) <= MAX_RECORD else _shrunk(record), site)

    def _write_under_lock(self, data: bytes, site: SiteLike | None) -> None:
        """The slow way to write, for a frame that needs a new segment or its site's record.

        A signal handler or a finaliser may interrupt this very method. Its frames are then appended for it.
        """
        with self._thread_lock:
            self._waiting.append((data, site))
            # The outer loop finds the frames that came just before `_is_appending` was cleared.
            while self._waiting and not self._is_appending and not self.closed:
                try:
                    self._is_appending = True
                    if self._waiting:  # A handler may have appended them all since the loop looked.
                        self._append(*self._waiting.pop(0))
                finally:
                    self._is_appending = False

    def _append(self, data: bytes, site: SiteLike | None) -> None:
        while True:
            segment = self._segment
            whole = data if site is None or site.id in segment.sites else frame(site.record) + data
            try:
                segment.append(whole)
            except ValueError:
                # The alarm has to wait. Its handler often raises TimeoutError, an OSError that `os.path` would swallow.
                with SuppressRecording(), signals.held(signals.ALARM):
                    site_size = len(frame(site.record)) if site else 0
                    self._rotate(len(data) + site_size)
            else:
                if site is not None:
                    segment.sites.add(site.id)
                return

    def _rotate(self, needed: int) -> None:
        """Seals the present segment, and opens one with room for at least `needed` bytes of frames."""
        old = self._segment
        least_size = needed + self._overhead()
        size = max(min(old.size * _SEGMENT_GROWTH, self._largest_size), least_size)
        self.storage.make_room(size)
        self.storage.seal(old, self._seal(records.NEXT_SEGMENT))
        self._segment = self.storage.open_next(old.number + SEGMENT_STEP, size, least_size, self._opening())
        self._on_new_segment()

    def _overhead(self) -> int:
        """The bytes that a segment needs for itself."""
        return HEADER_SIZE + len(self._opening()) + SEAL_ROOM + _OPENING_SLACK

    def _opening(self) -> bytes:
        return frame(records.Process(self.info, self.spans_to_send, self.failures))

    def _seal(self, then: int) -> records.Seal:
        return records.Seal(then, self.spans_to_send, self.failures)

    def close(self) -> None:
        """Seals the stream. Nothing can be added to it afterwards."""
        with self._thread_lock:
            if not self.closed:
                self.closed = True
                self.storage.close(self._segment, self._seal(records.EXITED))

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
