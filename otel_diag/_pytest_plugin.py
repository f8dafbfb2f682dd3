"""Provides the `diag_spans` fixture. pytest loads this module through an entry point."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


@pytest.fixture
def diag_spans() -> Iterator[list[ReadableSpan]]:
    """The spans that otel_diag has ended during this test."""
    from .testing import capture

    with capture() as spans:
        yield spans
