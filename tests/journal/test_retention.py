import re
import sys
from pathlib import Path

import pytest

from otel_diag._journal.disk_usage import size_on_disk
from otel_diag._journal.folders import Cursor, shipping_lock, streams_of
from otel_diag._journal.locks import Lock
from otel_diag._journal.records import NOTE, ProcessInfo
from otel_diag._journal.writer import Writer
from tests.support.programs import ON

CAP = {"OTEL_DIAG_MAX_DISK": "1M"}
LONG = """
import os, sys, otel_diag
from otel_diag._journal.disk_usage import size_on_disk
work, peak = otel_diag.traced(name="work")(lambda n, text: None), 0
with otel_diag.span("root", kept="yes") as root:
    root.log("info", "early")
    for n in range(int(sys.argv[1])):
        work(n, "x" * 1000)
        if n % 25 == 0: peak = max(peak, size_on_disk(os.environ["XDG_STATE_HOME"]))
print(peak)
"""


@pytest.mark.quick("http")
def test_ten_times_the_cap_reaches_a_healthy_collector_whole(shell, receiver):
    done = shell.python(LONG, 10_000, env=receiver.env | CAP | {"OTEL_DIAG_EXIT_TIMEOUT": "20"})
    assert (int(done.stdout) <= 1 << 20, done.stderr) == (True, "")
    assert [span.attributes["diag.arg.n"] for span in receiver.named("work")] == list(range(10_000))
    root = receiver.one("root")
    assert (root.attributes["diag.attr.kept"], len(root.events), root.failed) == ("yes", 1, False)
    assert re.search(r"trimmed .* spans removed, 0 of them unsent", shell.cli("summary").stderr)


def test_unsent_spans_are_dropped_only_with_a_count_and_open_spans_stay(shell, http):
    done = shell.python(LONG, 3000, env=ON | CAP)
    dropped = int(re.findall(r"(\d+) unsent spans", done.stderr)[-1])
    assert int(done.stdout) <= 1 << 20
    assert shell.json("runs")[0]["unsent"] == 3001 - dropped
    shell.cli("send", env=http.env)
    assert len(http.spans) == 3001 - dropped and not http.one("root").failed


def test_delivered_runs_go_before_older_unsent_ones(shell, http):
    shell.python(LONG, 300, env=ON | CAP)
    shell.python(LONG, 300, env=http.env | CAP)
    _, unsent = (run["id"] for run in shell.json("runs"))
    assert shell.python(LONG, 400, env=ON | CAP).stderr == ""
    assert [run["id"] for run in shell.json("runs")][1:] == [unsent]


def test_an_open_spans_endless_events_stay_under_the_cap_and_are_counted(shell, http):
    source = """
        import otel_diag
        with otel_diag.span("root") as root:
            for n in range(4000): root.log("info", f"{n} {'x' * 1000}")
    """
    assert "dropped" in shell.run(sys.executable, shell.write(source), env=ON | CAP).stderr
    assert size_on_disk(str(shell.journal)) <= 1 << 20
    shell.cli("send", env=http.env)
    (root,) = http.spans
    assert len(root.events) + root.raw.dropped_events_count == 4000
    assert [root.events[at].attributes["diag.log.message"].split()[0] for at in (0, -1)] == ["0", "3999"]


FORKED_JOBS = """
import os, sys, otel_diag
from otel_diag._journal.disk_usage import size_on_disk
peak = 0
with otel_diag.span("root"):
    for n in range(300):
        if os.fork() == 0:
            with otel_diag.span("job", n=n) as job:
                if n % 10 == 0: job.fail("no converter")
            os._exit(0)
        os.wait()
        if n % 5 == 0: peak = max(peak, size_on_disk(os.environ["XDG_STATE_HOME"] + "/otel-diag"))
print(peak)
"""


@pytest.mark.full
@pytest.mark.parametrize("supervised", [False, True])
def test_forked_jobs_stay_under_the_cap_and_all_arrive(supervised, shell, http):
    start = shell.traced if supervised else shell.python
    done = start(FORKED_JOBS, env=http.env | CAP | {"OTEL_DIAG_EXIT_TIMEOUT": "30"})
    assert int(done.stdout) <= 1 << 20 and "dropped" not in done.stderr
    assert sorted(span.attributes["diag.attr.n"] for span in http.named("job")) == list(range(300))
    assert shell.json("runs")[0]["errors"] == 30
    assert re.search(r"trimmed .* spans removed, 0 of them unsent, with \d+ failures", shell.cli("summary").stderr)


@pytest.mark.full
def test_forked_jobs_without_a_destination_are_dropped_with_a_count(shell, http):
    done = shell.python(FORKED_JOBS, env=ON | CAP)
    dropped = sum(map(int, re.findall(r"(\d+) unsent spans", done.stderr)))
    assert int(done.stdout) <= 1 << 20 and f"{dropped} of them unsent" in shell.cli("summary").stderr
    shell.cli("send", env=http.env)
    assert len(http.spans) == 301 - dropped and not http.one("root").failed


def test_the_cap_counts_the_blocks_of_many_small_runs(shell):
    for n in range(150):
        info = ProcessInfo(pid=1, started=n + 1, top=True)
        Writer(str(shell.journal / "runs" / f"{n:016x}"), info, 1 << 20, 0, lambda: None).close()
    kibibytes = int(shell.run("du", "-sk", shell.journal).stdout.split()[0])
    assert 512 < kibibytes <= 1024


def test_the_cap_holds_whenever_a_shipper_catches_up(shell):
    run = shell.journal / "runs" / "run"
    run.mkdir(parents=True)
    Path(shipping_lock(str(run), "key")).touch()
    peak = 0
    for n in range(150):
        Writer(str(run), ProcessInfo(pid=1, started=n + 1), 1 << 20, 0, lambda: None).close()
        if n % 10 == 0:
            for stream in streams_of(str(run)):
                stream.save_cursor("key", Cursor())
            peak = max(peak, size_on_disk(str(shell.journal)))
            for cursor in run.glob("*/sent-key.json"):
                cursor.unlink()
    assert 1 << 19 < peak <= 1 << 20


def test_a_stuck_usage_lock_is_waited_for_once_and_named(shell, monkeypatch, caplog):
    shell.journal.mkdir(parents=True)
    waits = []
    acquire = Lock.acquire
    monkeypatch.setattr(Lock, "acquire", lambda lock, timeout=0: waits.append((lock.path, timeout)) or acquire(lock))
    stopped_process = Lock(str(shell.journal / "usage.lock"))
    assert acquire(stopped_process)

    def record(number):
        writer = Writer(
            str(shell.journal / "runs" / "run"), ProcessInfo(pid=1, started=number), 1 << 20, 0, lambda: None
        )
        for _ in range(1000):
            writer.write((NOTE, 1, "filler", {"text": "x" * 1000}))
        writer.close()

    record(1)
    record(2)
    timeouts = [timeout for path, timeout in waits if path == stopped_process.path]
    assert len(timeouts) > 20 and sum(map(bool, timeouts)) == 1
    assert "usage.lock: OTEL_DIAG_MAX_DISK is not kept" in caplog.text
    stopped_process.release()
    record(3)
    assert size_on_disk(str(shell.journal)) <= 1 << 20
