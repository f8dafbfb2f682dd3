import json
import os
import pty
import re
import subprocess
import sys

import pytest

from tests.support.programs import EXAMPLE, ON, OTEL_DIAG, Shell, wait_until


@pytest.fixture(scope="module")
def alexnet(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("alexnet"))
    shell.report = shell.cli("run", "--", *EXAMPLE, "light:bvlc_alexnet", code=1).stderr
    return shell


def test_the_summary_groups_both_lrn_nodes_and_says_what_fed_the_first(alexnet):
    summary = alexnet.json("summary")
    (group,) = summary["failures"]
    assert (group["kind"], group["op"], group["ended_run"]) == ("UNSUPPORTED_OPERATOR", "LRN", False)
    assert [node["id"] for node in group["nodes"]] == [18, 22]
    assert [each["node"]["op"] for each in summary["first_failure"]["producers"]] == ["Relu", "Conv", "ConstantOfShape"]
    assert [each["name"] for each in summary["stages"]] == ["onnx_parser", "shape_inference", "operator_conversion"]
    assert [(each["count"], summary["link"]) for each in summary["warnings"]] == [(2, None)]
    assert sum(each["seconds"] for each in summary["slowest"]) <= summary["stages"][2]["seconds"]
    for text in (alexnet.cli("summary").stdout, alexnet.report, alexnet.cli("summary", "--markdown").stdout):
        assert "UNSUPPORTED_OPERATOR in LRN (nodes 18, 22)" in text and "node 17 Relu" in text
    assert len(alexnet.cli("summary").stdout.splitlines()) <= 40


def test_a_recovered_failure_is_told_apart_from_the_one_that_ended_the_run(shell):
    source = """
        import otel_diag
        divide = otel_diag.traced(lambda n: 1 / n)
        try: divide("x")
        except TypeError: pass
        with otel_diag.span("outer"), otel_diag.node(1): divide(0)
    """
    shell.python(source, env=ON, code=1)
    assert [(each["kind"], each["count"], each["ended_run"]) for each in shell.json("summary")["failures"]] == [
        ("ZeroDivisionError", 1, True),
        ("TypeError", 1, False),
    ]
    assert shell.json("runs")[0]["outcome"] == "uncaught ZeroDivisionError"


@pytest.mark.parametrize(
    ("action", "codes"), [("log('info', 1)", [0, 0]), ("log('warning', 1)", [0, 1]), ("fail(1)", [1, 1])]
)
@pytest.mark.quick("log('info', 1)-codes0")
def test_fail_on(action, codes, shell):
    shell.python(f"import otel_diag\nwith otel_diag.span('s') as span: span.{action}", env=ON)
    assert [shell.cli("summary", "--fail-on", level, code=None).returncode for level in ("error", "WARNING")] == codes


def test_the_summary_ends_with_the_link_once_the_run_is_sent(shell, http):
    shell.python("import otel_diag\nwith otel_diag.span('s') as span: span.fail('no')", env=http.env)
    (span,) = http.spans
    assert shell.cli("summary", "--jaeger-url", "http://j").stdout.endswith(
        f"http://j/trace/{span.trace.hex()}?uiFind={span.id.hex()}\n"
    )


@pytest.mark.parametrize(
    ("flags", "nodes"),
    [
        (["--errors"], [18, 22]),
        (["--node", "17"], [17]),
        (["--where", "op=Gemm"], [32, 35, 38]),
        (["--where", "op=Gemm", "--where", "diag.node.name=n19"], [35]),
        (["--where", "id=017"], []),
        (["--tensor", "r1:[N,96,-1,54]:fp32"], [17, 18]),
        (["--tensor", "[1,1000]:int64"], []),
        (["--depth", "3"], []),
        (["--all"], list(range(40))),
    ],
)
def test_show_filters(flags, nodes, alexnet):
    assert [int(each) for each in re.findall(r"^ *node (\d+)", alexnet.cli("show", *flags).stdout, re.M)] == nodes
    spans = alexnet.json("show", *flags)["spans"]
    assert [each["attributes"]["diag.node.id"] for each in spans if each["attributes"]["diag.kind"] == "node"] == nodes


