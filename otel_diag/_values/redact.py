"""Hides secrets, by their names and by their known values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from . import HIDDEN
from .secret_names import SecretNames
from .secret_text import hide_named
from .secret_values import SHORTEST_SECRET, SecretValues, secret_flags

# Text is scrubbed this many characters beyond a cut, so that the cut cannot part a secret from what gives it away.
SCRUB_MARGIN = 1024


class Redactor:
    """Applies both rules to text and to command lines. `headers` are the exporter's."""

    def __init__(self, more_names: Iterable[str] = (), headers: Mapping[str, str] | None = None) -> None:
        self._names = SecretNames(more_names)
        self.values = SecretValues(self._names, headers or {})

    def is_secret(self, name: str) -> bool:
        return self._names.is_secret(name)

    def scrub(self, text: str) -> str:
        if len(text) >= SHORTEST_SECRET:
            text = self.values.hide(text)
        if (
            "=" in text
            or ":" in text
            or "-" in text
            or "(" in text
            or "</" in text
            or "earer" in text
            or "EARER" in text
        ):
            return hide_named(text, self._names)
        return text

    def command(self, words: Sequence[str]) -> list[str]:
        """A command line with its secrets hidden, in `--name=value` and `--name value` as well as in any text."""
        shown = list(map(self.scrub, words))
        for position, value in secret_flags(words, self._names):
            shown[position] = words[position].removesuffix(value) + HIDDEN
        return shown
