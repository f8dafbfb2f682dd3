"""The bytes of a segment: a header, then checksummed frames."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from zlib import crc32

import msgspec

from .records import Record

VERSION = 1
SIGNATURE = b"OTELDIAG"
# Neither byte occurs in UTF-8, so recorded text cannot pose as a frame while a reader looks for the next one.
MARK = b"\xc1\xf5"
MAX_RECORD = 4 << 20
MAX_SEGMENT = 16 << 20

_HEADER = struct.Struct("<8sII")
HEADER_SIZE = _HEADER.size + 4
FRAME = struct.Struct("<2sII")

encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


class NewerFormat(Exception):
    pass


def header(allocated: int) -> bytes:
    fields = _HEADER.pack(SIGNATURE, VERSION, allocated)
    return fields + crc32(fields).to_bytes(4, "little")


def read_header(data: bytes, name: str) -> int | None:
    """The size that the writer allocated, or None if the header is damaged."""
    fields = data[: _HEADER.size]
    if data[_HEADER.size : HEADER_SIZE] != crc32(fields).to_bytes(4, "little") or not fields.startswith(SIGNATURE):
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


def scan(data: bytes, at: int, damaged: Callable[[int, str], None] | None) -> Iterator[tuple[Record, int]]:
    """Yields each record from `at` on, with the offset behind it.

    Without `damaged` the segment is still being written, and the first bad frame is merely its present end.
    """
    size, unpack, frame_size = len(data), FRAME.unpack_from, FRAME.size
    # Checksumming frames that prove false is rationed, so that crafted ones cannot take quadratic time.
    ration = 8 * size + MAX_RECORD
    searching = False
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
                        record = _decode(payload)
                    except (msgspec.DecodeError, ValueError, RecursionError, MemoryError):
                        problem = "a record is not valid"
                    else:
                        searching, at = False, end
                        yield record, end
                        continue
                else:
                    problem = "a record is torn or damaged"
                ration -= length
        if damaged is None or (not searching and data.count(0, at) == size - at):
            return
        if not searching:
            damaged(at, problem)
        if ration < 0:
            damaged(at, "too much damage to read on")
            return
        searching, at = True, data.find(MARK, at + 1)
        if at < 0:
            return
