import pytest

from otel_diag._report.reading.span_facts import is_node
from tests.support.programs import python_of

pytestmark = pytest.mark.full

MODEL = """import hashlib, sys, torch
from torch import nn
from executorch.exir import to_edge
torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3), getattr(nn, sys.argv[1])(), nn.Conv2d(8, 8, 3), nn.ReLU()).eval()
program = to_edge(torch.export.export(model, (torch.ones(1, 3, 8, 8),))).exported_program()
"""
CONVERT = """
from executorch.backends.nxp.backend.edge_program_converter import EdgeProgramToIRConverter
print(hashlib.sha256(EdgeProgramToIRConverter().convert_program(program)[0]).hexdigest())
"""
PARTITION = """
from executorch.backends.nxp.neutron_partitioner import NeutronPartitioner
from executorch.backends.nxp.nxp_backend import generate_neutron_compile_spec
print(NeutronPartitioner(generate_neutron_compile_spec("imxrt700", "SDK_25_03")).partition(program).partition_tags)
"""
# NXP's compiler, which is not public, is imported by the partitioner's module but never called by it.
NO_SDK = """
from unittest import mock
sys.modules["executorch.backends.nxp.backend.neutron_converter_manager"] = mock.Mock()
"""


def ops(shell):
    return [span.get("diag.node.op") for span in shell.latest().spans if is_node(span)]


def test_the_converter_writes_the_same_bytes(shell):
    python = python_of("torch-2.8")
    assert shell.traced(MODEL + CONVERT, "ReLU", python=python).stdout == shell.run(python, "program.py", "ReLU").stdout
    assert ops(shell) == ["aten.convolution.default", "aten.relu.default"] * 2


def test_a_gelu_is_named_with_its_code(shell):
    shell.traced(MODEL + CONVERT, "GELU", python=python_of("torch-2.8"), code=1)
    (failure,) = shell.json("summary")["failures"]
    assert [failure[key] for key in ("kind", "op", "count", "ended_run")] == [
        "NOT_IMPLEMENTED",
        "aten.gelu.default",
        1,
        True,
    ]
    assert failure["nodes"][0]["module"] == "1"


def test_nodes_kept_off_the_npu_are_listed(shell):
    assert shell.traced(MODEL + NO_SDK + PARTITION, "GELU", python=python_of("torch-2.8")).stdout == "{}\n"
    assert sorted(ops(shell)) == ["aten.convolution.default"] * 2 + ["aten.gelu.default", "aten.relu.default"]
    assert (
        sum(each["count"] for each in shell.json("summary")["warnings"] if "kept off the NPU" in each["message"]) == 4
    )
