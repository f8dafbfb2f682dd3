"""The files of a run: `<DIR>/runs/<run>/<stream>/<number>.seg`, with one stream for each writer."""

from __future__ import annotations

import os
import re
from typing import NamedTuple, TypeVar

import msgspec

from .._guard import reraise_signal_exception
from .framing import FRAME, MARK, MAX_SEGMENT
from .locks import is_held
from .records import Natural

T = TypeVar("T")

_STREAM_NAME = re.compile(r"[0-9a-f]{16}-\d+")
_SEGMENT_NAME = re.compile(r"(\d{8,})\.seg")
_CURSOR_NAME = re.compile(r"sent-(\w+)\.json")


class Position(NamedTuple):
    """A place in a stream. Past its last record come the spans left open, of which `unfinished` counts the first."""

    segment: int = 0
    offset: int = 0
    unfinished: int = 0


class Cursor(msgspec.Struct):
    """Every span that ended by `position` has been delivered or, if counted in `rejected`, refused for good."""

    position: Position = Position()
    spans: int = 0
    rejected: int = 0
    done: bool = False


class Death(msgspec.Struct, omit_defaults=True):
    signal: str | None = None
    code: int | None = None
    time: Natural = 0


def make_private_folder(path: str) -> None:
    if not os.path.isdir(path):
        if (parent := os.path.dirname(path)) != path:
            make_private_folder(parent)
        os.makedirs(path, 0o700, exist_ok=True)


def open_private(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0), 0o600)


def replace_file(path: str, data: bytes) -> None:
    temporary = f"{path}.{os.getpid()}.tmp"
    with open(open_private(temporary), "wb") as file:
        file.write(data)
    os.replace(temporary, path)


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        reraise_signal_exception()
        return []


def runs_folder(folder: str) -> str:
    return os.path.join(folder, "runs")


def streams_of(run: str) -> list[Stream]:
    """Oldest first."""
    return [Stream(os.path.join(run, name)) for name in names_in(run) if _STREAM_NAME.fullmatch(name)]


def shipping_lock(run: str, destination_key: str) -> str:
    return os.path.join(run, f"ship-{destination_key}.lock")


class Stream:
    """Writers number their segments 0, 2, 4...; what retention keeps of those up to N becomes segment N + 1."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = os.path.basename(path)
        self.lock_path = os.path.join(path, "writer.lock")

    @classmethod
    def new(cls, run: str, started: int) -> Stream:
        return cls(os.path.join(run, f"{started:016x}-{os.getpid()}"))

    @property
    def started(self) -> int:
        return int(self.name[:16], 16)

    @property
    def pid(self) -> int:
        return int(self.name[17:])

    def is_alive(self) -> bool:
        return is_held(self.lock_path)

    def segment_path(self, number: int) -> str:
        return os.path.join(self.path, f"{number:08d}.seg")

    def segments(self) -> list[int]:
        return sorted(int(match[1]) for name in names_in(self.path) if (match := _SEGMENT_NAME.fullmatch(name)))

    def read(self, number: int, offset: int = 0, *, growing: bool = False) -> bytes:
        with open(self.segment_path(number), "rb", buffering=0) as file:
            file.seek(offset)
            if growing and offset and not file.read(FRAME.size).startswith(MARK):
                return b""  # Spares an idle follower from reading the empty rest.
            file.seek(offset)
            return file.read(max(min(os.fstat(file.fileno()).st_size, MAX_SEGMENT) - offset, 0))

    def cursor(self, key: str) -> Cursor:
        return self._load(f"sent-{key}.json", Cursor) or Cursor()

    def cursors(self) -> dict[str, Cursor]:
        return {m[1]: self.cursor(m[1]) for name in names_in(self.path) if (m := _CURSOR_NAME.fullmatch(name))}

    def save_cursor(self, key: str, cursor: Cursor) -> None:
        replace_file(os.path.join(self.path, f"sent-{key}.json"), msgspec.json.encode(cursor))

    def delivered(self, destinations: list[str]) -> Cursor:
        """How far the stream has reached all of its own destinations, or any one other."""
        cursors = self.cursors()
        own = [cursors.pop(key, Cursor()) for key in destinations]
        candidates = [min(own, key=_progress, default=Cursor()), *cursors.values()]
        return max(candidates, key=_progress)

    def death(self) -> Death:
        return self._load("death.json", Death) or Death()

    def save_death(self, death: Death) -> None:
        replace_file(os.path.join(self.path, "death.json"), msgspec.json.encode(death))

    def _load(self, name: str, kind: type[T]) -> T | None:
        try:
            with open(os.path.join(self.path, name), "rb") as file:
                return msgspec.json.decode(file.read(4096), type=kind)
        except (OSError, ValueError, msgspec.DecodeError):
            reraise_signal_exception()
            return None


def _progress(cursor: Cursor) -> tuple[bool, Position]:
    return cursor.done, cursor.position
