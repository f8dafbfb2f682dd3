"""One line of progress on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yields a function that takes the line's new text. It prints nothing unless stderr is a terminal."""
    shown = ""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()

    def show(text: str) -> None:
        nonlocal shown
        if text != shown and is_terminal:
            # The spaces wipe out the longer text before, and the cursor waits at the start for the next message.
            print(text.ljust(len(shown)), end="\r", file=sys.stderr, flush=True)
            shown = text

    try:
        yield show
    finally:
        show("")
