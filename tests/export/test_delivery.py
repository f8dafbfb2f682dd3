import itertools
import re
import sys
import time

import pytest

from otel_diag._jaeger.processes import free_port
from tests.support.programs import ON, OTEL_DIAG, wait_until
from tests.support.receiver import Answer, Receiver

QUICK_EXIT = {"OTEL_DIAG_EXIT_TIMEOUT": "0.3"}
PATIENT = {"OTEL_DIAG_EXIT_TIMEOUT": "90"}


def calls(count, argument="n", then=""):
    return f"""
import otel_diag, sys
work = otel_diag.traced(name="work")(lambda n: None)
for n in range({count}): work({argument})
{then}"""


def numbers(receiver):
    return [span.attributes["diag.arg.n"] for span in receiver.spans]


def counting(receiver, delay):
    """Keeps only ids, which is much quicker."""
    ids = []

    def take(body, headers, path):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        time.sleep(delay)
        (resource,) = ExportTraceServiceRequest.FromString(body).resource_spans
        ids.extend(span.span_id for span in resource.scope_spans[0].spans)
        return Answer()

    receiver.take = take
    return ids


@pytest.mark.full
def test_a_burst_arrives_whole_at_a_slow_receiver(shell, receiver):
    ids = counting(receiver, 0.05)
    assert shell.python(calls(100_000), env=receiver.env).stderr == ""
    assert len(ids) == len(set(ids)) == 100_000


@pytest.mark.parametrize("trouble", ["refuses", "hangs"])
@pytest.mark.quick("http-refuses")
def test_with_a_dead_collector_exit_says_how_to_send_later(trouble, shell, receiver):
    receiver.hang()
    env = receiver.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
    if trouble == "refuses":
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    (line,) = shell.python(calls(50), env=env | QUICK_EXIT, timeout=60).stderr.splitlines()
    assert line.startswith("otel_diag: 50 spans did not reach")
    receiver.heal()
    shell.cli(*line.rpartition("otel-diag ")[2].split(), env=receiver.env)
    assert numbers(receiver) == list(range(50))


@pytest.mark.full
def test_exit_waits_as_long_as_there_is_progress(shell, http):
    ids = counting(http, 0.4)
    assert shell.python(calls(2000, "'x' * 4000"), env=http.env | {"OTEL_DIAG_EXIT_TIMEOUT": "2"}).stderr == ""
    assert len(ids) == 2000


@pytest.mark.parametrize("seconds", [0.5, pytest.param(60, marks=pytest.mark.full)])
def test_throttling_and_outages_pass(seconds, shell):
    statuses = itertools.cycle([429, 503])
    with Receiver("http") as http, Receiver("grpc") as grpc:
        for each in (http, grpc):
            each.answer = lambda spans, each=each: Answer(
                next(statuses) if time.monotonic() < each.requests[0].time + seconds else 200
            )
        script = shell.write(calls(100))
        programs = [shell.start(sys.executable, script, env=each.env | PATIENT) for each in (http, grpc)]
        assert [program.communicate()[1] for program in programs] == ["", ""]
        # A span that is sent alone, to learn whether the receiver works again, may arrive before the others.
        assert sorted(numbers(http)) == sorted(numbers(grpc)) == list(range(100))
        assert min(len(http.requests), len(grpc.requests)) > 1


@pytest.mark.quick("http")
def test_retry_after_is_honoured(shell, receiver):
    receiver.answer = lambda spans: Answer(429, headers={"retry-after": 1}) if len(receiver.requests) == 1 else Answer()
    shell.python(calls(1), env=receiver.env | PATIENT)
    first, second = receiver.requests
    assert second.time - first.time >= 1


@pytest.mark.quick("http")
def test_batches_are_split_by_bytes(shell, receiver):
    shell.python(calls(512, "'x' * 10_000"), env=receiver.env | {"OTEL_DIAG_MAX_VALUE": "16K"})
    assert [len(value) for value in numbers(receiver)] == [10_000] * 512
    assert max(request.size for request in receiver.requests) < 2 << 20


@pytest.mark.parametrize("status", [400, 413])
@pytest.mark.quick("http-400")
def test_a_span_that_is_always_refused_is_counted_and_blocks_nothing(status, shell, receiver):
    receiver.answer = lambda spans: Answer(
        status if any(each.attributes["diag.arg.n"] == 37 for each in spans) else 200
    )
    done = shell.python(calls(100, then="print(otel_diag.flush(60))"), env=receiver.env)
    assert numbers(receiver) == [n for n in range(100) if n != 37]
    assert done.stdout == "False\n" and re.fullmatch(r"otel_diag: \S+ rejected 1 spans? .*\n", done.stderr)
    assert shell.json("runs")[0]["rejected"] == 1


@pytest.mark.quick("http")
def test_an_oversized_span_arrives_trimmed_with_its_errors(shell, receiver):
    source = """
        import otel_diag
        @otel_diag.step
        def step(n, text):
            if n == 500: raise KeyError
        with otel_diag.span("root"):
            for n in range(1000):
                try: step(n, "x" * 4000)
                except KeyError: pass
    """
    shell.python(source, env=receiver.env)
    (span,) = receiver.spans
    kept = [event.attributes["diag.arg.n"] for event in span.events]
    first, last = kept.index(500), len(kept) - kept.index(500) - 1
    assert kept == [*range(first), 500, *range(1000 - last, 1000)] and abs(first - last) <= 1 and first > 300
    assert (span.raw.dropped_events_count, span.raw.ByteSize() <= 3 << 20) == (1000 - len(kept), True)
    assert len(shell.latest().spans[0].events) == 1000


