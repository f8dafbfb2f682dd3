"""A stand-in for msgspec's MessagePack encoder, which gives the same bytes."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from enum import Enum
from typing import Any

from .structs import Struct, as_written

# Each kind of value has a first byte for each size of the number that follows. These are in rising order.
_Headers = tuple[tuple[int, struct.Struct], ...]
_U8, _U16, _U32, _U64 = (struct.Struct(f">B{code}") for code in "BHIQ")
_I8, _I16, _I32, _I64 = (struct.Struct(f">B{code}") for code in "bhiq")
_UNSIGNED: _Headers = ((0xCC, _U8), (0xCD, _U16), (0xCE, _U32), (0xCF, _U64))
_SIGNED: _Headers = ((0xD0, _I8), (0xD1, _I16), (0xD2, _I32), (0xD3, _I64))
_TEXT: _Headers = ((0xD9, _U8), (0xDA, _U16), (0xDB, _U32))
_BINARY: _Headers = ((0xC4, _U8), (0xC5, _U16), (0xC6, _U32))
_ARRAY: _Headers = ((0xDC, _U16), (0xDD, _U32))
_MAP: _Headers = ((0xDE, _U16), (0xDF, _U32))

# A small number, or the length of a short value, is added to one of these and takes no byte of its own.
_SHORT_MAP = 0x80
_SHORT_ARRAY = 0x90
_SHORT_TEXT = 0xA0
_NEGATIVE = 0x100

_NONE = 0xC0
_FALSE = 0xC2
_TRUE = 0xC3
_FLOAT = 0xCB

_pack_float = struct.Struct(">Bd").pack
_pack_u16 = _U16.pack
_pack_u64 = _U64.pack


def pack(value: Any) -> bytes:
    data = bytearray()
    add_all(data, (value,))
    return bytes(data)


def add_all(data: bytearray, values: Iterable[Any]) -> None:
    """This runs for each field of each record, so the common values come first and take no call of ours."""
    for value in values:
        if value is None:
            data.append(_NONE)
        elif (cls := type(value)) is int:
            if 0 <= value < 0x80:
                data.append(value)
            elif 0x1_0000_0000 <= value <= 0xFFFF_FFFF_FFFF_FFFF:
                data += _pack_u64(0xCF, value)
            elif 0x100 <= value <= 0xFFFF:
                data += _pack_u16(0xCD, value)
            elif -0x20 <= value < 0:
                data.append(_NEGATIVE + value)
            else:
                data += _header(_SIGNED if value < 0 else _UNSIGNED, value)
        elif cls is bytes:
            if len(value) <= 0xFF:
                data.append(0xC4)
                data.append(len(value))
            else:
                data += _header(_BINARY, len(value))
            data += value
        elif cls is str:
            encoded = value.encode()
            if len(encoded) < 32:
                data.append(_SHORT_TEXT + len(encoded))
            else:
                data += _header(_TEXT, len(encoded))
            data += encoded
        elif cls is float:
            data += _pack_float(_FLOAT, value)
        elif cls is tuple or isinstance(value, (list, tuple)):
            if len(value) < 16:
                data.append(_SHORT_ARRAY + len(value))
            else:
                data += _header(_ARRAY, len(value))
            add_all(data, value)
        elif cls is bool:
            data.append(_TRUE if value else _FALSE)
        elif isinstance(value, dict):
            if len(value) < 16:
                data.append(_SHORT_MAP + len(value))
            else:
                data += _header(_MAP, len(value))
            add_all(data, [part for item in value.items() for part in item])
        elif isinstance(value, Struct):
            add_all(data, (as_written(value),))
        elif isinstance(value, Enum):
            add_all(data, (value.value,))
        else:
            raise TypeError(f"a {cls.__name__} cannot be packed")


def _header(headers: _Headers, number: int) -> bytes:
    """The shortest of these headers that holds the number."""
    for first_byte, layout in headers:
        bits = 8 * (layout.size - 1)
        if (number >> bits == 0) if number >= 0 else (number >> (bits - 1) == -1):
            return layout.pack(first_byte, number)
    raise OverflowError("MessagePack has no room for so large a number")
