"""The entry point through which `opentelemetry-instrument` starts otel_diag in an unchanged script."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from opentelemetry.instrumentation.instrumentor import BaseInstrumentor

from .._tracing.state import tracing


class Instrumentor(BaseInstrumentor):
    """Reads the `OTEL_DIAG_` variables, now that the launcher has set up its TracerProvider."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def _instrument(self, **_: Any) -> None:
        tracing.ensure_config()

    def _uninstrument(self, **_: Any) -> None:
        tracing.configure({"integrations": "none", "instrument": "[]", "verify": "false"})
