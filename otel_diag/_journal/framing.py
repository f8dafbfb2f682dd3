"""Writes and reads the bytes of a segment: a header, and then one checksummed frame for each record."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from zlib import crc32

from .. import _codec as codec
from .._base.lending import IS_LENT
from . import NewerFormat
from .records import Record

VERSION = 1
SIGNATURE = b"OTELDIAG"
# Every frame begins with this. Neither byte occurs in UTF-8, so recorded text cannot pose as a frame while a reader
# looks for the next one.
MARK = b"\xc1\xf5"
MAX_RECORD = 4 << 20
MAX_SEGMENT = 16 << 20

_HEADER = struct.Struct("<8sII")  # The signature, the version and the allocated size. Their checksum follows.
_CHECKSUM_SIZE = 4
HEADER_SIZE = _HEADER.size + _CHECKSUM_SIZE
FRAME = struct.Struct("<2sII")  # The mark, and the length and checksum of the record that follows.

# A scan may spend this many times its data's size on frames that prove false. Without a limit, crafted frames could
# make it take quadratic time.
_WASTE_FACTOR = 8

encode: Callable[[Any], bytes] = codec.pack
if IS_LENT:
    from .span_packing import pack_record

    encode = pack_record


@cache
def decoder() -> Callable[[bytes], Any]:
    """It is made at first use, because that takes milliseconds and most traced processes only write."""
    return codec.unpacker_for(Record)


def header(allocated: int) -> bytes:
    """The header of a segment of `allocated` bytes."""
    fields = _HEADER.pack(SIGNATURE, VERSION, allocated)
    return fields + _header_checksum(fields)


def _header_checksum(fields: bytes) -> bytes:
    return crc32(fields).to_bytes(_CHECKSUM_SIZE, "little")


def read_header(data: bytes, name: str) -> int | None:
    """The size that the writer allocated, or None if the header is damaged."""
    fields = data[: _HEADER.size]
    if data[_HEADER.size : HEADER_SIZE] != _header_checksum(fields) or not fields.startswith(SIGNATURE):
        return None
    _, version, allocated = _HEADER.unpack(fields)
    if version > VERSION:
        raise NewerFormat(
            f"{name} has journal format {version}, and this otel-diag reads formats up to {VERSION}: upgrade otel-diag"
        )
    return int(allocated)


def frame(record: object) -> bytes:
    payload = encode(record)
    return FRAME.pack(MARK, len(payload), crc32(payload)) + payload


def scan(data: bytes, at: int, report_damage: Callable[[int, str], None] | None) -> Iterator[tuple[Record, int]]:
    """Yields each record from `at` on, with the offset behind it.

    At a bad frame it calls `report_damage` with the offset and the problem, and searches on for a good one. Pass None
    for a segment that is still being written, where the first bad frame is merely the present end.
    """
    # The loop runs for every record, so it uses local names and calls no helpers.
    size = len(data)
    decode = decoder()
    unpack = FRAME.unpack_from
    frame_size = FRAME.size
    bytes_left_to_waste = _WASTE_FACTOR * size + MAX_RECORD
    is_searching = False  # We are inside a stretch of damage, which has been reported.
    while at < size:
        problem = "a record is cut short"
        if at + frame_size <= size:
            mark, length, checksum = unpack(data, at)
            end = at + frame_size + length
            if mark != MARK:
                problem = "a record is damaged"
            elif length > MAX_RECORD:
                problem = f"a record of {length} bytes is past the limit of {MAX_RECORD} (MAX_RECORD)"
            elif end <= size:
                payload = data[at + frame_size : end]
                if crc32(payload) == checksum:
                    try:
                        record = decode(payload)
                    except (codec.DecodeError, ValueError, RecursionError, MemoryError):
                        problem = "a record is not valid"
                    else:
                        is_searching = False
                        at = end
                        yield record, end
                        continue
                else:
                    problem = "a record is torn or damaged"
                bytes_left_to_waste -= length

        # There is no good frame at this offset.
        if report_damage is None:
            return
        if not is_searching:
            if data.count(0, at) == size - at:
                return  # Only zeros are left, which is room that the writer never used.
            report_damage(at, problem)
        if bytes_left_to_waste < 0:
            report_damage(at, "too much damage to read on")
            return
        is_searching = True
        at = data.find(MARK, at + 1)
        if at < 0:
            return
