"""Finds secrets by their names, and hides their values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from . import HIDDEN

_SECRET_NAMES = (
    "password passwords passwd passphrase secret secrets api_key api_keys apikey access_key private_key "
    "access_token auth_token accesstoken authtoken credential credentials authorization cookie pgpassword"
)
# A name that ends in "token" is a secret, unless the word before is one of these, as in a language model's `eos_token`.
_MODEL_TOKEN_WORDS = frozenset(
    "pad eos bos unk sep cls mask next last first start end stop special per new".split()  # noqa: SIM905
)
# Only this much of a name is searched for the words of a secret.
MAX_NAME_LENGTH = 200
_MAX_CACHED_NAMES = 4096
# Text is scrubbed this many characters beyond a cut, so that the cut cannot part a secret from what gives it away.
SCRUB_MARGIN = 1024

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")
# This matches `name=`, `"name":`, `('name', ` and `--name `. Group 1 is the name, and group 2 the separator in the last
# two forms. A `\n` before the name is a line break that `repr` has spelt out.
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
    """The words of a name in snake case, camel case or any other, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


class Redactor:
    """Decides which names are those of secrets, and hides their values in text and in command lines."""

    def __init__(self, more_names: Iterable[str] = ()) -> None:
        phrases = [words for name in (*_SECRET_NAMES.split(), *more_names) if (words := _words(name))]
        # With an underscore around each word, a search for a substring matches only whole words.
        self._phrases = [f"_{'_'.join(words)}_" for words in phrases]
        # Text without one of these words cannot hold a secret's name, which spares it the slow search.
        hints = {"token", *(words[-1] for words in phrases)}
        self._hints = [hint for hint in hints if not any(other != hint and other in hint for other in hints)]
        self._is_secret_by_name: dict[str, bool] = {}

    def is_secret(self, name: str) -> bool:
        is_secret = self._is_secret_by_name.get(name)
        if is_secret is None:
            words = _words(name[:MAX_NAME_LENGTH])
            joined = f"_{'_'.join(words)}_"
            is_token = words[-1:] == ["token"] and not _MODEL_TOKEN_WORDS.intersection(words[-2:])
            is_secret = is_token or any(phrase in joined for phrase in self._phrases)
            if len(self._is_secret_by_name) < _MAX_CACHED_NAMES and len(name) <= MAX_NAME_LENGTH:
                self._is_secret_by_name[name] = is_secret
        return is_secret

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
        parts = []
        copied_up_to = 0
        for named in _NAMED.finditer(text):
            if named.start() < copied_up_to:
                continue  # It is inside a value that has been hidden.
            name, weak_separator = named.groups()
            if weak_separator and not name.startswith("--") and not _begins_tuple(named):
                continue  # Otherwise the word after every "password" in a sentence would be hidden.
            if not self.is_secret(name):
                continue
            value = None
            if not weak_separator and name.lower().endswith(("authorization", "cookie")):
                value = _REST_OF_LINE.match(text, named.end())  # The value of such a header has spaces in it.
            value = value or _QUOTED_OR_WORD.match(text, named.end())
            if value:
                parts += [text[copied_up_to : named.end()], HIDDEN]
                copied_up_to = value.end()
        return "".join(parts) + text[copied_up_to:]

    def command(self, words: Sequence[str]) -> list[str]:
        """A command line with its secrets hidden, in `--name=value` and `--name value` as well as in any text."""
        shown = []
        follows_secret_flag = False
        for word in words:
            if follows_secret_flag:
                shown.append(HIDDEN)
                follows_secret_flag = False
                continue
            name, equals, _ = word.partition("=")
            is_name = re.fullmatch(r"[\w.-]+", name) is not None
            is_secret = is_name and (self.is_secret(name) or name.lower().endswith("headers"))
            shown.append(f"{name}={HIDDEN}" if is_secret and equals else self.scrub(word))
            follows_secret_flag = is_secret and not equals and word.startswith("-")
        return shown


def _begins_tuple(named: re.Match[str]) -> bool:
    """Whether a match of `_NAMED` is the quoted first item of a tuple, as in `('password', `."""
    before_name = named.string[max(named.start() - 2, 0) : named.start()]
    return named[2] != " " and before_name.startswith("(")
