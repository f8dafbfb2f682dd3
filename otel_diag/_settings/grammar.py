"""Parsers for the values of settings, shared by the environment, `configure()` and the command line.

Each is named for what it returns, and raises BadValue for text that it cannot read.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from .._base.own_imports import own_imports

_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)"
_SECONDS = {"": 1.0, "ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_TRUE = ("true", "1", "yes", "on")
FALSE = ("false", "0", "no", "off")
_SHAPE = r"(\[[^\[\]]*\]|auto)"
_DTYPE_ALIASES = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "float": "float32",
    "fp64": "float64",
    "double": "float64",
    "long": "int64",
}
_PRECISIONS = ("", "float64", "float32", "approximate", "float16", "bfloat16", "quantised")
_PRECISION_ALIASES = _DTYPE_ALIASES | dict.fromkeys(("quantized", "int8", "uint8"), "quantised")


class BadValue(ValueError):
    """Raised for text that a parser cannot read.

    Its message says which forms are valid. It does not quote the text, which may be a secret.
    """


def tidy(text: str) -> str:
    """Removes what shells, `.env` files and Windows line ends leave around a value."""
    text = text.strip()
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].strip()
    return text


def size(text: str) -> int:
    """A number of bytes. Every unit is a power of 1024, however it is spelt."""
    match = re.fullmatch(_NUMBER + r"\s*(?:([kmgt])(?:i?b|i)?|b)?", tidy(text).lower())
    if match:
        amount = float(match[1]) * _BYTES[match[2] or ""]
        if math.isfinite(amount):
            return int(amount)
    raise BadValue("expected a size such as 4096, 16M or 1.5GiB")


def duration(text: str) -> float:
    """A number of seconds."""
    match = re.fullmatch(_NUMBER + r"\s*(ms|s|m|h|d|)", tidy(text).lower())
    if match and math.isfinite(seconds := float(match[1]) * _SECONDS[match[2]]):
        return seconds
    raise BadValue("expected a duration such as 2, 2s, 500ms or 1m")


def boolean(text: str) -> bool:
    word = tidy(text).lower()
    if word not in _TRUE + FALSE:
        raise BadValue("expected true/false, 1/0, yes/no or on/off")
    return word in _TRUE


def count(text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", tidy(text)):
        raise BadValue("expected a whole number, 0 or more")
    return int(tidy(text))


def ratio(text: str) -> float:
    if not re.fullmatch(_NUMBER, tidy(text).lower()) or float(tidy(text)) > 1:
        raise BadValue("expected a number from 0 to 1")
    return float(tidy(text))


def choice(*words: str, **aliases: str) -> Callable[[str], str]:
    """Makes a parser that accepts one of `words`, or an alias of one."""

    def parse(text: str) -> str:
        word = tidy(text).lower()
        word = aliases.get(word, word)
        if word not in words:
            raise BadValue(f"expected {', '.join(words[:-1])} or {words[-1]}")
        return word

    return parse


def items(text: str) -> tuple[str, ...]:
    """A list with commas, semicolons or spaces between its items, which may also be written as in Python."""
    text = text.strip()
    if len(re.findall("['\"]", text)) <= 2:  # With more than one pair of quotes, they belong to the items.
        text = tidy(text)
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    unquoted = (item.strip("'\"") for item in re.split(r"[,;\s]+", text))
    return tuple(item for item in unquoted if item)


def pair(text: str) -> tuple[str, str]:
    key, equals, value = tidy(text).partition("=")
    if not equals or not key.strip():
        raise BadValue("expected KEY=VALUE")
    return key.strip(), value.strip()


def pairs(text: str) -> dict[str, str]:
    """OpenTelemetry's `a=1,b=2`, with percent escapes."""
    with own_imports:
        from urllib.parse import unquote

    try:
        found = [pair(part) for part in tidy(text).split(",") if part.strip()]
    except BadValue:
        raise BadValue("expected KEY=VALUE pairs with commas between them") from None
    return {unquote(key): unquote(value) for key, value in found}


def tolerances(text: str) -> dict[str, float]:
    """A share for each precision, as in `float16=0.05,quantised=30%`. One without a name has the empty key."""
    found = {}
    for item in items(re.sub(r"\s*([=%])\s*(?![a-z])", r"\1", text.lower())):
        name, _, share = item.rpartition("=")
        name = _PRECISION_ALIASES.get(name, name)
        if (
            name not in _PRECISIONS
            or not re.fullmatch(_NUMBER + "%?", share)
            or not math.isfinite(float(share.rstrip("%")))
        ):
            raise BadValue(f"expected a share such as 1e-3 or 1%, or NAME=SHARE for {', '.join(_PRECISIONS[1:])}")
        found[name] = float(share[:-1]) / 100 if share.endswith("%") else float(share)
    return found


def path(text: str) -> str:
    return os.path.abspath(os.path.expanduser(tidy(text)))


def web_address(text: str) -> str:
    if not re.match(r"https?://[^/\s]+\S*$", tidy(text), re.IGNORECASE):
        raise BadValue("expected an address such as http://localhost:16686")
    return tidy(text).rstrip("/")


class FunctionName(NamedTuple):
    """Says where to find a function: `source` is a module's name, or a path if `is_file`."""

    source: str
    name: str
    is_file: bool


def function(text: str) -> FunctionName:
    source, _, name = tidy(text).rpartition(":")
    if _is_dotted(name):
        if source.lower().endswith(".py") or re.search(r"[/\\]", source):
            if not os.path.isfile(path(source)):
                raise BadValue(f"there is no file {path(source)}; expected script.py:func or module:func")
            return FunctionName(path(source), name, is_file=True)
        if _is_dotted(source):
            return FunctionName(source, name, is_file=False)
    raise BadValue("expected script.py:func or module:func")


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


class TensorPattern(NamedTuple):
    """Selects tensors by name, shape and dtype. None matches anything, as a field and as a dimension."""

    name: str | None
    shape: tuple[int | None, ...] | None
    dtype: str | None


def tensor_pattern(text: str) -> TensorPattern:
    problem = BadValue("expected NAME:SHAPE:DTYPE such as x:[1,3]:float32, x:auto:auto or [N,3]:fp16")
    text = tidy(text)
    # Names may hold colons (`x:0`), so the shape is what divides the pattern.
    match = re.fullmatch(rf"(?:(.+):)?{_SHAPE}(?::(\w+))?", text, re.IGNORECASE)
    if not match:
        if not text or "[" in text or "]" in text:
            raise problem
        return TensorPattern(text, None, None)
    name = match[1]
    shape = match[2].lower()
    dtype = (match[3] or "auto").lower()
    ends_in_auto = shape == "auto" and not match[3]
    if ends_in_auto and name and re.search(rf"(^|:){_SHAPE}$", name, re.IGNORECASE):
        # In `x:[1]:auto` we have taken the dtype for the shape. Parse it again with a dtype that cannot be mistaken.
        return tensor_pattern(name + ":_")._replace(dtype=None)
    dimensions = None
    if shape != "auto":
        inside_brackets = shape[1:-1].strip()
        sizes = [part.strip() for part in inside_brackets.split(",")] if inside_brackets else []
        if not all(re.fullmatch(r"-1|\?|\*|\w+", part) for part in sizes):
            raise problem
        dimensions = tuple(int(part) if part.isdecimal() else None for part in sizes)
    return TensorPattern(name, dimensions, None if dtype == "auto" else _DTYPE_ALIASES.get(dtype, dtype))
