"""Traces onnxruntime's quantisation, node by node."""

from __future__ import annotations

from typing import Any

from ..._conversion.onnx_model import path_of
from ..._graph.onnx_graph import ValueTypes
from ..._hooks.patches import Patch
from ..._values.conversion_names import file_name
from .. import Integration, toolkit
from .._onnx import derived
from .._onnx.explaining import explain, fail_at_proto_node
from ..toolkit import Conversion, Function, OnnxModel
from .sessions import path_attribute

_QUANTIZATION = "onnxruntime.quantization"


class _Quantization(Conversion):
    """A model that is being quantised."""

    def __init__(self, source: object) -> None:
        super().__init__()
        self._path = path_of(source)
        self._onnx_model: OnnxModel | None = None

    def trace(self, op_quantizer: Any, model: Any, node: Any) -> None:
        """Puts a span around the one call that the quantiser of a node is made for."""
        self._onnx_model = self._onnx_model or OnnxModel(model, self._path)
        described = self._onnx_model.describe(node, next(self.ids))

        def quantize() -> Any:
            def add_details(_: Exception) -> None:
                span.add_details(described._replace(input_types=ValueTypes(model).of_inputs(node)))

            del op_quantizer.quantize
            with toolkit.node_span(described) as span, span.explaining(add_details):
                return op_quantizer.quantize()

        op_quantizer.quantize = quantize


class QuantizationHooks(Integration):
    """Records each quantisation as a span, with its calibration and a span for each node."""

    def install(self) -> None:
        functions = {
            "quantize_dynamic": "quantize",
            "quantize_static": "quantize",
            "quant_pre_process": "shape_inference",
        }
        for name, module in functions.items():
            path = f"{_QUANTIZATION}.{module}:{name}"
            self.wrap(path, _quantize_hook(name))
            # The package has its own reference, which must be the same object for the function to be pickled.
            self._patches.apply(Patch(self.require(_QUANTIZATION), name, self.require(path)))
        self.wrap(f"{_QUANTIZATION}.onnx_quantizer:CreateOpQuantizer", _create_op_quantizer)
        self.wrap(f"{_QUANTIZATION}.qdq_quantizer:CreateQDQQuantizer", _create_op_quantizer)
        for calibrater in ("MinMaxCalibrater", "HistogramCalibrater"):
            self.wrap(f"{_QUANTIZATION}.calibrate:{calibrater}.collect_data", _calibrate)


def _quantize_hook(name: str) -> Function:
    def around(quantize: Function, /, *args: Any, **kwargs: Any) -> Any:
        source = args[0] if args else kwargs.get("model_input", kwargs.get("input_model"))
        output = args[1] if len(args) > 1 else kwargs.get("model_output", kwargs.get("output_model_path"))
        model = file_name(path_of(output) or path_of(source))

        def find_node(error: Exception) -> None:
            if not explain(error, source):
                fail_at_proto_node(error, source)

        paths = path_attribute(source) | ({"output_path": path_of(output)} if path_of(output) else {})
        call = f"{_QUANTIZATION}.{name}", toolkit.arguments(quantize, args, kwargs)
        with (
            toolkit.conversion_span(name, model, None, _Quantization(source), **paths) as span,
            derived.step(
                name, [source, output], _hints(name, args, kwargs), is_calibrated=name == "quantize_static", call=call
            ),
            span.explaining(find_node),
        ):
            return quantize(*args, **kwargs)

    return around


def _hints(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    is_per_tensor = (
        name.startswith("quantize") and not kwargs.get("per_channel") and not any(each is True for each in args)
    )
    return [f"{name}(..., per_channel=True) often lowers the error"] * is_per_tensor


def _create_op_quantizer(create: Function, quantizer: Any, node: Any, /) -> Any:
    op_quantizer = create(quantizer, node)
    if quantization := _Quantization.current():
        quantization.trace(op_quantizer, quantizer.model.model, node)
    return op_quantizer


def _calibrate(collect: Function, /, *args: Any, **kwargs: Any) -> Any:
    with toolkit.tool_span("calibrate"):
        return collect(*args, **kwargs)
