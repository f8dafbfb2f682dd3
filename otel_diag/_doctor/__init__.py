"""The checks of `otel-diag doctor`: the settings, the integrations and the way to the collector."""

from __future__ import annotations

from typing import NamedTuple


class Problem(NamedTuple):
    """Something that keeps spans from arriving, and what the user can do about it."""

    cause: str
    cure: str
