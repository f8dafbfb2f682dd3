"""The scripts of tests/cases get their right answers. `make scoreboard` also runs those that hang, and the plain way."""

import pytest

from tests.support.cases import all_cases, run_plainly, run_traced
from tests.support.programs import python_of

pytestmark = pytest.mark.full

CASES = {case.name: case for case in all_cases() if case.outcome != "hangs"}
# Between them, these pass through every hook.
ON_EVERY_PATH = [
    "depth_head_has_three_blockers",
    "expert_router_breaks_the_graph",
    "healthy_torchscript_export_then_quantise",
    "onnx_dynamic_batch_made_static",
    "patch_fold_keeps_opset_18",
    "torchscript_opset_13_lacks_tril_and_solve",
]


@pytest.mark.parametrize("name", CASES)
def test_the_summary_gives_the_right_answer(name, shell):
    score, effects = run_traced(CASES[name], shell, python_of(CASES[name].environment))
    assert not score.misleads, score.text
    if CASES[name].known_miss:
        assert not score.is_right, "this case is answered now, so remove its line `# miss:`"
        pytest.xfail(CASES[name].known_miss)
    assert score.is_right, score
    if name in ON_EVERY_PATH:
        assert effects == run_plainly(CASES[name], shell, python_of("torch"))[1]


@pytest.mark.parametrize("name", ON_EVERY_PATH)
def test_the_newest_torch_too(name, shell):
    score, _ = run_traced(CASES[name], shell, python_of("torch-2.14"))
    assert score.is_right, score
