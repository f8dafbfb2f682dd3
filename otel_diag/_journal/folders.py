"""Names, reads and writes the files of a run.

A segment's path is `<DIR>/runs/<run>/<stream>/<number>.seg`, and each writer has a stream of its own.

Only a file that is not there reads as empty. Any other error is raised, since it may pass and proves nothing.
"""

from __future__ import annotations

import re
from typing import NamedTuple, TypeVar

from .._base.unpatched import open, os
from .._codec import DecodeError, Struct, from_json, to_json
from .._platform import system
from .deaths import Death
from .framing import FRAME, MARK, MAX_SEGMENT
from .locks import ABSENT, is_held

T = TypeVar("T")

# Writers number their segments 0, 2, 4 and so on. What retention keeps of those up to N becomes segment N + 1.
SEGMENT_STEP = 2

_MAX_JSON_BYTES = 16 << 20
_STREAM_NAME = re.compile(r"[0-9a-f]{16}-\d+")
_SEGMENT_NAME = re.compile(r"(\d{8,})\.seg")
_CURSOR_NAME = re.compile(r"sent-(\w+)\.json")


class Position(NamedTuple):
    """A place in a stream.

    The spans that a dead process left open are sent after its last record. `unfinished` counts how many of those lie
    before this place.
    """

    segment: int = 0
    offset: int = 0
    unfinished: int = 0


# The part of a stream after the first position, up to and with the second.
Stretch = tuple[Position, Position]


class Cursor(Struct):
    """How far a stream has been sent to one destination.

    Every span that ended by `position` has been delivered or, if counted in `rejected`, refused for good.
    """

    position: Position = Position()
    spans: int = 0  # This includes the rejected ones.
    rejected: int = 0
    done: bool = False  # The stream has ended, and nothing of it is left to send.


def is_compacted(segment_number: int) -> bool:
    """Whether a segment was made by compaction, and not by a writer."""
    return segment_number % SEGMENT_STEP != 0


def make_private_folder(path: str) -> None:
    """Makes a folder and its missing parents for this user alone. `os.makedirs` gives its mode only to the last."""
    if is_absent(path):
        if (parent := os.path.dirname(path)) not in (path, ""):
            make_private_folder(parent)
        try:
            os.mkdir(path, 0o700)
        except FileExistsError:
            pass  # Another process has just made it.


def is_absent(path: str) -> bool:
    try:
        os.stat(path)
    except ABSENT:
        return True
    return False


def remove_file(path: str) -> None:
    """Removes a file, if it is there."""
    try:
        os.unlink(path)
    except ABSENT:
        pass


def open_private(path: str) -> int:
    """Creates or empties a file for this user alone, and returns its descriptor."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | system.binary_flag, 0o600)


def replace_file(path: str, data: bytes) -> None:
    """Writes a file so that a reader sees either all of the old content or all of the new."""
    temporary = f"{path}.{os.getpid()}.tmp"
    with open(open_private(temporary), "wb") as file:
        file.write(data)
    os.replace(temporary, path)


def names_in(folder: str) -> list[str]:
    """The sorted names in a folder, or none if there is no such folder."""
    try:
        return sorted(os.listdir(folder))
    except ABSENT:
        return []


def load_json(path: str, kind: type[T]) -> T | None:
    """Reads a JSON file, or gives None if it is missing or damaged."""
    try:
        with open(path, "rb") as file:
            size = min(os.fstat(file.fileno()).st_size, _MAX_JSON_BYTES)
            return from_json(file.read(size), type=kind)
    except (*ABSENT, IsADirectoryError, ValueError, DecodeError):
        return None


def streams_of(run: str) -> list[Stream]:
    """The streams in a run's folder, oldest first."""
    return [Stream(os.path.join(run, name)) for name in names_in(run) if is_stream_name(name)]


def is_stream_name(name: str) -> bool:
    return _STREAM_NAME.fullmatch(name) is not None


def shipping_lock(run: str, destination_key: str) -> str:
    """The path of the lock that a process holds while it sends this run to that destination."""
    return os.path.join(run, f"ship-{destination_key}.lock")


def shipping_locks(run: str) -> list[str]:
    """The paths of a run's shipping locks, held or not. A run that has never had a shipper has none."""
    return [os.path.join(run, name) for name in names_in(run) if name.endswith(".lock")]


