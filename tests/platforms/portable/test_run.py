"""`run` around an unchanged script, and each way in which that ends."""

import os
import signal
import subprocess

import pytest

IS_WINDOWS = os.name == "nt"
CRASH, CODE_OF_CRASH = ("STATUS_ACCESS_VIOLATION", 0xC0000005) if IS_WINDOWS else ("SIGSEGV", 139)
FAILS_IN_A_RUN = """
    import numpy as np, onnxruntime, models
    models.save("net.onnx", ("act", "Relu"), ("fold", "Reshape", "shape"), ("out", "Tanh"), shape=np.int64([2, 3]))
    session = onnxruntime.InferenceSession("net.onnx")
    session.run(None, {"x": np.ones((4, 6), "float32")})
"""


def test_a_failure_in_onnxruntime_gets_its_node_and_reaches_a_receiver(user, http):
    done = user.traced(FAILS_IN_A_RUN, "a b", 'say "100%"', code=1, env=http.env)
    failure = user.summary()["first_failure"]
    assert (failure["node"]["name"], failure["node"]["op"]) == ("fold", "Reshape")
    assert "convert.py failed: " in done.stderr and "convert.py:4" in done.stderr
    assert http.root().failed and "Reshape" in [span.attributes.get("diag.node.op") for span in http.spans]

    suggested = done.stderr.rpartition("To search for a fix: otel-diag run --fix -- ")[2].strip()
    user.write("import sys; print(sys.argv[1:])")
    assert user.run(suggested, shell=True).stdout.strip() == str(["a b", 'say "100%"'])


def test_the_streams_and_the_exit_code_are_the_commands(user):
    command = [*user.otel_diag, "run", "--", user.python, user.write("import sys; print(input() * 2); sys.exit(7)")]
    with user.start(*command) as process:
        stdout, stderr = process.communicate("ab\n")
    assert (stdout, process.returncode) == ("abab\n", 7)
    assert "convert.py exited with code 7" in stderr and "convert.py:1" in stderr


def test_a_command_that_is_not_there(user):
    assert "cannot run no-such-tool: command not found" in user.cli("run", "--", "no-such-tool", code=127).stderr


def test_a_crash_has_its_line_and_the_program_keeps_its_own_dump(user):
    source = """
        import faulthandler
        faulthandler.enable()
        def lower():
            faulthandler._read_null() if hasattr(faulthandler, "_read_null") else faulthandler._sigsegv()
        lower()
    """
    done = user.traced(source, code=CODE_OF_CRASH)
    (work,) = user.summary()["unfinished"]
    assert work["signal"] == CRASH and work["source"] == f"{user.folder / 'convert.py'}:4"
    assert done.stderr.count("line 4 in lower") == 1 and "convert.py" in done.stderr.partition(CRASH)[0]


def test_an_abort_has_its_line(user):
    plain = user.run(user.python, user.write("import os\nos.abort()"), code=None).returncode
    user.traced("import os\nos.abort()", code=plain if plain > 0 else 128 - plain)
    (work,) = user.summary()["unfinished"]
    assert "abort" in work["cause"] and work["source"].endswith("convert.py:2")


def test_a_hang_has_its_line_and_the_whole_tree_ends(user):
    source = """
        import faulthandler, re, subprocess, sys
        orphan = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
        subprocess.Popen([sys.executable, "-S", "-c", orphan])
        faulthandler.cancel_dump_traceback_later()
        re.match("(a+)+$", "a" * 99 + "b")
    """
    user.traced(source, flags=["--timeout", "8s"], code=124)
    (work,) = user.summary()["unfinished"]
    assert work["source"].endswith("convert.py:5") and "timed out" in work["cause"]
    user.wait_until(lambda: user.has_ended(int((user.folder / "pid").read_text())))


@pytest.mark.parametrize("how", ["raises", "crashes"])
def test_the_worker_of_a_pool_that_fails_is_the_answer(user, http, how):
    source = """
        import faulthandler, multiprocessing, sys, otel_diag
        from concurrent.futures import ProcessPoolExecutor
        @otel_diag.traced
        def convert(name):
            if name == "bad":
                1 / 0 if sys.argv[1] == "raises" else faulthandler._sigsegv()
        if __name__ == "__main__":
            with otel_diag.span("all"), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                list(pool.map(convert, ["good", "bad"]))
    """
    done = user.traced(source, how, code=1, env=http.env)
    assert "convert.py:6" in done.stderr.partition("\nRun ")[0].rpartition("Error: ")[2]
    assert [span.parent for span in http.named("convert")] == [http.one("all").id] * 2


def test_an_interrupt_reaches_the_command_once_and_run_still_reports(user):
    source = """
        import signal, sys, time
        signal.signal(getattr(signal, "SIGBREAK", signal.SIGINT), signal.default_int_handler)
        try:
            print("ready", flush=True)
            while True: time.sleep(0.05)
        except KeyboardInterrupt:
            time.sleep(0.5)
            print("cleaned up")
            sys.exit(5)
    """
    # The console gives the event to every process that it has, so the test makes a console of its own.
    at_a_console = """
        import ctypes, signal, subprocess, sys
        signal.signal(signal.SIGINT, lambda *_: None)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
        run = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=sys.stderr, stdin=subprocess.DEVNULL)
        run.stdout.readline()
        ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
        sys.stdout.buffer.write(run.stdout.read())
        sys.exit(run.wait())
    """
    command = [*user.otel_diag, "run", "--", user.python, user.write(source)]
    if IS_WINDOWS:
        terminal = user.write(at_a_console, "terminal.py")
        process = user.start(user.python, terminal, *command, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        process = user.start(*command, start_new_session=True)
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
    stdout, stderr = process.communicate(timeout=60)
    assert (stdout, process.returncode) == ("cleaned up\n", 5) and "convert.py was interrupted" in stderr


def test_a_run_that_is_still_going_is_not_taken_for_dead(user):
    source = """
        import otel_diag
        with otel_diag.span("waiting"):
            print("ready", flush=True)
            input()
    """
    with user.start(*user.otel_diag, "run", "--", user.python, user.write(source)) as process:
        process.stdout.readline()
        assert "running" in user.cli("runs").stdout
        process.communicate("\n")
    assert "exit 0" in user.cli("runs").stdout


def test_doctor_says_what_this_platform_lacks(user, http):
    report = user.cli("doctor", env=http.env).stdout
    is_linux = "Linux" in report.partition("Platform")[2].partition("Settings")[0]
    assert ("not available: C and C++ frames" in report) != is_linux
    assert ("new Pythons" in report) == (not is_linux or user.variables["OTEL_DIAG_START_METHOD"] == "spawn")
