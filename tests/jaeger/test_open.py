"""`open`, and the links in reports, when Jaeger or the run is not as it was."""

import os
import re
import signal
import sys

import pytest

from otel_diag._jaeger import api
from otel_diag._jaeger.local import running
from tests.support.programs import ON, OTEL_DIAG, wait_until
from tests.support.searches import END_AS_TOLD, EXPECTED, run_documented_searches
from tests.support.servers import trace_of


def landing(link):
    """The spans of the trace at a link by their ids, and the one that the link is to."""
    ui, trace, span = re.fullmatch(r"(.+)/trace/(\w+)\?uiFind=(\w+)\s*", link).groups()
    spans = {each["spanId"]: each for each in trace_of(ui, bytes.fromhex(trace))}
    return spans, spans[span]


@pytest.mark.full
def test_each_documented_search_finds_exactly_what_the_docs_say(shell, up):
    assert run_documented_searches(shell, *up()) == EXPECTED


@pytest.mark.full
def test_a_summary_has_a_link_that_works_or_else_the_hint_to_open(shell, up):
    def has_only_the_hint():
        return shell.json("summary")["link"] is None and "otel-diag open" in shell.cli("summary").stdout

    up()
    shell.cli("run", "--", *END_AS_TOLD, "lrn_fails")
    shell.cli("down")
    moved, _ = up()
    link = shell.json("summary")["link"]
    assert link.startswith(moved)
    assert landing(link)[1]["name"] == "node LRN"

    os.kill(running().servers[0].pid, signal.SIGKILL)
    wait_until(lambda: running() is None)
    assert has_only_the_hint()
    shell.cli("down", "--delete-data")
    up()
    assert has_only_the_hint()


@pytest.mark.full
def test_a_run_that_went_elsewhere_is_not_linked(shell, up, http):
    up()
    assert "Jaeger:" not in shell.cli("run", "--", *END_AS_TOLD, "lrn_fails", env=http.env).stderr
    assert shell.json("summary")["link"] is None


@pytest.mark.full
def test_a_live_run_is_a_true_tree_and_says_that_it_is_unfinished(shell, up):
    up()
    process = shell.start(*OTEL_DIAG, "run", "--timeout=2m", "--", *END_AS_TOLD, "lrn_hangs")
    assert process.stdout.readline() == "hanging\n"
    done = shell.cli("open", "--node", "48")
    whole = shell.cli("open", "--node", "1")  # That row is on the screen without scrolling, so it needs no excerpt.
    process.terminate()
    process.wait()
    _, target = landing(done.stdout)
    spans, _ = landing(whole.stdout)
    assert "still going" in done.stderr
    assert target["name"] == "node LRN (still running)"
    nodes = [each for each in spans.values() if each["attributes"]["diag.kind"] == "node"]
    assert len(nodes) == 49
    assert {spans[each["parentSpanId"]]["name"] for each in nodes} == {"lrn_hangs.onnx (still running)"}


@pytest.mark.full
def test_a_node_is_found_by_any_id_or_name_that_a_report_prints(shell, up):
    up()
    shell.cli("run", "--", *END_AS_TOLD, "lrn_fails")
    assert "node 47 Relu (n47)" in shell.cli("summary", "--full").stdout
    for text in ("47", "node 47", "n47"):
        assert landing(shell.cli("open", "--node", text).stdout)[1]["attributes"]["diag.node.id"] == 47
    assert "no node 60" in shell.cli("open", "--node", "60", code=2).stderr


@pytest.mark.full
def test_a_crash_below_a_shell_has_its_signal_a_sound_duration_and_one_service(shell, up):
    ui, _ = up()
    shell.write(f"{sys.executable} {END_AS_TOLD[1]} lrn_crashes\nexit 1\n", "job.sh")
    shell.cli("run", "--", "bash", "job.sh", code=1)
    _, node = landing(shell.cli("open").stdout)
    assert node["attributes"]["diag.exit.signal"] == "SIGSEGV"
    assert int(node["endTimeUnixNano"]) > int(node["startTimeUnixNano"])
    services = set(re.findall(r'"([^"]+)"', api.get(f"{ui}/api/v3/services").decode()))
    assert services - {"services", "excerpt"} == {"job.sh"}


@pytest.mark.full
def test_a_frozen_jaeger_is_said_not_to_answer_and_can_be_stopped(shell, up):
    up()
    shell.run(*END_AS_TOLD, "lrn_fails", env=ON)
    os.kill(running().servers[0].pid, signal.SIGSTOP)
    for command in ("up", "open"):
        assert "does not answer" in shell.cli(command, code=1).stderr
    shell.cli("down")
    assert running() is None


def test_an_endpoint_without_its_ui_is_refused_with_the_reason(shell, http):
    shell.run(*END_AS_TOLD, "lrn_fails", env=ON)
    assert "--jaeger-url" in shell.cli("open", "--endpoint", http.url, code=2).stderr


def test_an_answer_that_is_cut_short_gives_a_message(shell, http):
    http.pages = {"/api/v3/services": b"{}", "/api/v3/traces/": b'{"result": {"resourceSpans": [{"sco'}
    shell.run(*END_AS_TOLD, "lrn_fails", env=ON)
    stderr = shell.cli("open", "--endpoint", http.url, "--jaeger-url", http.url, code=1).stderr
    assert stderr == "otel-diag: Jaeger's answer was cut short; try again\n"
