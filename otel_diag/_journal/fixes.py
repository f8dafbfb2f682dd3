"""The result of `run --fix`, as the journal stores it."""

from __future__ import annotations

import os

from .._codec import DecodeError, Struct, from_json, to_json
from .folders import Stream

NOTE = "fix"
NOTE_KEY = "fix_search"  # The one detail of that note, which is JSON.
# The failed spans had ended before the search. This file in the run's folder has what is added as they are sent.
_FILE = "fixes.json"
# The runs whose fix this process has yet to search for. It holds their failed spans back until then.
runs_in_search: set[str] = set()


class Change(Struct):
    description: str
    code: str
    source: str | None = None  # The line of the model whose call is replaced. It is None for an option or a set-up.
    source_text: str | None = None  # The text of that line, or else of the converter's call that is changed.


class Fix(Struct):
    """Changes that were confirmed together."""

    changes: list[Change]
    verdict: str  # It is `unchecked` if only the conversion was confirmed.
    measured: list[str] = []
    file: str | None = None
    command: str | None = None

    @property
    def text(self) -> str:
        places = (f"{each.source}: " * bool(each.source) + each.description for each in self.changes)
        return "\n".join([*places, *self.measured, *filter(None, [self.command])])


class FixSearch(Struct):
    fix: Fix | None = None
    failures: list[str] = []  # The ids of the failures that it was for.
    reason: str = ""  # Why there is no fix, or why it is not in `fix.py`.
    tried: list[str] = []
    helped: list[Change] = []  # Without a fix, the changes that removed a blocker each.
    advice: list[str] = []  # It was not tested.
    has_stopped_script: bool = False  # The failure has ended the script, whose later steps are therefore not known.
    trials: int = 0
    seconds: float = 0.0


def save_for_spans(run: str, text_by_span: dict[str, str]) -> None:
    with open(os.path.join(run, _FILE), "wb") as file:
        file.write(to_json(text_by_span))


def is_awaited(stream: Stream) -> bool:
    return os.path.dirname(stream.path) in runs_in_search


def text_for_span(stream: Stream, span_id: bytes) -> str | None:
    try:
        with open(os.path.join(os.path.dirname(stream.path), _FILE), "rb") as file:
            texts: dict[str, str] = from_json(file.read(), type=dict[str, str])
    except (OSError, DecodeError):
        return None
    return texts.get(span_id.hex())
