"""The scripts of tests/cases get their right answers. `make scoreboard` runs them all, and the plain way too."""

import pytest

from tests.support.cases import all_cases, run_plainly, run_traced
from tests.support.programs import python_of

pytestmark = pytest.mark.full

CASES = {case.name: case for case in all_cases() if case.outcome != "hangs"}
# The other converters take longer to start, so only these of their cases run here, with those that have three blockers.
ONE_FOR_EACH_WAY_BACK = [
    "coreml_window_view_has_rank_6",
    "executorch_custom_op_lacks_out_variant",
    "executorch_edge_rejects_complex_abs",
    "executorch_quantiser_makes_positions_float",
    "executorch_runtime_embedding_index_is_out_of_range",
    "litert_runtime_rejects_negative_reflect_pad",
    "openvino_inference_meets_baked_grid_size",
    "tvm_concat_mixes_boxes_and_labels",
    "litert_cannot_legalize_padded_transposed_conv",
    "litert_layer_norm_with_dynamic_batch",
    "coreml_cannot_slice_complex_spectrum",
    "openvino_cpu_rejects_squeeze_of_dynamic_rank",
    "openvino_onnx_grid_sample_is_5d",
    "tvm_cannot_compile_cumsum_of_mask",
    "tvm_cannot_legalize_integer_power",
]
CHOSEN = [
    name
    for name, case in CASES.items()
    if case.environment == "torch" or name.endswith("three_blockers") or name in ONE_FOR_EACH_WAY_BACK
]
# Between them, these pass through every hook.
ON_EVERY_PATH = [
    "depth_head_has_three_blockers",
    "expert_router_breaks_the_graph",
    "healthy_torchscript_export_then_quantise",
    "onnx_dynamic_batch_made_static",
    "patch_fold_keeps_opset_18",
    "torchscript_opset_13_lacks_tril_and_solve",
]


@pytest.mark.parametrize("name", CHOSEN)
def test_the_summary_gives_the_right_answer(name, shell):
    score, effects = run_traced(CASES[name], shell, python_of(CASES[name].environment))
    assert score.is_right, score
    if name in ON_EVERY_PATH:
        assert effects == run_plainly(CASES[name], shell, python_of("torch"))[1]


@pytest.mark.parametrize("name", ON_EVERY_PATH)
def test_the_newest_torch_too(name, shell):
    score, _ = run_traced(CASES[name], shell, python_of("torch-2.14"))
    assert score.is_right, score
