"""The name by which a user knows a command."""

from __future__ import annotations

import os
import re


def program_name(command: list[str]) -> str:
    """The name of a command's program. For Python, it is that of the script or module."""
    program = os.path.basename(command[0]) if command else "python"
    if not re.fullmatch(r"(python|pypy)[\d.]*t?", program):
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
