"""`run --fix` on torch models and the real converters."""

import json
from pathlib import Path

import pytest

from tests.support.cases import Case, try_fix
from tests.support.environments import ROOT
from tests.support.programs import python_of

pytestmark = pytest.mark.full


def test_each_rewrite_gives_the_result_of_its_op(shell):
    done = shell.run(python_of("torch"), Path(__file__).with_name("hold_rewrites.py"), "0")
    result = json.loads(done.stdout)
    assert result["wrong"] == {}
    assert [name for name, count in result["applied"].items() if not count] == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("exported_program_has_custom_op_and_erfinv", ["Fix: 2 changes", "Replace `erfinv`"]),
        ("openvino_torchscript_has_three_blockers", ["Fix: 3 changes", "runs in OpenVINO"]),
        ("more/coreml_exported_convolution_has_no_batch_axis", ["only the conversion was confirmed"]),
    ],
)
def test_the_fix_holds_in_a_new_process(name, words, shell):
    case = Case(ROOT / "tests" / "cases" / f"{name}.py")
    score = try_fix(case, shell, python_of(case.environment))
    assert score.holds and all(each in score.text for each in words), score.text


def test_a_branch_on_values_gets_advice_and_is_not_traced_away(shell):
    score = try_fix(Case(ROOT / "tests" / "cases" / "data_dependent_guard.py"), shell, python_of("torch"))
    assert not score.is_offered and "which is untested" in score.text and "torch.cond" in score.text
