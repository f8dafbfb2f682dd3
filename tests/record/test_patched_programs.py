"""Programs that mock or monkey-patch what the shipper uses too."""

import pytest
import trustme

from tests.support.receiver import Receiver

WORK = 'import otel_diag\nwork = otel_diag.traced(name="work")(lambda n: None)\n'
PATCH = "from gevent import monkey\nmonkey.patch_all()\n"


@pytest.mark.parametrize("order", ["patched first", "traced first"])
@pytest.mark.quick("http-patched first")
def test_gevent_waits_for_no_greenlet_of_ours(order, shell, receiver):
    start = PATCH + WORK + "work(0)\n" if order == "patched first" else WORK + "work(0)\notel_diag.flush(30)\n" + PATCH
    source = start + "import gevent\ngevent.spawn(work, 1)\nprint(gevent.wait(timeout=30), otel_diag.flush(30))"
    done = shell.python(source, env=receiver.env)
    assert (done.stdout, done.stderr, len(receiver.spans)) == ("True True\n", "", 2)


@pytest.mark.quick("http")
def test_the_shipper_starts_no_event_loop_of_gevents(shell, receiver):
    """Two threads that start one at the same time can wait for each other's imports for ever."""
    source = """
import gc, gevent.hub
def count_loops(): return sum(isinstance(each, gevent.hub.Hub) for each in gc.get_objects())
before = count_loops()
work(0)
print(otel_diag.flush(30), count_loops() - before)
"""
    assert shell.python(PATCH + WORK + source, env=receiver.env).stdout == "True 0\n"


def test_the_programs_https_works_if_it_patches_after_our_first_request(shell):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(shell.folder / "ca.pem")
    with Receiver("http", authority.issue_cert("127.0.0.1")) as receiver:
        source = WORK + "work(0)\notel_diag.flush(30)\n" + PATCH
        source += f"import requests\nprint(requests.post('{receiver.url}', verify='ca.pem').status_code)\nwork(1)"
        done = shell.python(source, env=receiver.env | {"OTEL_EXPORTER_OTLP_CERTIFICATE": "ca.pem"})
    assert (done.stdout, done.stderr, len(receiver.spans)) == ("404\n", "", 2)


def test_a_fork_under_gevent_sends_nothing_twice(shell, http):
    source = """
import gevent, os
for n in range(500): work(n)
if os.fork() == 0:
    work(500)
    gevent.sleep(0.5)
    os._exit(0)
os.wait()
"""
    assert shell.python(PATCH + WORK + source, env=http.env).stderr == ""
    assert sorted(span.attributes["diag.arg.n"] for span in http.spans) == list(range(501))


@pytest.mark.parametrize(
    "target",
    [
        "requests.Session.post",
        "requests.adapters.HTTPAdapter.send",
        "urllib3.connectionpool.HTTPConnectionPool.urlopen",
        "http.client.HTTPConnection",
        "socket.socket",
        "builtins.open",
        "os.listdir",
        "os.stat",
        "time.sleep",
        "time.monotonic",
    ],
)
@pytest.mark.quick("requests.Session.post")
def test_a_mock_sees_none_of_our_calls(target, shell, http):
    source = f"""
from unittest import mock
work(0)
otel_diag.flush(30)
with mock.patch("{target}") as mocked:
    for n in range(1, 2000): work(n)
    print(otel_diag.flush(30), mocked.call_count)
"""
    done = shell.python(WORK + source, env=http.env)
    assert (done.stdout, done.stderr, len(http.spans)) == ("True 0\n", "", 2000)


def test_looking_for_secrets_asks_no_mock_whether_a_file_exists(shell, http):
    source = """
import os
from unittest import mock
work("a first text")
os.environ["HF_TOKEN"] = "hf_123456789"
with mock.patch("os.path.exists") as mocked:
    work("hf_123456789")
print(mocked.call_count)
"""
    assert shell.python(WORK + source, env=http.env).stdout == "0\n"
    assert http.spans[1].attributes["diag.arg.n"] == "<redacted>"


def test_a_mock_of_requests_that_is_there_before_our_first_span_is_not_used(shell, http):
    source = "from unittest import mock\nmocked = mock.patch('requests.Session').start()\n" + WORK
    done = shell.python(source + "work(0)\nprint(otel_diag.flush(30), mocked.call_count)", env=http.env)
    assert (done.stdout, len(http.spans)) == ("True 0\n", 1)
