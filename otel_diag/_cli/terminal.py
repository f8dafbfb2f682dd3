"""How the commands print. Results go to stdout, and messages to stderr."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from .._base.progress import status_line
from .._platform import system

if TYPE_CHECKING:
    from .._report.text.page import Page


class CommandError(Exception):
    """Ends the command with a message."""

    def __init__(self, message: object, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


def print_message(message: str) -> None:
    from .._report.text.wording import inert

    print_to_stderr(["otel-diag: " + "\n".join(map(inert, message.split("\n")))])


def print_to_stderr(lines: Iterable[str]) -> None:
    """A stderr that is closed or full must not change the exit code."""
    try:
        print_lines(lines, sys.stderr)
        sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def has_colour(stream: TextIO) -> bool:
    is_wanted = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return is_wanted and system.turn_colours_on(stream.fileno())


def width_of(stream: TextIO) -> int | None:
    return shutil.get_terminal_size().columns if stream.isatty() else None


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    (stream or sys.stdout).writelines(f"{_as_text_for_ci(line)}\n" for line in lines)


def _as_text_for_ci(line: str) -> str:
    """A CI runner obeys a line of a job's output such as `::error::` or `##[group]`, also behind spaces."""
    if "::" in line:
        line = re.sub(r"(?m)^([^\S\n]*)::", r"\1\\::", line)
    # This escape means the same in JSON.
    return re.sub(r"##(?=(?:vso|teamcity)?\[)", r"#\\u0023", line) if "##" in line else line


def print_page(page: Page, *, markdown: bool = False) -> None:
    print_lines(page.markdown() if markdown else page.text(has_colour(sys.stdout), width_of(sys.stdout)))


def to_json(data: Any, indent: int = 2) -> str:
    import json

    import msgspec

    # msgspec writes NaN as null. Escaping all but ASCII keeps control characters out of a terminal.
    text = msgspec.json.format(msgspec.json.encode(data), indent=indent).decode()
    text = _as_text_for_ci(text)
    return text if text.isascii() else re.sub("[^\0-\x7f]+", lambda match: json.dumps(match[0])[1:-1], text)


@contextmanager
def progress_line(title: str, *, in_bytes: bool = False) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function that takes the amounts done and in all. On a terminal, it keeps one line up to date."""

    def amount(number: int) -> str:
        return f"{number / 1e6:.0f} MB" if in_bytes else f"{number:,}"

    with status_line() as show:
        yield lambda done, total: show(f"{title}: {amount(done)}" + (f" of {amount(total)}" if total else ""))
