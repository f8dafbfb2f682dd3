"""A local Jaeger: finding one, starting and stopping it, and asking it for traces."""

from __future__ import annotations

from pathlib import Path


class JaegerError(Exception):
    """Its message is for the user."""


def bundled() -> Path:
    """The `collector` folder, which a wheel carries inside this package."""
    here = Path(__file__).resolve().parent
    return here / "collector" if (here / "collector").is_dir() else here.parents[1] / "collector"


def cache() -> Path:
    import platformdirs

    return Path(platformdirs.user_cache_dir("otel-diag", appauthor=False))
