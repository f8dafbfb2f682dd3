"""The pass over a run that `run`, `runs`, `summary` and `sarif` share."""

import gc
import json

import pytest

import otel_diag
from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.analysis.timings import Timings
from otel_diag._report.reading import old_journals
from otel_diag._report.reading.catalog import choose
from otel_diag._report.reading.scanned_span import ScannedSpan
from otel_diag._tracing.state import tracing
from tests.support.programs import ON

QUOTES_A_TRACEBACK = """
import otel_diag
@otel_diag.traced
def convert():
    raise ValueError('the tool said:\\n  File "elsewhere.py", line 99, in other\\n    x = 1')
convert()
"""


def test_a_message_that_quotes_a_traceback_does_not_move_the_place(shell):
    shell.python(QUOTES_A_TRACEBACK, env=ON, code=1)
    assert shell.json("summary")["first_failure"]["raised_at"] == f"{shell.folder}/program.py:4"


@pytest.mark.parametrize(
    "message", ["plain", 'said:\n  File "elsewhere.py", line 99, in other\n    x = 1', "a\n" * 9000]
)
def test_the_place_is_recovered_from_a_journal_that_has_only_the_text(message):
    last_line = f"ValueError: {message}"[:4096]
    stack = f'Traceback (most recent call last):\n  File "model.py", line 4, in convert\n    raise\n{last_line}'
    assert old_journals.raised_at(stack, "ValueError", message) == "model.py:4"


@pytest.mark.parametrize("pool", ["concurrent.futures.ProcessPoolExecutor(2)", "multiprocessing.Pool(2)"])
@pytest.mark.quick("concurrent.futures.ProcessPoolExecutor(2)")
def test_one_failure_in_a_pool_counts_as_one_everywhere(pool, shell, http):
    source = f"""
        import concurrent.futures, multiprocessing, otel_diag
        def job(index):
            with otel_diag.node(index): 1 / (index - 2)
        if __name__ == "__main__":
            with otel_diag.span("convert"), {pool} as pool:
                list(pool.map(job, range(4)))
    """
    report = shell.traced(source, env=http.env, code=1).stderr
    assert "1 failure," in report
    assert shell.json("runs")[0]["errors"] == 1
    assert [group["count"] for group in shell.json("summary")["failures"]] == [1]
    assert len(json.loads(shell.cli("sarif").stdout)["runs"][0]["results"]) == 1
    assert http.one("run program.py").attributes["diag.error.count"] == 1


@pytest.mark.parametrize("earlier_trace", ["", "otel_diag.traced(abs)(1)"])
@pytest.mark.quick("")
def test_a_failure_that_begins_after_its_node_has_ended_still_has_that_node(earlier_trace, shell):
    source = f"""
        import threading, otel_diag
        {earlier_trace}
        node_has_ended = threading.Event()
        def late():
            node_has_ended.wait()
            with otel_diag.span("late") as span: span.fail("no")
        with otel_diag.node(7, op="Conv", source="model.py:3"), otel_diag.span("inner"):
            threading.Thread(target=late).start()
        node_has_ended.set()
    """
    shell.python(source, env=ON)
    failure = shell.json("summary")["first_failure"]
    assert (failure["node"]["op"], failure["source"]) == ("Conv", "model.py:3")


def test_work_that_begins_after_its_stage_has_ended_is_no_stage(shell):
    source = """
        import threading, otel_diag
        from concurrent.futures import ThreadPoolExecutor
        submitted = threading.Event()
        with otel_diag.span("convert"), ThreadPoolExecutor(1) as pool:
            pool.submit(submitted.wait)
            with otel_diag.span("submit"): pool.submit(otel_diag.traced(abs), 1)
            submitted.set()
            with otel_diag.span("save"): pass
    """
    shell.python(source, env=ON)
    assert [stage["name"] for stage in shell.json("summary")["stages"]] == ["submit", "save"]


def test_a_scan_holds_only_its_findings_and_the_open_spans(shell, monkeypatch):
    otel_diag.configure()
    with otel_diag.span("convert"):
        for index in range(2000):
            with otel_diag.node(index, op="Conv") as node:
                if index == 5:
                    node.fail("no")
    tracing.finish()

    held = []
    take = Timings.take

    def count_held_spans(timings, span):
        if span.start.node == 1999:
            held.append(sum(type(each) is ScannedSpan for each in gc.get_objects()))
        take(timings, span)

    monkeypatch.setattr(Timings, "take", count_held_spans)
    gc.collect()
    assert len(scan_run(choose(None, str(shell.journal))).failures) == 1
    (count,) = held
    assert count < 10


def test_the_exit_code_stands_when_the_report_runs_out_of_memory(shell):
    program = shell.write("import otel_diag\nwith otel_diag.span('s') as span: span.fail('caught')", "converter.py")
    source = f"""
        import sys
        from otel_diag._cli import main
        from otel_diag._report.analysis.failures import FailureCollector
        FailureCollector.failures = lambda self: bytearray(1 << 60)
        sys.exit(main(["run", "--", sys.executable, {program!r}]))
    """
    assert shell.python(source).stderr == "otel-diag: cannot report on the run: MemoryError\n"
    assert shell.json("runs")[0]["outcome"] == "exit 0"
