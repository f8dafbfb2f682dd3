from difflib import SequenceMatcher
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

from otel_diag._report.diff.alignment import align
from tests.support.programs import EXAMPLE, ON

CHANGES = ("new_failures", "fixed", "added", "removed", "tensors", "rewired", "slowdowns")
PROGRAM = """
import sys, time, otel_diag
with otel_diag.span("convert"):
    for index, op in enumerate(sys.argv[1:]):
        with otel_diag.node(index, op=op.strip("!~")) as node:
            if "!" in op: node.fail("no", code="BAD")
            if "~" in op: time.sleep(0.6)
"""


def record(shell, *command, code=0):
    shell.run(*command, env=ON, code=code)
    return shell.latest().id


def changes(diff):
    return {
        name: [each["node"]["id"] if "node" in each else each["name"] for each in diff[name]]
        for name in CHANGES
        if diff[name]
    }


@pytest.mark.full
def test_densenet_with_one_node_inserted_and_one_dtype_changed(shell):
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light/light_densenet121.onnx")
    nodes = model.graph.node
    at = [index for index, node in enumerate(nodes) if node.op_type == "Relu"][40]
    nodes.insert(at, helper.make_node("Identity", [nodes[at].input[0]], ["inserted"]))
    nodes[at + 1].input[0] = "inserted"
    weight = nodes[5]
    weight.attribute[0].t.CopyFrom(helper.make_tensor("value", TensorProto.DOUBLE, [1], [0.02]))
    onnx.save(model, shell.folder / "changed.onnx")
    first, second, changed = (
        record(shell, *EXAMPLE, each) for each in ("light:densenet121", "light:densenet121", "changed.onnx")
    )
    same = shell.json("diff", first, second)
    assert (same["after"]["nodes"], changes(same), same["first_divergence"]) == (1746, {}, None)

    diff = shell.json("diff", first, changed)
    found = changes(diff)
    assert (found.pop("added"), found.pop("rewired"), list(found)) == ([at], [at + 1], ["tensors"])
    # Shape inference is the independent witness of what the dtype affects.
    graph = onnx.shape_inference.infer_shapes(model).graph
    doubles = {each.name for each in graph.value_info if each.type.tensor_type.elem_type == TensorProto.DOUBLE}
    assert set(found["tensors"]) == {index for index, node in enumerate(nodes) if doubles & {*node.input, *node.output}}
    assert {(each["before"][-7:], each["after"][-7:]) for each in diff["tensors"]} == {("float32", "float64")}
    assert diff["first_divergence"]["node"]["id"] == 5


def test_failures_and_slowdowns_among_nodes_that_have_no_names(shell):
    import sys

    script = shell.write(PROGRAM)
    before = record(shell, sys.executable, script, *"Conv Relu Conv! Relu Pool Conv Relu Gemm Tanh!".split())  # noqa: SIM905
    after = record(shell, sys.executable, script, *"Conv Relu Conv Relu Conv Relu! Add Gemm~ Tanh!".split())  # noqa: SIM905
    diff = shell.json("diff", before, after, code=1)
    assert changes(diff) == {
        "new_failures": [5],
        "fixed": [2],
        "added": [6],
        "removed": [4],
        "slowdowns": ["node Gemm"],
    }
    assert diff["first_divergence"]["change"] == "fixed"
    assert "Newly failing (1)\n  node 5 Relu: BAD: no" in shell.cli("diff", before, code=1).stdout


def test_an_insertion_among_repeated_keys_shifts_nothing():
    assert align("abcabcabc", "abcaXbcabc") == {new: new - (new > 4) for new in range(10) if new != 4}


def test_aligning_many_repeats_takes_a_bounded_effort(monkeypatch):
    searched, search = [], SequenceMatcher.find_longest_match
    monkeypatch.setattr(
        SequenceMatcher, "find_longest_match", lambda *args: searched.append(args[2] - args[1]) or search(*args)
    )
    old, new = ([key for at in range(2000) for key in (f"{prefix}{at}", "call")] for prefix in "ab")
    found = align(old, new)
    assert len(searched) < 20 and len(found) == len(set(found.values())) == 2000
    assert all(new[at] == old[found[at]] for at in found)


def test_a_death_is_named_once_and_a_run_compared_with_itself_is_pointed_out(shell):
    shell.traced("import otel_diag\nwith otel_diag.node(1): pass")
    first = shell.latest().id
    assert "the same run" in shell.cli("diff", first).stderr
    shell.traced("import os, otel_diag\nwith otel_diag.node(1): os._exit(3)", code=3)
    assert "node 1: unfinished: the process exited with code 3" in shell.cli("diff", first, code=1).stdout
