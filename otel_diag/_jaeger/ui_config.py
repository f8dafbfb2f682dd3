"""The configuration of the local Jaeger's UI."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path

from .._settings import grammar
from . import bundled

NAME = "jaeger-ui.json"
_SECONDS_A_DAY = 86400


def write(folder: Path) -> Path:
    """Writes the bundled one, with a search that reaches back as far as JAEGER_KEEP keeps traces."""
    config = json.loads((bundled() / NAME).read_bytes())
    try:
        days = math.ceil(grammar.duration(os.environ["JAEGER_KEEP"]) / _SECONDS_A_DAY)
    except (KeyError, grammar.BadValue):
        days = 0  # Jaeger itself judges the value.
    if days > int(config["search"]["maxLookback"]["value"].removesuffix("d")):
        config["search"]["maxLookback"] = {"label": f"{days} days", "value": f"{days}d"}
    path = folder / NAME
    path.write_text(json.dumps(config, indent=2))
    return path
