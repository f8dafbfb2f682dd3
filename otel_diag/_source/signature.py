"""Says when two failures are the same. Trials and `repro` both go by this definition.

Names, numbers, shapes and paths differ between a model and a part of it. So a failure is the same as an earlier one if
it has the same stage and type, and its message brings no new word. No tool's wording is known here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from .._codec import Struct
from .._values.printing import printed
from .._values.static import name_of
from .tracebacks import entries_of, link_of, with_causes

# These are paths, addresses, and the lines of a quoted stack or graph.
_NOT_PROSE = r"File \".*\n.*|%[\w.]+ ?[:=].*|\S*(?:[/\\]|<locals>)\S*|0x[0-9a-f]{4,}|\x1b\[[\d;]*m"
_WORD = r"(?:b?float|u?int|complex)\d+|0x[0-9a-f]+|[A-Z]{3,}(?![a-z])|[A-Z]?[a-z]{2,}"
# The values and the module of any graph may have these in their names.
_GENERIC_WORDS = frozenset(
    "arg args aten buffer const constant cut forward graph input inputs lifted module none out output outputs param "  # noqa: SIM905
    "prim repro self tensor tuple val value var weight".split()
)
_LEADING_LINES = 12
_WORDS_OF_A_CAUSE = 12  # A shorter first paragraph is only a heading.
_MAX_MESSAGE_LENGTH = 20_000
_MAX_WORDS = 300
# The leading words of a long message may include the start of a dump of the graph, so one in this many may be new.
_WORDS_FOR_A_NEW_ONE = 25


class Signature(Struct, omit_defaults=True):
    """What is left of a failure without all that depends on the size of the model."""

    kind: str  # The exception's class, or the signal of a crash.
    words: list[str] = []  # The words of the message, each once and in order.
    leading: int = 0  # How many of the words are in the message's first lines.
    stage: str = ""  # "convert" or "run", if that is known.

    def is_repeated_by(self, later: Signature, names: Iterable[str] = ()) -> bool:
        """`names` are those of the nodes and ops that were tried, which the later message may mention."""
        if later.kind != self.kind or (later.stage and self.stage and later.stage != self.stage):
            return False
        # A caller may have added to the end of the message, after the first failure was seen.
        leading = set(later.words[: min(later.leading, len(self.words))])
        new = leading.difference(self.words, words_in(" ".join(names).replace("/", " ")))
        has_common_word = not leading.isdisjoint(self.words) or not (self.words or later.words)
        return has_common_word and len(new) <= len(leading) // _WORDS_FOR_A_NEW_ONE


def words_in(text: str) -> list[str]:
    words = (word.lower() for word in re.findall(_WORD, re.sub(_NOT_PROSE, " ", text)) if len(word) > 2)
    return [word for word in dict.fromkeys(words) if word not in _GENERIC_WORDS]


def signature_from(kind: str, message: str, raised_in: str = "", stage: str = "") -> Signature:
    """`raised_in` is the file and the function that raised, which stand in for a message that has no words."""
    message = message[:_MAX_MESSAGE_LENGTH] if words_in(message[:_MAX_MESSAGE_LENGTH]) else raised_in
    words = words_in(message)[:_MAX_WORDS]
    leading = ""
    for paragraph in message.split("\n\n"):
        leading += re.sub(_NOT_PROSE, " ", paragraph) + "\n"
        if len(words_in(leading)) >= _WORDS_OF_A_CAUSE:
            break
    lines = [line for line in leading.split("\n") if line.strip()]
    return Signature(kind, words, min(len(words_in("\n".join(lines[:_LEADING_LINES]))), len(words)), stage)


def signature_of(error: BaseException, stage: str = "", redact: Callable[[str], str] = str) -> Signature:
    """The signature of the root cause, since a tool may wrap every error in one of its own."""
    chain = with_causes(error)
    root = next((each for each in chain if link_of(each, "__cause__") is None), chain[-1])
    return _signature(root, stage, redact)


def signatures_along(error: BaseException, stage: str = "") -> list[Signature]:
    """The signatures of an exception and of all that it wraps. An earlier failure may be repeated by any of them."""
    return [_signature(each, stage, str) for each in with_causes(error)]


def _signature(error: BaseException, stage: str, redact: Callable[[str], str]) -> Signature:
    codes = [entry.tb_frame.f_code for entry in entries_of(error)]
    raised_in = f"{os.path.basename(codes[-1].co_filename)} {codes[-1].co_name}" if codes else ""
    return signature_from(name_of(type(error)), redact(printed(error)[:_MAX_MESSAGE_LENGTH]), raised_in, stage)
