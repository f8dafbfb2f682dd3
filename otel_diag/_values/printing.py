"""A safe `str()`, for messages and names that are meant to show an object's own text."""

from __future__ import annotations

import math
from collections import deque
from itertools import islice
from typing import Any

from .._base.guard import SuppressRecording, reraise_signal_exception
from .redaction.redactor import Redactor
from .static import MISSING, IdentityCache, class_member, derives_from, fields_of, name_of
from .summary import Summary, placeholder

# An object that would print this many items is huge, and gets a summary instead.
_MAX_ITEMS = 2000
_MAX_CHARACTERS = 64 * 1024
# Text inside an object is huge at this length, and counts as items in proportion.
_HUGE_TEXT = 4 * _MAX_CHARACTERS
_TENSOR_ELEMENTS_PER_ITEM = 8
_CONTAINERS: tuple[Any, ...] = (list, tuple, set, frozenset, deque)
_arguments_of = vars(BaseException)["args"].__get__


class _NoSecrets(Redactor):
    """A redactor that hides nothing, since `printed` leaves redaction to its caller."""

    def __init__(self) -> None:
        pass

    def hides(self, name: str, value: object) -> bool:
        return False

    def scrub(self, text: str) -> str:
        return text


_no_secrets = _NoSecrets()


def printed(value: object) -> str:
    """`str(value)`, less its middle if it is long. A huge value gets a summary, and one that raises a placeholder."""
    cls = type(value)
    try:
        if cls is str:
            text: str = value  # type: ignore[assignment]
        elif cls is int or cls is float or cls is bool or value is None:
            return str(value)
        elif _prints_its_only_argument(value):
            text = _arguments_of(value)[0]
        elif _is_huge(value):
            return Summary(_no_secrets, _MAX_CHARACTERS).of(value)
        else:
            with SuppressRecording():  # Its `__str__` may be traced, or call something that is.
                text = str.__str__(str(value))
    except (Exception, SystemExit):
        reraise_signal_exception()
        return placeholder(value)
    if len(text) <= _MAX_CHARACTERS:
        return text
    half = _MAX_CHARACTERS // 2
    return f"{text[:half]}… {len(text) - _MAX_CHARACTERS} more …{text[-half:]}"


def _prints_its_only_argument(value: object) -> bool:
    """That is so for most exceptions, which then need neither measuring nor a call of their `__str__`."""
    cls = type(value)
    if type(cls) is not type or cls.__str__ is not BaseException.__str__:
        return False
    arguments = _arguments_of(value)
    return len(arguments) == 1 and type(arguments[0]) is str


def _is_huge(value: object) -> bool:
    """Whether `str(value)` would print too much. It walks what the standard `repr`s would, and stops at the limit."""
    pending = [value]
    items_left = float(_MAX_ITEMS)
    seen = set()
    while pending and items_left > 0:
        item = pending.pop()
        if id(item) not in seen:
            weight, parts = _measurer_for(type(item))(item)
            parts = list(islice(parts, _MAX_ITEMS))
            items_left -= weight + len(parts)
            if parts:
                seen.add(id(item))
                pending += parts
    return items_left <= 0


def _measure_message(message: Any) -> tuple[float, Any]:
    """The weight and the parts of a protobuf message."""
    if name_of(type(message)) == "TensorProto":
        return math.prod(message.dims) / _TENSOR_ELEMENTS_PER_ITEM, ()
    parts: list[Any] = []
    for _, item in message.ListFields():
        repeated = hasattr(item, "extend")
        parts += item[:_MAX_ITEMS] if repeated else [item]
    return 0, parts


def _choose_measurer(cls: type) -> Any:
    """A function that gives the weight of an instance, counted in items, and the parts that it would print."""
    for text in (str, bytes, bytearray):
        if issubclass(cls, text):
            return lambda value, text=text: (text.__len__(value) * _MAX_ITEMS / _HUGE_TEXT, ())
    for base in _CONTAINERS:
        if issubclass(cls, base):
            return lambda value, base=base: (0, base.__iter__(value))
    if issubclass(cls, dict):
        return lambda value: (0, (part for item in dict.items(value) for part in item))
    if issubclass(cls, BaseException):
        return lambda value: (0, [each for each in _arguments_of(value) if type(each) is not str])
    if derives_from(cls, "google.protobuf.message", "Message"):
        return _measure_message
    is_dataclass = any(class_member(cls, mark) is not MISSING for mark in ("__dataclass_fields__", "__attrs_attrs__"))
    prints_its_fields = is_dataclass and class_member(cls, "__str__") is object.__str__
    if prints_its_fields or derives_from(cls, "types", "SimpleNamespace"):
        return lambda value: (0, (item for _, item in fields_of(value)))
    return lambda value: (0, ())


_measurer_for = IdentityCache(_choose_measurer).get