def waiting_flag(run: str, destination_key: str) -> str:
    """The path of the file that a writer makes when it waits for delivery. The shipper removes it as it gets on."""
    return os.path.join(run, f"ship-{destination_key}.awaited")


class Removed(Struct):
    """What was in the streams that retention has removed whole from a run."""

    spans: int = 0
    unsent: int = 0
    failures: int = 0

    @classmethod
    def of(cls, run: str) -> Removed:
        return load_json(os.path.join(run, "removed.json"), cls) or cls()

    def save(self, run: str) -> None:
        replace_file(os.path.join(run, "removed.json"), to_json(self))


class Stream:
    """The folder of one writer: its segments, its lock, a cursor for each destination, and how its process ended.

    The folder's name is the start time in hexadecimal, a hyphen and the process id.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = os.path.basename(path)
        self.lock_path = os.path.join(path, "writer.lock")

    @classmethod
    def new(cls, run: str, started: int, pid: int) -> Stream:
        """The stream for a new writer. Its folder is not made yet."""
        return cls(os.path.join(run, f"{started:016x}-{pid}"))

    @property
    def started(self) -> int:
        return int(self.name.partition("-")[0], 16)

    @property
    def pid(self) -> int:
        return int(self.name.partition("-")[2])

    def is_alive(self) -> bool:
        """Whether its writer may still add to it."""
        return is_held(self.lock_path)

    def segment_path(self, number: int) -> str:
        return os.path.join(self.path, f"{number:08d}.seg")

    def segments(self) -> list[int]:
        """The numbers of its segments, in order."""
        return sorted(int(match[1]) for name in names_in(self.path) if (match := _SEGMENT_NAME.fullmatch(name)))

    def read(self, number: int, offset: int = 0, *, growing: bool = False) -> bytes:
        """A segment's bytes from `offset` on. `growing` says that the writer may still be appending to it."""
        with open(self.segment_path(number), "rb") as file:
            file.seek(offset)
            if growing and offset and not file.read(FRAME.size).startswith(MARK):
                return b""  # There is no new frame, so an idle follower need not read all the zeros that follow.
            file.seek(offset)
            size = min(os.fstat(file.fileno()).st_size, MAX_SEGMENT)
            return file.read(max(size - offset, 0))

    def cursor(self, key: str) -> Cursor:
        return self._load(f"sent-{key}.json", Cursor) or Cursor()

    def cursors(self) -> dict[str, Cursor]:
        """Every saved cursor, by the key of its destination."""
        keys = [match[1] for name in names_in(self.path) if (match := _CURSOR_NAME.fullmatch(name))]
        return {key: self.cursor(key) for key in keys}

    def has_cursor(self) -> bool:
        return any(map(_CURSOR_NAME.fullmatch, names_in(self.path)))

    def save_cursor(self, key: str, cursor: Cursor) -> None:
        replace_file(os.path.join(self.path, f"sent-{key}.json"), to_json(cursor))

    def delivered(self, destinations: list[str]) -> Cursor:
        """How far the stream counts as delivered.

        That is as far as it has reached all of `destinations`, for which it was recorded, or as far as it has been sent
        to any other, whichever is further.
        """
        cursors = self.cursors()
        own = [cursors.pop(key, Cursor()) for key in destinations]
        slowest_own = min(own, key=_progress, default=Cursor())
        return max([slowest_own, *cursors.values()], key=_progress)

    def sent_from_memory(self, key: str) -> list[Stretch]:
        """The stretches that the writer delivered by itself while it could not write to the disk."""
        return self._load(f"sent-from-memory-{key}.json", list[Stretch]) or []

    def save_sent_from_memory(self, key: str, stretches: list[Stretch]) -> None:
        replace_file(os.path.join(self.path, f"sent-from-memory-{key}.json"), to_json(stretches))

    def death(self) -> Death:
        return self._load("death.json", Death) or Death()

    def save_death(self, death: Death) -> None:
        replace_file(os.path.join(self.path, "death.json"), to_json(death))

    def _load(self, name: str, kind: type[T]) -> T | None:
        return load_json(os.path.join(self.path, name), kind)


def _progress(cursor: Cursor) -> tuple[bool, Position]:
    return cursor.done, cursor.position
