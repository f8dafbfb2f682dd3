"""The name by which a user knows a command."""

from __future__ import annotations

import os
import re

_SCRIPT = re.compile(r"[\w.+-]+\.(?:py|sh|bash)\b")


def is_python(command: list[str]) -> bool:
    return not command or re.fullmatch(r"(python|pypy)[\d.]*t?", os.path.basename(command[0])) is not None


def service_name(command: list[str]) -> str:
    """For a launcher, such as a shell or `uv run`, this is the first script that it is given."""
    script = None if is_python(command) else _SCRIPT.search(" ".join(command))
    return script[0] if script else program_name(command)


def program_name(command: list[str]) -> str:
    """The name of a command's program. For Python, it is that of the script or module."""
    program = os.path.basename(command[0]) if command else "python"
    if not is_python(command):
        return program
    words = iter(command[1:])
    for word in words:
        if not word.startswith("-"):
            return os.path.basename(word.rstrip(os.sep))
        # These four options take a value, either attached or as the next word.
        option = re.fullmatch(r"-[a-zA-Z]*?([cmWX])(.*)", word, re.DOTALL)
        value = (option[2] or next(words, "")) if option else ""
        if word == "-" or (option and option[1] == "c"):
            break
        if option and option[1] == "m" and value:
            return value
    return program
