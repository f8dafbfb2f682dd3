"""Recognises a module of TVM's from one call to the next."""

from __future__ import annotations

import sys
from typing import Any

from .. import toolkit


def identities_of(module: Any) -> list[toolkit.Identity]:
    """A module is known by the parameters of its functions, which most passes leave the same objects."""
    functions = module.functions.values() if hasattr(module, "functions") else ()
    relax_functions = [each for each in functions if isinstance(each, sys.modules["tvm.relax"].Function)]
    return [toolkit.Identity(function.params[0]) for function in relax_functions if len(function.params)]
