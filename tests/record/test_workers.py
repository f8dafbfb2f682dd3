import sys

import pytest

from tests.support.programs import ON, wait_until
from tests.support.receiver import Answer

METHODS = ["fork", "spawn", "forkserver"]
PRELUDE = """
import asyncio, multiprocessing, os, subprocess, sys, threading, time, otel_diag
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from otel_diag import span
@otel_diag.traced
def work(n): return n
"""


def parents(receiver, name="work"):
    names = {span.id: span.name for span in receiver.spans}
    assert len(names) == len(receiver.spans), "a span came twice"
    return sorted((span.attributes.get("diag.arg.n"), names.get(span.parent)) for span in receiver.named(name))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.quick("http-fork")
def test_a_pool_that_is_terminated_loses_nothing(method, shell, receiver):
    source = f"""{PRELUDE}
if __name__ == "__main__":
    with span("root"), multiprocessing.get_context("{method}").Pool(2) as pool:
        print(sum(pool.map(work, range(20))))
"""
    done = shell.python(source, env=receiver.env)
    assert (done.stdout, done.stderr) == ("190\n", "")
    assert parents(receiver) == [(n, "root") for n in range(20)]
    assert len({span.trace for span in receiver.spans}) == len(receiver.named("root")) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.quick("fork")
