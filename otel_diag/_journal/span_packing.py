"""Packs the two records that every span has, for a lent copy, in about a fifth less time than the general stand-in.

It relies on what the recorder guarantees: ids of the right length, small flags, and a time in nanoseconds since 1970.
"""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Any

from .._codec.packing import add_all, pack
from .records import END, START

# These are MessagePack's first bytes for arrays of 13 and of 4 items, for binary data and for a 64-bit number.
_START_ARRAY = 0x9D
_END_ARRAY = 0x94
_BINARY = 0xC4
_U64 = 0xCF
_FOUR_NONES = pack(None) * 4
_SMALL_NUMBERS = 0x80  # A number below this is its own byte.

_pack_head = struct.Struct(">BBBB8sBQ").pack
_pack_place = struct.Struct(">BB16sBB8sB").pack
_pack_site_id = lru_cache(maxsize=4096)(pack)


def pack_record(record: Any) -> bytes:
    tag = record[0] if type(record) is tuple else None
    if tag == END:
        _, span_id, time, result = record
        data = bytearray(_pack_head(_END_ARRAY, END, _BINARY, 8, span_id, _U64, time))
        add_all(data, (result,))
        return bytes(data)
    if tag != START:
        return pack(record)
    _, span_id, time, site, trace_id, parent_id, flags, node_id, arguments, attributes, name, ancestor, state = record
    if parent_id is None or flags >= _SMALL_NUMBERS:
        return pack(record)
    data = bytearray(_pack_head(_START_ARRAY, START, _BINARY, 8, span_id, _U64, time))
    data += _pack_site_id(site)
    data += _pack_place(_BINARY, 16, trace_id, _BINARY, 8, parent_id, flags)
    if attributes is None and name is None and ancestor is None and state is None:
        add_all(data, (node_id, arguments))
        data += _FOUR_NONES
    else:
        add_all(data, (node_id, arguments, attributes, name, ancestor, state))
    return bytes(data)
