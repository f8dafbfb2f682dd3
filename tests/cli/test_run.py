import os
import pty
import signal
import subprocess
import sys

import pytest

from otel_diag._platform.processes import birth_of
from otel_diag._values.program_name import program_name
from tests.support.environments import ROOT
from tests.support.programs import OTEL_DIAG, named, wait_until

TRACED = "import otel_diag\notel_diag.traced(abs)(1)\n"
WAITING = """
import signal, sys, time, otel_diag
got = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda number, frame: got.append(number))
print("ready", sys.stdin.isatty(), flush=True)
while not got: time.sleep(0.01)
time.sleep(0.3)
print("got", got)
sys.exit(5)
"""


def test_streams_arguments_and_the_exit_code_pass_through(shell):
    source = TRACED + "import sys\nprint(sys.stdin.read(), sys.argv[1:])\nprint('err', file=sys.stderr)\nsys.exit(3)"
    done = shell.traced(source, "--timeout", "--", "a b", input="in", code=3)
    assert done.stdout == "in ['--timeout', '--', 'a b']\n" and done.stderr.startswith("err\n")
    (run,) = shell.json("runs")
    assert (run["outcome"], run["errors"], run["unsent"]) == ("exit 3", 0, 2) and "'a b'" in run["command"]
    assert run["id"] in shell.cli("runs").stdout


def test_every_python_below_a_shell_is_under_one_root_and_only_writes(shell, http):
    script = shell.write(TRACED + "import sys, threading\nprint(threading.active_count(), 'requests' in sys.modules)")
    done = shell.cli("run", "--", "sh", "-c", f"{sys.executable} {script}; {sys.executable} {script}", env=http.env)
    assert done.stdout == "1 False\n" * 2
    assert [span.parent for span in http.named("abs")] == [http.root().id] * 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
@pytest.mark.quick("SIGINT")
def test_signals_are_passed_on(number, shell):
    running = shell.start(*OTEL_DIAG, "run", "--", sys.executable, shell.write(WAITING))
    running.stdout.readline()
    running.send_signal(number)
    assert (running.communicate()[0], running.returncode) == (f"got [{number.value}]\n", 5)


def test_the_command_has_the_terminal_and_gets_control_c_once(shell):
    ours, theirs = pty.openpty()
    take_terminal = (
        "import fcntl, os, sys, termios\nfcntl.ioctl(0, termios.TIOCSCTTY)\nos.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [sys.executable, "-c", take_terminal, *OTEL_DIAG, "run", "--", sys.executable, shell.write(WAITING)]
    running = shell.start(*command, stdin=theirs, start_new_session=True)
    assert running.stdout.readline() == "ready True\n"
    os.write(ours, b"\x03")
    assert running.communicate()[0] == "got [2]\n"
    os.close(ours), os.close(theirs)


def test_the_path_is_as_without_run_and_an_existing_sitecustomize_still_runs(shell):
    shell.write("MARK = 'theirs'", "site/sitecustomize.py")
    source, env = (
        "import sys, sitecustomize\nprint(sitecustomize.MARK, sys.path)",
        {"PYTHONPATH": f"{shell.folder / 'site'}:{ROOT}"},
    )
    assert shell.traced(source, env=env).stdout == shell.python(source, env=env).stdout


def test_it_says_when_nothing_was_recorded(shell):
    assert "nothing was recorded" in shell.cli("run", "--", "true").stderr
    assert "tracing is off" in shell.cli("run", "--", "true", env={"OTEL_SDK_DISABLED": "true"}).stderr


def test_usage_errors_and_commands_that_cannot_start(shell):
    assert "command not found" in shell.cli("run", "--", "no-such-command", code=127).stderr
    assert "Permission denied" in shell.cli("run", "--", shell.write(""), code=126).stderr
    assert "give a command" in shell.cli("run", code=2).stderr
    assert "500ms" in shell.cli("run", "--timeout", "soon", "--", "true", code=2).stderr
    assert "no destination" in shell.cli("send", code=2).stderr


def test_a_timeout_ends_the_whole_command_and_says_where_each_thread_was(shell, http):
    source = """
        import signal, subprocess, threading, time, otel_diag
        def helper_waits(): time.sleep(600)
        @otel_diag.step
        def main_waits(): time.sleep(600)
        print(subprocess.Popen(["sleep", "600"]).pid, flush=True)
        threading.Thread(target=helper_waits).start()
        with otel_diag.node(9, op="Loop"): main_waits()
    """
    done = shell.traced(source, flags=["--timeout", "4s"], env=http.env, code=124)
    assert all(part in done.stderr for part in ("timed out", "Loop (node 9)", "in helper_waits", "in main_waits"))
    assert http.one("node Loop").attributes["diag.exit.signal"] == signal.SIGTERM.name
    assert birth_of(int(done.stdout)) is None
    threads = shell.json("summary")["unfinished"][0]["threads"]
    assert "helper_waits" in [function for thread in threads for _, _, function in thread["frames"]]


def test_a_process_that_outlives_run_sends_its_own_spans(shell, http):
    script = shell.write(
        TRACED
        + "import os, time\nopen('up', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\notel_diag.traced(len)('')"
    )
    command = f"{sys.executable} {script} >/dev/null 2>&1 & while [ ! -e up ]; do sleep 0.02; done"
    assert "still going" in shell.cli("run", "--", "sh", "-c", command, env=http.env, stdin=subprocess.DEVNULL).stderr
    (shell.folder / "go").touch()
    wait_until(lambda: http.named("len"))
    assert len(http.named("abs")) == len(named(shell.latest().spans, "abs")) == 1


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python tools/export.py -m resnet50 -c cfg.yaml", "export.py"),
        ("python3.12 -m pytest -c a.ini", "pytest"),
        ("python -u -X dev -Wignore -m tool x.py", "tool"),
        ("python -Bmtool", "tool"),
        ("python -c pass x.py", "python"),
        ("python - x.py", "python"),
        ("/bin/sh -c x.py", "sh"),
    ],
)
def test_the_service_is_named_after_the_script_or_module(command, name):
    assert program_name(command.split()) == name


