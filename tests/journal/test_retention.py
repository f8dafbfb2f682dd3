import re
import sys

from otel_diag._journal.retention import _size_of
from tests.support.programs import ON

CAP = {"OTEL_DIAG_MAX_DISK": "1M"}
LONG = """
import os, sys, otel_diag
from otel_diag._journal.retention import _size_of
work, peak = otel_diag.traced(name="work")(lambda n, text: None), 0
with otel_diag.span("root", kept="yes") as root:
    root.log("info", "early")
    for n in range(int(sys.argv[1])):
        work(n, "x" * 1000)
        if n % 25 == 0: peak = max(peak, _size_of(os.environ["XDG_STATE_HOME"]))
print(peak)
"""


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
    assert _size_of(str(shell.journal)) <= 1 << 20
    shell.cli("send", env=http.env)
    (root,) = http.spans
    assert len(root.events) + root.raw.dropped_events_count == 4000
    assert [root.events[at].attributes["diag.log.message"].split()[0] for at in (0, -1)] == ["0", "3999"]
