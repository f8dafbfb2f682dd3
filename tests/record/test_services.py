"""Long-lived programs: forking servers, Celery, FastAPI, and the application's own SDK."""

import json
import shutil
import signal
import sys

import pytest

import otel_diag
from tests.support.environments import ROOT
from tests.support.programs import failed, missing, wait_until

WORKERS = """
import os
{in_parent}
for number in range(5):
    if (pid := os.fork()) == 0:
        import otel_diag
        otel_diag.traced(name="task")(abs)(number)
        os._exit(0)
    os.waitpid(pid, 0)
"""
HOSTED = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
"""


def need(module):
    try:
        __import__(module)
    except ImportError as error:
        missing(error)


@pytest.mark.parametrize("in_parent", ["import otel_diag", "", HOSTED], ids=["imports us", "does not", "has an SDK"])
@pytest.mark.quick("imports us")
def test_the_workers_of_a_parent_that_traces_nothing_deliver_and_have_not_died(in_parent, shell, http):
    env = http.env | {"PYTHONWARNINGS": "ignore:This process"}  # The SDK has a thread, of which a fork warns.
    assert shell.python(WORKERS.format(in_parent=in_parent), env=env).stderr == ""
    assert len(http.named("task")) == 5
    assert {run["outcome"] for run in shell.json("runs")} == (set() if in_parent == HOSTED else {"finished"})


def test_a_fork_right_after_configure_is_silent(shell, receiver):
    source = """
        import os, otel_diag
        otel_diag.configure()
        if os.fork() == 0:
            os._exit(0)
        os.wait()
    """
    assert shell.python(source, env=receiver.env).stderr == ""


CELERY_APP = """
import ctypes, os, otel_diag
from celery import Celery
app = Celery("tasks", broker="filesystem://")
app.conf.broker_transport_options = {"data_folder_in": "queue", "data_folder_out": "queue", "control_folder": "control"}
@app.task
def convert(number):
    with otel_diag.span("task", kind="compile", number=number), otel_diag.node(number, op="Conv"):
        if number == 2:
            ctypes.string_at(0)
"""


@pytest.mark.full
def test_a_celery_pool_that_recycles_its_children_delivers_every_task_even_one_that_segfaults(shell, http):
    need("celery")
    (shell.folder / "queue").mkdir()
    shell.write(CELERY_APP, "tasks.py")
    shell.python("import tasks\nfor number in range(5): tasks.convert.delay(number)")
    options = ["--pool=prefork", "--concurrency=2", "--max-tasks-per-child=1", "--without-mingle", "--without-gossip"]
    worker = shell.start(sys.executable, "-m", "celery", "-A", "tasks", "worker", *options, env=http.env)
    wait_until(lambda: len(http.named("task")) >= 5)
    worker.send_signal(signal.SIGTERM)
    assert "otel_diag:" not in worker.communicate()[1]
    outcomes = sorted(
        (span.attributes["diag.attr.number"], span.attributes["diag.outcome"]) for span in http.named("task")
    )
    assert outcomes == [(0, "ok"), (1, "ok"), (2, "crashed"), (3, "ok"), (4, "ok")]
    assert len(http.named("node Conv")) == 5
    assert [work["node"]["id"] for work in shell.json("summary")["unfinished"]] == [2]


SERVER = """
import socket, threading, urllib.error, urllib.request, uvicorn, otel_diag
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from otel_diag import logger
app = FastAPI()

@app.get("/large")
def large():
    with otel_diag.span("convert", kind="compile"):
        for number in range(8000):
            with otel_diag.node(number, op="Relu"): pass

@otel_diag.traced
def database(): yield 1
@otel_diag.traced
async def store(_=Depends(database)): yield 2
@app.get("/refused")
@otel_diag.traced
def refused(_=Depends(store)): raise HTTPException(422, "no such model")

@app.get("/streamed")
def streamed():
    def lines():
        with logger.loggingContext(logger.BasicLoggingContext.GLOBAL):
            for number in range(3):
                with logger.loggingContext(logger.NodeLoggingContext(number)):
                    yield "converted"
    return StreamingResponse(lines())

listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
(thread := threading.Thread(target=server.run, args=[[listener]])).start()
try:
    print(urllib.request.urlopen(f"http://127.0.0.1:{listener.getsockname()[1]}/PATH").read(), flush=True)
except urllib.error.HTTPError as error:
    print(error.code)
server.should_exit = True
thread.join()
"""


def serve(shell, http, path):
    need("fastapi")
    return shell.python(HOSTED + SERVER.replace("PATH", path), env=http.env)


@pytest.mark.full
def test_all_nodes_of_a_large_request_arrive_through_the_applications_sdk(shell, http):
    assert serve(shell, http, "large").stderr == ""
    assert len(http.named("node Relu")) == 8000
    root = http.one("convert")
    assert root.attributes["diag.service"] == root.resource["service.name"]


@pytest.mark.full
def test_a_receiver_that_hangs_does_not_hold_up_a_hosted_conversion(shell, http):
    http.hang()
    source = """
import os, otel_diag
for number in range(8000):
    with otel_diag.node(number, op="Relu"): pass
print("converted", flush=True)
input()
"""
    # No export ever ends, so the line can come only if no span waits for one.
    env = http.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "600", "OTEL_DIAG_EXIT_TIMEOUT": "600"}
    assert shell.start(sys.executable, shell.write(HOSTED + source), env=env).stdout.readline() == "converted\n"


@pytest.mark.full
def test_an_exception_thrown_through_generator_dependencies_is_one_event(shell, http):
    assert serve(shell, http, "refused").stdout == "422\n"
    assert sorted(span.name for span in http.spans if span.failed) == ["database", "refused", "store"]
    assert [span.name for span in http.spans for event in span.events if event.name == "exception"] == ["refused"]


@pytest.mark.full
def test_a_logging_context_lasts_across_the_yields_of_a_streaming_response(shell, http):
    serve(shell, http, "streamed")
    nodes = [span for span in http.spans if span.attributes.get("diag.kind") == "node"]
    assert [(span.parent, span.attributes["diag.context.path"]) for span in nodes] == [
        (http.one("global").id, f"global/node_{number}") for number in range(3)
    ]


def test_two_generators_keep_their_own_blocks_in_whichever_context_they_are_resumed(diag_spans):
    from contextvars import Context

    def convert(name):
        with otel_diag.span(name):
            for _ in range(2):
                yield
                otel_diag.traced(name=f"step of {name}")(abs)(1)

    generators = [convert("a"), convert("b")]
    for generator in generators * 3:
        Context().run(next, generator, None)
    names = {span.context.span_id: span.name for span in diag_spans}
    assert [(span.name, names[span.parent.span_id]) for span in diag_spans if span.parent] == [
        ("step of a", "a"), ("step of b", "b"), ("step of a", "a"), ("step of b", "b"),
    ]  # fmt: skip
    assert not any(map(failed, diag_spans))


def test_a_server_that_catches_failed_runs_reads_its_model_once(shell):
    shutil.copy(ROOT / "tests" / "programs" / "gather_fails.py", shell.folder)
    source = """
        import json, sys, numpy as np, onnxruntime, gather_fails
        gather_fails.save_model("net.onnx", rows=4000)
        session = onnxruntime.InferenceSession("net.onnx")
        opened = []
        sys.addaudithook(lambda event, details: event == "open" and "net.onnx" in str(details[0]) and opened.append(1))
        counts = []
        for ids in ([9000], [9001], [[1]], [9002]):
            try: session.run(None, {"ids": np.array(ids)})
            except Exception: counts.append(len(opened))
        print(json.dumps(counts))
    """
    assert json.loads(shell.traced(source).stdout) == [1, 1, 1, 1]
    gather = next(each for each in shell.json("summary")["failures"] if each["op"] == "Gather")
    assert (gather["count"], gather["input_types"][0]) == (3, "table:[4000,2]:float32")