@pytest.mark.full
def test_a_hang_lasts_until_the_process_is_ended(shell):
    shell.traced("import time, otel_diag\nwith otel_diag.node(1): time.sleep(60)", flags=["--timeout", "3"], code=124)
    run = shell.latest()
    assert named(run.spans, "node_1")[0].end > run.roots[0].start.time + 3e9


def test_the_root_counts_the_failures_of_every_process(shell):
    shell.traced("import otel_diag\nwith otel_diag.span('s') as span: span.fail('one'); span.fail('two')")
    assert shell.latest().roots[0].attributes["diag.error.count"] == 2


def test_a_bad_value_and_a_misspelt_variable_are_each_reported_once(shell):
    said = shell.traced(
        TRACED, env={"OTEL_DIAG_LOG_LEVEL": "loud", "OTEL_DIAG_CAPTUR": "none", "OTEL_DIAG": "1"}
    ).stderr
    assert [said.count(each) for each in ("'loud'", "mean OTEL_DIAG_CAPTURE?", "mean OTEL_DIAG_ENABLED?")] == [1, 1, 1]


@pytest.mark.parametrize("words", [["run", "--", ""], ["run", "--timout", "3", "true"]])
@pytest.mark.quick("words0")
def test_a_mistake_gets_the_usage_of_its_own_command(words, shell):
    assert shell.cli(*words, code=2).stderr.startswith(f"usage: otel-diag {words[0]} ")
    assert shell.json("runs") == []


@pytest.mark.parametrize("closed", [">&-", "2>&-"])
@pytest.mark.quick(">&-")
def test_commands_work_with_a_closed_stream(closed, shell, http):
    shell.traced(TRACED)
    for command in ("runs", "summary", "show", "send"):
        assert (
            "Traceback" not in shell.run("sh", "-c", f'"$@" {closed}', "sh", *OTEL_DIAG, command, env=http.env).stderr
        )
    assert len(http.spans) == 2


def test_the_exit_code_stands_when_the_command_writes_a_newer_format(shell):
    done = shell.traced(
        "import otel_diag._journal.framing as framing\nframing.VERSION += 1\n" + TRACED + "exit(5)", code=5
    )
    assert "upgrade otel-diag" in done.stderr and "Traceback" not in done.stderr


def test_a_python_below_run_imports_nothing_that_only_sending_needs(shell):
    # The environment's .pth files may import modules of their own, which are not ours to answer for.
    at_start = shell.python("import sys; print(*sys.modules)").stdout.split()
    source = """
        import sys, otel_diag
        with otel_diag.span("work"): pass
        print(*sys.modules)
    """
    added = set(shell.traced(source).stdout.split()) - set(at_start)
    assert added & {"otel_diag", "otel_diag._shipping", "hashlib", "shutil", "opentelemetry"} == {"otel_diag"}
