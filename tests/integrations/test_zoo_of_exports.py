"""A nightly zoo of real torch exports."""

import pytest

from tests.support.programs import python_of

pytestmark = pytest.mark.full

ZOO = """
import sys, torch
OPS = {"relu": torch.relu, "qr": lambda x: torch.linalg.qr(x)[0], "eigh": lambda x: torch.linalg.eigh(x)[1]}
class Net(torch.nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = OPS[op]
    def forward(self, x):
        return self.op(x @ x.T)
for name, op in (each.split(":") for each in sys.argv[1:]):
    try:
        torch.onnx.export(Net(op).eval(), (torch.ones(3, 3),), f"{name}.onnx", verbose=False)
    except Exception:
        pass
"""
MODELS = [f"m{n}:{op}" for n, op in enumerate("qr relu eigh eigh qr relu eigh relu eigh relu".split())]  # noqa: SIM905


@pytest.mark.parametrize("runs", [[MODELS], [[each] for each in MODELS]], ids=["one process", "ten runs"])
def test_an_op_that_blocks_four_ranks_above_one_that_blocks_two_but_is_met_first(runs, shell):
    for models in runs:
        shell.traced(ZOO, *models, python=python_of("torch"))
    zoo = shell.json("zoo", "--fail-on=error", code=1)
    assert [each["name"] for each in zoo["conversions"]] == [f"m{n}.onnx" for n in range(10)]
    ranked = [(each["op"], each["blocks"], each["unblocks"]) for each in zoo["causes"]]
    assert ranked == [("aten._linalg_eigh.default", 4, 4), ("aten.linalg_qr.default", 2, 2)]


def test_one_model_is_fixed_and_another_of_its_class_newly_fails_on_the_same_op(shell):
    shell.traced(ZOO, "a:eigh", "b:relu", python=python_of("torch"))
    shell.cli("bundle", "-o", "last-night.zip")
    shell.traced(ZOO, "a:relu", "b:eigh", python=python_of("torch"))
    diff = shell.json("diff", "last-night.zip", code=1)
    assert [[each["conversion"] for each in diff[key]] for key in ("fixed", "new_failures")] == [["a.onnx"], ["b.onnx"]]
    zoo = shell.json("zoo", "--fail-on=regression", code=1)
    assert [each["change"] for each in zoo["conversions"]] == ["fixed", "newly_failing"]
