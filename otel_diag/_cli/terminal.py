"""Results go to stdout and messages to stderr."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from .._report.page import Page, inert


class Failure(Exception):
    """Ends the command with a message."""

    def __init__(self, message: object, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


def say(message: str) -> None:
    tell(["otel-diag: " + "\n".join(map(inert, message.split("\n")))])


def tell(lines: Iterable[str]) -> None:
    """A stderr that is closed or full must not change the exit code."""
    try:
        print_lines(lines, sys.stderr)
        sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def has_colour(stream: TextIO) -> bool:
    return width_of(stream) is not None and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width_of(stream: TextIO) -> int | None:
    return shutil.get_terminal_size().columns if stream.isatty() else None


def print_lines(lines: Iterable[str], stream: TextIO | None = None) -> None:
    (stream or sys.stdout).writelines(f"{line}\n" for line in lines)


def print_page(page: Page, *, markdown: bool = False) -> None:
    print_lines(page.markdown() if markdown else page.text(has_colour(sys.stdout), width_of(sys.stdout)))


def to_json(data: Any, indent: int = 2) -> str:
    import json

    import msgspec

    # msgspec writes NaN as null; going through ASCII keeps control characters out of a terminal.
    text = msgspec.json.format(msgspec.json.encode(data), indent=indent).decode()
    return text if text.isascii() else re.sub("[^\0-\x7f]+", lambda match: json.dumps(match[0])[1:-1], text)


@contextmanager
def progress_bar(title: str, *, in_bytes: bool = False) -> Iterator[Callable[[int, int | None], None]]:
    """Yields a function that takes the amounts done and in all. The bar appears at its first call, on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    amount = progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn()
    columns = (progress.TextColumn(title, markup=False), progress.BarColumn(), amount)
    bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(title)

    def update(done: int, total: int | None) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()

    try:
        yield update
    finally:
        bar.stop()
