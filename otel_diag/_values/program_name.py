"""The name by which a user knows a command."""

# Annotations are not postponed here: for a NamedTuple, compiling them would slow `import otel_diag` by a tenth.

import os
import re
from typing import NamedTuple

_SCRIPT = re.compile(r"[\w.+-]+\.(?:py|sh|bash|bat|cmd|ps1)\b")
# A framework build of macOS is named `Python`, and Windows has the launcher `py`.
_PYTHON = r"(?i)((python|pypy)w?[\d.]*t?|pyw?)(\.exe)?"


def is_python(command: list[str]) -> bool:
    return not command or re.fullmatch(_PYTHON, os.path.basename(command[0])) is not None


def service_name(command: list[str]) -> str:
    """For a launcher, such as a shell or `uv run`, this is the first script that it is given."""
    script = None if is_python(command) else _SCRIPT.search(" ".join(command))
    return script[0] if script else program_name(command)


class PythonCommand(NamedTuple):
    """What the words of a Python's command line say."""

    flags: set[str]  # The letters of its options.
    script: int | None = None  # The position of the script.
    module: str | None = None  # That of `-m`.
    arguments: int = 0  # The position of the program's first argument.


def split_python_command(command: list[str]) -> PythonCommand:
    flags: set[str] = set()
    words = iter(enumerate(command[1:], 1))
    for position, word in words:
        if not word.startswith("-"):
            return PythonCommand(flags, script=position, arguments=position + 1)
        # These four options take a value, either attached or as the next word.
        option = re.fullmatch(r"-([a-zA-Z]*?)(?:([cmWX])(.*))?", word, re.DOTALL)
        letters, kind, value = option.groups("") if option else ("", "", "")
        flags.update(letters)
        if kind and not value:
            position, value = next(words, (position, ""))
        if word == "-" or kind in ("c", "m"):
            return PythonCommand(flags, module=value if kind == "m" else None, arguments=position + 1)
    return PythonCommand(flags, arguments=len(command))


def program_name(command: list[str]) -> str:
    """The name of a command's program. For Python, it is that of the script or module."""
    program = os.path.basename(command[0]) if command else "python"
    if not is_python(command):
        return program
    parts = split_python_command(command)
    return os.path.basename(command[parts.script].rstrip(os.sep)) if parts.script else parts.module or program


def arguments_of(command: list[str]) -> list[str]:
    """The words that follow the program. For Python, they follow the script or module."""
    return command[split_python_command(command).arguments if is_python(command) else 1 :]
