"""Replaces the calls of a torch function."""

import linecache
import traceback
from typing import Any

import torch

REWRITES: list[tuple[str, Any, str]] = []


def rewrite(name: str, form: Any, at: str = "") -> None:
    """Sends the calls of the torch function `name` to `form`, in the lines whose text is `at`."""
    REWRITES.append((name, form, at))


def is_running(line: str) -> bool:
    if not line or torch.compiler.is_dynamo_compiling():  # Dynamo has no stack to look at.
        return True
    stack = traceback.walk_stack(None)
    return any(linecache.getline(frame.f_code.co_filename, number).strip() == line for frame, number in stack)


class Rewrites(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for name, form, line in REWRITES:
            if getattr(function, "__name__", "") == name and is_running(line):
                op = function
                if torch.compiler.is_dynamo_compiling():  # Dynamo does not take a method's name for a constant.
                    op = lambda *args, **kwargs: function(*args, **kwargs)  # noqa: E731
                    op.__name__ = name
                result = form(op, *args, **(kwargs or {}))
                if result is not NotImplemented:
                    return result
        return function(*args, **(kwargs or {}))
