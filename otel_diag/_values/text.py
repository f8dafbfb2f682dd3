"""Makes text that every exporter can encode and Jaeger can show."""

from __future__ import annotations

import re

# Badger, the local Jaeger's storage, accepts a span with a value of about 65,000 bytes, and then drops it.
MAX_VALUE_SIZE = 60_000
STACK_TRACE_BYTES = 32 * 1024
_ELLIPSIS_BYTES = 3

# These are compiled at first use. Doing it here would be a good part of the time that `import otel_diag` takes.
_COLOURS = r"\x1b\[[0-9;?]*[ -/]*[@-~]"
_UNDECODED_BYTES = r"[\udc80-\udcff]{2,}"
_UNSHOWABLE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]"


def _as_utf8(match: re.Match[str]) -> str:
    """In an ASCII locale, Python gives each other byte of a file's name or an argument as a surrogate."""
    return match[0].encode(errors="surrogateescape").decode(errors="surrogateescape")


def clean(text: str) -> str:
    """Strips colours, and escapes control characters and lone surrogates."""
    if text.isprintable() or text.replace("\n", "").isprintable():
        return text
    text = re.sub(_UNDECODED_BYTES, _as_utf8, text)
    text = re.sub(_COLOURS, "", text).replace("\r\n", "\n")
    return re.sub(_UNSHOWABLE, lambda match: ascii(match[0])[1:-1], text)


def clip(text: str, limit: int, *, keep_end: bool = False) -> str:
    """Cuts text that is already clean to `limit` bytes of UTF-8, with an ellipsis where it was cut."""
    if len(text) * 4 <= limit:  # No character takes more than 4 bytes.
        return text
    data = text.encode()
    if len(data) <= limit:
        return text
    room = max(limit - _ELLIPSIS_BYTES, 0)
    if keep_end:
        return "…" + data[len(data) - room :].decode(errors="ignore")
    return data[:room].decode(errors="ignore") + "…"


def label(text: str, limit: int = 1024) -> str:
    """Cleans and clips a name or a key. It does not look for secrets."""
    # Nearly every label needs neither. No character takes more than 4 bytes.
    if type(text) is str and len(text) * 4 <= limit and text.isprintable():
        return text
    return clip(clean(str.__getitem__(text, slice(limit + 1))), limit)
