"""Collects the rewrites, and gives those for one torch function."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from ..remedy import Invasiveness

Form = Callable[..., Any]


class Rewrite(NamedTuple):
    form: Form
    names: list[str]  # Those of the functions that it is for. It is for any function if there are none.
    invasiveness: int


_rewrites: list[Rewrite] = []


def form(names: str = "", invasiveness: int = Invasiveness.EQUIVALENT) -> Callable[[Form], Form]:
    """`names` are as a `TorchFunctionMode` sees them, such as `add` for `+`, and `linalg_inv`."""

    def register(function: Form) -> Form:
        _rewrites.append(Rewrite(function, names.split(), invasiveness))
        return function

    return register


@cache
def all_rewrites() -> list[Rewrite]:
    package = importlib.import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{__package__}.{module.name}")
    return sorted(_rewrites, key=lambda each: each.invasiveness)


def rewrites_for(name: str) -> list[Rewrite]:
    return [each for each in all_rewrites() if name in each.names or not each.names]
