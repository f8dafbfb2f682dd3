"""Trials in the real converters, on models of repeated layers. tests/cases has the single faults."""

from pathlib import Path

import pytest

from tests.support.cases import Case, run_traced
from tests.support.planted import PLANTS, WHISPER, planted_script
from tests.support.programs import python_of

pytestmark = pytest.mark.full


def assert_is_located(script, shell):
    case = Case(Path(shell.write(script, "planted.py")))
    score, _ = run_traced(case, shell, python_of(case.environment))
    assert score.is_right, score.text


@pytest.mark.parametrize("tool", PLANTS)
def test_a_planted_op_is_found_in_its_layer(tool, shell):
    assert_is_located(planted_script(tool, seed=1), shell)


@pytest.mark.parametrize("tool", ["onnxruntime", "tvm", "executorch"])
def test_an_op_that_is_planted_in_whispers_encoder_is_found_in_its_layer(tool, shell):
    assert_is_located(planted_script(tool, seed=0, layers=4, model=WHISPER), shell)
