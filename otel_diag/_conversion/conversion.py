"""One tool's work on one model, which all the hooks inside that tool's call share."""

from __future__ import annotations

import itertools
from contextvars import ContextVar
from typing import ClassVar, TypeVar

from .._base.guard import recording_suppressed
from .._graph.node import Node
from .._values.conversion_names import ConversionStart
from . import registry

C = TypeVar("C", bound="Conversion")

_innermost: ContextVar[Conversion | None] = ContextVar("otel_diag.conversion", default=None)


class Conversion:
    """A model that a tool is converting. An integration's subclass adds what the hooks of that tool share.

    Give an instance to `conversion_span`. It has a counter, `ids`, and a set, `reached`. When the span or a `with`
    block of its own ends, it drops all attributes but `nodes` and those that `lasting` names, so that it keeps no
    model alive.
    """

    lasting: ClassVar[tuple[str, ...]] = ()

    _outer: Conversion | None = None
    _is_running = False
    _earlier: Conversion | None = None  # The conversion whose artifact this one converts further.
    _start: ConversionStart | None = None  # None inside another conversion, of which this one is only a part.
    _model: str | None = None

    def __init__(self) -> None:
        self.nodes: list[Node] = []  # The nodes to which a later failure may lead back.
        self.ids = itertools.count()
        self.reached: set[object] = set()  # The tool's nodes that it has begun to convert.

    @classmethod
    def current(cls: type[C]) -> C | None:
        """The innermost running conversion of this class."""
        conversion = None if recording_suppressed.get() else _innermost.get()
        while conversion is not None and not (isinstance(conversion, cls) and conversion._is_running):
            conversion = conversion._outer
        return conversion

    @classmethod
    def of(cls: type[C], artifact: object) -> C | None:
        """The latest conversion of this class that led to an object, a file or some bytes."""
        entry = registry.entry_of(artifact)
        conversion: Conversion | None = entry.conversion if entry else None
        while conversion is not None and not isinstance(conversion, cls):
            conversion = conversion._earlier
        return conversion

    def _holds_nodes(self) -> bool:
        return bool(self.nodes or self.lasting or self._earlier)

    def _take_up(self, source: object) -> ConversionStart | None:
        """Links this to the conversion that made `source`. Only the first to take up an artifact continues that one."""
        entry = registry.entry_of(source)
        if entry is None or (earlier := entry.conversion) is None:
            return None
        self._model = earlier._model
        # `of` never needs a plain conversion or a second one of our class, which a server would chain without end.
        self._earlier = earlier
        while self._earlier is not None and type(self._earlier) in (Conversion, type(self)):
            self._earlier = self._earlier._earlier
        is_taken, entry.is_taken = entry.is_taken, True
        return None if is_taken else earlier._start

    def __enter__(self: C) -> C:
        self._outer = _innermost.get()
        self._is_running = True
        _innermost.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        if _innermost.get() is self:
            _innermost.set(self._outer)
        kept = {
            name: vars(self)[name]
            for name in ("_outer", "_earlier", "_start", "_model", *self.lasting)
            if name in vars(self)
        }
        kept["nodes"] = [node.detached() for node in self.nodes]
        self.__dict__ = kept
