"""All that is static about a traced function, worked out once."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from .._guard import warn_once
from .._values import HIDDEN, Attributes, Scalar
from .._values.text import label

if TYPE_CHECKING:
    from inspect import Signature

    from .._values.capture import Capture

_SITE = 1  # The record's tag. Importing it would load the journal's libraries while tracing is off.
_MOST_KEYWORDS = 64
_ids = itertools.count()


def signature_of(function: Callable[..., Any]) -> Signature | None:
    import inspect

    try:
        if sys.version_info >= (3, 14):
            import annotationlib

            return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
        return inspect.signature(function)
    except Exception:
        return None  # Many builtins have none.


def definition_of(function: Any) -> Any:
    """The function that the user wrote, below decorators and partials."""
    for _ in range(50):
        inner = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
        if inner is None:
            break
        function = inner
    return function


class Callsite:
    def __init__(self, name: str, attributes: Attributes, positional: Iterable[str] = ()) -> None:
        self.id = next(_ids)
        self.name = label(name)
        self.attributes = attributes
        self.positional = tuple(positional)
        self.keys = [f"diag.arg.{each}" for each in self.positional]
        self.record = (_SITE, self.id, self.name, attributes, self.keys)
        self.rest = "args"
        self.skip: frozenset[str] = frozenset()
        self.unknown_skips: Sequence[str] = ()
        self.stops_iteration = False
        self.plain_for: Capture | None = None  # Settings under which no positional argument is skipped or hidden.

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        kind: str,
        name: str | None = None,
        skip: Iterable[str] = (),
        attributes: Attributes | None = None,
    ) -> Callsite:
        defined = definition_of(function)
        named = next((each for each in (function, defined) if hasattr(each, "__qualname__")), type(defined))
        module = getattr(named, "__module__", None)
        static: Attributes = {
            "diag.kind": kind,
            "code.function.name": label(f"{module}.{named.__qualname__}" if module else f"{named.__qualname__}"),
        }
        code = getattr(defined, "__code__", None) or getattr(type(defined).__call__, "__code__", None)
        if type(code) is type(cls.of.__code__):
            static |= {"code.file.path": label(code.co_filename, 4096), "code.line.number": code.co_firstlineno}
        signature = signature_of(function)
        parameters = list(signature.parameters.values()) if signature else []
        site = cls(
            name or f"{named.__qualname__}",
            static | (attributes or {}),
            [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)],
        )
        site.rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
        site.skip = frozenset(skip)
        if signature and not any(each.kind is each.VAR_KEYWORD for each in parameters):
            site.unknown_skips = sorted(site.skip - {"return", *signature.parameters})
        site.stops_iteration = getattr(named, "__name__", "") in ("__next__", "__anext__", "send", "asend")
        return site

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        yield from zip(self.positional, args, strict=False)
        if len(args) > len(self.positional):
            yield self.rest, args[len(self.positional) :]
        yield from itertools.islice(kwargs.items(), _MOST_KEYWORDS)

    def capture(
        self, capture: Capture, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Sequence[Scalar | None], Attributes | None]:
        """Values in the order of `positional`, and the other arguments as attributes."""
        if self.plain_for is capture and not kwargs and len(args) <= len(self.positional):
            return capture.arguments(args), None
        if self.plain_for is not capture:
            for name in self.unknown_skips:  # Here, and not at decoration: while tracing is off, nothing is said.
                warn_once(f"{self.name} has no argument {name!r} to skip; its other arguments are recorded")
            if not any(name in self.skip or capture.redactor.is_secret(name) for name in self.positional):
                self.plain_for = capture
        return [], self.attributes_for(capture, self.named(args, kwargs), capture.argument)

    def attributes_for(
        self, capture: Capture, named: Iterable[tuple[str, Any]], show: Callable[[Any], Scalar | None]
    ) -> Attributes:
        found: Attributes = {}
        for name, value in named:
            if name not in self.skip and capture.mode != "none":
                shown = HIDDEN if capture.redactor.is_secret(name) else show(value)
                if shown is not None:
                    found[label("diag.arg." + name)] = shown
        return found