def test_show_folds_healthy_siblings_and_keeps_steps_and_logs(alexnet):
    out = alexnet.cli("show").stdout
    assert all(
        part in out
        for part in ("… 15 healthy spans", "step select_kernel  RAISED", "warning: Dropout", "info: parsed 40")
    )
    assert "node 5 " not in out


@pytest.mark.full
def test_follow_shows_what_is_open_until_the_run_ends(shell):
    source = "import otel_diag\nwith otel_diag.span('root'), otel_diag.node(4, op='Loop'): otel_diag.step(input)()"
    program = shell.start(sys.executable, shell.write(source), env=ON)
    wait_until(lambda: "RUNNING" in shell.cli("show", code=None).stdout)
    assert "Still open" in shell.cli("summary").stdout
    follower = shell.start(*OTEL_DIAG, "show", "--follow", "--json")
    first, second = (json.loads(follower.stdout.readline())["open"] for _ in range(2))
    assert [(each["name"], each["depth"], each["pid"]) for each in first] == [
        ("root", 0, program.pid),
        ("node 4 Loop", 1, program.pid),
        ("step input", 2, program.pid),
    ]
    assert second[1]["seconds"] > first[1]["seconds"]
    program.communicate("\n")
    assert follower.wait() == 0


@pytest.mark.full
def test_runs_are_found_by_prefix_trace_or_path_and_otherwise_listed(shell):
    shell.python("import otel_diag\nfor n in range(40): otel_diag.traced(abs)(n)", env=ON)
    run = shell.latest()
    traces = [span.start.trace.hex() for span in run.spans]
    for argument, spans in ((run.id[:5].upper(), 40), (run.path + "/", 40), (shell.journal, 40), (traces[3][:12], 1)):
        assert shell.json("summary", argument)["run"]["spans"] == spans
    assert run.id in shell.cli("show", "nonsense", code=2).stderr
    shared = next(
        each[0] for each in traces if sum(other[0] == each[0] for other in traces) > 1 and each[0] != run.id[0]
    )
    assert "ambiguous" in shell.cli("show", shared, code=2).stderr
    assert "does not exist" in shell.cli("show", "./absent", code=2).stderr


def test_a_damaged_journal_gives_what_can_be_read(shell):
    shell.python("import otel_diag\nfor n in range(40): otel_diag.traced(abs)(n)", env=ON)
    (segment,) = shell.journal.rglob("*.seg")
    segment.write_bytes(segment.read_bytes()[:-500])
    done = shell.cli("summary", "--json")
    assert "damaged journal" in done.stderr and 30 < json.loads(done.stdout)["run"]["spans"] < 40


def on_terminal(shell, *arguments, env=None):
    ours, theirs = pty.openpty()
    process = shell.start(*OTEL_DIAG, *arguments, env={"TERM": "xterm", **(env or {})}, stdout=theirs)
    os.close(theirs)
    out = b""
    try:
        while chunk := os.read(ours, 65536):
            out += chunk
    except OSError:
        pass
    os.close(ours)
    assert process.wait() == 0
    return out.decode()


def test_colour_only_on_a_terminal_and_narrow_ones_are_fine(alexnet):
    assert "\033[31m" in on_terminal(alexnet, "summary") and "\033" not in alexnet.cli("summary").stdout
    for command in ("summary", "show", "runs"):
        out = on_terminal(alexnet, command, env={"NO_COLOR": "1", "COLUMNS": "30"})
        assert "\033" not in out and max(map(len, out.splitlines())) <= 30
    alexnet.cli("show", env={"PYTHONIOENCODING": "ascii"})


def test_a_closed_pipe_is_quiet(alexnet):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*OTEL_DIAG, "show"], env=alexnet.environment(), stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


def test_recorded_text_stays_text(shell):
    from markdown_it import MarkdownIt

    source = r"""
        import otel_diag
        text = "\033]0;title\a\x9b\u202e[red]` <b>x</b> | [a](http://b) **c** ``\n# d"
        with otel_diag.span(text), otel_diag.node(text, op=text, module=text) as node:
            node.log("warning", text), node.fail(text, code=text)
    """
    shell.python("import otel_diag\notel_diag.traced(abs)(1)", env=ON)
    before = shell.latest().id
    shell.python(source, env=ON)
    for words in (["summary"], ["show"], ["diff", before], ["show", "--json"]):
        out = shell.cli(*words, code=None).stdout
        assert "[red]" in out and not re.search("[\033\a\x9b\u202e]", out)
    for words in (["summary"], ["diff", before]):
        html = MarkdownIt("commonmark").enable("table").render(shell.cli(*words, "--markdown", code=None).stdout)
        assert "&lt;b&gt;" in html and set(re.findall(r"<(\w+)", html)) <= {
            "h3",
            "ul",
            "li",
            "p",
            "code",
            "table",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
        }


