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


def test_a_file_that_the_program_gives_to_faulthandler_stays_the_programs(user):
    source = """
        import faulthandler, os, subprocess, sys
        with open("own.log", "w") as log:
            faulthandler.enable(log)
            faulthandler.disable()
        os.remove("own.log")
        with open("child.log", "w") as log:
            subprocess.run([sys.executable, "-X", "faulthandler", "-c", "import faulthandler; faulthandler._read_null()"], stderr=log)
        print(open("child.log").read())
        os.remove("child.log")
    """
    assert "access violation" in user.traced(source).stdout
    assert [each["signal"] for each in user.summary()["unfinished"]] == ["STATUS_ACCESS_VIOLATION"]


def test_no_helper_keeps_a_file_of_weights_open_or_leaves_a_copy_after_a_timeout(user, tmp_path):
    source = """
        import os, time, numpy as np, onnx, models
        from onnxruntime.quantization import quantize_dynamic
        models.save("net.onnx", ("project", "MatMul", "weight"), weight=np.eye(6, 600, dtype="float32"))
        onnx.save(onnx.load("net.onnx"), "big.onnx", save_as_external_data=True, location="big.data")
        quantize_dynamic("big.onnx", "small.onnx", reduce_range=True)
        os.remove("big.data")
        print("removed", flush=True)
        time.sleep(600)
    """
    (temporary := tmp_path / "tmp").mkdir()
    command = [*user.otel_diag, "run", "--verify", "--", user.python, user.write(source)]
    own = {"__PYVENV_LAUNCHER__": sys.executable, "TEMP": str(temporary), "TMP": str(temporary)}
    with user.start(sys._base_executable, *command[1:], env=own) as run:
        assert run.stdout.readline() == "removed\n" and list(temporary.glob("otel-diag-trials-*"))
        run.kill()  # This ends the job, as a timeout does.
    user.wait_until(lambda: not list(temporary.glob("otel-diag-trials-*")))
