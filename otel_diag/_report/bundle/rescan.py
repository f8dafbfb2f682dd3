"""Copies a run with its secrets hidden once more, for a bundle.

A process may learn of a secret only after it, or another process, has recorded that text. And the run may be from a
release that knew fewer rules, or the secret may be in the present environment.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec

from ... import _schema as schema
from ..._journal import fixes, framing, records, secret_marks
from ..._settings.table import Settings
from ..._values import HIDDEN
from ..._values.redaction.redactor import Redactor

_MAX_CACHED_TEXTS = 100_000
_BEGINNING_OF_A_WORD = re.compile(r"(?<![A-Za-z0-9])\S|(?<=\\[nrt])\S")
_KEYS_WITH_A_NAME = (schema.ARGUMENT_PREFIX, schema.KEYWORD_PREFIX)
_KEYS_WITH_JSON = (schema.NODE_RECIPE, schema.NODE_SURROUNDINGS, fixes.NOTE_KEY, "graph_errors")
_DAMAGE = b"\xff" * framing.FRAME.size


def copy_without_secrets(run: Path, files: list[Path], target: Path) -> None:
    """`files` are those of the journal in the folder `run`."""
    scrubber = _Scrubber(run.name, secret_marks.read(str(run)))
    # The first pass only learns: a secret that has a name in one place may lack it in an earlier one.
    for file in files:
        scrubber.rewritten(file)
    scrubber.forget_texts()
    for file in files:
        copy = target / file.relative_to(run)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(scrubber.rewritten(file))


class _Scrubber:
    """Hides the secrets in the files of one run."""

    def __init__(self, run_id: str, marks: set[tuple[int, str]]) -> None:
        settings = Settings()
        self._redactor = Redactor(settings.redact, settings.headers)
        self._run_id = run_id
        self._marks = marks
        self._lengths = sorted({length for length, _ in marks}, reverse=True)
        self._texts: dict[str, str] = {}

    def forget_texts(self) -> None:
        self._texts.clear()

    def rewritten(self, file: Path) -> bytes:
        data = file.read_bytes()
        if file.suffix == ".seg":
            return self._segment(data, file)
        try:
            return json.dumps(self._value(json.loads(data))).encode()
        except (ValueError, RecursionError):
            return b""  # What cannot be read cannot be searched. It stays damaged.

    def _segment(self, data: bytes, file: Path) -> bytes:
        """Bytes that belong to no record are left out, and a damaged frame takes their place."""
        allocated = framing.read_header(data, str(file))
        frames: list[bytes] = []
        record = None
        for record, _ in framing.scan(data, framing.HEADER_SIZE, lambda *_: frames.append(_DAMAGE)):
            payload = msgspec.msgpack.encode(self._value(msgspec.msgpack.decode(msgspec.msgpack.encode(record))))
            frames.append(framing.FRAME.pack(framing.MARK, len(payload), crc32(payload)) + payload)
        body = b"".join(frames)
        if allocated is None:
            return bytes(framing.HEADER_SIZE) + body
        # A segment without a seal is whole only if it has the size that its header states.
        is_cut_short = type(record) is not records.Seal and len(data) < allocated
        return framing.header(framing.HEADER_SIZE + len(body) + is_cut_short) + body

    def _value(self, value: Any, key: str = "") -> Any:
        if type(value) is str:
            is_named = key.startswith(_KEYS_WITH_A_NAME) and self._redactor.hides(key.split(".", 2)[2], value)
            return HIDDEN if is_named else self._text(value, is_json=key in _KEYS_WITH_JSON)
        if type(value) is dict:
            return {name: self._value(item, str(name)) for name, item in value.items()}
        if type(value) is list:
            items = [self._value(item, key) for item in value]
            return self._redactor.command(items) if key == "command" else items
        return value

    def _text(self, text: str, *, is_json: bool) -> str:
        if text not in self._texts:
            if len(self._texts) >= _MAX_CACHED_TEXTS:
                self._texts.clear()
            shown = text
            for secret in list(self._marked_secrets_in(text)):
                shown = shown.replace(secret, HIDDEN)
            # The rule of names hides the rest of a line, which would break JSON.
            self._texts[text] = self._redactor.values.hide(shown) if is_json else self._redactor.scrub(shown)
        return self._texts[text]

    def _marked_secrets_in(self, text: str) -> Iterator[str]:
        for word in _BEGINNING_OF_A_WORD.finditer(text) if self._lengths else ():
            for length in self._lengths:
                candidate = text[word.start() : word.start() + length]
                if len(candidate) == length and secret_marks.mark_of(candidate, self._run_id) in self._marks:
                    yield candidate
