"""Repeats `torch.onnx.export` on a part of the model, with either exporter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter
from ..toolkit import Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

# The others name the whole model's inputs and outputs, or a place for files.
_OPTIONS = (
    "dynamo", "opset_version", "optimize", "custom_translation_table", "export_params", "keep_initializers_as_inputs",
    "training", "operator_export_type", "do_constant_folding", "custom_opsets", "autograd_inlining",
)  # fmt: skip


class Driver(BuiltInConverter):
    name = "torch_onnx"
    _has_later_stages = False

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import torch

        options = self.stages_for_script(stages)[0].options
        if options["dynamo"]:
            return torch.onnx.export(graph.exported(), f="cut.onnx", **options)
        names = [f"x{number}" for number in range(len(inputs))]
        axes = {name: list(each) for name, each in zip(names, graph.dynamic_axes, strict=True) if each}
        return torch.onnx.export(graph.model(), inputs, "cut.onnx", input_names=names, dynamic_axes=axes, **options)

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        name, options = stages[0]
        return [Stage(name, {each: options[each] for each in _OPTIONS if options.get(each) is not None})]

    def script(self, script: Script) -> list[str]:
        stage = script.stages[0]
        shapes = script.dynamic_shapes if stage.options.get("dynamo") == "True" and script.form == "module" else []
        if stage.options.get("dynamo") == "False" and any(script.dynamic_axes):
            axes = {f"x{number}": each for number, each in enumerate(script.dynamic_axes)}
            shapes = [f"input_names={list(axes)}", f"dynamic_axes={axes}"]
        if script.tolerance is None:
            return [script.call("torch.onnx.export", stage, "model", "args", '"repro.onnx"', *shapes)]
        return [
            f"program = {script.call('torch.onnx.export', stage, 'model', 'args')}",
            "# Some faults show only for zeros, or for values that are equal.",
            "for fill in (torch.randn, torch.zeros, *[lambda shape: torch.randn(shape).round()] * 50):",
            "    given = inputs(fill)",
            "    for actual, expected in zip(program(*given), torch.utils._pytree.tree_leaves(Repro()(*given))):",
            "        expected = torch.view_as_real(expected) if expected.is_complex() else expected",
            "        largest = expected.double().nan_to_num(0, 0, 0).abs().max().item() * expected.is_floating_point()",
            f"        allowed = {script.tolerance!r} * largest",
            "        torch.testing.assert_close(actual, expected, rtol=0, atol=allowed, equal_nan=True)",
        ]
