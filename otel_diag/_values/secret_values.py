"""The second rule of redaction: the value of a secret variable or flag is hidden wherever it turns up."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .. import _unpatched
from .._guard import reraise_signal_exception
from .._own_imports import own_imports
from .._settings.grammar import BadValue, pairs, tidy
from .._settings.inherited import VARIABLE
from . import HIDDEN
from .patterns import pattern
from .secret_names import SecretNames

# A shorter value would turn up in ordinary text by chance.
SHORTEST_SECRET = 8
# A text is cut before it is scrubbed. A long value that the cut has split is known by this much of its start or end.
_RECOGNISABLE_LENGTH = 32
_LONG_SECRET = 256
# A header whose name says nothing holds a secret if its value is at least this long.
_SHORTEST_UNNAMED_SECRET = 16
_PASSWORD_IN_URL = pattern(r"^\w[\w+]*://[^/:\s]*:([^/\s]+)@")
# A name with such an ending tells where a secret is, or how it is used.
_ABOUT_A_SECRET = pattern(
    r".*[-_](file|path|dir|url|uri|endpoint|name|type|mode|provider|backend|project|region)", re.IGNORECASE
)


class SecretValues:
    """The secrets in this process's environment and command line. One stays known after it has been removed there."""

    def __init__(self, names: SecretNames, headers: Mapping[str, str]) -> None:
        self._names = names
        self._values: list[str] = []  # The longest comes first, since it may contain another.
        self._environment: dict[Any, Any] = {}
        # Callers may note here what they have found to hold no secret. It is emptied when there are new ones.
        self.free_of_secrets: set[str] = set()
        flags = (value for _, value in secret_flags(sys.orig_argv, names))
        self._learn([*flags, *self._secret_headers(headers)])

    def count(self) -> int:
        """How many forms of secrets are known by now. The number grows with each new one."""
        self.hide("")
        return len(self._values)

    def hide(self, text: str) -> str:
        # The program may load a `.env` file at any time. Comparing the raw dictionary takes a microsecond or less.
        environment = getattr(os.environ, "_data", os.environ)
        if environment != self._environment:
            self._environment = dict(environment)
            self._learn(self._secret_variables())
        for value in self._values:
            if value in text:
                text = text.replace(value, HIDDEN)
            if len(value) > _LONG_SECRET:
                text = _hide_cut(text, value)
        return text

    def _secret_variables(self) -> Iterator[str]:
        for raw_name, raw_value in self._environment.items():
            name = os.fsdecode(raw_name)
            value = os.fsdecode(raw_value)
            yield from _PASSWORD_IN_URL.findall(value)
            if name == VARIABLE or not self._names.is_secret(name) or _ABOUT_A_SECRET.fullmatch(name):
                continue
            try:
                yield from self._secret_headers(pairs(value)) if name.endswith("_HEADERS") else [value]
            except BadValue:
                yield value

    def _secret_headers(self, headers: Mapping[str, str]) -> Iterator[str]:
        for name, value in headers.items():
            if self._names.is_secret(name) or name.lower().endswith("key") or len(value) >= _SHORTEST_UNNAMED_SECRET:
                yield value

    def _learn(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets if not _is_path(secret) for form in _forms_of(tidy(secret))}
        if not forms.issubset(self._values):
            self._values = sorted(forms.union(self._values), key=len, reverse=True)
            self.free_of_secrets.clear()


def _hide_cut(text: str, value: str) -> str:
    start = text.find(value[:_RECOGNISABLE_LENGTH])
    if start >= 0 and value.startswith(text[start:]):
        text = text[:start] + HIDDEN
    end = text.rfind(value[-_RECOGNISABLE_LENGTH:]) + _RECOGNISABLE_LENGTH
    if end >= _RECOGNISABLE_LENGTH and value.endswith(text[:end]):
        text = HIDDEN + text[end:]
    return text


def _is_path(value: str) -> bool:
    """A variable such as GOOGLE_APPLICATION_CREDENTIALS names a file, and a flag may be followed by the model's."""
    try:
        _unpatched.os.stat(value)
    except (OSError, ValueError):
        reraise_signal_exception()
        return False
    return True


def _forms_of(secret: str) -> set[str]:
    """The secret, its lines, and how it looks in a URL or in quotes."""
    if len(secret) < SHORTEST_SECRET:
        return set()
    with own_imports:
        from urllib.parse import quote, quote_plus

    scheme, _, credentials = secret.partition(" ")
    core = credentials if scheme.lower() in ("bearer", "basic", "token") else secret
    forms = {core, repr(core)[1:-1], quote(core, safe="", errors="replace"), quote_plus(core, errors="replace")}
    forms.update(map(str.strip, core.splitlines()))
    return {form for form in forms if len(form) >= SHORTEST_SECRET and form not in HIDDEN}


def secret_flags(words: Sequence[str], names: SecretNames) -> Iterator[tuple[int, str]]:
    """The position and the value of each secret in a command line, as `--name=value` or `--name value`."""
    for position, word in enumerate(words):
        name, equals, value = word.partition("=")
        is_name = re.fullmatch(r"[\w.-]+", name) is not None
        if not is_name or not (names.is_secret(name) or name.lower().endswith("headers")):
            continue
        if equals:
            yield position, value
        elif word.startswith("-") and position + 1 < len(words) and not re.match(r"--[a-z]", words[position + 1]):
            yield position + 1, words[position + 1]
