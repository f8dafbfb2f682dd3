"""Programs that do unusual things must behave as they do untraced, and still deliver."""

import asyncio
import contextlib
import dataclasses
import os
import signal
import socket
import sys
import threading

import pytest

import otel_diag
from otel_diag._conversion.spans import attempt, tool_span
from tests.support.programs import ON, OTEL_DIAG, named

PRELUDE = "import os, signal, subprocess, sys, threading, time, otel_diag\nwork = otel_diag.traced(name='work')(lambda *args: None)\n"
PROGRAMS = {
    "joins every thread": """
import logging
logging.getLogger().setLevel(0)
work(), otel_diag.flush(), time.sleep(0.05)
for thread in threading.enumerate():
    if thread is not threading.main_thread(): thread.join()
print(threading.active_count())
""",
    "waits for a signal": """
work()
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
os.kill(os.getpid(), signal.SIGTERM), time.sleep(0.1)
print(signal.sigwait({signal.SIGTERM}))
""",
    "raises from a signal handler": """
def expire(*_):
    fired.append(True)
    raise TimeoutError
signal.signal(signal.SIGALRM, expire)
work()
for _ in range(30):
    try:
        fired = []
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        while not fired: work([1, {"a": (2,)}])
    except TimeoutError: print("timed out")
    else: sys.exit("lost")
""",
    "sets a variable behind os.environ": """
work(), os.putenv("FOO", "bar"), subprocess.run("echo $FOO", shell=True)
""",
    "recurses without end": """
@otel_diag.traced
def fall(): fall()
try: work(), fall()
except RecursionError as error: print(error.__context__)
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.quick("joins every thread")
def test_it_behaves_as_untraced(name, shell, http):
    plain, traced = (shell.python(PRELUDE + PROGRAMS[name], env=env, timeout=100) for env in ({}, http.env))
    assert (traced.stdout, traced.stderr) == (plain.stdout, plain.stderr) and http.named("work")


def test_each_span_of_an_endless_recursion_arrives_failed_and_finished(shell, http):
    shell.python(PRELUDE + PROGRAMS["recurses without end"], env=http.env)
    spans = http.named("fall")
    # Each level takes two of Python's 1,000 frames, the function's and its wrapper's.
    assert 400 < len(spans) <= 500
    assert {(span.failed, "diag.unfinished" in span.attributes) for span in spans} == {(True, False)}


def test_our_sockets_sigpipe_kills_nobody(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=lambda: [server.accept()[0].close() for _ in range(2)], daemon=True).start()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{server.getsockname()[1]}",
            "OTEL_DIAG_EXIT_TIMEOUT": "1",
        }
        source = PRELUDE + "signal.signal(signal.SIGPIPE, signal.SIG_DFL)\nfor _ in range(99): work('x' * 4000)"
        assert "99 spans did not reach" in shell.python(source, env=env).stderr


def test_a_redirected_stdout_gets_no_spans(shell):
    source = (
        PRELUDE
        + "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as out: work(), otel_diag.flush()\nassert not out.getvalue()"
    )
    assert '"work"' in shell.python(source, env={"OTEL_TRACES_EXPORTER": "console"}).stdout


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.quick("False")
def test_a_child_with_an_environment_of_its_own_keeps_the_settings_and_gets_no_credentials(supervised, shell, http):
    source = (
        PRELUDE
        + """
if sys.argv[1:]:
    work("private"), print(os.environ)
else:
    with otel_diag.span("parent"):
        subprocess.run([sys.executable, __file__, "child"], env={"PYTHONPATH": os.environ["PYTHONPATH"]}, cwd="/")
"""
    )
    secrets = {
        "OTEL_EXPORTER_OTLP_HEADERS": "key=hunter2",
        "OTEL_EXPORTER_OTLP_ENDPOINT": http.url.replace("//", "//u:hunter2@"),
    }
    done = (shell.traced if supervised else shell.python)(
        source, env=secrets | {"OTEL_DIAG_CAPTURE": "none", "OTEL_DIAG_DIR": "here"}
    )
    assert "hunter2" not in done.stdout and "diag.arg.args" not in http.one("work").attributes
    assert http.one("work").parent == http.one("parent").id


@pytest.mark.parametrize("left", ["", "sent-"], ids=["wholly", "but for a cursor"])
@pytest.mark.quick("wholly")
def test_children_of_a_process_whose_folder_is_deleted_deliver_once(left, shell, http):
    source = (
        PRELUDE
        + """
import pathlib, shutil
if sys.argv[1:]: sys.exit(work() or time.sleep(0.3))
with otel_diag.span("root"):
    if os.environ["LEFT"]:  # As when the shipper saves its cursor during the deletion.
        otel_diag.flush()
        for path in list(pathlib.Path(os.environ["OTEL_DIAG_DIR"]).rglob("*")):
            if path.is_file() and not path.name.startswith(os.environ["LEFT"]): path.unlink(missing_ok=True)
    else: shutil.rmtree(os.environ["OTEL_DIAG_DIR"], ignore_errors=True)
    for _ in range(3): subprocess.run([sys.executable, __file__, "child"])
"""
    )
    shell.python(source, env=http.env | {"OTEL_DIAG_DIR": shell.folder / "journal", "LEFT": left})
    assert sorted(span.name for span in http.spans) == ["root", "work", "work", "work"]


def test_terminated_workers_deliver_even_without_a_journal(shell, http):
    source = "import multiprocessing, otel_diag\n@otel_diag.traced\ndef work(n): pass\nwith otel_diag.span('root'), multiprocessing.get_context('fork').Pool(2) as pool: pool.map(work, range(20))"
    shell.python(source, env=http.env | {"OTEL_DIAG_DIR": os.devnull})
    assert len(http.named("work")) == 20


def test_what_is_still_going_at_exit(shell, http):
    source = (
        "import multiprocessing.pool\n"
        + PRELUDE
        + """
def daemon(started):
    with otel_diag.span("daemon"): started.set(), time.sleep(60)
def starts_a_thread():
    work(), threading.Thread(target=otel_diag.traced(time.sleep), args=(0.2,)).start()
@otel_diag.traced
def generator():
    with otel_diag.span("held"): yield
next(suspended := generator())
context = multiprocessing.get_context("fork")
context.Process(target=daemon, args=(started := context.Event(),), daemon=True).start(), started.wait()
context.Process(target=starts_a_thread).start()
"""
    )
    assert shell.python(source, env=http.env).stderr == ""
    assert sorted((span.name, span.failed) for span in http.spans) == [
        ("daemon", True),
        ("generator", False),
        ("held", False),
        ("sleep", False),
        ("work", False),
    ]


def test_a_signal_to_the_whole_group_reaches_the_command_once(shell):
    from tests.cli.test_run import WAITING

    running = shell.start(*OTEL_DIAG, "run", "--", sys.executable, shell.write(WAITING), start_new_session=True)
    running.stdout.readline()
    os.killpg(running.pid, signal.SIGINT)
    assert running.communicate()[0] == "got [2]\n"


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
@pytest.mark.quick("2>/dev/full")
def test_a_broken_stderr_leaves_the_commands_exit_code(redirection, shell):
    assert shell.run("sh", "-c", f"{' '.join(OTEL_DIAG)} run -- true {redirection}").stdout == ""


def test_an_iterator_given_as_inputs_is_not_consumed(shell):
    source = (
        PRELUDE
        + "class Sized(map):\n    def __len__(self): return 1\nwith otel_diag.node(1, inputs=(names := Sized(str, 'x'))): print(list(names))"
    )
    assert shell.python(source, env=ON).stdout == "['x']\n" and named(shell.latest().spans, "node_1")


def test_a_str_that_keeps_its_callers_frame_is_not_taken_for_a_signal_handler(diag_spans):
    class Nosy:
        def __str__(self):
            depth, caller = 1, sys._getframe(1)
            raise ValueError(depth, caller)

    with otel_diag.span("root") as span:
        span.log("info", Nosy())
    assert diag_spans[0].events[0].attributes["diag.log.message"] == "<unprintable Nosy>"


def test_an_exception_that_refuses_assignment_passes_our_blocks_unchanged(diag_spans):
    @dataclasses.dataclass(frozen=True)
    class Frozen(Exception):
        op: str

    with pytest.raises(Frozen), otel_diag.span("root"), otel_diag.origins(), attempt():
        with tool_span("pass") as span, span.explaining(lambda error: None):
            raise Frozen("Conv")


@pytest.mark.parametrize("order", ["traced above", "traced below"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_managers_span_covers_its_block_and_its_tear_down(order, is_async, diag_spans):
    def phase(name):
        yield name
        raise KeyError("tear-down")

    async def async_phase(name):
        yield name
        raise KeyError("tear-down")

    function = async_phase if is_async else phase
    manager = contextlib.asynccontextmanager if is_async else contextlib.contextmanager
    decorated = otel_diag.traced(manager(function)) if order == "traced above" else manager(otel_diag.traced(function))

    async def use():
        async with contextlib.AsyncExitStack() as stack:
            block = decorated("lower")
            assert (await stack.enter_async_context(block) if is_async else stack.enter_context(block)) == "lower"
            otel_diag.traced(abs)(1)

    with pytest.raises(KeyError):
        asyncio.run(use())
    inside, covering = diag_spans
    assert covering.start_time <= inside.start_time <= inside.end_time <= covering.end_time
    assert (covering.attributes["error.type"], covering.attributes["diag.arg.name"]) == ("KeyError", "lower")
    assert decorated.__name__ == function.__name__


def test_a_span_of_the_kind_node_goes_by_its_name(shell):
    source = "import otel_diag\nwith otel_diag.span('conv1', kind='node'): raise KeyError"
    errors = shell.traced(source, code=1).stderr
    assert "node conv1" in errors and "node None" not in errors + shell.cli("show").stdout


def test_a_thread_that_is_building_a_tuple_when_the_script_ends_is_not_disturbed(shell):
    source = """
        import sys, threading, time
        sys.setswitchinterval(1e-6)
        def build():
            while threading.main_thread().is_alive():
                tuple(time.sleep(0) for _ in range(3))
        for _ in range(4): threading.Thread(target=build).start()
        time.sleep(0.05)
        sys.exit(3)
    """
    for _ in range(2):
        assert "SystemError" not in shell.traced(source, code=3).stderr
