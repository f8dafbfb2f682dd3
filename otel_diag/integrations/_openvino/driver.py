"""Repeats OpenVINO's conversion and compile on a part of the model, and runs the result."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter, InHelper, tensors_of
from ..toolkit import Fault, Remedy, Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

# These name the whole model's inputs and outputs.
_ABOUT_THE_WHOLE_MODEL = ("example_input", "output", "weights")
_PRECISIONS = {"bf16": "bfloat16", "f16": "float16"}


class _OtherInputs(Exception):
    """The program's options have given the model other inputs than the original has."""


def precision_of_run(compiled: Any) -> str:
    """Nothing for float32. A device that does not say how it computes may use bfloat16."""
    try:
        return _PRECISIONS.get(compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(), "")
    except (RuntimeError, AttributeError):
        return "bfloat16"


class Driver(BuiltInConverter):
    name = "openvino"
    _runtime = "OpenVINO"
    _entry = "openvino.convert_model", "input_model", "example_input", "example_input"

    @cached_property
    def _core(self) -> Any:
        """It is kept, since to free a Core would wait for threads that only the program has."""
        import openvino

        return openvino.Core()

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import openvino

        model = graph.model()
        model = io.BytesIO(model) if isinstance(model, bytes) else model
        for name, options in self.stages_for_script(stages):
            if name == "convert_model":
                more = {"example_input": graph.kwargs or inputs} if graph.form in ("module", "traced") else {}
                if graph.is_whole:
                    more |= {key: stages[0].options.get(key) for key in ("input", "output")}
                elif options.get("input"):
                    more["input"] = [
                        list(each.shape) for each in (inputs.values() if isinstance(inputs, dict) else inputs)
                    ]
                model = openvino.convert_model(model, **{**options, **more})
            elif name == "compile_model":
                # With no streams, OpenVINO works in this thread. It would else wait for threads of the program's.
                config = {**options.get("config", {}), "NUM_STREAMS": 0, "CACHE_DIR": ""}
                is_on_cpu = options.get("device_name", "AUTO") in ("CPU", "AUTO")
                model = self._core.compile_model(model, "CPU" if is_on_cpu else options["device_name"], config)
            elif not hasattr(model, "get_ops"):  # The program has saved the converted model, and read it again.
                model = self._core.read_model(model)
        return model

    def run(self, artifact: Any, inputs: Any) -> Any:
        return artifact(inputs)

    def _load(self, artifact: Any) -> Callable[[Any, Any], Any]:
        """The conversion is checked in float32. On some CPUs the default is bfloat16, which would hide its faults."""
        config = {"NUM_STREAMS": 0, "CACHE_DIR": "", "INFERENCE_PRECISION_HINT": "f32"}
        is_compiled = type(artifact).__name__ == "CompiledModel"
        compiled = artifact if is_compiled else self._core.compile_model(artifact, "CPU", config)

        def run(args: Any, kwargs: Any) -> Any:
            names = [next(iter(each.names & kwargs.keys()), None) for each in compiled.inputs]
            given = [kwargs[name] for name in names] if all(names) else tensors_of((args, kwargs))
            if len(given) != len(names):
                raise _OtherInputs(f"it takes {len(names)} inputs, and the original {len(given)}")
            arrays = [each.detach().contiguous() if hasattr(each, "detach") else each for each in given]
            arrays = [each.float() if "bfloat16" in str(each.dtype) else each for each in arrays]
            return list(compiled([each.numpy() if hasattr(each, "numpy") else each for each in arrays]).values())

        return run

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        import openvino

        if not isinstance(artifact, openvino.Model):
            return artifact
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "model.xml"), Path(folder, "model.bin")
            openvino.serialize(artifact, *map(str, files))
            return InHelper(self._read, *(each.read_bytes() for each in files))

    def _read(self, graph: bytes, weights: bytes) -> Any:
        return self._core.read_model(graph, weights)

    def precision(self, artifact: Any, stages: Sequence[Stage]) -> str | None:
        if type(artifact).__name__ == "CompiledModel":
            return precision_of_run(artifact) or None
        ops = (self._core.read_model(artifact) if isinstance(artifact, str) else artifact).get_ops()
        if any(each.get_type_name() == "FakeQuantize" for each in ops):
            return "quantised"
        types = {each.get_element_type().get_type_name() for each in ops if each.get_type_name() == "Constant"}
        return next((name for short, name in _PRECISIONS.items() if short in types), None)

    def _lack_behind(self, error: Exception) -> str:
        return str(error) if isinstance(error, _OtherInputs) else ""

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from .remedies import remedies

        return remedies(finding)

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        """Of `input`, only whether it makes all shapes static carries over to a cut."""
        changed = []
        for stage in stages:
            options = {name: value for name, value in stage.without(*_ABOUT_THE_WHOLE_MODEL).options.items() if value}
            shapes = str(options.pop("input", "?"))
            is_static = not any(mark in shapes for mark in ("?", "-1", "..")) and any(map(str.isdigit, shapes))
            changed.append(Stage(stage.name, options | ({"input": True} if is_static else {})))
        return changed

    def script(self, script: Script) -> list[str]:
        script.imports.add("openvino")
        lines = ['onnx.save(model, "with_weights.onnx")', 'model = "with_weights.onnx"'] if script.is_onnx else []
        for stage in script.stages:
            if stage.name == "convert_model":
                more = ["example_input=args"] if script.form in ("module", "traced") else []
                if stage.options.pop("input", None):
                    more.append(f"input=[list(x.shape) for x in {'args.values()' if script.is_onnx else 'args'}]")
                lines.append(f"model = {script.call('openvino.convert_model', stage, 'model', *more)}")
            elif stage.name in ("read_model", "compile_model"):
                lines.append(f"model = {script.call(f'openvino.Core().{stage.name}', stage, 'model')}")
        return [*lines, *["model(run_args)"] * script.runs]
