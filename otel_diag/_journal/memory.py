"""The segments that a writer holds in memory, from which export goes on when the disk fails."""

from __future__ import annotations

import mmap

from .._base.unpatched import thread
from .compaction import compact
from .deaths import Death
from .folders import Cursor, Position, Stream, Stretch, is_compacted, replace_file

# While the disk works, we keep this much of the latest segments, in case the folder is deleted before they are read.
_SPARE_BYTES = 1 << 20
# Once it has failed, we hold this much before we compact the older half.
MAX_HELD_BYTES = 32 << 20
_COMPACTED_BYTES = MAX_HELD_BYTES // 8


class HeldStream(Stream):
    """A writer's own view of its stream. A segment is read from memory if it is held there, and else from disk.

    What the disk will not give counts as missing here, so that a broken disk holds nothing up.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.held: dict[int, bytes | mmap.mmap] = {}  # The segment being written is a map, and sealed ones are bytes.
        self.is_writing = True
        self.first_unstored: int | None = None  # The first segment that is not on disk, or None while all are.
        self.dropped = 0  # The unsent spans that compaction has removed.
        # The shipper holds this while it sends from here. Spans that moved to the disk meanwhile would go twice.
        self.sending = thread.allocate_lock()
        self._first_segment = 0  # Those before it have been compacted.
        self._cursors: dict[str, Cursor] = {}
        self._sent_stretches: dict[str, list[Stretch]] = {}

    def is_alive(self) -> bool:
        return self.is_writing

    def segments(self) -> list[int]:
        numbers = set(list(self.held))  # noqa: C414  # The writer may be adding one, and `list` is atomic.
        try:
            numbers.update(super().segments())
        except OSError:
            pass
        return sorted(number for number in numbers if number >= self._first_segment)

    def read(self, number: int, offset: int = 0, *, growing: bool = False) -> bytes:
        content = self.held.get(number)
        if content is None:
            if number < self._first_segment:
                raise FileNotFoundError(number)
            try:
                return super().read(number, offset, growing=growing)
            except OSError:
                raise FileNotFoundError(number) from None
        try:
            return content[offset : content.tell()] if isinstance(content, mmap.mmap) else content[offset:]
        except ValueError:
            return b""  # The writer has just closed the map, and is about to put a copy in its place.

    def cursor(self, key: str) -> Cursor:
        """How far sending from memory has got. It starts at the first segment that is not on disk."""
        start = Position(self.first_unstored or 0)
        return Cursor(max(start, self._cursors[key].position) if key in self._cursors else start)

    def save_cursor(self, key: str, cursor: Cursor) -> None:
        self._cursors[key] = cursor

    def sent_from_memory(self, key: str) -> list[Stretch]:
        return []

    def death(self) -> Death:
        return Death()

    def store(self) -> int:
        """Writes the sealed segments that the disk lacks, and returns their size."""
        start = Position(self.first_unstored or 0)
        # This comes first, so that whoever ships the disk does not send these spans a second time.
        for key, cursor in list(self._cursors.items()):
            if cursor.position > start:
                earlier = [stretch for stretch in self._sent_stretches.get(key, ()) if stretch[0] != start]
                self._sent_stretches[key] = [*earlier, (start, cursor.position)]
                self.save_sent_from_memory(key, self._sent_stretches[key])
        unstored = sorted(number for number in self.held if number >= start.segment)
        for number in unstored:
            replace_file(self.segment_path(number), self.held[number][:])
        return sum(len(self.held[number]) for number in unstored)

    def keep_bounded(self, destinations: list[str]) -> None:
        """Lets go of old segments if too much is held. The writer calls it between segments, when all are sealed."""
        numbers = sorted(self.held)
        if self.first_unstored is None:
            while len(numbers) > 1 and sum(len(self.held[number]) for number in numbers) > _SPARE_BYTES:
                del self.held[numbers.pop(0)]
        elif sum(map(len, self.held.values())) > MAX_HELD_BYTES:
            middle = numbers[len(numbers) // 2]
            last = middle - 1 if is_compacted(middle) else middle
            positions = [self.cursor(key).position for key in destinations]
            delivered = min(positions, default=Position(self.first_unstored))
            compacted = compact(self, last, delivered, _COMPACTED_BYTES, first=self._first_segment)
            self.held[last + 1] = compacted.data
            self._first_segment = last + 1
            self.dropped += compacted.dropped_spans
            for number in numbers:
                if number <= last:
                    del self.held[number]
