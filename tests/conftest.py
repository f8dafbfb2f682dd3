import os
import resource

import pytest
from hypothesis import HealthCheck, settings

from otel_diag import _guard
from otel_diag._record.runtime import runtime

from .support.programs import Shell
from .support.receiver import Receiver

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for name in list(os.environ):
    if name.startswith(("OTEL_", "_OTEL_", "TRACE")) or name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "NO_COLOR"):
        del os.environ[name]
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # For the receivers here; it is not passed on.
import grpc  # noqa: E402, F401

del os.environ["GRPC_ENABLE_FORK_SUPPORT"]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, caplog):
    """Each test starts unconfigured, and none may hide an internal fault."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    _guard._said.clear()
    yield
    faults = [record for record in caplog.get_records("call") if "the program goes on" in record.getMessage()]
    runtime.finish()
    monkeypatch.undo()
    runtime.given = None
    runtime.outlets.clear()
    runtime.notes.clear()
    runtime.load(again=True)
    assert not faults


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    shell.stop_all()


@pytest.fixture
def http():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(params=["http", "grpc"])
def receiver(request):
    with Receiver(request.param) as receiver:
        yield receiver


@pytest.fixture(params=["off", "on"])
def tracing(request):
    if request.param == "on":
        request.getfixturevalue("diag_spans")
