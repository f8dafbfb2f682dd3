"""A report as text for a terminal or as Markdown. Whatever was recorded stays plain text in both."""

from __future__ import annotations

import re
import textwrap
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_COLOURS = {"bad": "31", "good": "32", "warn": "33", "dim": "2", "title": "1"}
# Control characters, line and direction marks, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDEST_COLUMN = 48


def inert(text: object) -> str:
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def first_line(text: object, limit: int = 200) -> str:
    line, _, rest = str(text).strip().partition("\n")
    return line[:limit] + (" …" if rest or len(line) > limit else "")


def paint(text: str, style: str | None, colour: bool) -> str:
    return f"\033[{_COLOURS[style]}m{text}\033[0m" if colour and style else text


def seconds(amount: float) -> str:
    if amount < 1:
        return f"{amount * 1000:.0f} ms" if amount >= 0.01 else f"{amount * 1000:.2f} ms"
    return f"{amount:.1f} s" if amount < 120 else f"{amount / 60:.1f} min"


def moment(nanoseconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(nanoseconds // 10**9))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class _Item(NamedTuple):
    kind: str
    label: str = ""
    recorded: str = ""
    style: str | None = None
    depth: int = 0
    rows: Sequence[Sequence[object]] = ()


class Page:
    """Labels and headings are ours; `recorded` and table cells may hold anything."""

    def __init__(self) -> None:
        self._items: list[_Item] = []

    def heading(self, label: str) -> None:
        self._items.append(_Item("heading", label, style="title"))

    def line(self, label: str, recorded: object = "", *, style: str | None = None, depth: int = 0) -> None:
        self._items.append(_Item("line", label, inert(recorded), style, depth))

    def more(self, number: int, what: str = "more") -> None:
        if number > 0:
            self.line(f"and {number:,} {what}; --json lists all", style="dim", depth=1)

    def link(self, label: str, url: str) -> None:
        self._items.append(_Item("link", label, inert(url)))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]], depth: int = 1) -> None:
        self._items.append(_Item("table", rows=[header, *rows], depth=depth))

    def text(self, colour: bool = False, width: int | None = None) -> Iterator[str]:
        for number, item in enumerate(self._items):
            indent = "  " * item.depth
            if item.kind in ("heading", "link") and number:
                yield ""
            if item.kind == "table":
                for index, row in enumerate(_aligned(item.rows)):
                    yield paint(fit(indent + row, width), None if index else "dim", colour)
                continue
            line = indent + " ".join(filter(None, (item.label, item.recorded)))
            wrapped = width and width >= 20 and len(line) > width and item.kind != "link"
            for part in textwrap.wrap(line, width or 0, subsequent_indent=indent + "    ") if wrapped else [line]:
                yield paint(part, item.style, colour)

    def markdown(self) -> Iterator[str]:
        for number, item in enumerate(self._items):
            if item.kind == "heading":
                yield from ([""] if number else []) + [f"### {item.label}", ""]
            elif item.kind == "link":
                yield from ("", f"[{item.label.rstrip(':')}](<{re.sub('[<> ]', '', item.recorded)}>)")
            elif item.kind == "line":
                yield "  " * max(item.depth - 1, 0) + "- " + " ".join(filter(None, (item.label, _code(item.recorded))))
            else:
                header, *rows = item.rows
                yield from ("", f"| {' | '.join(map(str, header))} |", "|" + " --- |" * len(header))
                for row in rows:
                    cells = (str(cell) if type(cell) is int else _code(inert(cell)).replace("|", "\\|") for cell in row)
                    yield f"| {' | '.join(cells)} |"


def _code(text: str) -> str:
    """A code span: nothing takes effect inside one, not even a mention or a bare address."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return text and (f"{fence} {text} {fence}" if "`" in text else f"`{text}`")


def fit(line: str, width: int | None) -> str:
    return line if not width or len(line) <= width else line[: width - 1] + "…"


def _aligned(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
