"""Receivers that fail for some spans, refuse all, or answer slowly."""

import random
import socket
import threading

import pytest

from tests.support.programs import ON
from tests.support.receiver import Answer

PATIENT = {"OTEL_DIAG_EXIT_TIMEOUT": "60"}
CALLS = """
import otel_diag, sys
work = otel_diag.traced(name="work")(lambda n: None)
for n in range(int(sys.argv[1])): work(n)
"""


def numbers(spans):
    return sorted(span.attributes["diag.arg.n"] for span in spans)


@pytest.fixture
def raw_server():
    """Starts a server whose `answer(connection)` writes the reply itself, and gives its address."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve(answer):
        try:
            while True:
                connection, _ = listener.accept()
                with connection:
                    connection.recv(1 << 16)
                    answer(connection)
        except OSError:
            pass

    def start(answer):
        threading.Thread(target=serve, args=(answer,), daemon=True).start()
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{listener.getsockname()[1]}"}

    with listener:
        yield start


MORE_BAD_SPANS = [(503, {0}), (500, {37}), (503, set(range(100, 160))), (400, {0, 1, 2})]


@pytest.mark.parametrize(
    ("status", "bad"), [(503, {700, 1499}), *(pytest.param(*each, marks=pytest.mark.full) for each in MORE_BAD_SPANS)]
)
@pytest.mark.quick("http-503-bad0")
def test_spans_that_alone_keep_failing_are_counted_and_block_nothing(status, bad, shell, receiver):
    receiver.answer = lambda spans: Answer(status if bad.intersection(numbers(spans)) else 200)
    shell.python(CALLS, 1500, env=ON)
    assert f"rejected {len(bad)} span" in shell.cli("send", env=receiver.env, code=1).stderr
    assert set(numbers(receiver.spans)) == set(range(1500)) - bad
    assert (shell.json("runs")[0]["rejected"], shell.json("runs")[0]["unsent"]) == (len(bad), 0)


def test_a_receiver_that_fails_at_random_gets_every_span(shell, http):
    chance = random.Random(4)
    statuses = [503] * 4 + [chance.choice([200, 503]) for _ in range(1000)]
    http.answer = lambda spans: Answer(statuses[len(http.requests) - 1])
    assert shell.python(CALLS, 500, env=http.env | PATIENT).stderr == ""
    assert set(numbers(http.spans)) == set(range(500))


@pytest.mark.full
def test_an_outage_that_begins_during_a_search_costs_no_span(shell, http):
    http.answer = lambda spans: Answer(200 if len(http.requests) == 4 else 503)
    shell.python(CALLS, 200, env=ON)
    assert "199 spans did not reach" in shell.cli("send", "--timeout=4", env=http.env, code=1).stderr
    http.heal()
    shell.cli("send", env=http.env)
    assert set(numbers(http.spans)) == set(range(200))


@pytest.mark.quick("http")
def test_a_receiver_that_refuses_every_span_gets_few_requests_and_nothing_is_discarded(shell, receiver):
    receiver.answer = lambda spans: Answer(400 if spans else 200)
    assert "5000 spans did not reach" in shell.python(CALLS, 5000, env=receiver.env | PATIENT).stderr
    assert len(receiver.requests) < 40
    receiver.heal()
    shell.cli("send", env=receiver.env)
    assert numbers(receiver.spans) == list(range(5000))


def test_a_receiver_that_comes_to_refuse_every_span_gets_nothing_discarded(shell, http):
    http.answer = lambda spans: Answer(400 if spans and http.spans else 200)
    source = "import otel_diag\notel_diag.traced(abs)(1)\notel_diag.flush(30)" + CALLS
    warning = shell.python(source, 2000, env=http.env | PATIENT).stderr
    assert "2000 spans did not reach" in warning and "rejected" not in warning and len(http.requests) < 40


def test_a_receiver_that_refuses_empty_requests_gets_all_but_the_bad_span(shell, http):
    http.answer = lambda spans: Answer(400 if not spans or 7 in numbers(spans) else 200)
    assert "rejected 1 span" in shell.python(CALLS, 200, env=http.env | PATIENT).stderr
    assert len(http.spans) == 199


@pytest.mark.parametrize(
    "opening", [b"HTTP/1.1 200 OK\r\nx-long: ", b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n"]
)
@pytest.mark.quick("HTTP/1.1 200 OK\\r\\nx-long: ")
def test_a_reply_that_trickles_meets_one_deadline(opening, shell, raw_server):
    def trickle(connection):
        connection.sendall(opening)
        while not threading.Event().wait(0.05):
            connection.sendall(b"x")

    shell.python(CALLS, 3, env=ON)
    done = shell.cli("send", "--timeout=2", env=raw_server(trickle), code=1, timeout=60)
    assert "3 spans did not reach" in done.stderr and "timed out" in done.stderr


def test_a_receivers_words_stay_text(shell, raw_server):
    reply = b"HTTP/1.1 418 \x1b[2J\x1b]0;owned\x07\x9b\r\ncontent-length: 0\r\n\r\n"
    warning = shell.python(CALLS, 1, env=raw_server(lambda connection: connection.sendall(reply))).stderr
    assert r"HTTP 418 \x1b[2J" in warning and warning.strip().isprintable()


def test_a_partial_rejection_stays_text_and_is_never_negative(shell, raw_server):
    def answer_with(count):
        body = b'{"partialSuccess": {"rejectedSpans": %d, "errorMessage": "\\u001b[2Jno"}}' % count
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
        return head + body

    replies = iter([answer_with(1), answer_with(-5)])
    env = raw_server(lambda connection: connection.sendall(next(replies)))
    shell.python(CALLS, 2, env=ON)
    assert r"rejected 1 span (\x1b[2Jno)" in shell.cli("send", env=env, code=1).stderr
    assert "sent 2 spans" in shell.cli("send", "--again", env=env).stderr


@pytest.mark.full
def test_the_streams_of_many_workers_share_requests(shell, receiver):
    source = """
        import os, otel_diag
        with otel_diag.span("root"):
            for n in range(150):
                if os.fork() == 0:
                    otel_diag.traced(name="work")(lambda n: None)(n)
                    os._exit(0)
                os.wait()
    """
    shell.python(source, env=ON)
    shell.cli("send", env=receiver.env)
    assert numbers(receiver.named("work")) == list(range(150)) and len(receiver.requests) == 1
    assert len({span.resource["process.pid"] for span in receiver.spans}) == 151
