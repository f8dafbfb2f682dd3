"""Variables that look like ours and are not."""

from __future__ import annotations

import difflib
import os

from .._jaeger.release import MIRROR_VARIABLE
from .._settings.table import TABLE
from . import Problem


def misspellings() -> list[Problem]:
    """A problem for each such variable, with the one that was probably meant."""
    known = [MIRROR_VARIABLE, *(variable for setting in TABLE.values() for variable in setting.variables)]
    found = []
    for name in sorted(set(os.environ) - set(known)):
        is_private = name.startswith("_OTEL_DIAG_")  # Our own processes pass these to each other.
        if not is_private and name.upper().replace("_", "").startswith("OTELDIAG"):
            ending = name.upper().removeprefix("OTEL_DIAG") or "_ENABLED"
            close = [each for each in known if each.endswith(ending)][-1:]
            close = close or difflib.get_close_matches(name.upper(), known, 1, 0.8)
            cure = f"did you mean {close[0]}?" if close else "unset it"
            found.append(Problem(f"{name} is not a setting, so it does nothing", cure))
    return found
