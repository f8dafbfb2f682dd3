"""Repeats a conversion to Core ML on a part of the model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter, InHelper
from ..toolkit import Fault, Remedy, Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

# These name the whole model's inputs and outputs, or a place for its files.
_ABOUT_THE_WHOLE_MODEL = ("inputs", "outputs", "states", "classifier_config", "package_dir")
_MAX_DYNAMIC_SIZE = 4096


class Driver(BuiltInConverter):
    name = "coremltools"
    _has_later_stages = False
    _runtime = "Core ML"

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import coremltools

        options = dict(self.stages_for_script(stages)[0].options)
        if graph.is_whole:
            options = dict(stages[0].without("package_dir").options)
        elif graph.form == "traced":
            given = stages[0].options.get("inputs") or ()
            described = zip(inputs, graph.input_positions, graph.dynamic_axes, strict=True)
            options["inputs"] = [
                given[position] if position is not None and position < len(given) else _tensor_type(tensor, axes)
                for tensor, position, axes in described
            ]
        return coremltools.convert(graph.model(), **options)

    def run(self, artifact: Any, inputs: Any) -> Any:
        description = artifact.get_spec().description
        arrays = (each.detach().float().numpy() for each in inputs)
        outputs = artifact.predict({each.name: array for each, array in zip(description.input, arrays, strict=True)})
        return [outputs[each.name] for each in description.output]

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        """The weights stay in the model's package, which lasts for as long as the program has the model."""
        return InHelper(_loaded, artifact.get_spec().SerializeToString(), artifact.weights_dir, artifact.compute_unit)

    def precision(self, artifact: Any, stages: Sequence[Stage]) -> str | None:
        """The Neural Engine and the GPU compute in float16, unless the program has ruled that out."""
        return None if getattr(stages[0].options.get("compute_precision"), "name", "") == "FLOAT32" else "float16"

    def _reason_not_to_run(self, artifact: Any, stages: Sequence[Stage]) -> str:
        if getattr(artifact, "__proxy__", None) is None:
            return "Core ML cannot load it here; its models run only on macOS"
        description = artifact.get_spec().description
        kinds = {each.type.WhichOneof("Type") for each in (*description.input, *description.output)}
        return "" if kinds == {"multiArrayType"} and not description.state else "it has images, labels or states"

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from .remedies import remedies

        return remedies(finding)

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        return [each.without(*_ABOUT_THE_WHOLE_MODEL) for each in stages]

    def script(self, script: Script) -> list[str]:
        script.imports.add("coremltools")
        inputs = "inputs=[coremltools.TensorType(shape=x.shape, dtype=x.numpy().dtype.type) for x in args]"
        if any(script.dynamic_axes):
            size = f"coremltools.RangeDim(1, {_MAX_DYNAMIC_SIZE}, size) if axis in axes else size"
            shape = f"[{size} for axis, size in enumerate(x.shape)]"
            inputs = inputs.replace("x.shape", shape).replace(
                "x in args", f"x, axes in zip(args, {script.dynamic_axes})"
            )
        return [script.call("coremltools.convert", script.stages[0], "model", *[inputs] * (script.form == "traced"))]


def _loaded(saved: bytes, weights: str | None, compute_units: Any) -> Any:
    import coremltools

    spec = coremltools.proto.Model_pb2.Model.FromString(saved)
    return coremltools.models.MLModel(spec, weights_dir=weights, compute_units=compute_units)


def _tensor_type(tensor: Any, dynamic_axes: Any) -> Any:
    import coremltools

    shape = [
        coremltools.RangeDim(1, max(size, _MAX_DYNAMIC_SIZE), size) if axis in dynamic_axes else size
        for axis, size in enumerate(tensor.shape)
    ]
    return coremltools.TensorType(shape=shape, dtype=tensor.numpy().dtype.type)


def dynamic_axes_in(inputs: Any) -> list[list[int]]:
    """The axes of each of the `inputs` of `convert` that are a RangeDim."""
    shapes = [getattr(getattr(each, "shape", None), "shape", ()) for each in inputs or ()]
    return [[axis for axis, size in enumerate(shape) if hasattr(size, "upper_bound")] for shape in shapes]
