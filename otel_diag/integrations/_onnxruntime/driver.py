"""Loads and runs a part of an ONNX model in onnxruntime, with the program's own options."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .._loading.driver import BuiltInConverter, InHelper, copiers
from ..toolkit import Fault, Remedy, Stage

if TYPE_CHECKING:
    from .._loading.driver import Script

_LEVEL = "graph_optimization_level"
# onnxruntime has no list of its graph optimisations, and passes over a name that it does not know.
OPTIMIZATIONS = """
    AttentionFusion BiasDropoutFusion BiasGeluFusion BiasSoftmaxFusion CastChainElimination CastElimination
    ClipQuantRewrite CommonSubexpressionElimination ConstantFolding ConstantSharing ConvActivationFusion
    ConvAddActivationFusion ConvAddFusion ConvBNFusion ConvMulFusion DivMulFusion DoubleQDQPairsRemover
    DynamicQuantizeMatMulFusion
    EliminateDropout EliminateIdentity EliminateSlice EmbedLayerNormFusion EnsureUniqueDQForNodeUnit ExpandElimination
    FastGeluFusion FreeDimensionOverrideTransformer FuseFp16InitializerToFp32NodeTransformer FuseReluClip
    GatherSliceToSplitFusion GatherToSliceFusion GeluFusionL1 GeluFusionL2 GemmActivationFusion GemmSumFusion
    GemmTransposeFusion GroupQueryAttentionFusion LabelEncoderFusion LayerNormFusionL1 LayerNormFusionL2
    MatMulActivationFusion MatMulAddFusion MatMulIntegerToFloatFusion MatMulNBitsFusion MatMulScaleFusion
    MatMul_BatchNormalization_Fusion MatmulTransposeFusion NchwcTransformer NhwcTransformer NoopElimination
    NotWhereFusion Pad_Fusion PreShapeNodeElimination QDQFinalCleanupTransformer QDQPropagationTransformer
    QDQS8ToU8Transformer QDQSelectorActionTransformer QuickGeluFusion ReluQuantRewrite ReshapeFusion
    SimplifiedLayerNormFusion SkipLayerNormFusion TransposeOptimizer
    TransposeOptimizer_CPUExecutionProvider UnsqueezeElimination WhereDummyDq
""".split()  # noqa: SIM905
ALL_OPTIMIZATIONS = "onnxruntime's graph optimisations"


class Driver(BuiltInConverter):
    name = _runtime = "onnxruntime"

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        import onnxruntime

        options = dict(stages[0].options)
        settings = options["sess_options"] = options.get("sess_options") or onnxruntime.SessionOptions()
        # This is the trial's own copy of the program's settings, which must not lead to the program's files.
        settings.optimized_model_filepath = ""
        settings.enable_profiling = False
        level = getattr(settings, _LEVEL)
        setattr(settings, _LEVEL, options.pop(_LEVEL, level))
        try:
            return onnxruntime.InferenceSession(graph.model(), **options)
        finally:
            setattr(settings, _LEVEL, level)

    def run(self, artifact: Any, inputs: Any) -> Any:
        return artifact.run(None, inputs)

    def _of_files(self) -> Driver:
        return self

    def switches(self, stages: Sequence[Stage]) -> Sequence[str]:
        return [*OPTIMIZATIONS, ALL_OPTIMIZATIONS]

    def switch_off(self, stages: Sequence[Stage], names: Sequence[str]) -> Sequence[Stage]:
        import onnxruntime

        name, options = stages[0]
        changes: dict[str, Any] = {"disabled_optimizers": {*(options.get("disabled_optimizers") or ()), *names}}
        if ALL_OPTIMIZATIONS in names:
            changes[_LEVEL] = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return [Stage(name, {**options, **changes})]

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from .remedies import remedies

        return remedies(OPTIMIZATIONS)

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        settings = stages[0].options.get("sess_options")
        level = {_LEVEL: getattr(settings, _LEVEL)} if settings else {}
        return [Stage(stages[0].name, {**stages[0].without("sess_options").options, **level})]

    def script(self, script: Script) -> list[str]:
        script.imports.add("onnxruntime")
        stage = script.stages[0]
        lines, settings = [], []
        if level := stage.options.pop(_LEVEL, None):
            lines = ["settings = onnxruntime.SessionOptions()", f"settings.{_LEVEL} = {level}"]
            settings = ["settings"]
        stage.options.setdefault("providers", '["CPUExecutionProvider"]')
        session = script.call("onnxruntime.InferenceSession", stage, "model.SerializeToString()", *settings)
        return [*lines, f"session = {session}", "session.run(None, run_args)"]


def _copy_options(options: Any) -> InHelper:
    """onnxruntime does not list their configuration entries or their custom ops, so those are left out."""
    cls = type(options)
    names = [name for name, member in vars(cls).items() if isinstance(member, property) and member.fset]
    return InHelper(_options_with, {name: getattr(options, name) for name in names})


def _options_with(values: dict[str, Any]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    for name, value in values.items():
        setattr(options, name, value)
    return options


copiers["onnxruntime.capi.onnxruntime_pybind11_state.SessionOptions"] = _copy_options
