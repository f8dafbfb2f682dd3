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
        ("more/compile_integer_counts_have_a_float_alpha", ["Replace `index_add`", "runs in torch"]),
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


def test_a_rewrite_applies_in_a_threads_export_and_not_in_training(shell):
    source = """
        import threading, torch
        class Net(torch.nn.Module):
            def forward(self, x):
                return torch.logaddexp(x, x * 2)  # type: ignore[attr-defined]
        print(Net()(torch.ones(3, requires_grad=True)).grad_fn.name())
        export = lambda: torch.onnx.export(Net(), (torch.randn(3),), "net.onnx", dynamo=False)
        threading.Thread(target=export).start()
    """
    assert "Replace `logaddexp`" in shell.traced(source, python=python_of("torch"), flags=["--fix"]).stderr
    done = shell.run(python_of("torch"), "fix.py", "program.py", env={"PYTHONPATH": ""})
    assert done.stdout == "LogaddexpBackward0\n" and (shell.folder / "net.onnx").exists()


def test_the_set_up_of_a_transformers_model_is_mended(shell):
    source = """
        import torch, onnxruntime, transformers
        torch.manual_seed(0)
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=32, **sizes)).bfloat16().eval()
        shapes = {"input_ids": {1: torch.export.Dim("tokens", max=64)}}
        torch.onnx.export(model, (torch.tensor([[5]]),), "model.onnx", dynamic_shapes=shapes)
        print(onnxruntime.InferenceSession("model.onnx").run(None, {"input_ids": [[1, 2, 3, 4, 5]]})[0].shape)
    """
    done = shell.traced(source, python=python_of("torch"), flags=["--fix"], code=1)
    assert all(each in done.stderr for each in ("an example that is larger", "such as a cache", "in float32"))
    assert shell.run(python_of("torch"), "fix.py", "program.py").stdout.endswith("(1, 5, 32)\n")
