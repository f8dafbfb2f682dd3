"""Typed structs, as MessagePack and as JSON, for all code that can run inside a traced program.

msgspec does the work. It is compiled for one Python, so a lent copy uses the stand-ins in this package. They write the
same records and read the same files, more slowly.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._base.lending import IS_LENT

__all__ = [
    "DecodeError",
    "Meta",
    "Struct",
    "asdict",
    "astuple",
    "convert",
    "from_json",
    "pack",
    "replace",
    "to_json",
    "unpacker_for",
]

if TYPE_CHECKING or not IS_LENT:
    import msgspec
    from msgspec import DecodeError, Meta, Struct, convert
    from msgspec.json import decode as from_json
    from msgspec.json import encode as to_json
    from msgspec.structs import asdict, astuple, replace

    pack = msgspec.msgpack.Encoder().encode

    def unpacker_for(kind: Any) -> Callable[[bytes], Any]:
        return msgspec.msgpack.Decoder(kind).decode

else:
    from .conversion import DecodeError, Meta, convert
    from .json_text import from_json, to_json
    from .packing import pack
    from .structs import Struct, asdict, astuple, replace
    from .unpacking import unpacker_for
