"""`run --verify` on real models and pipelines, which run unchanged."""

import pytest

from tests.support.programs import python_of
from tests.verify.resnet import WAYS, script_for

pytestmark = pytest.mark.full

VERIFY = {"flags": ["--verify"], "timeout": 900, "env": {"CI": "true", "ORT_DISABLE_TELEMETRY": "1"}}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# This is what the command `optimum-cli` runs.
OPTIMUM = """
import sys
from optimum.commands.optimum_cli import main
sys.argv[1:] = "export onnx --model {} exported".split()
main()
"""
TOOLS = """
import onnx
from onnxruntime.quantization import CalibrationDataReader, quantize_dynamic, quantize_static
"""


def verdicts_of(shell, source, python="pipelines"):
    shell.traced(source, python=python_of(python), **VERIFY)
    summary = shell.json("summary")
    assert summary["warnings"] == []
    return summary, {each["model"]: each for each in summary["verifications"]}


@pytest.mark.parametrize("way", [way for way in WAYS if way not in ("compile", "aoti")])
def test_resnet_matches_through_each_converter(way, shell):
    _, verdicts = verdicts_of(shell, script_for(way), "converters")
    assert [each["verdict"] for each in verdicts.values()] == ["matches"]


def test_the_scripts_own_runs_are_compared_in_each_runtime(shell):
    source = """
        import torch, litert_torch, openvino, tvm, coremltools
        from executorch.exir import to_edge
        from executorch.runtime import Runtime
        from tvm.relax.frontend.torch import from_exported_program
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.words, self.out = torch.nn.Embedding(20, 4), torch.nn.Linear(4, 10)
            def forward(self, x, ids):
                hidden = x + self.words(ids).mean(1)
                return {"scores": self.out(hidden), "best": hidden.argmax(1)}
        torch.manual_seed(0)
        net, x, ids = Net().eval(), torch.randn(2, 4), torch.randint(0, 20, (2, 5))
        exported = lambda: torch.export.export(net, (x, ids))
        openvino.save_model(openvino.convert_model(net, example_input={"ids": ids, "x": x}), "net.xml")
        openvino.Core().compile_model("net.xml", "CPU")({"ids": ids.numpy(), "x": x.numpy() * 2})
        program = Runtime.get().load_program(to_edge(exported()).to_executorch().buffer)
        program.load_method("forward").execute([x * 2, ids])
        litert_torch.convert(net, (x,), {"ids": ids})(x * 2, ids=ids.int())
        module, weights = tvm.relax.frontend.detach_params(from_exported_program(exported(), keep_params_as_input=True))
        machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
        machine["main"](tvm.runtime.tensor(x.numpy() * 2), tvm.runtime.tensor(ids.numpy()), *weights["main"])
        torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(exported()))(x * 2, ids)
        coremltools.convert(torch.export.export(net.out, (x,)).run_decompositions({}))
    """
    shell.traced(source, python=python_of("converters"), **VERIFY)
    in_memory, *running, coreml = shell.json("summary")["verifications"]
    assert (in_memory["verdict"], in_memory["precision"], running[0]["precision"]) == ("matches", "float32", "float16")
    assert [each["runtime"] for each in running] == ["OpenVINO", "ExecuTorch", "LiteRT", "TVM", "AOTInductor"]
    assert {(each["verdict"], each["inputs"][-1]) for each in running} == {("matches", "an input from the script")}
    assert (coreml["verdict"], "only on macOS" in coreml["reason"]) == ("unchecked", True)


def test_in_float16_a_near_tie_and_a_channel_that_is_small_by_chance_are_no_faults(shell):
    source = """
        import torch, openvino
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.words = torch.nn.Embedding(20, 4)
            def forward(self, x, ids):
                hidden = x + self.words(ids).mean(1)
                return hidden, hidden.argmax(1)
        for seed in range(20, 26):
            torch.manual_seed(seed)
            net, x, ids = Net().eval(), torch.randn(2, 4), torch.randint(0, 20, (2, 5))
            with torch.no_grad():
                hidden = net(x, ids)[0]
                x[0, :2] += hidden[0].max() - hidden[0, :2] + torch.tensor([0.1, 0.10002])
            openvino.save_model(openvino.convert_model(net, example_input=(x, ids)), f"net{seed}.xml")
    """
    _, verdicts = verdicts_of(shell, source, "converters")
    assert {each["verdict"] for each in verdicts.values()} == {"matches"}
    assert any("rounding or ties" in note for each in verdicts.values() for note in each["notes"])


