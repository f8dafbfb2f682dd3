"""Caps a list as a whole. Jaeger stores a list as one text in JSON, which may be no longer than any other value."""

from __future__ import annotations

import json

from . import Attributes, Scalar
from .text import MAX_VALUE_SIZE

_ROOM_FOR_REMARK = 32
# Go's JSON spells each of these with six characters.
_ESCAPED_BY_GO = "<>&\u2028\u2029"


def _stored_size(item: Scalar) -> int:
    text = json.dumps(item, ensure_ascii=False)
    return len(text.encode()) + 5 * sum(map(text.count, _ESCAPED_BY_GO)) + len(",")


def capped(items: list[Scalar]) -> list[Scalar]:
    """The list, or as many of its first items as fit. A list of texts then ends with the count of the others."""
    room = MAX_VALUE_SIZE - _ROOM_FOR_REMARK
    for position, item in enumerate(items):
        room -= _stored_size(item)
        if room < 0:
            remark = [f"… {len(items) - position} more"] if isinstance(item, str) else []
            return [*items[:position], *remark]
    return items


def with_lists_capped(attributes: Attributes) -> Attributes:
    return {key: capped(value) if type(value) is list else value for key, value in attributes.items()}
