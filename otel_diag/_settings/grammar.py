"""Typed parsers, shared by the environment, `configure()` and the command line."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import NamedTuple

_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)"
_SECONDS = {"": 1.0, "ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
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


class BadValue(ValueError):
    """Its message says which forms are valid, and never repeats the value: that may be a secret."""


def tidy(text: str) -> str:
    """Removes what shells, `.env` files and Windows line ends leave around a value."""
    text = text.strip()
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].strip()
    return text


def size(text: str) -> int:
    match = re.fullmatch(_NUMBER + r"\s*(?:([kmgt])(?:i?b|i)?|b)?", tidy(text).lower())
    if match:
        amount = float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")
        if math.isfinite(amount):
            return int(amount)
    raise BadValue("expected a size such as 4096, 16M or 1.5GiB")


def duration(text: str) -> float:
    match = re.fullmatch(_NUMBER + r"\s*(ms|s|m|h|)", tidy(text).lower())
    if match and math.isfinite(seconds := float(match[1]) * _SECONDS[match[2]]):
        return seconds
    raise BadValue("expected a duration such as 2, 2s, 500ms or 1m")


def boolean(text: str) -> bool:
    word = tidy(text).lower()
    if word not in _TRUE + _FALSE:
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
    def parse(text: str) -> str:
        word = tidy(text).lower()
        word = aliases.get(word, word)
        if word not in words:
            raise BadValue(f"expected {', '.join(words[:-1])} or {words[-1]}")
        return word

    return parse


def items(text: str) -> tuple[str, ...]:
    text = text.strip()
    if len(re.findall("['\"]", text)) <= 2:  # More quotes than that belong to the items.
        text = tidy(text)
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return tuple(filter(None, (item.strip("'\"") for item in re.split(r"[,;\s]+", text))))


def pair(text: str) -> tuple[str, str]:
    key, equals, value = tidy(text).partition("=")
    if not equals or not key.strip():
        raise BadValue("expected KEY=VALUE")
    return key.strip(), value.strip()


def pairs(text: str) -> dict[str, str]:
    """OpenTelemetry's `a=1,b=2`, with percent escapes."""
    from urllib.parse import unquote

    try:
        found = [pair(part) for part in tidy(text).split(",") if part.strip()]
    except BadValue:
        raise BadValue("expected KEY=VALUE pairs with commas between them") from None
    return {unquote(key): unquote(value) for key, value in found}


def path(text: str) -> str:
    return os.path.abspath(os.path.expanduser(tidy(text)))


def web_address(text: str) -> str:
    if not re.match(r"https?://[^/\s]+\S*$", tidy(text), re.IGNORECASE):
        raise BadValue("expected an address such as http://localhost:16686")
    return tidy(text).rstrip("/")


class FunctionName(NamedTuple):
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
    """None matches anything, as a part and as a dimension."""

    name: str | None
    shape: tuple[int | None, ...] | None
    dtype: str | None


def tensor_pattern(text: str) -> TensorPattern:
    problem = BadValue("expected NAME:SHAPE:DTYPE such as x:[1,3]:float32, x:auto:auto or [N,3]:fp16")
    text = tidy(text)
    # Names may hold colons (`x:0`), so the shape is what divides the pattern.
    match = re.fullmatch(r"(?:(.+):)?(\[[^\[\]]*\]|auto)(?::(\w+))?", text, re.IGNORECASE)
    if not match:
        if not text or "[" in text or "]" in text:
            raise problem
        return TensorPattern(text, None, None)
    name, shape, dtype = match[1], match[2].lower(), (match[3] or "auto").lower()
    if shape == "auto" and not match[3] and name and re.search(r"(^|:)(\[[^\[\]]*\]|auto)$", name, re.IGNORECASE):
        # In `x:[1]:auto`, the last part is the dtype.
        return tensor_pattern(name + ":_")._replace(dtype=None)
    dimensions = None
    if shape != "auto":
        sizes = [part.strip() for part in shape[1:-1].split(",")] if shape[1:-1].strip() else []
        if not all(re.fullmatch(r"-1|\?|\*|\w+", part) for part in sizes):
            raise problem
        dimensions = tuple(int(part) if part.isdecimal() else None for part in sizes)
    return TensorPattern(name, dimensions, None if dtype == "auto" else _DTYPE_ALIASES.get(dtype, dtype))