def test_workers_take_the_parent_at_submission_and_the_configured_settings(method, shell, http):
    source = f"""{PRELUDE}
if __name__ == "__main__":
    context = multiprocessing.get_context("{method}")
    early = context.Pool(1)
    otel_diag.configure(endpoint="{http.url}", service_name="given")
    with ProcessPoolExecutor(1, context) as pool:
        with span("a"): pool.submit(work, 0).result()
        with otel_diag.node(5): list(pool.map(work, [1]))
        pool.submit(work, 2).result()
    with span("c"):
        early.apply(work, (3,))
        process = context.Process(target=work, args=(4,))
        process.start(), process.join()
    early.terminate()
"""
    assert shell.python(source).stderr == ""
    assert parents(http) == [(0, "a"), (1, "node_5"), (2, None), (3, "c"), (4, "c")]
    assert {span.resource["service.name"] for span in http.spans} == {"given"}
    assert [
        span.attributes["diag.arg.n"] for span in http.named("work") if span.attributes.get("diag.node.id") == 5
    ] == [1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.quick("fork")
def test_workers_of_a_parent_that_traces_nothing_share_one_run(method, shell, http):
    source = f"""{PRELUDE}
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        pool.map(work, range(8), 1)
"""
    shell.python(source, env=http.env)
    assert len({span.id for span in http.spans}) == 8
    assert len(shell.json("runs")) == 1


def test_threads_tasks_and_subprocesses(shell, http):
    source = f"""{PRELUDE}
async def later(n): await asyncio.to_thread(work, n)
if len(sys.argv) > 1:
    work(int(sys.argv[1]))
    sys.exit()
otel_diag.configure(endpoint="{http.url}")
before = dict(os.environ)
with ThreadPoolExecutor(1) as pool:
    with span("a"): pool.submit(work, 0).result()
    with span("b"): pool.submit(work, n=1).result()
    pool.submit(work, 2).result()
with span("c"):
    thread = threading.Thread(target=work, args=(3,))
    thread.start(), thread.join()
    asyncio.run(later(4))
    subprocess.run([sys.executable, __file__, "5"])
    subprocess.run(f"{{sys.executable}} {{__file__}} 6", shell=True, env={{**os.environ, "A": "b"}})
assert os.environ == before and "run" not in vars(thread)
"""
    shell.python(source)
    assert parents(http) == [(0, "a"), (1, "b"), (2, None), (3, "c"), (4, "c"), (5, "c"), (6, "c")]
    assert len(shell.json("runs")) == 1


def test_propagation_can_be_turned_off(shell, http):
    source = PRELUDE + "with span('a'), ThreadPoolExecutor() as pool: pool.submit(work, 0)"
    shell.python(source, env=http.env | {"OTEL_DIAG_PROPAGATE": "false"})
    assert parents(http) == [(0, None)]


@pytest.mark.quick("http")
def test_a_forked_child_writes_its_own_file_and_ends_none_of_its_parents_spans(shell, receiver):
    source = f"""{PRELUDE}
with span("root"):
    work(0), otel_diag.flush()
    if child := os.fork():
        os.waitpid(child, 0)
    work(2 if child else 1)
"""
    # gRPC has threads of its own, of which Python 3.12 and later warn at a fork.
    quiet = {"PYTHONWARNINGS": "ignore::DeprecationWarning"} if receiver.protocol == "grpc" else {}
    assert shell.python(source, env=receiver.env | quiet).stderr == ""
    assert parents(receiver) == [(0, "root"), (1, "root"), (2, "root")]
    run = shell.latest()
    assert (len({span.process.pid for span in run.spans}), run.warnings) == (2, [])


def test_a_daemon_that_outlives_its_parent_and_closes_every_descriptor_still_delivers(shell, http):
    source = f"""{PRELUDE}
work(0)
parent = os.getpid()
if os.fork() == 0:
    work(1)
    os.closerange(0, 256)
    files = [open(f"mine{{n}}", "w") for n in range(12)]
    while os.getppid() == parent: time.sleep(0.01)
    for n in range(2, 3000): work(n)
    for file in files: file.write("intact"), file.close()
"""
    shell.python(source, env=http.env)
    wait_until(
        lambda: len({span.attributes["diag.arg.n"] for span in http.spans if "diag.return" in span.attributes}) == 3000
    )
    assert wait_until(lambda: [path.read_text() for path in shell.folder.glob("mine*")] == ["intact"] * 12)


def test_a_new_process_that_closes_every_descriptor_keeps_the_files_that_it_then_opens(shell, http):
    source = f"""{PRELUDE}
work(0)
for attempt in range(90):
    if os.fork() == 0:
        work(1)
        for _ in range(attempt % 15): time.sleep(0)
        os.closerange(3, 256)
        files = [os.open("program.py", os.O_RDONLY) for _ in range(12)]
        time.sleep(0.005)
        assert all(os.path.samestat(os.fstat(file), os.stat("program.py")) for file in files)
        os.execv("/bin/true", ["true"])
    assert os.wait()[1] == 0
"""
    assert "Error" not in shell.python(source, env=http.env).stderr


def test_many_threads_and_a_signal_handler_lose_nothing_across_segments(shell):
    source = f"""{PRELUDE}
import signal
sys.setswitchinterval(1e-5)
handled = []
signal.signal(signal.SIGALRM, lambda *_: handled.append(work(-1)))
def many():
    for n in range(8000): work(n)
with span("root"):
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    threads = [threading.Thread(target=many) for _ in range(3)]
    for thread in threads: thread.start()
    many()
    for thread in threads: thread.join()
    signal.setitimer(signal.ITIMER_REAL, 0)
    time.sleep(0.01)
print(len(handled))
"""
    done = shell.python(source, env=ON)
    run = shell.latest()
    arguments = [span.attributes.get("diag.arg.n") for span in run.spans[1:]]
    assert (sum(n >= 0 for n in arguments), run.warnings, done.stderr) == (32_000, [], "")
    assert not any(span.unfinished for span in run.spans)


def test_a_failure_in_a_worker_counts_once(shell):
    source = f"""{PRELUDE}
@otel_diag.traced
def fail(): raise KeyError("k")
if __name__ == "__main__":
    with span("root"), ProcessPoolExecutor(1) as pool: pool.submit(fail).result()
"""
    shell.run(sys.executable, shell.write(source), env=ON, code=1)
    assert [(each["span"], each["count"], each["ended_run"]) for each in shell.json("summary")["failures"]] == [
        ("fail", 1, True)
    ]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="older releases do not warn of threads at a fork")
def test_a_fork_warns_of_our_thread_only_during_a_request(shell, http):
    http.answer = lambda spans: http.closing.wait(60) and Answer() if len(http.requests) == 2 else Answer()
    source = f"""{PRELUDE}
import warnings
def fork_warns():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if os.fork() == 0: os._exit(0)
    return bool(caught)
work(0), otel_diag.flush(30), __import__("time").sleep(0.1)
print(fork_warns())
work(1), otel_diag.flush(1)
print(fork_warns())
os._exit(0)
"""
    assert shell.python(source, env=http.env).stdout == "False\nTrue\n"


def test_a_child_gets_our_variables_and_those_that_its_preexec_function_sets(shell):
    source = """
        import os, subprocess, otel_diag
        with otel_diag.span("root"):
            subprocess.run(["sh", "-c", "echo $FRUIT ${#TRACEPARENT}"], preexec_fn=lambda: os.putenv("FRUIT", "pear"))
    """
    assert shell.python(source, env=ON).stdout == "pear 55\n"