@pytest.mark.full
def test_a_tree_ten_thousand_levels_deep(shell):
    source = """
        import contextlib, otel_diag
        with contextlib.ExitStack() as stack:
            for n in range(10_000): handle = stack.enter_context(otel_diag.span("level", kind="pass"))
            handle.fail("deep")
    """
    shell.python(source, env=ON)
    assert shell.json("show")["spans"][-1]["depth"] == 9999
    for words in (["summary"], ["show"], ["sarif"]):
        assert "deep" in shell.cli(*words).stdout
    assert "No differences" in shell.cli("diff", shell.latest().id).stdout


@pytest.mark.parametrize(
    "ending",
    [
        "{}['y']",
        "int('y')",
        "try: parse('y')\nexcept ValueError as error: raise RuntimeError(error)",
        "try: parse('y')\nexcept ValueError as error: raise error.with_traceback(None)",
        "import contextlib\n@contextlib.contextmanager\ndef stage():\n with otel_diag.span('s'): yield\nwith stage(), stage(): int('y')",
        "try: parse('y')\nfinally: otel_diag.traced(abs)(1)",
        "try: parse('y')\nexcept ValueError as error: raise RuntimeError from error",
    ],
)
@pytest.mark.quick("{}['y']")
def test_only_the_uncaught_exception_ended_the_run(ending, shell):
    shell.traced(
        f"import otel_diag\nparse = otel_diag.traced(lambda text: int(text))\ntry: parse('x')\nexcept ValueError: pass\n{ending}",
        code=1,
    )
    summary = shell.json("summary")
    assert [(each["ended_run"], each["count"]) for each in summary["failures"]] == [(True, 1), (False, 1)]
    assert summary["first_failure"]["message"].endswith("'y'")


@pytest.mark.parametrize(
    ("work", "fatal", "caught"),
    [
        ("list(pool.map(job, [1, 2]))", 1, 2),
        ("pool.submit(job, 1).exception(); otel_diag.traced(lambda: pool.submit(job, 2).result())()", 2, 1),
    ],
)
@pytest.mark.quick("list(pool.map(job, [1, 2]))-1-2")
def test_of_two_equal_failures_in_a_pool_the_uncaught_one_ended_the_run(work, fatal, caught, shell):
    source = f"""
        import otel_diag
        from concurrent.futures import ProcessPoolExecutor
        def job(index):
            with otel_diag.node(index): raise ValueError("no")
        if __name__ == "__main__":
            with otel_diag.span("convert"), ProcessPoolExecutor(1) as pool:
                {work}
    """
    shell.traced(source, code=1)
    found = [(each["nodes"][0]["id"], each["count"], each["ended_run"]) for each in shell.json("summary")["failures"]]
    assert found == [(fatal, 1, True), (caught, 1, False)]


def test_a_failure_that_was_trimmed_away_still_fails_the_run(shell):
    source = """
        import otel_diag
        for index in range(5000):
            with otel_diag.node(index) as node:
                if index == 5: node.fail("early")
    """
    assert "1 x in spans that were removed" in shell.traced(source, env={"OTEL_DIAG_MAX_DISK": "256K"}).stderr
    summary = json.loads(shell.cli("summary", "--json", "--fail-on", "error", code=1).stdout)
    assert (summary["failures"], summary["trimmed_failures"]) == ([], 1)


def test_an_error_that_was_only_logged_shows_its_level_and_code(shell):
    shell.python(
        "import otel_diag\nwith otel_diag.span('s') as s: s.log('error', 'bad', 'X'); s.log('warning', 'odd')", env=ON
    )
    assert "1 x error X: bad  (in s)\n  1 x odd  (in s)" in shell.cli("summary").stdout
