"""How a built-in integration declares itself, in the `__init__.py` of its folder.

Every traced process imports these declarations, and imports a tool's hooks only when the program imports the tool.
"""

from __future__ import annotations

import re
from collections.abc import Sequence


class Package:
    """A package that an integration hooks. No line in the package is a line of the user's model."""

    def __init__(self, module: str, oldest: str, newest: str = "", *, distribution: str = "") -> None:
        """`oldest` and `newest` are the tested releases. A release such as 2.8 includes 2.8.1."""
        self.module = module
        self.distribution = distribution or module
        self._range = oldest, newest or oldest

    def __str__(self) -> str:
        return f"{self.distribution} {' to '.join(dict.fromkeys(self._range))}"

    def supports(self, version: str) -> bool:
        oldest, newest, given = (list(map(int, re.findall(r"\d+", each))) for each in (*self._range, version))
        return given >= oldest and given[: len(newest)] <= newest


class Tool:
    """A built-in integration."""

    def __init__(self, *packages: Package, hooks: Sequence[tuple[str, str]]) -> None:
        """Each of `hooks` is a module of the tool, with the `.file:Class` to install once that module is imported."""
        self.packages = packages
        self.hooks = hooks
        self.supported = " and ".join(map(str, packages))
