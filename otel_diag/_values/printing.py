"""`str()` for the places that promise an object's own text, made safe and kept away from huge objects."""

from __future__ import annotations

import math
from collections import deque
from itertools import islice
from typing import Any

from .._guard import SuppressRecording, reraise_signal_exception
from .redact import Redactor
from .static import MISSING, IdentityCache, class_member, derives_from, fields_of, name_of
from .summary import Summary, placeholder

_ORDINARY_ITEMS = 2000
_ORDINARY_TEXT = 64 * 1024
_CONTAINERS: tuple[Any, ...] = (list, tuple, set, frozenset, deque)


class _NoSecrets(Redactor):
    def is_secret(self, name: str) -> bool:
        return False

    def scrub(self, text: str) -> str:
        return text


_no_secrets = _NoSecrets()


def printed(value: object) -> str:
    cls = type(value)
    try:
        if cls is str:
            text: str = value  # type: ignore[assignment]
        elif cls is int or cls is float or cls is bool or value is None:
            return str(value)
        elif _is_huge(value):
            return Summary(_no_secrets, _ORDINARY_TEXT).of(value)
        else:
            with SuppressRecording():  # Its `__str__` may be traced, or call something that is.
                text = str.__str__(str(value))
    except (Exception, SystemExit):
        reraise_signal_exception()
        return placeholder(value)
    return text if len(text) <= _ORDINARY_TEXT else f"{text[:_ORDINARY_TEXT]}… {len(text) - _ORDINARY_TEXT} more"


def _is_huge(value: object) -> bool:
    """Walks what the standard `repr`s would print, and gives up early."""
    pending, left, seen = [value], float(_ORDINARY_ITEMS), set()
    while pending and left > 0:
        item = pending.pop()
        if id(item) not in seen:
            weight, parts = _parts_for(type(item))(item)
            parts = list(islice(parts, _ORDINARY_ITEMS))
            left -= weight + len(parts)
            if parts:
                seen.add(id(item))
                pending += parts
    return left <= 0


def _message_parts(message: Any) -> tuple[float, Any]:
    if name_of(type(message)) == "TensorProto":
        return math.prod(message.dims) / 8, ()
    parts: list[Any] = []
    for _, item in message.ListFields():
        repeated = hasattr(item, "extend")
        parts += item[:_ORDINARY_ITEMS] if repeated else [item]
    return 0, parts


def _choose_parts(cls: type) -> Any:
    for text in (str, bytes, bytearray):
        if issubclass(cls, text):
            return lambda value, text=text: (text.__len__(value) * _ORDINARY_ITEMS / (4 * _ORDINARY_TEXT), ())
    for base in _CONTAINERS:
        if issubclass(cls, base):
            return lambda value, base=base: (0, base.__iter__(value))
    if issubclass(cls, dict):
        return lambda value: (0, (part for item in dict.items(value) for part in item))
    if issubclass(cls, BaseException):
        return lambda value: (0, [each for each in vars(BaseException)["args"].__get__(value) if type(each) is not str])
    if derives_from(cls, "google.protobuf.message", "Message"):
        return _message_parts
    generated = any(class_member(cls, mark) is not MISSING for mark in ("__dataclass_fields__", "__attrs_attrs__"))
    if (generated and class_member(cls, "__str__") is object.__str__) or derives_from(cls, "types", "SimpleNamespace"):
        return lambda value: (0, (item for _, item in fields_of(value)))
    return lambda value: (0, ())


_parts_for = IdentityCache(_choose_parts).get