def test_verification_can_be_asked_for_after_torch_was_imported(shell):
    source = """
        import torch, otel_diag
        otel_diag.configure(verify=True)
        torch.jit.trace(torch.nn.Linear(2, 2), torch.randn(1, 2))
    """
    shell.traced(source, python=python_of("torch"))
    assert [each["verdict"] for each in shell.json("summary")["verifications"]] == ["matches"]


def test_whisper_from_optimum(shell):
    _, verdicts = verdicts_of(shell, OPTIMUM.format("openai/whisper-tiny"))
    assert [each["verdict"] for each in verdicts.values()] == ["matches"] * 3


def test_a_language_model_with_its_cache_matches_until_it_is_quantised(shell):
    steps = """
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
quantizer = MatMulNBitsQuantizer(onnx.load("exported/model.onnx"), block_size=32, is_symmetric=True)
quantizer.process()
quantizer.model.save_model_to_file("int4.onnx", True)
quantize_dynamic("exported/model.onnx", "int8.onnx")
"""
    summary, verdicts = verdicts_of(shell, OPTIMUM.format("distilbert/distilgpt2") + TOOLS + steps)
    assert {name: each["verdict"] for name, each in verdicts.items()} == {
        "model.onnx": "matches",
        "int4.onnx": "differs",
        "int8.onnx": "differs",
    }
    logits = verdicts["int4.onnx"]["errors"][0]
    assert (
        logits["cosine"] > 0.999
        and logits["top1_agreement"] < 0.7
        and logits["measure"] == "after its mean is subtracted"
    )
    assert summary["failures"][0]["nodes"][0]["name"] == "/lm_head/MatMul"
    assert shell.cli("verify", "exported/model.onnx", "int4.onnx", code=1).stdout.startswith("int4.onnx differs")


def test_an_encoder_matches_after_o3_and_per_channel_but_not_after_other_quantisation(shell):
    steps = f"""
from sentence_transformers import SentenceTransformer, export_optimized_onnx_model
model = SentenceTransformer("{MINILM}", backend="onnx", model_kwargs={{"export": True}})
model.save("saved")
export_optimized_onnx_model(model, "O3", "saved")
texts = ["Stock markets fell sharply on Monday.", "The telescope showed thousands of galaxies.", "Pasta needs salt."]
class Reader(CalibrationDataReader):
    batches = (dict(model.tokenizer(text, return_tensors="np")) for text in texts)
    def get_next(self): return next(self.batches, None)
quantize_static("saved/onnx/model.onnx", "static.onnx", Reader())
quantize_dynamic("saved/onnx/model.onnx", "dynamic.onnx")
quantize_dynamic("saved/onnx/model.onnx", "per_channel.onnx", per_channel=True)
"""
    summary, verdicts = verdicts_of(shell, TOOLS + steps)
    assert [name for name, each in verdicts.items() if each["verdict"] != "matches"] == ["static.onnx", "dynamic.onnx"]
    assert verdicts["model_O3.onnx"]["precision"] == "approximate" and "per_channel.onnx" in verdicts
    assert (verdicts["static.onnx"]["has_drift"], summary["failures"][0]["nodes"]) == (True, [])
    assert any("per_channel=True" in note for note in verdicts["dynamic.onnx"]["notes"])


def test_a_fault_in_one_layer_of_optimums_export_is_found_at_its_line(shell):
    plant = """
import itertools, torch
from transformers.models.bert import modeling_bert
layers = itertools.count()
class Planted(modeling_bert.BertIntermediate):
    def __init__(self, config):
        super().__init__(config)
        self.is_faulty = next(layers) % config.num_hidden_layers == 3
    def forward(self, hidden):
        if self.is_faulty:
            hidden = torch.nn.functional.avg_pool2d(hidden[None], 1, 1, divisor_override=2)[0]  # GUILTY
        return super().forward(hidden)
modeling_bert.BertIntermediate = Planted
"""
    shell.traced(plant + OPTIMUM.format(MINILM), python=python_of("pipelines"), code=None, **VERIFY)
    failure = shell.json("summary")["failures"][0]
    assert (failure["op"], failure["source_text"].endswith("# GUILTY")) == ("aten::avg_pool2d", True)
    assert "layer.3.intermediate" in failure["nodes"][0]["module"]
