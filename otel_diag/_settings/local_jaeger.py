"""The state file through which `otel-diag up` tells other processes where its Jaeger is."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .._base.guard import reraise_signal_exception
from .table import Settings, state_folder


def home() -> Path:
    """The folder of the local Jaeger's files."""
    return Path(state_folder(), "jaeger")


def state_file() -> Path:
    return home() / "state.json"


def read_state() -> dict[str, Any]:
    """The content of the state file, which is empty if the file is missing or damaged."""
    try:
        state = json.loads(state_file().read_bytes())
    except (OSError, ValueError):
        reraise_signal_exception()
        return {}
    return state if isinstance(state, dict) else {}


def jaeger_url(settings: Settings) -> str | None:
    """The address of Jaeger's web page: the configured one, or else that of the local Jaeger."""
    return settings.jaeger_url or read_state().get("ui")


def trace_link(base: str, trace_id: bytes, span_id: bytes | None = None) -> str:
    return f"{base}/trace/{trace_id.hex()}" + (f"?uiFind={span_id.hex()}" if span_id else "")
