"""Where a remedy for the set-up takes hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..applying import source_with_helpers
from ..remedy import Invasiveness, Remedy, change_of


class Entry(NamedTuple):
    """The function to which the program gives its torch model, with the names of its parameters."""

    function: str
    model: str
    args: str
    kwargs: str

    def changing_model(
        self, change: Callable[[Any], Any], invasiveness: int = Invasiveness.SETUP, *lines: str
    ) -> Remedy:
        """The docstring of `change` is the description."""
        line = f'arguments["{self.model}"] = {change.__name__}(arguments["{self.model}"])'
        code = (
            f"{source_with_helpers(change)}\n\n{change_of(self.function, f'convert_{change.__name__}', line, *lines)}"
        )
        return Remedy(str(change.__doc__), code, invasiveness, is_setup=True)
