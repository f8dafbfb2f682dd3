"""A stand-in for msgspec's MessagePack decoder. A lent copy reads records only to make room in a full journal."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

from .conversion import DecodeError, convert

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}

# After each of these first bytes comes a number in this format. It is the value itself, or the length of one.
_NUMBERS = dict(zip(range(0xCA, 0xD4), "fdBHIQbhiq", strict=True))
_LENGTHS = {
    0xC4: (bytes, "B"),
    0xC5: (bytes, "H"),
    0xC6: (bytes, "I"),
    0xD9: (str, "B"),
    0xDA: (str, "H"),
    0xDB: (str, "I"),
    0xDC: (list, "H"),
    0xDD: (list, "I"),
    0xDE: (dict, "H"),
    0xDF: (dict, "I"),
}


def unpacker_for(kind: Any) -> Callable[[bytes], Any]:
    def unpack(data: bytes) -> Any:
        try:
            value, end = _read(data, 0)
        except (IndexError, KeyError, TypeError, struct.error) as error:
            raise DecodeError("it is not MessagePack") from error
        if end != len(data):
            raise DecodeError("its length is wrong")
        return convert(value, kind)

    return unpack


def _read(data: bytes, at: int) -> tuple[Any, int]:
    """The value that begins at this offset, and the offset behind it."""
    first = data[at]
    at += 1
    if first < 0x80:
        return first, at
    if first >= 0xE0:
        return first - 0x100, at
    if first in _CONSTANTS:
        return _CONSTANTS[first], at
    if first in _NUMBERS:
        return _read_number(_NUMBERS[first], data, at)

    cls: type
    if first < 0xA0:
        cls = dict if first < 0x90 else list
        length = first & 0x0F
    elif first < 0xC0:
        cls = str
        length = first & 0x1F
    else:
        cls, code = _LENGTHS[first]
        length, at = _read_number(code, data, at)
    if cls is bytes or cls is str:
        content = data[at : at + length]
        return (content if cls is bytes else content.decode()), at + length

    items = []
    for _ in range(length if cls is list else 2 * length):
        item, at = _read(data, at)
        items.append(item)
    return (items if cls is list else dict(zip(items[::2], items[1::2], strict=True))), at


def _read_number(code: str, data: bytes, at: int) -> tuple[Any, int]:
    layout = ">" + code
    return struct.unpack_from(layout, data, at)[0], at + struct.calcsize(layout)
