"""Repeats `torch.onnx.export` on a part of the model, with either exporter."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..._experiments.verify.results import EXPORTERS_OPTIMIZER
from .._loading.driver import BuiltInConverter
from .._onnxruntime.driver import ALL_OPTIMIZATIONS, OPTIMIZATIONS
from .._onnxruntime.driver import Driver as RuntimeDriver
from ..toolkit import Fault, Remedy, Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

# The others name the whole model's inputs and outputs, or a place for files.
_OPTIONS = (
    "dynamo", "opset_version", "optimize", "custom_translation_table", "export_params", "keep_initializers_as_inputs",
    "training", "operator_export_type", "do_constant_folding", "custom_opsets", "autograd_inlining",
)  # fmt: skip
_ABOUT_THE_WHOLE_MODEL = ("input_names", "output_names", "dynamic_axes", "dynamic_shapes", "external_data")
_SWITCHES = {
    "optimize": EXPORTERS_OPTIMIZER,
    "do_constant_folding": "the exporter's constant folding (do_constant_folding=False)",
}
_SWITCHED_OFF = "switched off"
IS_LOADED = "is loaded"


class Driver(BuiltInConverter):
    name = "torch_onnx"
    _has_later_stages = False
    _runtime = "onnxruntime"
    _reproduces_mismatches = True
    _entry = "torch.onnx.export", "model", "args", "kwargs"

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import torch

        options = self.stages_for_script(stages)[0].options
        if graph.is_module:  # The search for a fix repeats the program's own call.
            options = {
                **options,
                **{
                    name: stages[0].options[name]
                    for name in _ABOUT_THE_WHOLE_MODEL
                    if graph.is_whole and name in stages[0].options
                },
            }
            model, named = graph.model(), {"kwargs": graph.kwargs} if graph.kwargs else {}
            with warnings.catch_warnings():
                if options["dynamo"]:  # A remedy that traces in its place must not fix a branch or a size.
                    warnings.filterwarnings("error", "Converting a tensor|Using len|Iterating", torch.jit.TracerWarning)
                given = () if hasattr(model, "graph_signature") else inputs
                torch.onnx.export(model, given, "model.onnx", **named, **options)
            return "model.onnx", None, ()
        off = stages[0].options.get(_SWITCHED_OFF, ())
        options = {**options, **{name: False for name, switch in _SWITCHES.items() if switch in off}}
        names = [f"x{number}" for number in range(len(inputs))]
        if options["dynamo"]:
            torch.onnx.export(graph.exported(), f="cut.onnx", **options)
            return "cut.onnx", None, off
        axes = {name: list(each) for name, each in zip(names, graph.dynamic_axes, strict=True) if each}
        torch.onnx.export(graph.model(), inputs, "cut.onnx", input_names=names, dynamic_axes=axes, **options)
        return "cut.onnx", names, off

    def run(self, artifact: Any, inputs: Any) -> Any:
        """The TorchScript exporter leaves out an input that is not used, so its inputs go by their names."""
        from ..._experiments.verify.onnx_files import session_of
        from ..._experiments.verify.reference import as_array

        path, names, off = artifact
        session = session_of(path, is_optimized=ALL_OPTIMIZATIONS not in off, disabled=set(off) & set(OPTIMIZATIONS))
        own = [each.name for each in session.get_inputs()]
        given = dict(zip(names or own, inputs, strict=False))
        return session.run(None, {name: as_array(given[name]) for name in own})

    def _positions_of_inputs(self, file: Any, model: Any, reference: Any, stages: Sequence[Stage]) -> dict[str, int]:
        """For each input of the file, its position in a case. The TorchScript exporter leaves out those not used."""
        values = reference.example.values
        tensors = [position for position, each in enumerate(values) if hasattr(each, "shape")]
        names = [each.name for each in file.inputs]
        own = {name: position for position, name in enumerate(reference.input_names)}
        if len(own) == len(values) and own.keys() >= set(names):
            return own
        if file.proto.producer_name == "pytorch" and not file.graph.metadata_props and model.kwargs:
            order = list(inspect.signature(model.module.forward).parameters)
            tensors.sort(
                key=lambda at: [*order, reference.input_names[at].partition("[")[0]].index(
                    reference.input_names[at].partition("[")[0]
                )
            )
        given = list(stages[0].options.get("input_names") or ()) if model.is_whole else []
        if len(names) < len(tensors):
            # An input that has no name of the program's ends in its position.
            places = [given.index(name) if name in given else int(re.sub(r".*\D", "", name) or 0) for name in names]
            return {name: tensors[min(place, len(tensors) - 1)] for name, place in zip(names, places, strict=True)}
        return dict(zip(names, tensors if len(names) == len(tensors) else range(len(values)), strict=False))

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        return artifact.model_proto.SerializeToString()

    def _of_files(self) -> RuntimeDriver:
        return RuntimeDriver()

    def switches(self, stages: Sequence[Stage]) -> Sequence[str]:
        """Only a verification loads the export, and only its trials have any."""
        own = _SWITCHES["optimize" if stages[0].options["dynamo"] else "do_constant_folding"]
        return [own, *OPTIMIZATIONS, ALL_OPTIMIZATIONS] if stages[0].options.get(IS_LOADED) else []

    def switch_off(self, stages: Sequence[Stage], names: Sequence[str]) -> Sequence[Stage]:
        return [Stage(stages[0].name, {**stages[0].options, _SWITCHED_OFF: names})]

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from .remedies import remedies

        return remedies(finding)

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        name, options = stages[0]
        return [Stage(name, {each: options[each] for each in _OPTIONS if options.get(each) is not None})]

    def script(self, script: Script) -> list[str]:
        stage = script.stages[0]
        shapes = script.dynamic_shapes if stage.options.get("dynamo") == "True" and script.form == "module" else []
        if stage.options.get("dynamo") == "False" and any(script.dynamic_axes):
            axes = {f"x{number}": each for number, each in enumerate(script.dynamic_axes)}
            shapes = [f"input_names={list(axes)}", f"dynamic_axes={axes}"]
        if script.tolerance is None and not script.runs:
            return [script.call("torch.onnx.export", stage, "model", "args", '"repro.onnx"', *shapes)]
        run = [
            script.call("torch.onnx.export", stage, "model", "args", '"repro.onnx"', *shapes),
            'session = onnxruntime.InferenceSession("repro.onnx")',
            "names = [x.name for x in session.get_inputs()]",
            "def program(*given):",
            "    arrays = [(torch.view_as_real(x) if x.is_complex() else x).detach().numpy() for x in given]",
            "    return map(torch.tensor, session.run(None, dict(zip(names, arrays))))",
        ]
        if stage.options.get("dynamo") == "True":  # This exporter's result runs itself in onnxruntime.
            run = [f"program = {script.call('torch.onnx.export', stage, 'model', 'args', *shapes)}"]
        else:
            script.imports.add("onnxruntime")
        if script.tolerance is None:
            return [*run, "program(*run_args)"]
        return [
            *run,
            "# Some faults show only for zeros, or for values that are equal.",
            "for fill in (torch.randn, torch.zeros, *[lambda shape: torch.randn(shape).round()] * 50):",
            "    given = inputs(fill)",
            "    for actual, expected in zip(program(*given), torch.utils._pytree.tree_leaves(Repro()(*given))):",
            "        expected = torch.view_as_real(expected) if expected.is_complex() else expected",
            "        largest = expected.double().nan_to_num(0, 0, 0).abs().max().item() * expected.is_floating_point()",
            f"        allowed = {script.tolerance!r} * largest",
            "        torch.testing.assert_close(actual, expected, rtol=0, atol=allowed, equal_nan=True)",
        ]
