"""Stand-ins for msgspec's JSON functions, over those of the standard library."""

from __future__ import annotations

import json
import math
from binascii import b2a_base64
from typing import Any

from .conversion import DecodeError, convert
from .structs import Struct, as_written


def to_json(value: Any) -> bytes:
    return json.dumps(_plain(value), ensure_ascii=False, separators=(",", ":")).encode()


def from_json(data: bytes | str, *, type: Any) -> Any:
    try:
        value = json.loads(data)
    except ValueError as error:
        raise DecodeError(str(error)) from None
    return convert(value, type)


def _plain(value: Any) -> Any:
    """The same value in the types that JSON has."""
    if isinstance(value, Struct):
        value = as_written(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return b2a_base64(value, newline=False).decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value
