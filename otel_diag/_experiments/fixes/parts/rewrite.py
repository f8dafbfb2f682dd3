"""Replaces the calls of a torch function."""

import contextlib
from typing import Any

import torch

from .wrap import running_lines, wrap

REWRITES: list[tuple[str, Any, str]] = []


def rewrite(name: str, form: Any, at: str = "") -> None:
    """Sends the calls of the torch function `name` to `form`, in the lines whose text is `at`."""
    REWRITES.insert(0, (name, form, at))  # A later rewrite also sees the calls that an earlier form makes.


class Rewrite(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, name: str, form: Any, line: str, only_compiled: bool) -> None:
        super().__init__()
        self.name, self.form, self.line, self.only_compiled = name, form, line, only_compiled

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, kwargs = NotImplemented, kwargs or {}
        if getattr(function, "__name__", "") == self.name:
            if torch.compiler.is_dynamo_compiling():  # Dynamo has no stack to look at, and needs a plain name.
                op = lambda *args, **kwargs: function(*args, **kwargs)  # noqa: E731
                op.__name__ = self.name
                result = self.form(op, *args, **kwargs)
            elif not self.only_compiled and (not self.line or self.line in running_lines()):
                result = self.form(function, *args, **kwargs)
        return function(*args, **kwargs) if result is NotImplemented else result


def rewriting(only_compiled: bool = False) -> contextlib.ExitStack:
    """Applies the rewrites in this thread, until the result is closed."""
    stack = contextlib.ExitStack()
    for name, form, line in REWRITES:
        stack.enter_context(Rewrite(name, form, line, only_compiled))
    return stack


def rewrite_during(path: str) -> None:
    """The model stays as it is outside the function at `path`, as in training."""

    def around(original: Any, args: Any, kwargs: Any) -> Any:
        with rewriting():
            return original(*args, **kwargs)

    wrap(path, around)
