"""Replaces the calls of a torch function."""

import linecache
import traceback
from typing import Any

import torch

REWRITES: list[Any] = []


class rewrite(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sends the calls of the torch function `name` to `form`, in the lines whose text is `at`."""

    def __init__(self, name: str, form: Any, at: str = "") -> None:
        super().__init__()
        self.name, self.form, self.line = name, form, at
        REWRITES.insert(0, self)  # A later rewrite also sees the calls that an earlier form makes.

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, kwargs = NotImplemented, kwargs or {}
        if getattr(function, "__name__", "") == self.name:
            if torch.compiler.is_dynamo_compiling():  # Dynamo has no stack to look at, and needs a plain name.
                op = lambda *args, **kwargs: function(*args, **kwargs)  # noqa: E731
                op.__name__ = self.name
                result = self.form(op, *args, **kwargs)
            elif not self.line or self.line in running_lines():
                result = self.form(function, *args, **kwargs)
        return function(*args, **kwargs) if result is NotImplemented else result


def running_lines() -> list[str]:
    return [linecache.getline(frame.f_code.co_filename, at).strip() for frame, at in traceback.walk_stack(None)]
