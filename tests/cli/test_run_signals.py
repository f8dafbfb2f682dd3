"""`run` starts its command wherever that could start, and signals act as they would without `run`."""

import os
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.programs import OTEL_DIAG, missing

# Python handles a signal that arrives just before a sleep only after that sleep, so each one is short.
WAITS = "import time\nprint('ready', flush=True)\nfor _ in range(600): time.sleep(0.1)"


def test_ctrl_c_stops_a_shells_loop(shell):
    command = shlex.join([*OTEL_DIAG, "run", "--", sys.executable, shell.write(WAITS)])
    loop = shell.start("bash", "-c", f"for model in a b; do {command}; echo next; done", start_new_session=True)
    assert loop.stdout.readline() == "ready\n"
    os.killpg(loop.pid, signal.SIGINT)
    output, errors = loop.communicate(timeout=30)
    assert (output, loop.returncode) == ("", -signal.SIGINT) and "otel-diag summary" in errors


def test_a_command_that_handles_ctrl_c_keeps_its_exit_code(shell):
    source = "import signal, sys\nsignal.signal(2, lambda *_: sys.exit(5))\n" + WAITS
    run = shell.start(*OTEL_DIAG, "run", sys.executable, shell.write(source), start_new_session=True)
    run.stdout.readline()
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait(30) == 5


def test_a_sigint_that_only_the_command_got_is_exit_130(shell):
    shell.cli("run", "--", "sh", "-c", "kill -INT $$", code=130)


def test_ctrl_c_during_delivery_stops_a_shells_loop_too(shell, http):
    http.hang()
    env = http.env | {"OTEL_DIAG_EXIT_TIMEOUT": "60"}
    run = shell.start(*OTEL_DIAG, "run", "true", env=env)
    while not http.requests:
        assert run.poll() is None
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == -signal.SIGINT


@pytest.mark.parametrize("name", ["SIGTERM", pytest.param("SIGRTMIN", marks=pytest.mark.full)])
@pytest.mark.parametrize("target", ["the group", "run alone", "the group that the command has left"])
@pytest.mark.quick("the group-SIGTERM")
def test_a_signal_reaches_the_command_once(name, target, shell):
    source = f"""
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.{name}])
        if {"left" in target}: os.setsid()
        for _ in range(3):
            print("ready", flush=True)
            signal.sigtimedwait([signal.{name}], 30).si_signo
            assert signal.sigtimedwait([signal.{name}], 0.1) is None
    """
    run = shell.start(*OTEL_DIAG, "run", sys.executable, "-S", shell.write(source), start_new_session=True)
    while run.stdout.readline():
        (os.kill if target == "run alone" else os.killpg)(run.pid, signal.Signals[name])
    assert run.wait(30) == 0, run.stderr.read()


@pytest.mark.parametrize("command", ["./script", "script"])
@pytest.mark.quick("./script")
def test_a_script_without_a_first_line_runs_in_the_shell(command, shell):
    os.chmod(shell.write('echo "$1"; exit 3', "script"), 0o755)
    done = shell.cli("run", command, "two words", code=3, env={"PATH": f"{shell.folder}:{os.environ['PATH']}"})
    assert done.stdout == "two words\n"


def test_without_a_home_the_command_runs_and_no_folder_is_made(shell, http):
    # A user who is in no password file and has no HOME, as in many containers.
    launcher = """
        import os, pwd, sys
        pwd.getpwuid = lambda uid: {}[uid]
        del os.environ["HOME"], os.environ["XDG_STATE_HOME"]
        from otel_diag._cli import main
        sys.exit(main(["run", "sh", "-c", "echo ran; exit 3"]))
    """
    done = shell.python(launcher, env=http.env, code=3)
    assert done.stdout == "ran\n" and "no home folder; set OTEL_DIAG_DIR" in done.stderr
    assert (os.listdir(shell.folder), len(http.spans)) == (["program.py"], 1)


@pytest.mark.full
def test_without_a_writable_temporary_folder_the_command_is_still_traced(shell):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        missing("making folders read-only needs unshare")
    if any(path.startswith(("/tmp/", "/var/tmp/", "/mnt/")) for path in (sys.executable, __file__)):
        pytest.skip("the mounts would hide this checkout")
    mounts = "for place in /tmp /var/tmp /dev/shm; do mount -t tmpfs -o ro none $place; done; mount -t tmpfs none /mnt"
    command = shlex.join([*OTEL_DIAG, "run", "--dir=/mnt", "--", sys.executable, "-c", "print('ran'); 1 / 0"])
    done = shell.run(*private, "sh", "-c", f"{mounts}; cd /tmp; HOME=/tmp {command}", code=1)
    assert done.stdout == "ran\n" and "no writable temporary folder" in done.stderr
    assert "failed: ZeroDivisionError" in done.stderr


def test_a_run_inside_a_run_inherits_its_settings(shell, http):
    inner = [*OTEL_DIAG, "run", "--", sys.executable, shell.write("import otel_diag\notel_diag.traced(len)('private')")]
    shell.cli("run", "--capture=none", f"--endpoint={http.url}", "--", *inner)
    assert not [key for key in http.one("len").attributes if key.startswith(("diag.arg", "diag.return"))]
    assert (len(shell.json("runs")), len({span.trace for span in http.spans})) == (2, 1)
