"""No error in reading, locking, listing or writing is taken for the end of a stream, or for its delivery."""

import errno
import os
import random
import sys

import pytest

from otel_diag._settings.destination import Destination
from otel_diag._shipping.delivery import Delivery
from tests.support import faults
from tests.support.environments import ROOT
from tests.support.programs import ON


@pytest.mark.parametrize("scenario", faults.SCENARIOS, ids=lambda scenario: scenario.name)
def test_a_sample_of_injected_faults_loses_nothing(scenario, http):
    operations, healthy = faults.run_once(scenario, faults.NO_FAULT, http)
    assert {"open", "flock", "listdir", "mmap", "write", "read", "replace"} <= set(operations)
    assert ("send" in operations, healthy["sent_twice"]) == (scenario.has_destination, 0)
    for fault in random.Random(1).sample(list(faults.faults_for(len(operations), 1, exhaustive=False)), 25):
        _, outcome = faults.run_once(scenario, fault, http)
        assert not faults.is_harmful(outcome), (fault, outcome)
        if fault.count == 1 and "cap" not in scenario.name:
            assert outcome["counted_as_dropped"] == 0, fault


@pytest.mark.full
def test_a_fault_in_each_operation_loses_nothing(shell):
    assert "lost silently: 0" in shell.run(sys.executable, ROOT / "benchmarks" / "faults.py", "--quick").stdout


OUT_OF_DESCRIPTORS = """
import os, resource, subprocess, sys, time, otel_diag
work = otel_diag.traced(name="work")(lambda n, text: None)

def use_up_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    taken = []
    while True:
        try:
            taken.append(os.open(os.devnull, os.O_RDONLY))
        except OSError:
            return taken
"""


@pytest.mark.quick("http")
def test_a_sender_that_is_out_of_descriptors_for_a_while_loses_none_of_a_workers_spans(shell, receiver):
    source = """
if sys.argv[1:]:
    for n in range(1000):
        work(n, "")
        if n in (200, 600):
            print(flush=True)
            input()
    sys.exit()
with otel_diag.span("root"):
    worker = subprocess.Popen([sys.executable, __file__, "worker"], stdin=-1, stdout=-1, bufsize=0)
    worker.stdout.readline()
    otel_diag.flush(30)
    taken = use_up_descriptors()
    worker.stdin.write(b"\\n")
    worker.stdout.readline()
    print(otel_diag.flush(0.6))
    for descriptor in taken: os.close(descriptor)
    worker.communicate(b"\\n")
"""
    done = shell.python(OUT_OF_DESCRIPTORS + source, env=receiver.env | {"OTEL_DIAG_EXIT_TIMEOUT": "30"})
    assert (done.stdout, done.stderr) == ("False\n", "")
    assert [span.attributes["diag.arg.n"] for span in receiver.named("work")] == list(range(1000))


@pytest.mark.parametrize("has_destination", [False, True])
@pytest.mark.quick("False")
def test_a_writer_returns_to_the_disk_so_that_a_later_crash_loses_nothing(has_destination, shell, http):
    source = """
with otel_diag.span("root"):
    otel_diag.flush(30)
    taken = use_up_descriptors()
    for n in range(500): work(n, "x" * 500)
    for descriptor in taken: os.close(descriptor)
    otel_diag.flush(30)
    for n in range(500, 3000): work(n, "x" * 500)
    otel_diag.flush(30)
    os._exit(0)
"""
    done = shell.python(OUT_OF_DESCRIPTORS + source, env=http.env if has_destination else ON)
    assert "Too many open files" in done.stderr
    assert (len(shell.latest().spans), shell.latest().warnings) == (3001, [])
    shell.cli("send", env=http.env)
    assert sorted(span.attributes["diag.arg.n"] for span in http.named("work")) == list(range(3000))
    assert http.one("root").attributes["diag.unfinished"]


def test_spans_that_never_reach_the_disk_or_a_destination_are_counted(shell):
    source = "import otel_diag\nfor n in range(7): otel_diag.traced(abs)(n)"
    assert "7 spans had no place" in shell.python(source, env=ON | {"OTEL_DIAG_DIR": os.devnull}).stderr


def test_a_span_whose_encoding_fails_once_is_not_skipped(shell, http):
    shell.python("import otel_diag\nfor n in range(3): otel_diag.traced(abs)(n)", env=ON)
    delivery = Delivery(shell.latest().path, Destination("http/protobuf", f"{http.url}/v1/traces"), every_stream=True)
    transport = delivery.transport()
    encode = transport.encode
    transport.encode = faults.Injector(faults.Fault(1, 1, errno.ENOMEM)).failing("encode", encode)
    assert delivery.pump() is None
    delivery.lock.release()
    assert [span.attributes["diag.return"] for span in http.spans] == [0, 1, 2]
