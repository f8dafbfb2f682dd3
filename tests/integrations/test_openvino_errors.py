"""The names of nodes in the many wordings of OpenVINO's errors."""

import pytest

from otel_diag.integrations._openvino.errors import friendly_names_in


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
    assert friendly_names_in(message) == names
