"""The segments that a writer holds in memory, from which export goes on when the disk fails."""

from __future__ import annotations

import mmap

from .compaction import compact
from .folders import Cursor, Position, Stream, is_compacted

# While the disk works, we keep this much of the latest segments, in case the folder is deleted before they are read.
_SPARE_BYTES = 1 << 20
# Once it has failed, we hold this much before we compact the older half.
MAX_HELD_BYTES = 32 << 20
_COMPACTED_BYTES = MAX_HELD_BYTES // 8


class HeldStream(Stream):
    """A writer's own view of its stream. A segment is read from memory if it is held there, and else from disk."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.held: dict[int, bytes | mmap.mmap] = {}  # The segment being written is a map, and sealed ones are bytes.
        self.is_writing = True
        self.first_unstored: int | None = None  # The first segment that is not on disk, or None while all are.
        self.dropped = 0  # The unsent spans that compaction has removed.
        self._first_segment = 0  # Those before it have been compacted.
        self._cursors: dict[str, Cursor] = {}

    def is_alive(self) -> bool:
        return self.is_writing

    def segments(self) -> list[int]:
        numbers = {*super().segments(), *list(self.held)}
        return sorted(number for number in numbers if number >= self._first_segment)

    def read(self, number: int, offset: int = 0, *, growing: bool = False) -> bytes:
        content = self.held.get(number)
        if content is None:
            if number < self._first_segment:
                raise FileNotFoundError(number)
            return super().read(number, offset, growing=growing)
        try:
            return content[offset : content.tell()] if isinstance(content, mmap.mmap) else content[offset:]
        except ValueError:
            return b""  # The writer has just closed the map, and is about to put a copy in its place.

    def cursor(self, key: str) -> Cursor:
        """How far sending from memory has got. It starts at the first segment that is not on disk."""
        return self._cursors.get(key) or Cursor(Position(self.first_unstored or 0))

    def cursors(self) -> dict[str, Cursor]:
        return dict(self._cursors)

    def save_cursor(self, key: str, cursor: Cursor) -> None:
        self._cursors[key] = cursor

    def keep_bounded(self, destinations: list[str]) -> None:
        """Lets go of old segments if too much is held. The writer calls it between segments, when all are sealed."""
        numbers = sorted(self.held)
        if self.first_unstored is None:
            while len(numbers) > 1 and sum(len(self.held[number]) for number in numbers) > _SPARE_BYTES:
                del self.held[numbers.pop(0)]
        elif sum(map(len, self.held.values())) > MAX_HELD_BYTES:
            middle = numbers[len(numbers) // 2]
            last = middle - 1 if is_compacted(middle) else middle
            delivered = min(self.cursor(key).position for key in destinations)
            compacted = compact(self, last, delivered, _COMPACTED_BYTES, first=self._first_segment)
            self.held[last + 1] = compacted.data
            self._first_segment = last + 1
            self.dropped += compacted.dropped_spans
            for number in numbers:
                if number <= last:
                    del self.held[number]
