"""Keeps the stacks of open contexts for `otel_diag.logger` and `otel_diag.infra`, whether tracing is on or off.

Each thread and task has its own stack. A thread with no frame of its own joins the open stack if there is exactly one,
so that nodes converted in a pool still reach their conversion, while two conversions in two threads stay apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class Frame(Generic[T]):
    """One entry of a stack.

    Frames are linked in two ways. `below` leads down the stack of one owner, perhaps into another thread's frames.
    `previous` leads back through the frames of one thread or task, whatever their owner.
    """

    __slots__ = ("below", "has_joined", "is_open", "owner_id", "previous", "root", "top", "value")

    def __init__(
        self, owner_id: int, value: T, below: Frame[T] | None, previous: Frame[T] | None, has_joined: bool
    ) -> None:
        self.owner_id = owner_id
        self.below = below
        self.previous = previous
        self.has_joined = has_joined  # It is on a stack that another thread or task began.
        self.value: T | None = value
        self.is_open = True
        # This is the bottom frame of the stack, or None in the bottom frame itself.
        self.root: Frame[T] | None = (below.root or below) if below else None
        # Only a root has this. It is the innermost frame of the thread that began the stack, where others join.
        self.top: Frame[T] | None = None


class Stacks(Generic[T]):
    """Holds a stack of values for each owner object, in each thread and task."""

    def __init__(self, name: str) -> None:
        self.variable: ContextVar[Frame[T] | None] = ContextVar(name, default=None)
        self._roots: dict[Frame[T], None] = {}  # These are the bottom frames of the stacks that may be joined.

    def innermost(self) -> Frame[T] | None:
        """This thread's or task's newest open frame, of any owner."""
        frame = self.variable.get()
        while frame is not None and not frame.is_open:
            frame = frame.previous
        return frame

    def own_top(self, owner: object) -> Frame[T] | None:
        """This thread's or task's newest open frame of that owner."""
        frame = self.variable.get()
        while frame is not None and not (frame.is_open and frame.owner_id == id(owner)):
            frame = frame.previous
        return frame

    def top(self, owner: object) -> Frame[T] | None:
        """The same as `own_top`, or failing that the top of the owner's only open stack."""
        own = self.variable.get()
        # The newest frame is nearly always open and the owner's, which saves a search.
        if own is not None and not (own.is_open and own.owner_id == id(owner)):
            own = self.own_top(owner)
        if own is not None or not self._roots:
            return own
        roots = [root for root in list(self._roots) if root.owner_id == id(owner)]
        if len(roots) != 1:
            return None
        return next(self._downwards(roots[0].top or roots[0]), None)

    def values(self, owner: object) -> list[T]:
        """The values on the owner's stack, innermost first."""
        return [frame.value for frame in self._downwards(self.top(owner)) if frame.value is not None]

    def push(self, owner: object, value: T, *, may_join: bool = True) -> Frame[T]:
        """Adds a frame. Unless `may_join`, a thread with no frame of this owner begins a stack of its own."""
        previous = own = self.variable.get()
        # The newest frame is nearly always open and the owner's, which saves two searches.
        if own is not None and not (own.is_open and own.owner_id == id(owner)):
            previous = self.innermost()
            own = self.own_top(owner)
        below = own or (self.top(owner) if may_join and self._roots else None)
        frame = Frame(id(owner), value, below, previous, own.has_joined if own else below is not None)
        if frame.root is None:
            self._roots[frame] = None
        elif not frame.has_joined:
            frame.root.top = frame
        self.variable.set(frame)
        return frame

    def pop(self, frame: Frame[T]) -> None:
        """Closes a frame, which need not be the innermost. Links to it may remain, and are skipped from now on."""
        frame.is_open = False
        frame.value = None
        frame.top = None
        # A task that starts its successor and then ends would otherwise make an endless chain.
        while frame.below is not None and not frame.below.is_open:
            frame.below = frame.below.below
        while frame.previous is not None and not frame.previous.is_open:
            frame.previous = frame.previous.previous
        if frame.root is None:
            self._roots.pop(frame, None)
        elif frame.root.top is frame:
            frame.root.top = frame.below if frame.below is not frame.root else None
        if self.variable.get() is frame:
            self.variable.set(frame.previous)

    def suspend(self, inside: Frame[T] | None, outside: Frame[T] | None) -> None:
        """Sets aside the frames that a generator has pushed above `outside`, while its consumer runs."""
        for frame in self._between(inside, outside):
            self._roots.pop(frame, None)
            if frame.root is not None and frame.root.top is frame:
                frame.root.top = frame.below if frame.below is not frame.root else None
        self.variable.set(outside)

    def resume(self, inside: Frame[T] | None, outside: Frame[T] | None) -> Frame[T] | None:
        """Puts a generator's frames back, above its consumer's present ones, and returns the new `outside`."""
        consumer = self.variable.get()
        frames = self._between(inside, outside)
        for frame in frames:
            if frame.root is None and frame.is_open:
                self._roots[frame] = None
        if frames:
            frames[-1].previous = consumer
            self.variable.set(inside)
        return consumer

    @staticmethod
    def _between(frame: Frame[T] | None, outside: Frame[T] | None) -> list[Frame[T]]:
        """The frames from `frame` back to `outside`, which is not included."""
        found = []
        while frame is not None and frame is not outside:
            found.append(frame)
            frame = frame.previous
        return found

    @staticmethod
    def _downwards(frame: Frame[T] | None) -> Iterator[Frame[T]]:
        """The open frames from `frame` to the bottom of its stack."""
        while frame is not None:
            if frame.is_open:
                yield frame
            frame = frame.below
