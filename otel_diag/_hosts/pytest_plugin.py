"""Makes each test a span, and provides the `diag_spans` fixture. pytest loads this module through an entry point."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from .. import _schema as schema
from .._base.guard import log_internal_error
from .._tracing.state import tracing
from .._values.text import label

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from .._record.span import Span
    from .._source.locations import Frame
    from .._tracing.scopes import Scopes

# These are the values of OpenTelemetry's conventions, which have none for a skipped test.
_STATUS_OF_OUTCOME = {"passed": "pass", "xfailed": "pass", schema.TEST_FAILED: "fail"}
_STATUS_OF_EXIT_CODE: dict[int, str] = {
    pytest.ExitCode.OK: "success",
    pytest.ExitCode.INTERRUPTED: "aborted",
    pytest.ExitCode.NO_TESTS_COLLECTED: "skipped",
}


@pytest.fixture
def diag_spans() -> Iterator[list[ReadableSpan]]:
    """The spans that otel_diag has ended during this test."""
    from ..testing import capture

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
        from .._tracing.scopes import Scopes

        if scopes := Scopes.if_tracing():
            config.pluginmanager.register(_TestSpans(scopes), "otel_diag_test_spans")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    result = yield
    if result.excinfo is not None:
        error = result.excinfo[1]
        _remember_printed(error.__cause__ or error)


def pytest_keyboard_interrupt(excinfo: pytest.ExceptionInfo[BaseException]) -> None:
    # pytest also interrupts itself after errors in collecting, which are on record already.
    if not isinstance(excinfo.value, pytest.Session.Interrupted):
        _remember_printed(excinfo.value)


def pytest_internalerror(excinfo: pytest.ExceptionInfo[BaseException]) -> None:
    _remember_printed(excinfo.value)


def _remember_printed(error: BaseException) -> None:
    """pytest prints what ends a session in its own way, and then exits with a bare code."""
    if tracing.config is not None and tracing.config.is_supervised:
        from .._tracing import printed

        printed.remember(error)


def _definition_of(test: pytest.Item) -> list[Frame]:
    """The stack for a failure that none of the test's code raised."""
    file, lines_before, name = test.reportinfo()
    return [(str(file), (lines_before or 0) + 1, name)]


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

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._session is not None:
            status = _STATUS_OF_EXIT_CODE.get(exitstatus, "failure")
            self._session.set({schema.TEST_SUITE_NAME: label(session.name), schema.TEST_SUITE_STATUS: status})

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
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        result = yield
        if result.excinfo is None and (report := result.get_result()).failed:
            _guarded(lambda: self._fail(item, call, report))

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
            _guarded(lambda: self._fail(node, call, report))
            _guarded(self._end)

    def _begin(self, name: str) -> None:
        self._outcome = None
        suite = name.partition("[")[0].rpartition("::")[0] or name
        self._test = self._scopes.open(
            name, {schema.TEST: name, schema.TEST_CASE_NAME: name, schema.TEST_SUITE_NAME: suite}
        )

    def _fail(self, node: Any, call: pytest.CallInfo[Any], report: Any) -> None:
        if self._test is None:
            return
        error = call.excinfo.value if call.excinfo else None
        if isinstance(error, pytest.Collector.CollectError) and error.__cause__:
            self._scopes.fail(self._test, error.__cause__)
        elif isinstance(error, pytest.FixtureLookupError):
            self._scopes.fail(self._test, LookupError(report.longrepr.errorstring), _definition_of(node))
        elif error is None:
            # A test that passes although it is marked to fail has no exception.
            self._scopes.fail(self._test, AssertionError(str(report.longrepr)), _definition_of(node))
        else:
            self._scopes.fail(self._test, error)

    def _end(self) -> None:
        if self._test is not None:
            if self._outcome:
                self._test.set({schema.TEST_OUTCOME: self._outcome})
            if status := _STATUS_OF_OUTCOME.get(self._outcome or ""):
                self._test.set({schema.TEST_CASE_STATUS: status})
            self._scopes.close(self._test)
            self._test = None