def test_past_ten_thousand_events_the_middle_goes(shell, http):
    source = """
        import otel_diag
        with otel_diag.span("root") as span:
            for n in range(25_000): span.log("error" if n == 12_000 else "info", n)
    """
    shell.python(source, env=http.env)
    kept = [int(event.attributes["diag.log.message"]) for event in http.spans[0].events]
    assert kept == [*range(5000), 12_000, *range(20_001, 25_000)]
    assert http.spans[0].raw.dropped_events_count == 15_000


@pytest.mark.parametrize("status", [400, 401, 404, 500])
@pytest.mark.quick("http-400")
def test_a_receiver_that_refuses_everything_gets_nothing_discarded(status, shell, receiver):
    receiver.answer = lambda spans: Answer(status)
    (line,) = shell.python(calls(20), env=receiver.env | PATIENT, timeout=25).stderr.splitlines()
    from tests.support.receiver import GRPC_CODES

    assert (str(status) if receiver.protocol == "http" else GRPC_CODES[status]) in line and "20 spans" in line
    assert "20 spans" in shell.cli("send", env=receiver.env, code=1).stderr
    receiver.heal()
    shell.cli("send", env=receiver.env)
    assert numbers(receiver) == list(range(20))


@pytest.mark.quick("http")
def test_partial_rejections_are_counted(shell, receiver):
    receiver.answer = lambda spans: Answer(rejected=0 if receiver.spans else 1)
    (line,) = shell.python(calls(20), env=receiver.env).stderr.splitlines()
    assert f"rejected {20 - len(receiver.spans)} span" in line and "too old" in line


def test_a_web_page_is_no_delivery(shell, http):
    http.answer = lambda spans: Answer(page=b"<html>Sign in</html>")
    assert "no OTLP response" in shell.python(calls(20), env=http.env).stderr
    assert shell.json("runs")[0]["unsent"] == 20


@pytest.mark.quick("http")
def test_flush_tells_the_truth(shell, receiver):
    receiver.hang()
    then = "print(otel_diag.flush(1), flush=True)\ninput()\nprint(otel_diag.flush(60), flush=True)\ninput()"
    program = shell.start(
        sys.executable, shell.write(calls(5, then=then)), env=receiver.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "600"}
    )
    assert program.stdout.readline() == "False\n"
    receiver.heal()
    receiver.closing.set()
    print(file=program.stdin, flush=True)
    assert (program.stdout.readline(), len(receiver.spans)) == ("True\n", 5)


def test_flush_under_run_waits_for_the_supervisor(shell, http):
    program = shell.start(
        *OTEL_DIAG,
        "run",
        sys.executable,
        shell.write(calls(5, then="print(otel_diag.flush(60), flush=True)\ninput()")),
        env=http.env,
    )
    assert (program.stdout.readline(), len(http.spans)) == ("True\n", 5)
    program.communicate("\n")


def test_spans_flow_while_the_program_runs_but_open_ones_are_held_back(shell, http):
    source = "import otel_diag\nwith otel_diag.span('open'):\n    otel_diag.traced(abs)(1)\n    input()"
    program = shell.start(sys.executable, shell.write(source), env=http.env)
    wait_until(lambda: http.spans)
    assert "another process is sending" in shell.cli("send", "--timeout=0.1", env=http.env, code=1).stderr
    with Receiver() as other:
        assert "still going" in shell.cli("send", env=other.env, code=1).stderr
        assert [span.name for span in other.spans] == ["abs"]
    program.communicate("\n")
    assert [span.name for span in http.spans] == ["abs", "open"]


def test_two_senders_deliver_a_run_once_and_a_repeat_is_identical(shell, http):
    shell.python(calls(3000, "'x' * 1000", "import os\nwith otel_diag.span('open'): os._exit(0)"), env=ON)
    senders = [shell.start(*OTEL_DIAG, "send", env=http.env) for _ in range(2)]
    assert [sender.wait() for sender in senders] == [0, 0]
    assert len(http.spans) == 3001
    shell.cli("send", "--again", env=http.env)
    assert [span.raw for span in http.spans[:3001]] == [span.raw for span in http.spans[3001:]]


def test_a_program_sends_no_other_runs_data(shell, http):
    shell.python(calls(3), env=ON)
    shell.python(calls(1), env=http.env)
    assert len(http.spans) == 1
    shell.cli("send", "--all", env=http.env)
    assert len(http.spans) == 4


def test_the_shipper_survives_a_half_imported_opentelemetry(shell, http, monkeypatch):
    import types

    from otel_diag._settings.destination import Destination
    from otel_diag._shipping.delivery import Delivery
    from otel_diag._shipping.shipper import Shipper

    shell.python(calls(3), env=ON)
    monkeypatch.setitem(sys.modules, "opentelemetry.context", types.ModuleType("opentelemetry.context"))
    shipper = Shipper(
        Delivery(shell.latest().path, Destination("http/protobuf", f"{http.url}/v1/traces"), every_stream=True)
    )
    for _ in range(50):  # Nor may a quick stop and start, as around a fork, leave it without a thread.
        shipper.start(), shipper.stop(), shipper.start()
    assert wait_until(lambda: len(http.spans) == 3) and shipper.running
    shipper.stop()
    shipper.delivery.lock.release()
