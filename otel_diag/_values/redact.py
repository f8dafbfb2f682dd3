"""Finds secrets by their names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from . import HIDDEN

_PHRASES = (
    "password passwords passwd passphrase secret secrets api_key api_keys apikey access_key private_key "
    "access_token auth_token accesstoken authtoken credential credentials authorization cookie pgpassword"
)
# A name that ends in "token" is a secret, unless it is one of a language model's.
_VOCABULARY = frozenset("pad eos bos unk sep cls mask next last first start end stop special per new".split())  # noqa: SIM905
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")
# `name=`, `"name":`, `('name', ` and `--name `. A `\n` before the name is a line break that `repr` has spelt out.
_NAMED = re.compile(
    r"""(?:(?<=\\[nrt])|(?<![\w.\\-]))([\w.-]{1,80})(?:\\?["']?[ \t]{0,40}(?:=(?!=)|:(?!:))[ \t]{0,40}|(["'], ?| ))"""
)
_REST_OF_LINE = re.compile(r"""[^\n"']+""")
_QUOTED_OR_WORD = re.compile(
    r"""[bru]?"(?:[^"\\\n]|\\.)*"?|[bru]?'(?:[^'\\\n]|\\.)*'?|\[[^\]]*\]?|\{[^}]*\}?"""
    r"""|(?:(?:[Bb]earer|[Bb]asic|[Tt]oken)(?: |%20))?[^\s,;&)\]}]+"""
)
_URL_PASSWORD = re.compile(r"(://(?:[^/\s:@]{0,200}:)?)[^/\s]{1,1000}@")


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


class Redactor:
    def __init__(self, more_names: Iterable[str] = ()) -> None:
        phrases = [words for name in (*_PHRASES.split(), *more_names) if (words := _words(name))]
        self._phrases = [f"_{'_'.join(words)}_" for words in phrases]
        # A cheap first look: text without one of these cannot hold a secret's name.
        hints = {"token", *(words[-1] for words in phrases)}
        self._hints = [hint for hint in hints if not any(other != hint and other in hint for other in hints)]
        self._known: dict[str, bool] = {}

    def is_secret(self, name: str) -> bool:
        known = self._known.get(name)
        if known is None:
            words = _words(name[:200])
            joined = f"_{'_'.join(words)}_"
            known = any(phrase in joined for phrase in self._phrases) or (
                words[-1:] == ["token"] and not _VOCABULARY.intersection(words[-2:])
            )
            if len(self._known) < 4096 and len(name) <= 200:
                self._known[name] = known
        return known

    def scrub(self, text: str) -> str:
        """Hides the value in `password=...`, `"api_key": ...` and `scheme://user:password@host`."""
        if "=" not in text and ":" not in text and "--" not in text and "(" not in text:
            return text
        if "@" in text:
            text = _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text)
        lowered = text.lower()
        for hint in self._hints:
            if hint in lowered:
                return self._hide_named_values(text)
        return text

    def _hide_named_values(self, text: str) -> str:
        parts, done = [], 0
        for named in _NAMED.finditer(text):
            name, loose = named[1], named[2]
            is_pair = loose and loose != " " and text[max(named.start() - 2, 0) : named.start()][:1] == "("
            if named.start() >= done and (not loose or is_pair or name.startswith("--")) and self.is_secret(name):
                is_header = not loose and name.lower().endswith(("authorization", "cookie"))
                value = (is_header and _REST_OF_LINE.match(text, named.end())) or _QUOTED_OR_WORD.match(
                    text, named.end()
                )
                if value:
                    parts += [text[done : named.end()], HIDDEN]
                    done = value.end()
        return "".join(parts) + text[done:]

    def command(self, words: Sequence[str]) -> list[str]:
        shown, hide_next = [], False
        for word in words:
            name, equals, _ = word.partition("=")
            secret = re.fullmatch(r"[\w.-]+", name) and (self.is_secret(name) or name.lower().endswith("headers"))
            if hide_next:
                shown.append(HIDDEN)
            else:
                shown.append(f"{name}={HIDDEN}" if secret and equals else self.scrub(word))
            hide_next = bool(secret) and not equals and not hide_next and word.startswith("-")
        return shown
