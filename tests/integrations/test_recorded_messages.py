"""Messages that the tools have given, as clues and then as nodes. No tool is needed."""

import pytest

from otel_diag.integrations._executorch import errors as executorch
from otel_diag.integrations._litert import errors as litert
from otel_diag.integrations._onnx import errors as onnx
from otel_diag.integrations._openvino import errors as openvino
from otel_diag.integrations.toolkit import Clue, ModelNode, resolve


def ids_for(clues, nodes):
    return [node.id for node in resolve(clues, nodes)[1]]


@pytest.mark.parametrize(
    ("message", "names"),
    [
        ("Unsupported operation of type: GroupConvolution name: conv2d_1\nDetails:", ["conv2d_1"]),
        ("Executor is not created for node __module.fc/aten::linear/MatMul", ["__module.fc/aten::linear/MatMul"]),
        ("Node /head/Gather of type Gather", ["/head/Gather"]),
        ("Cannot insert node 'aten::add/Add' here", ["aten::add/Add"]),
        ("Check 'newNode' failed at src/plugins/intel_cpu/src/node.cpp:1627:", []),
        ("Port for tensor name output was not found", []),
    ],
)
def test_a_word_is_taken_for_a_name_only_where_it_must_be_one(message, names):
    assert openvino.friendly_names_in(message) == names


@pytest.mark.parametrize(
    ("message", "ids"),
    [
        ("[CPU] Reshape node with name 'aten::reshape/Reshape_1' Check 'minusOneCount <= 1' failed", [1]),
        ("[CPU] Reshape node with name 'aten::reshape/Reshape_7' Check 'minusOneCount <= 1' failed", [0]),
        ("doesn't support Tile operation with dynamic rank. Operation name: aten::repeat_interleave/Tile", []),
    ],
)
def test_openvinos_longest_known_name_decides(message, ids):
    names = ["aten::reshape/Reshape", "aten::reshape/Reshape_1"]
    nodes = [ModelNode(number, "aten::reshape", aliases=[name]) for number, name in enumerate(names)]
    assert ids_for(openvino.clues_in(message), nodes) == ids


def test_openvinos_report_gives_each_op_with_its_own_message():
    report = (
        "Model wasn't fully converted. Failed operations detailed log:\n-- GridSample-20 with a message:\n"
        "While validating ONNX node '<Node(GridSample): grid_sampler>':\nGot rank: 5\n\nSummary:\n"
        "-- No conversion rule found for operations: demo.Warp, Det-11\n-- Conversion is failed for: GridSample-20\n"
    )
    without_rule, failed = openvino.listed_ops(report)
    assert (without_rule, list(failed)) == (["demo.Warp", "Det-11"], ["GridSample-20"])
    assert failed["GridSample-20"].endswith("Got rank: 5") and openvino.onnx_names_in(report) == ["grid_sampler"]


@pytest.mark.parametrize(("line", "ids"), [(24, [0, 1]), (21, [2]), (99, [])])
def test_litert_gives_a_place_and_every_node_there_is_a_suspect(line, ids):
    nodes = [
        ModelNode(number, "aten.abs.default", aliases=[f"model.py:{at}"]) for number, at in enumerate([24, 24, 21])
    ]
    message = f"Failed to run converter passes: model.py:{line}:0: error: failed to legalize operation 'tfl.abs' that was explicitly marked illegal"
    assert ids_for(litert.clues_in_native_error(message), nodes) == ids


@pytest.mark.parametrize(("op", "ids"), [("exp", [1]), ("mul", []), ("sum", [])])
def test_an_op_matches_no_part_of_another(op, ids):
    nodes = [ModelNode(number, name) for number, name in enumerate(["expand", "exp", "matmul", "cumsum"])]
    assert ids_for([Clue("its op", op=op)], nodes) == ids


def test_executorchs_log_gives_the_instruction_or_the_missing_kernels():
    log = executorch.runtime_log_in(
        "the program's own line\n[method.cpp:1] KernelCall failed at instruction 0:6 in operator aten::gather.out: 0x12\n"
        "[method.cpp:2] arg 0 with type id 1\n[method.cpp:3] Missing operator: [2] aten::erfinv.out\n"
    )
    assert len(log.splitlines()) == 2
    nodes = [
        ModelNode(n, "aten.gather.out", aliases=[executorch.instruction_name("aten::gather.out", n)]) for n in (5, 6)
    ]
    assert ids_for([executorch.failed_kernel_in(log)], nodes) == [6]
    assert [clue.op for clue in executorch.missing_kernels_in(log)] == ["aten::erfinv.out"]


@pytest.mark.parametrize(
    ("message", "ids"),
    [
        ("[ShapeInferenceError] (op_type:Add, node name: node_add_1): A typestr: T, has unsupported type", [1]),
        ("Non-zero status code returned while running Reshape node. Name:'/2/Reshape' Status Message: no", [2]),
        ("Non-zero status code returned while running FusedAdd node. Name:'fused node_add' Status Message: no", [0]),
        ("Could not find an implementation for Add(14) node with name ''", [0, 1]),
    ],
)
def test_onnx_and_onnxruntime_give_a_name_or_only_an_op(message, ids):
    nodes = [ModelNode(0, "Add", "node_add"), ModelNode(1, "Add", "node_add_1"), ModelNode(2, "Reshape", "/2/Reshape")]
    assert ids_for(onnx.clues_in(message), nodes) == ids
