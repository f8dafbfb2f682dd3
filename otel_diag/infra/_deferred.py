"""Puts off printing a small NumPy array until a diagnostic's text is read. A copy takes a hundredth of the time."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .formatter import format_argument

# A larger copy would take much more memory than its text, which NumPy shortens from 1,000 items on.
_MAX_COPY_SIZE = 8192
_KINDS_OF_NUMBERS = "biufc"

# A larger number or a longer text may have to be shortened.
_ORDINARY_SIZE = 2**64
_ORDINARY_LENGTH = 1000
# Until it is read, a diagnostic holds the function that gives its message under this name.
DEFERRED_MESSAGE = "_otel_diag_deferred_message"


class ArrayText:
    """Prints as `format_argument` would have printed the array when this was made."""

    def __init__(self, array: Any, print_options: dict[str, Any]) -> None:
        self._copy = array.copy()
        self._print_options = print_options

    def __str__(self) -> str:
        numpy = sys.modules["numpy"]
        # Before NumPy 2.1, all threads share the options. So they are touched only if the program has changed them.
        if numpy.get_printoptions() == self._print_options:
            return format_argument(self._copy)
        with numpy.printoptions(**self._print_options):
            return format_argument(self._copy)


def format_or_defer(value: Any) -> str | ArrayText:
    cls = type(value)
    # These three give what `format_argument` does, two calls sooner.
    if cls is int and -_ORDINARY_SIZE < value < _ORDINARY_SIZE:
        return f"{value}: <class 'int'>"
    if cls is float:
        return f"{value}: <class 'float'>"
    if cls is str and len(value) < _ORDINARY_LENGTH:
        return f"{value}: <class 'str'>"
    numpy: Any = sys.modules.get("numpy")
    if cls is not getattr(numpy, "ndarray", None):
        return format_argument(value)
    is_small = value.nbytes <= _MAX_COPY_SIZE and value.dtype.kind in _KINDS_OF_NUMBERS
    # A formatter is the program's own code, which must run now or not at all.
    if is_small and (options := numpy.get_printoptions())["formatter"] is None:
        return ArrayText(value, options)
    return format_argument(value)


class DeferredMessage:
    """The class's value for `additional_message`. Python asks it only about a diagnostic with no text of its own."""

    def __get__(self, diagnostic: Any, owner: type | None = None) -> str | None:
        if diagnostic is None:
            return None
        fields: dict[str, Any] = vars(diagnostic)
        write: Callable[[], str] | None = fields.get(DEFERRED_MESSAGE)
        if write is not None:
            fields.setdefault("additional_message", write())
            fields.pop(DEFERRED_MESSAGE, None)
        return fields.get("additional_message")


def defer_message(diagnostic: Any, write: Callable[[], str]) -> None:
    fields = vars(diagnostic)
    fields[DEFERRED_MESSAGE] = write
    del fields["additional_message"]
