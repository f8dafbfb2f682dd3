"""Applies the capture settings to arguments, results, attributes and messages."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from typing import Any

from .. import _schema as schema
from .._base.guard import SuppressRecording, log_warning_once, reraise_signal_exception
from .._base.own_imports import own_imports
from .._settings.grammar import FunctionName
from .._settings.table import LOG_LEVELS, Settings
from . import HIDDEN, Attributes, Scalar
from .printing import printed
from .redaction.redactor import SCRUB_MARGIN, Redactor
from .redaction.secret_values import SHORTEST_SECRET
from .static import IdentityCache, derives_from, full_name
from .summary import Summary, placeholder
from .tensors import describer_for
from .text import MAX_VALUE_SIZE, clean, clip, label

# OTLP has no larger integers.
_INT64_MIN = -(2**63)
_INT64_MAX = 2**63 - 1
_MAX_BYTES_PER_CHARACTER = 4
_MAX_NAME_BYTES = 1024
_MAX_HARMLESS_NAMES = 1024
_SHORT_NAME_LENGTH = _MAX_NAME_BYTES // _MAX_BYTES_PER_CHARACTER

_is_numpy_scalar = IdentityCache(lambda cls: any(derives_from(cls, "numpy", name) for name in ("number", "bool_"))).get


class Capture:
    """Turns the program's objects into attribute values, under one choice of settings.

    `value` converts any object, through the user's formatter if there is one. `argument` converts an argument or a
    result as the capture mode says: to its value, to its type or to None.
    """

    argument: Callable[[Any], Scalar | None]

    def __init__(self, settings: Settings) -> None:
        self.mode = settings.capture
        self.log_levels = frozenset(LOG_LEVELS[LOG_LEVELS.index(settings.log_level) :])  # Those that are recorded.
        self.redactor = Redactor(settings.redact, settings.headers)
        self.limit = min(settings.max_value, MAX_VALUE_SIZE)
        self._short_length = self.limit // _MAX_BYTES_PER_CHARACTER  # Text of this length always fits the limit.
        # An identifier has nothing to clean and names no secret. It can only be or hold a secret's value, so one that
        # is too short for that is recorded as it is.
        self._harmless_length = min(self._short_length, SHORTEST_SECRET - 1)
        self._harmless_names = self.redactor.values.free_of_secrets
        formatter = settings.formatter
        self._formatter = _load_formatter(formatter) if isinstance(formatter, FunctionName) else formatter
        self.value: Callable[[Any], Scalar] = self._formatted if self._formatter else self.plain
        self.argument = {"values": self.value, "types": self._type_only, "none": lambda _: None}[self.mode]
        self._keeps_scalars = self.mode == "values" and not self._formatter

    @property
    def has_formatter(self) -> bool:
        return self._formatter is not None

    def text(self, text: str, limit: int | None = None) -> str:
        """Cleans text, hides its secrets and keeps its first `limit` bytes."""
        if limit is None and type(text) is str and len(text) <= self._short_length and text.isprintable():
            # Most text needs neither cleaning nor cutting.
            shown = self.redactor.scrub(text)
            return text if shown is text else clip(shown, self.limit)
        limit = limit or self.limit
        return clip(self.redactor.scrub(clean(text[: limit + SCRUB_MARGIN])), limit)

    def name(self, name: object) -> str:
        """The name of a span, or a field of a node. Names repeat, so each is searched for secrets only once."""
        if not (type(name) is str and len(name) <= _SHORT_NAME_LENGTH and name.isidentifier()):
            return self.text(printed(name), _MAX_NAME_BYTES)
        if len(name) < SHORTEST_SECRET or name in self._harmless_names:
            return name
        shown = self.redactor.values.hide(name)
        if len(self._harmless_names) >= _MAX_HARMLESS_NAMES:
            self._harmless_names.clear()
        if shown is name:
            self._harmless_names.add(name)
        return shown

    def tail(self, text: str, limit: int) -> str:
        """The same as `text`, but it keeps the end."""
        return clip(self.redactor.scrub(clean(text[-limit - SCRUB_MARGIN :])), limit, keep_end=True)

    def both_ends(self, text: str, limit: int) -> str:
        """The same as `text`, but what does not fit is taken from the middle."""
        head = self.text(text, limit)
        return self.text(text, limit // 2) + self.tail(text, limit // 2) if head.endswith("…") else head

    def message(self, message: object) -> str:
        return str(self.plain(message)) if type(message) is str else self.text(printed(message))

    def attributes(self, given: Mapping[str, Any]) -> Attributes:
        """The attributes for the keywords of `span`, `node` and `set`. A keyword with a dot is a whole key."""
        attributes: Attributes = {}
        for keyword, value in given.items():
            key = label(keyword if "." in keyword else schema.KEYWORD_PREFIX + keyword)
            attributes[key] = HIDDEN if self.redactor.hides(keyword, value) else self.value(value)
        return attributes

    def arguments(self, values: tuple[Any, ...]) -> Sequence[Scalar | None]:
        """Applies `argument` to each value, or gives nothing if arguments are not captured.

        This runs for every traced call. The loop repeats the tests of `plain`, so that no call is made at all when
        every value would come back unchanged.
        """
        if self._keeps_scalars:
            for value in values:
                cls = type(value)
                if cls is int:
                    if not _INT64_MIN <= value <= _INT64_MAX:
                        break
                elif cls is str:
                    if len(value) > self._harmless_length or not value.isidentifier():
                        break
                elif cls is not float or not isfinite(value):
                    break
            else:
                return values
        return () if self.mode == "none" else [*map(self.argument, values)]

    def plain(self, value: Any) -> Scalar:
        """Converts a value without offering it to the formatter, which still sees the values inside it."""
        cls = type(value)
        if cls is int:
            if _INT64_MIN <= value <= _INT64_MAX:
                return value  # type: ignore[no-any-return]
        elif cls is str:
            if len(value) <= self._short_length and value.isidentifier():
                return value if len(value) < SHORTEST_SECRET else self.redactor.values.hide(value)
            return self.text(value)
        elif cls is bool or (cls is float and isfinite(value)):  # NaN makes Jaeger fail the whole trace.
            return value  # type: ignore[no-any-return]
        elif value is None:
            return "None"
        try:
            if describe := describer_for(cls):
                return label(describe(value), self.limit)
            if _is_numpy_scalar(cls) and type(number := value.item()) in (int, float, bool):
                return self.plain(number)
            return self.text(Summary(self.redactor, self.limit, self._formatter and self._call_formatter).of(value))
        except Exception:
            reraise_signal_exception()
            return label(placeholder(value))

    def _formatted(self, value: Any) -> Scalar:
        custom = self._call_formatter(value)
        return self.plain(value if custom is None else custom)

    def _call_formatter(self, value: Any) -> object:
        """What the user's formatter makes of a value, as a scalar. None asks for the default summary."""
        assert self._formatter is not None
        try:
            with SuppressRecording():
                custom = self._formatter(value)
        except Exception:
            reraise_signal_exception()
            log_warning_once("the formatter raised; such values get the default summary", traceback=True)
            return None
        return custom if custom is None or type(custom) in (str, int, float, bool) else printed(custom)

    def _type_only(self, value: Any) -> str:
        """The name of the value's type. A tensor keeps its description, which holds none of its data."""
        if describer_for(type(value)):
            return str(self.plain(value))
        return label(full_name(type(value)))


def _load_formatter(function: FunctionName) -> Callable[[Any], object] | None:
    """Imports the function, or warns and gives None if it cannot be used."""
    with own_imports:
        import importlib.util

    try:
        if function.is_file:
            spec = importlib.util.spec_from_file_location("_otel_diag_formatter", function.source)
            if spec is None or spec.loader is None:
                raise ImportError("it is not a Python file")
            module = importlib.util.module_from_spec(spec)
            sys.modules[spec.name] = module  # A dataclass looks for its module there while it is being defined.
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(function.source)
        found: Any = functools.reduce(getattr, function.name.split("."), module)
        if not callable(found):
            raise TypeError("it is not callable")
    except (Exception, SystemExit) as error:
        reraise_signal_exception()
        log_warning_once(f"OTEL_DIAG_FORMATTER: cannot use {function.source}:{function.name}: {printed(error)}")
        return None
    return found  # type: ignore[no-any-return]
