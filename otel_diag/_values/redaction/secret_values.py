"""The second rule of redaction: a value that is known to be secret is hidden wherever it turns up."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..._base import unpatched
from ..._base.guard import reraise_signal_exception
from ..._base.own_imports import own_imports
from ..._settings.grammar import BadValue, pairs, tidy
from ..._settings.inherited import VARIABLE
from .. import HIDDEN
from ..patterns import pattern
from .secret_names import SecretNames
from .secret_shapes import SHORTEST_TOKEN, hide_tokens, looks_like_a_path, looks_random
from .secret_text import hide_named

# A shorter value would turn up in ordinary text by chance.
SHORTEST_SECRET = 8
_SHORTEST_SECRET_WORD = 12
# A text is cut before it is scrubbed. A long value that the cut has split is known by this much of its start or end.
_RECOGNISABLE_LENGTH = 32
_LONG_SECRET = 256
# A header whose name says nothing holds a secret if its value is at least this long.
_SHORTEST_UNNAMED_SECRET = 16
# A server meets new secrets without end, and each costs a search in every text. So the oldest are forgotten.
_MAX_MET_FORMS = 128
_MAX_SECRET_LENGTH = 16_384
_PASSWORD_IN_URL = pattern(r"^\w[\w+]*://[^/:\s]*:([^/\s]+)@")
_FLAG_NAME = pattern(r"[+~]{0,2}[\w.-]+")  # hydra puts a sign before a name.
_FLAGS_FOR_A_LOGIN = ("-u", "-U", "--user", "--proxy-user", "--login")
_SHORT_FLAGS = ("-k", "-p", "-t")

# The forms of the secrets that this process has met as it recorded, under any settings. The oldest comes first.
_met: dict[str, None] = {}
# One form of the secret that was met last, by which each `SecretValues` sees that there is a new one.
_newest: list[str] = []
# Each is called with a secret that has just been met.
on_secret_met: list[Callable[[str], None]] = []


class SecretValues:
    """The secrets in this process's environment and command line, and those that it has hidden once.

    One stays known after it has been removed from the environment.
    """

    def __init__(self, names: SecretNames, headers: Mapping[str, str]) -> None:
        self._names = names
        self._given: set[str] = set()
        self._values: list[str] = []  # The longest comes first, since it may contain another.
        self._environment: dict[Any, Any] = {}
        self._newest_met: str | None = None
        self._changes = 0
        # Callers may note here what they have found to hold no secret. It is emptied when there are new ones.
        self.free_of_secrets: set[str] = set()
        self.learn([*secrets_in_command(sys.orig_argv, names), *self._secret_headers(headers)])

    def count(self) -> int:
        """A number that grows with each new secret."""
        self.hide("")
        return self._changes

    def hide(self, text: str) -> str:
        # The program may load a `.env` file at any time. Comparing the raw dictionary takes a microsecond or less.
        environment = getattr(os.environ, "_data", os.environ)
        if environment != self._environment:
            self._environment = dict(environment)
            self.learn(self._secret_variables())
        if _met and self._newest_met not in _newest:
            self._sort()
        for value in self._values:
            if value in text:
                text = text.replace(value, HIDDEN)
            if len(value) > _LONG_SECRET:
                text = _hide_cut(text, value)
        return hide_tokens(text) if len(text) >= SHORTEST_TOKEN else text

    def known(self) -> list[str]:
        return list(self._values)

    def meet(self, secret: str) -> None:
        """Learns a value that has just been hidden in one place, unless it could be an ordinary word or name."""
        secret = secret.strip()
        is_word = secret.isalpha() and len(secret) < _SHORTEST_SECRET_WORD
        if secret in _met or is_word or len(secret) > _MAX_SECRET_LENGTH or looks_like_a_path(secret):
            return
        is_name = secret.isidentifier() and self._names.is_secret(secret) and not looks_random(secret)
        if not is_name and HIDDEN not in secret and (forms := _forms_of(secret) - self._given - set(_met)):
            _met.update(dict.fromkeys(forms))
            for oldest in list(_met)[:-_MAX_MET_FORMS]:
                _met.pop(oldest, None)
            _newest[:] = [max(forms)]
            self._sort()
            for listener in on_secret_met:
                listener(secret)

    def _secret_variables(self) -> Iterator[str]:
        for raw_name, raw_value in self._environment.items():
            name = os.fsdecode(raw_name)
            value = os.fsdecode(raw_value)
            if name == VARIABLE:
                continue
            yield from _PASSWORD_IN_URL.findall(value)
            yield from _secrets_in_text(value, self._names)
            if self._names.hides(name, value) and not self._names.is_about_a_secret(name):
                try:
                    yield from self._secret_headers(pairs(value)) if name.endswith("_HEADERS") else [value]
                except BadValue:
                    yield value

    def _secret_headers(self, headers: Mapping[str, str]) -> Iterator[str]:
        for name, value in headers.items():
            if self._names.is_secret(name) or name.lower().endswith("key") or len(value) >= _SHORTEST_UNNAMED_SECRET:
                yield value

    def learn(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets if not _is_path(secret) for form in _forms_of(tidy(secret))}
        if not forms <= self._given:
            self._given |= forms
            self._sort()

    def _sort(self) -> None:
        self._newest_met = _newest[0] if _newest else None
        self._values = sorted(self._given.union(list(_met)), key=len, reverse=True)
        self._changes += 1
        self.free_of_secrets.clear()


def forget_met_secrets() -> None:
    _met.clear()


def _secrets_in_text(text: str, names: SecretNames) -> list[str]:
    """The secret fields of JSON, of a connection string or of a netrc entry."""
    found: list[str] = []
    if len(text) > SHORTEST_SECRET and any(sign in text for sign in "{= "):
        hide_named(text[:_MAX_SECRET_LENGTH], names, found)
    return [each for each in found if not (each.isalpha() and len(each) < _SHORTEST_SECRET_WORD)]


def _hide_cut(text: str, value: str) -> str:
    start = text.find(value[:_RECOGNISABLE_LENGTH])
    if start >= 0 and value.startswith(text[start:]):
        text = text[:start] + HIDDEN
    end = text.rfind(value[-_RECOGNISABLE_LENGTH:]) + _RECOGNISABLE_LENGTH
    if end >= _RECOGNISABLE_LENGTH and value.endswith(text[:end]):
        text = HIDDEN + text[end:]
    return text


def _is_path(value: str) -> bool:
    """A variable such as GOOGLE_APPLICATION_CREDENTIALS names a file, which may be missing."""
    if "/" in value and looks_like_a_path(value):
        return True
    try:
        unpatched.os.stat(value)
    except (OSError, ValueError):
        reraise_signal_exception()
        return False
    return True


def _forms_of(secret: str) -> set[str]:
    """The secret, its lines, the password of a `user:password`, and how it looks in a URL or in quotes."""
    if len(secret) < SHORTEST_SECRET:
        return set()
    with own_imports:
        from urllib.parse import quote, quote_plus

    scheme, _, credentials = secret.partition(" ")
    core = credentials if scheme.lower() in ("bearer", "basic", "token") else secret
    forms = {core, repr(core)[1:-1], quote(core, safe="", errors="replace"), quote_plus(core, errors="replace")}
    forms.update(line.strip() for line in core.splitlines() if not line.startswith("-----"))
    if login := re.fullmatch(r"[\w.@-]+:(?!//)(\S+)", core):
        forms.add(login[1])
    return {form for form in forms if len(form) >= SHORTEST_SECRET and form not in HIDDEN}


def secrets_in_command(words: Sequence[str], names: SecretNames) -> Iterator[str]:
    yield from (value for _, value in secret_flags(words, names))
    for word in words:
        yield from _secrets_in_text(word, names)


def secret_flags(words: Sequence[str], names: SecretNames) -> Iterator[tuple[int, str]]:
    """The position and the value of each secret in a command line, as `--name=value` or `--name value`."""
    for position, word in enumerate(words):
        name, equals, value = word.partition("=")
        if not equals:
            position += 1
            if not word.startswith("-") or position == len(words) or re.match(r"--[a-z]", words[position]):
                continue
            value = words[position]
        if name in _FLAGS_FOR_A_LOGIN:
            if login := re.fullmatch(r"[^:\s/]*:(?!//|\d+$)(.+)", value):
                yield position, login[1]
        elif name in _SHORT_FLAGS:
            if looks_random(value):
                yield position, value
        elif _FLAG_NAME.fullmatch(name) and (names.hides(name, value) or name.lower().endswith("headers")):
            yield position, value
