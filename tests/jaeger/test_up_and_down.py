import json
import os
import re
import socket
import sys
from pathlib import Path

import pytest

from otel_diag._jaeger import api
from otel_diag._platform.processes import birth_of
from tests.support.environments import ROOT
from tests.support.programs import EXAMPLE, wait_until
from tests.support.servers import FREE_PORTS, jaeger_binary, trace_of

# No Docker engine runs in CI. This takes the client's place and starts the real Jaeger as `docker run` is told to.
DOCKER = """#!{python}
import os, sys
print(*sys.argv[1:], file=open("docker.log", "a"), flush=True)
if sys.argv[1] == "info":
    print(os.environ["ENGINE"])
if sys.argv[1] == "image":
    sys.exit("No such image")
if sys.argv[1] == "run":
    passed = {{word[6:]: os.environ[word[6:]].replace("0.0.0.0", "127.0.0.1") for word in sys.argv if word.startswith("--env=")}}
    os.execve("{jaeger}", ["jaeger", *sys.argv[-2:]], passed)
"""


def state(shell):
    return json.loads((shell.journal / "jaeger" / "state.json").read_text())


def executable(shell, name, source):
    path = Path(shell.write(source, name))
    path.chmod(0o755)
    return path


def test_a_busy_port_is_named(shell):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"port {port} is in use" in shell.cli("up", *FREE_PORTS, f"--http-port={port}", code=1).stderr


def test_a_failed_start_shows_the_cause_from_the_log(shell):
    broken = executable(shell, "jaeger", "#!/bin/sh\necho starting\necho 'Error: storage is locked' >&2\nexit 1")
    assert "storage is locked" in shell.cli("up", *FREE_PORTS, "--binary", broken, code=1).stderr
    assert "not an executable" in shell.cli("up", *FREE_PORTS, "--binary", "absent", code=1).stderr


def test_down_leaves_alone_a_process_that_has_taken_over_the_id(shell):
    bystander = shell.start("sleep", "60")
    server = {"name": "Jaeger", "pid": bystander.pid, "birth": "long ago", "log": ""}
    shell.write(
        json.dumps({"ui": "", "endpoint": "", "grpc_endpoint": "", "servers": [server]}),
        "state/otel-diag/jaeger/state.json",
    )
    assert "nothing that `up` started" in shell.cli("down").stderr
    assert bystander.poll() is None


def test_print_config(shell):
    assert (ROOT / "collector" / "jaeger.yaml").read_text() in shell.cli("up", "--print-config").stdout
    shell.cli("up", "--print-config", "out")
    assert (shell.folder / "out" / "collector.yaml").read_text() == (ROOT / "collector" / "collector.yaml").read_text()
    assert (shell.folder / "out" / "jaeger-ui.json").exists()
    assert "overwritten" in shell.cli("up", "--print-config", "out", code=1).stderr


@pytest.mark.full
def test_it_listens_on_loopback_only_and_a_second_up_changes_nothing(shell, up):
    first, before = up("--collector"), state(shell)
    assert (up("--collector"), state(shell)) == (first, before)
    sockets = {
        str(each.readlink())[8:-1]
        for server in before["servers"]
        for each in Path(f"/proc/{server['pid']}/fd").iterdir()
        if each.exists()
    }
    rows = [
        line.split()
        for table in ("tcp", "tcp6")
        if (path := Path("/proc/net", table)).exists()
        for line in path.read_text().splitlines()
    ]
    assert [row[1][:-5] for row in rows if row[3] == "0A" and row[9] in sockets] == ["0100007F"] * 8
    shell.cli("down")
    assert [birth_of(server["pid"]) for server in before["servers"]] == [None, None]


@pytest.mark.full
def test_deleting_the_data_is_asked_for_and_open_then_sends_the_trace_again(shell, up):
    up()
    shell.cli("run", "--", *EXAMPLE, "light:bvlc_alexnet", code=1)
    shell.cli("down", "--delete-data")
    ui, trace = up()[0], shell.latest().spans[0].start.trace
    assert trace_of(ui, trace) == []
    shell.cli("open")
    assert len(trace_of(ui, trace)) == 88
    assert "other ports" in shell.cli("up", "--ui-port", "1").stderr


@pytest.mark.full
def test_a_run_that_open_has_sent_counts_as_delivered(shell, up):
    shell.cli("run", "--", *EXAMPLE, "light:bvlc_alexnet", code=1)
    ui, _ = up()
    assert (shell.json("runs")[0]["unsent"], shell.json("summary")["link"]) == (88, None)
    shell.cli("open")
    assert shell.json("runs")[0]["unsent"] == 0 and shell.json("summary")["link"].startswith(ui)
    assert "nothing to send" in shell.cli("send").stderr


@pytest.mark.full
def test_the_doctor_reads_its_span_back_and_knows_the_uis_port(shell, up, http):
    ui, _ = up()
    assert f"{ui} shows it" in shell.cli("doctor").stdout
    assert "is Jaeger's UI" in shell.cli("doctor", "--endpoint", ui, code=1).stdout
    assert "never reached" in shell.cli("doctor", "--jaeger-url", ui, env=http.env, code=1).stdout
    grpc, plain = state(shell)["grpc_endpoint"], state(shell)["endpoint"]
    assert "speaks gRPC" in shell.cli("doctor", "--endpoint", grpc, code=1).stdout
    assert "speaks HTTP" in shell.cli("doctor", "--endpoint", plain, "--protocol", "grpc", code=1).stdout


@pytest.mark.full
@pytest.mark.parametrize(("engine", "user"), [("seccomp", f"{os.getuid()}:{os.getgid()}"), ("rootless", "0:0")])
def test_docker_is_used_where_no_release_can_be_had(engine, user, shell, up):
    docker = executable(shell, "bin/docker", DOCKER.format(python=sys.executable, jaeger=jaeger_binary()))
    env = {"PATH": docker.parent, "XDG_CACHE_HOME": shell.folder, "ENGINE": engine, "JAEGER_KEEP": "2160h"}
    ui = shell.cli("up", *FREE_PORTS, env=env).stdout.split()[2]
    shell.cli("run", "--", "true")
    assert wait_until(lambda: trace_of(ui, shell.latest().spans[0].start.trace))
    log = (shell.folder / "docker.log").read_text()
    assert re.findall(r"--publish=([\d.]+):", log) == ["127.0.0.1"] * 3
    assert re.search(r"^pull .*^run ", log, re.M | re.S)
    assert {f"--user={user}", "--env=JAEGER_KEEP"} <= set(log.split())
    assert re.search(r"--volume=\S+:z ", log)


@pytest.mark.full
@pytest.mark.parametrize(("env", "reach"), [({}, b'"30d"'), ({"JAEGER_KEEP": "2160h"}, b'"90d"')])
def test_the_search_reaches_back_as_far_as_traces_are_kept(env, reach, up):
    ui, _ = up(env=env)
    assert reach in api.get(ui)
