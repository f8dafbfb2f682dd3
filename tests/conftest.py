import os
import resource
import signal

import pytest
from hypothesis import HealthCheck, settings

from otel_diag._base import guard
from otel_diag._tracing.state import tracing as state
from otel_diag._values.redaction.secret_values import forget_met_secrets

from .support.programs import InternalErrors, Shell
from .support.receiver import Receiver

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
# A shell starts a background job with SIGINT ignored, and the programs that the tests interrupt would inherit that.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
NOT_PASSED_ON = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "NO_COLOR", "GITHUB_ACTIONS", "GITLAB_CI")
for name in list(os.environ):
    if name.startswith(("OTEL_", "_OTEL_", "TRACE")) or name in NOT_PASSED_ON:
        del os.environ[name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # uv compiles nothing, so each import of torch would be slow.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # For the receivers here; it is not passed on.
import grpc  # noqa: E402, F401

del os.environ["GRPC_ENABLE_FORK_SUPPORT"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Starting programs takes most of the time, so `make test` runs only the case that a test's `quick` mark names."""
    if os.environ.get("DIAG_ENVIRONMENT", "none") != "none":
        items[:] = [item for item in items if hasattr(item.module, "python_of")]
    cases = {}
    for item in items:
        if mark := item.get_closest_marker("quick"):
            cases.setdefault((item.function, *mark.args), []).append(item)
    for (_, words), group in cases.items():
        exact = [item for item in group if item.callspec.id == words]
        chosen = exact or [item for item in group if words in item.callspec.id]
        # If the command line picks some of the cases, the quick one may not be among them.
        assert chosen or any("[" in argument for argument in config.args), f"{group[0].nodeid} has no case {words!r}"
        for item in group:
            if item not in chosen:
                item.add_marker("further_case")


@pytest.fixture(scope="session")
def internal_errors(tmp_path_factory):
    errors = InternalErrors(tmp_path_factory.mktemp("internal-errors") / "log")
    os.environ[guard.ERROR_FILE_VARIABLE] = str(errors.path)
    return errors


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, internal_errors):
    """Each test starts unconfigured, and fails if otel_diag logs an internal error here or in a program below."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    guard._logged_warnings.clear()
    forget_met_secrets()
    yield
    state.finish()
    monkeypatch.undo()
    state._outputs.clear()
    state._notes.clear()
    state.configure(None)
    assert internal_errors.take() == ""


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    shell.stop_all()


# On a busy machine, a receiver in this process can take longer over one batch than exit waits by default.
PATIENT_EXIT = {"OTEL_DIAG_EXIT_TIMEOUT": "30"}


@pytest.fixture
def http():
    with Receiver() as receiver:
        receiver.env |= PATIENT_EXIT
        yield receiver


@pytest.fixture(params=["http", "grpc"])
def receiver(request):
    with Receiver(request.param) as receiver:
        receiver.env |= PATIENT_EXIT
        yield receiver


@pytest.fixture(params=["off", "on"])
def tracing(request):
    if request.param == "on":
        request.getfixturevalue("diag_spans")
