"""Decorated functions on joblib and Dask, which pickle those of `__main__` by value."""

import sys
from collections import Counter

import pytest

from otel_diag._jaeger.processes import free_port
from tests.support.programs import wait_until

FUNCTIONS = """
import contextlib, sys, otel_diag
from otel_diag import infra
CONTEXT = infra.DiagnosticContext("converter", "1")

@otel_diag.step
def note(n): pass

@otel_diag.diagnose_step(lambda: CONTEXT)
def check(n): pass

@otel_diag.diagnose_call(lambda: CONTEXT, infra.Rule("R1", "rule", "message"))
def diagnosed(n):
    check(n)
    return n + 1

@otel_diag.traced
def numbers(n):
    yield n

@otel_diag.traced(skip=["scale"])
def work(n, scale=2):
    note(n)
    return sum(numbers(n)) * scale
"""


def parents_of(receiver, name):
    """How many spans of this name each parent has."""
    names = {span.id: span.name for span in receiver.spans}
    return Counter(names.get(span.parent) for span in receiver.named(name))


def assert_traced(receiver, count):
    assert parents_of(receiver, "work") == {"first": count}
    assert parents_of(receiver, "numbers") == {"work": count}
    assert parents_of(receiver, "diagnosed") == {"second": count}
    assert {event.name for span in receiver.spans for event in span.events} == {"note", "check"}
    assert len({span.trace for span in receiver.spans}) == 1


@pytest.mark.parametrize(("backend", "supervised"), [("loky", False), ("loky", True), ("threading", False)])
@pytest.mark.quick("loky-False")
def test_joblib(backend, supervised, shell, http):
    source = f"""
from joblib import Parallel, delayed
with otel_diag.span("root"):
    with otel_diag.span("first"):
        print(sum(Parallel(2, backend="{backend}")(delayed(work)(n) for n in range(100))))
    with otel_diag.span("second"):
        print(sum(Parallel(2, backend="{backend}", return_as="generator")(delayed(diagnosed)(n) for n in range(100))))
"""
    done = (shell.traced if supervised else shell.python)(FUNCTIONS + source, env=http.env)
    assert done.stdout == "9900\n5050\n" and "otel_diag:" not in done.stderr
    assert_traced(http, 100)


ON_DASK = """
import dask
from distributed import Client
if __name__ == "__main__":
    with otel_diag.span("root"), Client({}) as client:
        with otel_diag.span("first"):
            futures = client.map(work, range(10))
            print(sum(client.gather(futures)), futures[0].key.startswith("work-"))
        with otel_diag.span("second"):
            print(sum(dask.compute(*map(dask.delayed(diagnosed), range(10)))))
"""
LOCAL_CLUSTER = (
    "n_workers=2, threads_per_worker=2, dashboard_address=None, host='127.0.0.1', protocol='tcp', processes={}"
)


@pytest.mark.full
@pytest.mark.parametrize(("processes", "supervised"), [(True, False), (True, True), (False, False)])
def test_a_local_dask_cluster(processes, supervised, shell, http):
    source = FUNCTIONS + ON_DASK.format(LOCAL_CLUSTER.format(processes))
    done = (shell.traced if supervised else shell.python)(source, env=http.env)
    assert done.stdout == "90 True\n55\n"
    assert_traced(http, 10)


@pytest.mark.full
def test_a_dask_worker_that_shares_nothing_but_the_endpoint_joins_the_trace(shell, http):
    address = f"tcp://127.0.0.1:{free_port()}"
    dask = [sys.executable, "-m", "dask"]
    shell.start(*dask, "scheduler", "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    elsewhere = http.env | {"OTEL_DIAG_DIR": shell.folder / "other machine"}
    options = ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    shell.start(*dask, "worker", address, *options, env=elsewhere)
    shell.python(FUNCTIONS + ON_DASK.format(repr(address)), env=http.env)
    wait_until(lambda: len(http.named("diagnosed")) == 10)
    assert_traced(http, 10)


def test_a_function_that_has_been_called_pickles_the_same_and_is_traced_where_it_is_loaded(shell, http):
    source = """
import cloudpickle
with otel_diag.span("held") as handle:
    assert cloudpickle.loads(cloudpickle.dumps(lambda: handle.set(sent=True)))() is None
before = cloudpickle.dumps(work)
work(1), diagnosed(1)
print(cloudpickle.dumps(work) == before)
open("functions.pickle", "wb").write(cloudpickle.dumps((work, diagnosed)))
"""
    assert shell.python(FUNCTIONS + source, env={"OTEL_DIAG_ENABLED": "true"}).stdout == "True\n"
    loading = """
        import pickle, otel_diag
        others = [otel_diag.traced(name="other")(lambda: None) for _ in range(20)]
        [other() for other in others]
        print([function(4) for function in pickle.load(open("functions.pickle", "rb"))])
    """
    assert shell.python(loading, env=http.env).stdout == "[8, 5]\n"
    assert http.one("work").attributes["diag.arg.n"] == http.one("diagnosed").attributes["diag.arg.n"] == 4
