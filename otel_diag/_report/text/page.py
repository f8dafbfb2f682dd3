"""A report as text for a terminal or as Markdown. Whatever was recorded stays plain text in both."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from .wording import inert

Style = Literal["bad", "good", "warn", "dim", "title"]
# A web page puts the answer, the verdicts and the fix before the rest.
Section = Literal["answer", "verdicts", "fix", "rest"]

_ANSI_CODES: dict[Style, str] = {"bad": "31", "good": "32", "warn": "33", "dim": "2", "title": "1"}
# This is room for an error code and a long op. A longer cell sticks out, and does not widen the other rows.
_WIDEST_COLUMN = 64
_NARROWEST_WRAPPED = 20


class Item(NamedTuple):
    """One heading, line, link, table or piece of source code. A paragraph is a line with a gap above it."""

    kind: Literal["heading", "line", "paragraph", "link", "table", "code"]
    label: str = ""
    recorded: str = ""
    style: Style | None = None
    depth: int = 0
    rows: Sequence[Sequence[object]] = ()  # For code, each has a line's number, its text, and whether it is marked.
    section: Section = "rest"


class Page:
    """A report's content, apart from its form. Labels are our own words; `recorded` and cells may hold anything."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.section: Section = "rest"  # That of the items which are added from now on.

    def _add(self, item: Item) -> None:
        self.items.append(item._replace(section=self.section))

    def code(self, lines: Mapping[int, str], marked: int, depth: int = 1) -> None:
        self._add(Item("code", rows=[(at, inert(line), at == marked) for at, line in lines.items()], depth=depth))

    def heading(self, label: str) -> None:
        self._add(Item("heading", label, style="title"))

    def line(self, label: str, recorded: object = "", *, style: Style | None = None, depth: int = 0) -> None:
        self._add(Item("line", label, inert(recorded), style, depth))

    def paragraph(self, label: str, recorded: object = "", *, style: Style | None = None) -> None:
        self._add(Item("paragraph", label, inert(recorded), style))

    def more(self, number: int, what: str = "more") -> None:
        """Says how many entries of a list were left out, if any were."""
        if number > 0:
            self.line(f"and {number:,} {what}; --json lists all", style="dim", depth=1)

    def link(self, label: str, url: str) -> None:
        self._add(Item("link", label, inert(url)))

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]], depth: int = 1) -> None:
        self._add(Item("table", rows=[header, *rows], depth=depth))

    def text(self, colour: bool = False, width: int | None = None) -> Iterator[str]:
        for number, item in enumerate(self.items):
            if item.kind in ("heading", "paragraph", "link") and number:
                yield ""
            if item.kind == "table":
                header, *rows = (fit("  " * item.depth + row, width) for row in _aligned(item.rows))
                yield paint(header, "dim", colour)
                yield from rows
            elif item.kind == "code":
                for line, (_, _, is_marked) in zip(_with_gutter(item), item.rows, strict=True):
                    yield paint("  " * item.depth + line, "title" if is_marked else "dim", colour)
            else:
                for line in _wrapped(item, width):
                    yield paint(line, item.style, colour)

    def markdown(self) -> Iterator[str]:
        is_below_heading = False
        for number, item in enumerate(self.items):
            if item.kind == "code":
                yield from _markdown_code(item, "  " * max(item.depth - is_below_heading, 0))
                continue
            if item.kind != "line":
                is_below_heading = item.kind == "heading"
            if item.kind != "line" and number:
                yield ""
            if item.kind == "heading":
                yield f"### {item.label}"
                yield ""
            elif item.kind == "link":
                address = re.sub("[<> ]", "", item.recorded)
                yield f"[{item.label.rstrip(':')}](<{address}>)"
            elif item.kind in ("line", "paragraph"):
                # A list cannot begin with an indented item, and the lines below a heading have a depth of 1.
                indent = "  " * max(item.depth - is_below_heading, 0)
                yield f"{indent}- {_joined(item.label.strip(), _code_span(item.recorded))}"
            else:
                yield from _markdown_table(item.rows)


def paint(text: str, style: Style | None, colour: bool) -> str:
    return f"\033[{_ANSI_CODES[style]}m{text}\033[0m" if colour and style else text


def fit(line: str, width: int | None) -> str:
    return line if not width or len(line) <= width else line[: width - 1] + "…"


def _joined(*parts: str) -> str:
    return " ".join(filter(None, parts))


def _wrapped(item: Item, width: int | None) -> list[str]:
    indent = "  " * item.depth
    line = indent + _joined(item.label, item.recorded)
    # A link is never wrapped, because it could then not be clicked.
    if width is None or width < _NARROWEST_WRAPPED or len(line) <= width or item.kind == "link":
        return [line]
    return textwrap.wrap(line, width, subsequent_indent=indent + "    ")


def _with_gutter(code: Item) -> list[str]:
    width = max(len(str(number)) for number, _, _ in code.rows)
    return [
        f"{'>' if is_marked else ' '} {number!s:>{width}} | {line}".rstrip() for number, line, is_marked in code.rows
    ]


def _markdown_code(code: Item, indent: str) -> list[str]:
    """No line of the code can close the fence, since each begins with its number."""
    return [f"{indent}{line}" for line in ("```text", *_with_gutter(code), "```")]


def _aligned(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[inert(cell) for cell in row] for row in rows]
    columns = zip(*cells, strict=True)
    widths = [max(len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN) for column in columns]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _markdown_table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    header, *body = rows
    yield f"| {' | '.join(map(str, header))} |"
    yield "|" + " --- |" * len(header)
    for row in body:
        cells = (str(cell) if type(cell) is int else _code_span(inert(cell)).replace("|", "\\|") for cell in row)
        yield f"| {' | '.join(cells)} |"


def _code_span(text: str) -> str:
    """Nothing takes effect inside a code span, not even a mention or a bare address."""
    if "`" not in text:
        return f"`{text}`" if text else ""
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"
