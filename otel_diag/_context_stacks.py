"""The drop-in APIs' own stacks: one for each thread and task, whether tracing is on or off.

A thread with no frame of its own joins the open stack if there is exactly one, so that nodes converted in a pool still
reach their conversion, while two conversions in two threads stay apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class Frame(Generic[T]):
    __slots__ = ("before", "below", "joined", "open", "owner", "root", "top", "value")

    def __init__(self, owner: int, value: T, below: Frame[T] | None, before: Frame[T] | None, joined: bool) -> None:
        self.owner, self.below, self.before, self.joined = owner, below, before, joined
        self.value: T | None = value
        self.open = True
        self.root: Frame[T] | None = (below.root or below) if below else None
        self.top: Frame[T] | None = None  # At a root: the innermost frame of the thread that opened it.


class Stacks(Generic[T]):
    """Holds a stack for each owner object."""

    def __init__(self, name: str) -> None:
        self.variable: ContextVar[Frame[T] | None] = ContextVar(name, default=None)
        self._roots: dict[Frame[T], None] = {}

    def innermost(self) -> Frame[T] | None:
        """This thread's or task's newest open frame, of any owner."""
        frame = self.variable.get()
        while frame is not None and not frame.open:
            frame = frame.before
        return frame

    def own_top(self, owner: object) -> Frame[T] | None:
        frame = self.variable.get()
        while frame is not None and not (frame.open and frame.owner == id(owner)):
            frame = frame.before
        return frame

    def top(self, owner: object) -> Frame[T] | None:
        own = self.own_top(owner)
        if own is not None or not self._roots:
            return own
        roots = [root for root in list(self._roots) if root.owner == id(owner)]
        return next(self._downwards(roots[0].top or roots[0]), None) if len(roots) == 1 else None

    def values(self, owner: object) -> list[T]:
        """Innermost first."""
        return [frame.value for frame in self._downwards(self.top(owner)) if frame.value is not None]

    def push(self, owner: object, value: T, *, may_join: bool = True) -> Frame[T]:
        own = self.own_top(owner)
        below = own or (self.top(owner) if may_join else None)
        frame = Frame(id(owner), value, below, self.innermost(), own.joined if own else below is not None)
        if frame.root is None:
            self._roots[frame] = None
        elif not frame.joined:
            frame.root.top = frame
        self.variable.set(frame)
        return frame

    def pop(self, frame: Frame[T]) -> None:
        frame.open, frame.value, frame.top = False, None, None
        if frame.root is None:
            self._roots.pop(frame, None)
        elif frame.root.top is frame:
            frame.root.top = frame.below if frame.below is not frame.root else None
        if self.variable.get() is frame:
            self.variable.set(frame.before)

    def suspend(self, inside: Frame[T] | None, outside: Frame[T] | None) -> None:
        """Sets aside the frames that a generator has pushed above `outside`, while its consumer runs."""
        for frame in self._between(inside, outside):
            self._roots.pop(frame, None)
            if frame.root is not None and frame.root.top is frame:
                frame.root.top = frame.below if frame.below is not frame.root else None
        self.variable.set(outside)

    def resume(self, inside: Frame[T] | None, outside: Frame[T] | None) -> Frame[T] | None:
        """Puts them back, above the consumer's present frames, and returns the new `outside`."""
        consumer, frames = self.variable.get(), self._between(inside, outside)
        for frame in frames:
            if frame.root is None and frame.open:
                self._roots[frame] = None
        if frames:
            frames[-1].before = consumer
            self.variable.set(inside)
        return consumer

    @staticmethod
    def _between(frame: Frame[T] | None, outside: Frame[T] | None) -> list[Frame[T]]:
        found = []
        while frame is not None and frame is not outside:
            found.append(frame)
            frame = frame.before
        return found

    @staticmethod
    def _downwards(frame: Frame[T] | None) -> Iterator[Frame[T]]:
        while frame is not None:
            if frame.open:
                yield frame
            frame = frame.below
