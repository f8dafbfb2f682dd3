"""A local Jaeger: finding one, starting and stopping it, and asking it for traces."""

from __future__ import annotations

from pathlib import Path

MIRROR_VARIABLE = "OTEL_DIAG_JAEGER_MIRROR"


class JaegerError(Exception):
    """Jaeger cannot be obtained, started or stopped. The message is written for the user."""


def bundled() -> Path:
    """The `collector` folder. A wheel carries it inside this package, and a checkout has it at the top."""
    here = Path(__file__).resolve().parent
    return here / "collector" if (here / "collector").is_dir() else here.parents[1] / "collector"


def cache() -> Path:
    """The folder that keeps what has been downloaded or built."""
    import platformdirs

    return Path(platformdirs.user_cache_dir("otel-diag", appauthor=False))
