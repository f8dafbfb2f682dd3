"""Hides secrets, by their names, by their shapes and by their known values."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from types import CodeType, FrameType

from .. import HIDDEN
from ..static import instance_dict
from .secret_names import SecretNames
from .secret_shapes import looks_random
from .secret_text import hide_named
from .secret_values import SHORTEST_SECRET, SecretValues, secret_flags

# Text is scrubbed this many characters beyond a cut, so that the cut cannot part a secret from what gives it away.
SCRUB_MARGIN = 1024
_MAX_CACHED_FUNCTIONS = 4096
_MAX_ITEMS_SEARCHED = 16
_FLAG_OF_FUNCTIONS = 0x1  # CO_OPTIMIZED
_READERS_OF_LOCALS = frozenset(("locals", "vars", "exec", "eval"))


class Redactor:
    """Applies the rules to text, to named values and to command lines. `headers` are the exporter's."""

    def __init__(self, more_names: Iterable[str] = (), headers: Mapping[str, str] | None = None) -> None:
        self._names = SecretNames(more_names)
        self.values = SecretValues(self._names, headers or {})
        self._variables_by_code: dict[int, tuple[CodeType, list[str]]] = {}

    def is_secret(self, name: str) -> bool:
        return self._names.is_secret(name)

    def may_be_secret(self, name: str) -> bool:
        """Whether `hides` could be true for this name."""
        return self._names.may_be_secret(name)

    def hides(self, name: str, value: object) -> bool:
        """Whether the value under this name is a secret. If so, it is hidden from now on in any other text too."""
        if not self._names.may_be_secret(name) or not self._names.hides(name, value if type(value) is str else None):
            return False
        self._learn(name, value)
        return True

    def _learn(self, name: str, value: object) -> None:
        if type(value) in (tuple, list) and len(value) == 2:  # type: ignore[arg-type]
            value = value[1]  # type: ignore[index]  # The first of such a pair is the user's name.
        if type(value) is dict:
            for key, item in list(value.items())[:_MAX_ITEMS_SEARCHED]:
                if type(key) is str and type(item) is str:
                    self.hides(key, item)
        text = value.decode("latin-1") if type(value) is bytes else value
        if type(text) is str and not self._names.is_about_a_secret(name):
            # A language model's `token` may be any piece of text, but is seldom long.
            is_long_token = name == "token" and len(text.split()) == 1 and len(text) >= 2 * SHORTEST_SECRET
            if self._names.is_beyond_doubt(name) or is_long_token or looks_random(text.strip()):
                self.values.meet(text)

    def learn_from(self, frames: Iterable[FrameType]) -> None:
        """Learns the secrets in the variables of a failure's frames, since its message may quote one without a name."""
        for frame in frames:
            code = frame.f_code
            known = self._variables_by_code.get(id(code))
            if known is None:
                if len(self._variables_by_code) >= _MAX_CACHED_FUNCTIONS:
                    self._variables_by_code.clear()
                keys = [each for each in code.co_consts if type(each) is str and each.isidentifier()]
                names = (*code.co_varnames, *code.co_cellvars, *code.co_names, *filter(self._names.is_secret, keys))
                known = self._variables_by_code[id(code)] = code, [*filter(self._names.may_be_secret, names)]
            if known[1]:
                self._learn_from_variables(_variables_of(frame), known[1])

    def _learn_from_variables(self, variables: dict[str, object], names: list[str]) -> None:
        """A name is that of a variable, or of a key or an attribute of one, as in `config.api_key`."""
        holders = [each if type(each) is dict else instance_dict(each) for each in variables.values()]
        for name in names:
            for holder in (variables, *holders) if self._names.is_secret(name) else (variables,):
                if name in holder:
                    self.hides(name, holder[name])

    def scrub(self, text: str) -> str:
        if len(text) >= SHORTEST_SECRET:
            text = self.values.hide(text)
        if (
            "=" in text
            or ":" in text
            or "-" in text
            or "(" in text
            or "</" in text
            or " ...." in text
            or "earer" in text
            or "EARER" in text
            or "password " in text
        ):
            found: list[str] = []
            text = hide_named(text, self._names, found)
            if found:
                for secret in found:
                    self.values.meet(secret)
                return self.values.hide(text)
        return text

    def command(self, words: Sequence[str]) -> list[str]:
        """A command line with its secrets hidden, in `--name=value` and `--name value` as well as in any text."""
        shown = list(words)
        for position, value in secret_flags(words, self._names):
            shown[position] = words[position].removesuffix(value) + HIDDEN
        return list(map(self.scrub, shown))


def _variables_of(frame: FrameType) -> dict[str, object]:
    """The locals of a frame, and the globals that its code names."""
    code = frame.f_code
    own = frame.f_locals
    variables = {name: frame.f_globals[name] for name in code.co_names if name in frame.f_globals} | dict(own)
    # Up to Python 3.12 a function's frame keeps that snapshot, and so `del model` would no longer free the model.
    is_shared = sys.gettrace() is not None or not _READERS_OF_LOCALS.isdisjoint(code.co_names)
    if type(own) is dict and code.co_flags & _FLAG_OF_FUNCTIONS and not is_shared:
        own.clear()
    return variables
