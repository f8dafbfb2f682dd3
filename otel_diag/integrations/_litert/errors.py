"""Reads the messages of LiteRT's native passes."""

from __future__ import annotations

import re

from ..toolkit import Clue

# MLIR begins an error with the place that litert-torch gave to the node.
_PLACE_OF_ERROR = re.compile(r"([^\s\"(]+:\d+):\d+: error: ")


def clues_in_native_error(message: str) -> list[Clue]:
    return [Clue("the place in MLIR's error", [place]) for place in _PLACE_OF_ERROR.findall(message)]
