"""What only Windows has: job objects, handled exceptions, batch files and the rules of cmd.exe."""

import os
import sys
from pathlib import Path

import pytest

from otel_diag._platform import system

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs Windows")


def test_any_word_survives_the_shell(user):
    words = [
        "plain",
        "",
        "a b",
        "C:\\my files\\",
        'a"b',
        'a\\"b',
        "%PATH%",
        "50%",
        "a&b|c>d",
        "^",
        "(x)",
        "k=v,w;",
        "\\%",
    ]
    script = user.write("import sys; print(ascii(sys.argv[1:]))")
    assert user.run(system.join([user.python, script, *words]), shell=True).stdout.strip() == ascii(words)


def test_python_is_the_one_on_the_path_and_a_batch_file_gets_its_arguments(user):
    user.write("import sys; print(sys.executable, sys.argv[1:])")
    user.write("@python convert.py %*", "go.bat")
    path = {"PATH": os.pathsep.join([str(Path(user.python).parent), os.environ["PATH"]])}
    assert user.cli("run", "--", "python", "convert.py", env=path).stdout.strip() == f"{user.python} []"
    assert user.cli("run", "--", "go", "a&b c", env=path).stdout.strip() == f"{user.python} ['a&b c']"


def test_an_exception_that_native_code_handles_is_no_crash(user):
    source = """
        import ctypes, otel_diag
        with otel_diag.span("probe"):
            try:
                ctypes.string_at(8, 8)
            except OSError as error:
                print(error)
    """
    assert "access violation" in user.traced(source).stdout
    assert (user.summary()["unfinished"], user.summary()["failures"]) == ([], [])


def test_the_command_dies_with_run_but_a_server_outlives_a_command_that_has_ended(user):
    server = user.write("import os, time; print(os.getpid(), flush=True); time.sleep(600)", "server.py")
    # The `python.exe` of a virtual environment would be one more process between us and `run`.
    own = {"__PYVENV_LAUNCHER__": sys.executable}
    with user.start(sys._base_executable, *user.otel_diag[1:], "run", "--", user.python, server, env=own) as run:
        pid = int(run.stdout.readline())
        run.kill()
        user.wait_until(lambda: user.has_ended(pid))

    source = """
        import subprocess, sys
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        print(int(subprocess.Popen([sys._base_executable, "-S", "server.py"], **streams).stdout.readline()))
    """
    pid = int(
        user.run(
            sys._base_executable, *user.otel_diag[1:], "run", "--", sys._base_executable, user.write(source), env=own
        ).stdout
    )
    assert not user.has_ended(pid)
    os.kill(pid, 15)
