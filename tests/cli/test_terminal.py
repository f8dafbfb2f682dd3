import io
import sys

import pytest

from otel_diag._cli.terminal import progress_line


@pytest.mark.parametrize(
    ("is_terminal", "expected"),
    [(True, ["Jaeger: 10 MB of 90 MB", "Jaeger: 20 MB         ", " " * 13, ""]), (False, [""])],
)
def test_progress_keeps_to_one_line_of_a_terminal_and_wipes_it(is_terminal, expected, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    with progress_line("Jaeger", in_bytes=True) as show:
        show(10_000_000, 90_000_000)
        show(10_000_001, 90_000_000)
        show(20_000_000, None)
    assert stderr.getvalue().split("\r") == expected
