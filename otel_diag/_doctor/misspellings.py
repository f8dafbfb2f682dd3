"""Finds environment variables that look like our settings and are not."""

from __future__ import annotations

import os

from .._jaeger import MIRROR_VARIABLE
from .._settings.table import TABLE
from . import Problem

# A variable is suggested only if it is at least this similar to the misspelt one, on difflib's scale from 0 to 1.
_LEAST_SIMILARITY = 0.8


def misspellings() -> list[Problem]:
    """A problem for each such variable, with the one that was probably meant."""
    known = [MIRROR_VARIABLE, *(variable for setting in TABLE.values() for variable in setting.variables)]
    problems = []
    for name in sorted(set(os.environ) - set(known)):
        is_private = name.startswith("_OTEL_DIAG_")  # Our own processes pass these to each other.
        if not is_private and name.upper().replace("_", "").startswith("OTELDIAG"):
            meant = _probably_meant(name, known)
            cure = f"did you mean {meant}?" if meant else "unset it"
            problems.append(Problem(f"{name} is not a setting, so it does nothing", cure))
    return problems


def _probably_meant(name: str, known: list[str]) -> str | None:
    # A user may put our prefix on one of OpenTelemetry's own variables, or set the prefix alone to turn tracing on.
    ending = name.upper().removeprefix("OTEL_DIAG") or "_ENABLED"
    with_same_ending = [variable for variable in known if variable.endswith(ending)]
    if with_same_ending:
        return with_same_ending[-1]
    import difflib

    similar = difflib.get_close_matches(name.upper(), known, n=1, cutoff=_LEAST_SIMILARITY)
    return similar[0] if similar else None
