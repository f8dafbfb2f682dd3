"""What integrations record with, on a tool that is made up."""

from tests.support.programs import ON

TOOL = """
import sys
from otel_diag.integrations import toolkit
class Program: pass
def node(number, op, line):
    return toolkit.ModelNode(number, op, origin=toolkit.Origin("layer", f"model.py:{line}"))
def capture(model):
    with toolkit.conversion_span("capture", model) as span:
        span.leads_to(program := Program())
    return program
def lower(program, explain=None):
    try:
        with toolkit.conversion_span("lower", "Program", program) as span, span.explaining(explain):
            if explain: raise ValueError("cannot lower")
    except ValueError:
        pass
"""


def summary_of(shell, source, *arguments):
    shell.python(TOOL + source, *arguments, env=ON)
    return shell.json("summary")


def test_the_first_tool_to_take_up_a_result_continues_its_conversion_and_diff_follows(shell):
    source = """
for name in "ab":
    program = capture(name)
    lower(program, bool if name == sys.argv[1] else None)
lower(program)
"""
    summary = summary_of(shell, source, "a")
    conversions = [(each["name"], each["outcome"], len(each["later_span_ids"])) for each in summary["conversions"]]
    assert conversions == [("a", "failed", 1), ("b", "ok", 1), ("b no. 2", "ok", 0)]
    before = shell.latest().id
    summary_of(shell, source, "b")
    diff = shell.json("diff", before, code=1)
    assert [[each["conversion"] for each in diff[section]] for section in ("fixed", "new_failures")] == [["a"], ["b"]]


def test_an_exception_about_several_nodes_stays_with_the_first(shell):
    source = """
blockers = [toolkit.Blocker(node(n, op, n), "no") for n, op in enumerate(["QR", "LRN", "Det"], 1)]
with toolkit.conversion_span("lower", "net") as span, span.explaining(lambda e: toolkit.fail_at_blockers(e, blockers)):
    raise ValueError("cannot lower")
"""
    shell.python(TOOL + source, env=ON, code=1)
    fates = [(each["op"], each["fate"]) for each in shell.json("summary")["failures"]]
    assert fates == [("QR", "ended the run"), *((op, "it blocks the conversion too") for op in ("LRN", "Det"))]


def test_only_what_the_suspects_have_in_common_is_stated(shell):
    source = """
for suspects in ([("Add", 1)], [("Add", 2), ("Add", 2), ("Mul", 2)], [("Add", 3), ("Add", 4)]):
    nodes = [node(number, *each) for number, each in enumerate(suspects)]
    lower(None, lambda error: toolkit.fail_at_suspects(error, nodes, "a hint"))
"""
    one_op, one_line, two_lines = summary_of(shell, source)["failures"]
    assert (one_op["op"], one_op["source"], one_op["remarks"]) == (
        "Add",
        "model.py:1",
        ["the node is inferred from a hint"],
    )
    assert (one_line["op"], one_line["source"]) == (None, "model.py:2")
    assert one_line["remarks"][1:] == ["2 x Add, Mul at model.py:2"]
    assert [
        (each["certainty"], [node["id"] for node in each["suspects"]]) for each in (one_op, one_line, two_lines)
    ] == [
        ("inferred", []),
        ("inferred", [0, 1, 2]),
        (None, [0, 1]),
    ]
    assert (two_lines["op"], two_lines["remarks"][1:]) == (None, ["Add at model.py:3", "Add at model.py:4"])


def test_suspects_are_listed_by_line_so_that_the_ops_of_one_line_hide_no_other(shell):
    source = """
nodes = [node(number, op, 1) for number, op in enumerate("ABCDEFGHIA")] + [node(20 + n, "Z", n) for n in range(2, 12)]
lower(None, lambda error: toolkit.fail_at_suspects(error, nodes, "a hint"))
"""
    (failure,) = summary_of(shell, source)["failures"]
    assert failure["remarks"] == [
        "judging by a hint, it is one of these:",
        "2 x A, B, C, D, E, F, G, H, I at model.py:1",
        *(f"Z at model.py:{line}" for line in range(2, 9)),
        "and 3 more",
    ]


def test_notes_are_grouped_and_trip_no_gate(shell):
    source = """
for number in range(20):
    with toolkit.node_span(node(number, "Add", number % 2)) as span:
        span.note(f"is left, with {number} inputs")
"""
    (note,) = summary_of(shell, source)["notes"]
    assert (note["count"], note["sources"]) == (20, ["model.py:0", "model.py:1"])
    assert "20 x Add is left" in shell.cli("summary", "--fail-on=warning").stdout


def test_a_node_is_observed_only_if_a_hook_was_inside_it(shell):
    source = """
with toolkit.node_span(node(1, "Add", 1)) as span:
    span.fail("no kernel")
lower(None, lambda error: toolkit.fail_at_clues(error, [toolkit.Clue("its op", op="Mul")], [node(2, "Mul", 2)]))
lower(None, bool)
"""
    failures = summary_of(shell, source)["failures"]
    assert [(each["op"], each["certainty"]) for each in failures] == [
        ("Add", "observed"),
        ("Mul", "inferred"),
        (None, None),
    ]
    assert [span.get("diag.error.certainty") for span in shell.latest().spans if span.get("diag.node.op")] == [
        "observed",
        "inferred",
    ]
