"""Every kind of member. This docstring has \"\"\"quotes\"\"\", a \\N backslash and a bell: \a."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import enum
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from os.path import join  # noqa: F401
from typing import Generic, Literal, NamedTuple, TypeVar, overload

T = TypeVar("T")
LIMIT = 3


def parse(text: str, /, strict: bool = True, *rest: float, mode: Literal["a", "b"] = "a", **more: bytes) -> list[str]:
    '''Ends with a quote: "'''
    return text.split()


read = parse


def _hidden():
    return 1


@overload
def double(value: str) -> str: ...
@overload
def double(value: float) -> float: ...
def double(value):
    return value * 2


def apply(function: Callable[[T], T], value: T, fallback: Tensor | None = None) -> T:
    return function(value)


async def fetch(n: int) -> int:
    return n


def count(n: int) -> Iterator[int]:
    yield from range(n)


async def stream() -> AsyncIterator[int]:
    yield 1


@contextlib.contextmanager
def opened() -> Iterator[int]:
    yield 1


class Mode(enum.Enum):
    FAST = 1
    EXACT = "exact"


class Shape(NamedTuple):
    rank: int
    name: str = ""


@dataclasses.dataclass(slots=True)
class Options:
    level: int
    names: list[str] = dataclasses.field(default_factory=list)

    @staticmethod
    def default() -> Options:
        return Options(0)


class Base(Generic[T]):
    def inherited(self, value: T) -> T:
        return value


class Tensor(Base[str]):
    """A tensor."""

    kind: str = "dense"

    class Layout:
        def order(self) -> str:
            return "C"

    def __init__(self, size: builtins.int = 0) -> None:
        self._size = size

    def __add__(self, other: Tensor) -> Tensor:
        return Tensor(self._size + other._size)

    def int(self) -> builtins.int:
        return self._size

    to_int = int

    def resize(self, size: builtins.int) -> Tensor:
        return Tensor(size)

    @staticmethod
    def ones(n: builtins.int) -> Tensor:
        return Tensor(n)

    @classmethod
    def empty(cls) -> Tensor:
        return cls()

    @property
    def size(self) -> builtins.int:
        """How many."""
        return self._size

    @size.setter
    def size(self, value: builtins.int) -> None:
        self._size = value

    @functools.cached_property
    def cached(self) -> float:
        return 1.5

    @builtins.property
    def property(self) -> str:
        return "shadows the decorator"


def _scale(x: Tensor, by: float) -> float:
    return x.size * by


Tensor.scale = _scale
