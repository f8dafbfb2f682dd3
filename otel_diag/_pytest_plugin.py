"""Makes each test a span, and provides the `diag_spans` fixture. pytest loads this module through an entry point."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from . import _schema as schema
from ._guard import log_internal_error
from ._tracing.state import tracing

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from ._record.span import Span
    from ._tracing.scopes import Scopes


@pytest.fixture
def diag_spans() -> Iterator[list[ReadableSpan]]:
    """The spans that otel_diag has ended during this test."""
    from .testing import capture

    with capture() as spans:
        yield spans


def pytest_addoption(parser: pytest.Parser) -> None:
    help_text = "record each test as a span, with the conversions in it; read the run with `otel-diag summary`"
    parser.getgroup("otel_diag").addoption("--otel-diag", action="store_true", help=help_text)


def pytest_configure(config: pytest.Config) -> None:
    is_asked_for = config.getoption("otel_diag")
    if is_asked_for:
        tracing.turn_on()
    # Below `run` the settings have been read at start-up. Elsewhere we must not read them before the tests do.
    if is_asked_for or (tracing.config is not None and tracing.config.is_supervised):
        from ._tracing.scopes import Scopes

        if scopes := Scopes.if_tracing():
            config.pluginmanager.register(_TestSpans(scopes), "otel_diag_test_spans")


def _guarded(activity: Callable[[], object]) -> None:
    try:
        activity()
    except Exception:
        log_internal_error("recording a test")


class _TestSpans:
    """The hooks that are active while tests are traced."""

    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._test: Span | None = None
        self._outcome: str | None = None
        tracing.add_journal_note("tests", {})
        # With no `run` or xdist controller above us, this span holds the tests together in one trace.
        is_top = tracing.ensure_config().parents_run is None
        self._session = scopes.open("pytest", {}) if is_top else None

    def pytest_unconfigure(self) -> None:
        if self._session is not None:
            self._scopes.close(self._session)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._session is not None:
            terminalreporter.write_line(f"otel-diag summary {self._scopes.run}")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        _guarded(lambda: self._begin(item.nodeid))
        yield
        _guarded(self._end)

    # This is the outermost wrapper, so the report already says whether the failure was expected.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        result = yield
        if result.excinfo is None and (report := result.get_result()).failed:
            _guarded(lambda: self._fail(call, report))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Another plugin may have called a failure off since the report was made, in order to run the test again."""
        if self._outcome == schema.TEST_FAILED or (report.passed and report.when != "call"):
            return
        self._outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any], report: Any) -> None:
        """A file that cannot be collected counts as a failing test."""
        if call.when == "collect":
            _guarded(lambda: self._begin(node.nodeid))
            self._outcome = schema.TEST_FAILED
            _guarded(lambda: self._fail(call, report))
            _guarded(self._end)

    def _begin(self, name: str) -> None:
        self._outcome = None
        self._test = self._scopes.open(name, {schema.TEST: name})

    def _fail(self, call: pytest.CallInfo[Any], report: Any) -> None:
        if self._test is None:
            return
        # A test that passes although it is marked to fail has no exception.
        error = call.excinfo.value if call.excinfo else AssertionError(str(report.longrepr))
        if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
            error = error.__cause__
        self._scopes.fail(self._test, error)

    def _end(self) -> None:
        if self._test is not None:
            if self._outcome:
                self._test.set({schema.TEST_OUTCOME: self._outcome})
            self._scopes.close(self._test)
            self._test = None
