"""The segments that a writer holds in memory, from which export goes on when the disk fails."""

from __future__ import annotations

import mmap

from .compaction import compact
from .folders import Cursor, Position, Stream

_SPARE_BYTES = 1 << 20  # Copies of recent segments, in case the folder is deleted before they are read.
BOUND = 32 << 20


class HeldStream(Stream):
    """Reads as the stream on disk does, with what is held laid over it."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.held: dict[int, bytes | mmap.mmap] = {}
        self.writing = True
        self.first_unstored: int | None = None
        self.dropped = 0
        self._first = 0
        self._cursors: dict[str, Cursor] = {}

    def is_alive(self) -> bool:
        return self.writing

    def segments(self) -> list[int]:
        return sorted(number for number in {*super().segments(), *list(self.held)} if number >= self._first)

    def read(self, number: int, offset: int = 0, *, growing: bool = False) -> bytes:
        content = self.held.get(number)
        if content is None:
            if number < self._first:
                raise FileNotFoundError(number)
            return super().read(number, offset, growing=growing)
        try:
            return content[offset : content.tell()] if isinstance(content, mmap.mmap) else content[offset:]
        except ValueError:
            return b""  # Unmapped just now; its copy is about to take its place.

    def cursor(self, key: str) -> Cursor:
        """Sending from memory starts where the disk's share ends."""
        return self._cursors.get(key) or Cursor(Position(self.first_unstored or 0))

    def cursors(self) -> dict[str, Cursor]:
        return dict(self._cursors)

    def save_cursor(self, key: str, cursor: Cursor) -> None:
        self._cursors[key] = cursor

    def keep_bounded(self, destinations: list[str]) -> None:
        """Called between segments, when all that is held is sealed."""
        numbers = sorted(self.held)
        if self.first_unstored is None:
            while len(numbers) > 1 and sum(len(self.held[number]) for number in numbers) > _SPARE_BYTES:
                del self.held[numbers.pop(0)]
        elif sum(map(len, self.held.values())) > BOUND:
            last = numbers[len(numbers) // 2] // 2 * 2
            delivered = min(self.cursor(key).position for key in destinations)
            remainder = compact(self, last, delivered, BOUND // 8, self._first)
            self.held[last + 1], self._first = remainder.data, last + 1
            self.dropped += remainder.unsent
            for number in numbers:
                if number <= last:
                    del self.held[number]
