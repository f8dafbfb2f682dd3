"""Applies the capture settings to arguments, results, attributes and messages."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from typing import Any

from .. import _schema as schema
from .._guard import SuppressRecording, log_warning_once, reraise_signal_exception
from .._settings.grammar import FunctionName
from .._settings.table import Settings
from . import HIDDEN, Attributes, Scalar
from .printing import printed
from .redact import Redactor
from .static import IdentityCache, derives_from, full_name
from .summary import Summary, placeholder
from .tensors import describer_for
from .text import LARGEST_VALUE, clean, clip, label

_LEAST, _GREATEST = -(2**63), 2**63 - 1
_is_numpy_scalar = IdentityCache(lambda cls: any(derives_from(cls, "numpy", name) for name in ("number", "bool_"))).get


class Capture:
    """`argument` turns an argument or a result into an attribute value, or into None when those are not captured."""

    argument: Callable[[Any], Scalar | None]

    def __init__(self, settings: Settings) -> None:
        self.mode = settings.capture
        self.redactor = Redactor(settings.redact)
        self.limit = min(settings.max_value, LARGEST_VALUE)
        self._short = self.limit // 4  # Characters that fit whatever their encoding.
        self._formatter = (
            _load(settings.formatter) if isinstance(settings.formatter, FunctionName) else settings.formatter
        )
        self.value: Callable[[Any], Scalar] = self._formatted if self._formatter else self.plain
        self.argument = {"values": self.value, "types": self._type, "none": lambda _: None}[self.mode]
        self._keeps_scalars = self.mode == "values" and not self._formatter

    @property
    def has_formatter(self) -> bool:
        return self._formatter is not None

    def text(self, text: str, limit: int | None = None) -> str:
        limit = limit or self.limit
        # Scrubbed beyond the limit, so that a cut cannot separate a secret from what gives it away.
        return clip(self.redactor.scrub(clean(text[: limit + 1024])), limit)

    def name(self, name: object) -> str:
        """The name of a span, or a field of a node."""
        if type(name) is str and len(name) <= 256 and name.isidentifier():
            return name
        return self.text(printed(name), 1024)

    def tail(self, text: str, limit: int) -> str:
        return clip(self.redactor.scrub(clean(text[-limit - 1024 :])), limit, keep_end=True)

    def message(self, message: object) -> str:
        return self.text(printed(message))

    def attributes(self, given: Mapping[str, Any]) -> Attributes:
        """The keywords of `span`, `node` and `set`."""
        return {
            label(key if "." in key else schema.KEYWORD_PREFIX + key): HIDDEN
            if self.redactor.is_secret(key)
            else self.value(value)
            for key, value in given.items()
        }

    def arguments(self, values: tuple[Any, ...]) -> Sequence[Scalar | None]:
        """`argument` of each, without a call for the values that `plain` would hand back; nothing if not captured."""
        if self._keeps_scalars:
            for value in values:
                cls = type(value)
                if cls is int:
                    if not _LEAST <= value <= _GREATEST:
                        break
                elif cls is str:
                    if len(value) > self._short or not value.isidentifier():
                        break
                elif cls is not float or not isfinite(value):
                    break
            else:
                return values
        return () if self.mode == "none" else [*map(self.argument, values)]

    def plain(self, value: Any) -> Scalar:
        cls = type(value)
        if cls is int:
            if _LEAST <= value <= _GREATEST:
                return value  # type: ignore[no-any-return]
        elif cls is str:
            if len(value) <= self._short and value.isidentifier():
                return value  # type: ignore[no-any-return]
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
            return self.text(Summary(self.redactor, self.limit, self._formatter and self._custom).of(value))
        except Exception:
            reraise_signal_exception()
            return label(placeholder(value))

    def _formatted(self, value: Any) -> Scalar:
        custom = self._custom(value)
        return self.plain(value if custom is None else custom)

    def _custom(self, value: Any) -> object:
        assert self._formatter is not None
        try:
            with SuppressRecording():
                custom = self._formatter(value)
        except Exception:
            reraise_signal_exception()
            log_warning_once("the formatter raised; such values get the default summary", traceback=True)
            return None
        return custom if custom is None or type(custom) in (str, int, float, bool) else printed(custom)

    def _type(self, value: Any) -> str:
        if describer_for(type(value)):
            return str(self.plain(value))
        return label(full_name(type(value)))


def _load(function: FunctionName) -> Callable[[Any], object] | None:
    import importlib.util

    try:
        if function.is_file:
            spec = importlib.util.spec_from_file_location("_otel_diag_formatter", function.source)
            if spec is None or spec.loader is None:
                raise ImportError("it is not a Python file")
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # Dataclasses look for it there.
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(function.source)
        found: Any = functools.reduce(getattr, function.name.split("."), module)
        if not callable(found):
            raise TypeError("it is not callable")
    except (Exception, SystemExit) as error:
        log_warning_once(f"OTEL_DIAG_FORMATTER: cannot use {function.source}:{function.name}: {printed(error)}")
        return None
    return found  # type: ignore[no-any-return]
