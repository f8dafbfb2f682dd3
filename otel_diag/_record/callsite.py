"""What stays the same across the calls of a traced function, worked out once at decoration."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._base.guard import log_warning_once
from .._hooks.signatures import definition_of, signature_of
from .._values import HIDDEN, Attributes, Scalar
from .._values.text import label

if TYPE_CHECKING:
    from .._values.capture import Capture

# The same as `records.SITE`. Importing that would load the journal's libraries while tracing is off.
_SITE_TAG = 1
_MAX_KEYWORDS = 64
# These methods raise StopIteration as part of their normal work.
_ITERATOR_METHODS = ("__next__", "__anext__", "send", "asend")
_ids = itertools.count()

# Recorded values, in the order of a callsite's positional parameters.
Arguments = Sequence[Scalar | None]


class Callsite:
    """The name, location and parameters of a traced function, or the kind of a `with` block.

    The journal stores these once in each segment, and every span refers to them by `id`.
    """

    def __init__(self, name: str, attributes: Attributes, positional_names: Iterable[str] = ()) -> None:
        self.id = next(_ids)
        self.name = label(name)
        self.attributes = attributes
        self.positional_names = tuple(positional_names)
        self.positional_keys = [schema.ARGUMENT_PREFIX + each for each in self.positional_names]
        self.record = (_SITE_TAG, self.id, self.name, attributes, self.positional_keys)
        self.skipped: frozenset[str] = frozenset()
        self.stops_iteration = False
        self.function_name = ""
        self._varargs_name = "args"
        self._misspelt_skips: Sequence[str] = ()
        # Under these settings no positional argument is skipped and nothing is secret, so calls take the quick path.
        self.quick_capture: Capture | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what holds only in this process."""
        return {name: value for name, value in vars(self).items() if name not in ("id", "record", "quick_capture")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Callsite.__init__(self, state["name"], state["attributes"], state["positional_names"])
        vars(self).update(state)

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        kind: str,
        name: str | None = None,
        skip: Iterable[str] = (),
        attributes: Attributes | None = None,
    ) -> Callsite:
        definition = definition_of(function)
        # A partial or a callable object has no name of its own, so its function or its class lends one.
        named = next((each for each in (function, definition) if hasattr(each, "__qualname__")), type(definition))
        signature = signature_of(function)
        parameters = list(signature.parameters.values()) if signature else []
        site = cls(
            name or f"{named.__qualname__}",
            {schema.KIND: kind, **_code_attributes(named, definition), **(attributes or {})},
            [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)],
        )
        site.skipped = frozenset(skip)
        site.function_name = str(getattr(named, "__name__", ""))
        site.stops_iteration = site.function_name in _ITERATOR_METHODS
        site._varargs_name = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
        takes_any_keyword = any(each.kind is each.VAR_KEYWORD for each in parameters)
        if signature and not takes_any_keyword:
            site._misspelt_skips = sorted(site.skipped - {"return", *signature.parameters})
        return site

    def named_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Each argument of a call with the name of its parameter."""
        yield from zip(self.positional_names, args, strict=False)
        if len(args) > len(self.positional_names):
            yield self._varargs_name, args[len(self.positional_names) :]
        yield from itertools.islice(kwargs.items(), _MAX_KEYWORDS)

    def capture_arguments(
        self, capture: Capture, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Arguments, Attributes | None]:
        """A call's arguments as they are recorded: as plain values in order where possible, else as attributes."""
        if self.quick_capture is capture and not kwargs and len(args) <= len(self.positional_names):
            return capture.arguments(args), None
        if self.quick_capture is not capture:
            # This is said here and not at decoration, because nothing is printed while tracing is off.
            for name in self._misspelt_skips:
                log_warning_once(f"{self.name} has no argument {name!r} to skip; its other arguments are recorded")
            has_secret = any(map(capture.redactor.may_be_secret, (self.function_name, *self.positional_names)))
            if not has_secret and self.skipped.isdisjoint(self.positional_names):
                self.quick_capture = capture
        return [], self.argument_attributes(capture, self.named_arguments(args, kwargs), capture.argument)

    def capture_result(self, capture: Capture, result: Any) -> Scalar | None:
        """A call's result as it is recorded. That of a function such as `get_token` is hidden."""
        if "return" in self.skipped:
            return None
        if self.quick_capture is not capture and self.returns_secret(capture, result):
            return HIDDEN
        return capture.argument(result)

    def returns_secret(self, capture: Capture, result: Any) -> bool:
        is_telling = result is not None and type(result) is not bool and capture.mode == "values"
        return is_telling and capture.redactor.hides(self.function_name, result)

    def argument_attributes(
        self, capture: Capture, arguments: Iterable[tuple[str, Any]], to_value: Callable[[Any], Scalar | None]
    ) -> Attributes:
        """An attribute for each named argument that is not skipped. A secret's value is hidden."""
        attributes: Attributes = {}
        named = list(arguments)
        # The secrets are learnt first, also if they are not recorded, since another argument or a message may hold one.
        secrets = [name for name, argument in named if capture.redactor.hides(name, argument)]
        for name, argument in named:
            if name not in self.skipped and capture.mode != "none":
                value = HIDDEN if name in secrets else to_value(argument)
                if value is not None:
                    attributes[label(schema.ARGUMENT_PREFIX + name)] = value
        return attributes


def _code_attributes(named: Any, definition: Any) -> Attributes:
    module = getattr(named, "__module__", None)
    full_name = f"{module}.{named.__qualname__}" if module else f"{named.__qualname__}"
    attributes: Attributes = {schema.FUNCTION_NAME: label(full_name)}
    code = getattr(definition, "__code__", None) or getattr(type(definition).__call__, "__code__", None)
    if type(code) is CodeType:
        attributes[schema.FILE_PATH] = label(code.co_filename, 4096)
        attributes[schema.LINE_NUMBER] = code.co_firstlineno
    return attributes
