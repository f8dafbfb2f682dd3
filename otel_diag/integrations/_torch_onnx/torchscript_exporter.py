"""Traces torch's TorchScript exporter, which `torch.onnx.export` uses with `dynamo=False`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from typing import Any

from ..._base.hidden_frames import HIDDEN_FILE_SUFFIX
from ..._conversion.onnx_export import OnnxExport
from ..._conversion.onnx_model import path_of
from ..._conversion.original import Example, Original
from ..._graph import torchscript
from ..._hooks.patches import Patches
from ..._source.tracebacks import is_ours
from ..._values.printing import printed
from .. import Integration, toolkit
from .._torch_export.stacks import Modules, origin_now, origin_of_error
from ..toolkit import Blocker, Conversion, Function, ModelNode, OnnxModel
from . import export_record


class _Export(Conversion):
    """One export. `reached` has the first output of each node that the exporter has begun to translate."""

    graph: Any = None  # The ONNX graph, which gets its names only as it is written.
    positions: dict[int, int]  # Those of the graph's inputs, by their numbers.


class TorchScriptHooks(Integration):
    """Records the tracing, the translation of each node, and the warnings of the tracer."""

    def install(self) -> None:
        # The exporter moved in torch 2.9, and its old module has since only borrowed some names from the new one.
        if getattr(vars(self.require(self.imported)).get("_model_to_graph"), "__module__", None) != self.imported:
            return
        self.wrap(f"{self.imported}:_export", _run_export)
        self.wrap(f"{self.imported}:_create_jit_graph", _trace_model)
        self.wrap(f"{self.imported}:_optimize_graph", self._translate)
        self.wrap(f"{self.imported}:onnx_proto_utils._add_onnxscript_fn", _remove_own_frames)
        self.wrap(f"{self.imported}:_model_to_graph", _keep_graph)
        self.wrap(f"{self.imported}:_set_input_and_output_names", _note_inputs)
        self.wrap(f"{self.imported}:_run_symbolic_function", _translate_node)

    def _translate(self, optimize: Function, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        with toolkit.tool_span("translate"):
            try:
                return optimize(graph, *args, **kwargs)
            except Exception:
                if (export := _Export.current()) and export.reached:
                    toolkit.report_blockers(self._blockers(export, graph))
                raise

    def _blockers(self, export: _Export, graph: Any) -> Iterator[Blocker]:
        registry = self.require(f"{self.imported}:registration.registry")
        opset = self.require(f"{self.imported}:GLOBALS.export_onnx_opset_version")
        for node in torchscript.nodes_in(graph):
            if node.kind() == "prim::Constant" or _first_output(node) in export.reached:
                continue
            node_id = next(export.ids)
            op = node.kind().removesuffix("_")
            if not op.startswith(("onnx::", "prim::")) and not registry.is_registered_op(op, opset):
                functions = registry.get_function_group(op)
                since = f"; it is from opset {functions.get_min_supported()} on" if functions else ""
                described = torchscript.describe(node, node_id)
                yield Blocker(described, f"Exporting {op} to ONNX opset {opset} is not supported{since}")


def _run_export(run: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _Export() as export:
        result = run(model, *args, **kwargs)
        if export.graph is not None:
            file = args[1] if len(args) > 1 else kwargs.get("f")
            toolkit.current_span().set(opset=run.__globals__["GLOBALS"].export_onnx_opset_version)
            export_record.save(map(_written_node, torchscript.nodes_in(export.graph)), (), path_of(file))
    return result


def _keep_graph(convert: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = convert(*args, **kwargs)
    if export := _Export.current():
        export.graph = result[0]
        if original := _original():
            inputs = [each for each in export.graph.inputs() if each.debugName() not in result[1]]
            original.onnx_inputs = {each.debugName(): export.positions[each.unique()] for each in inputs}
    return result


def _note_inputs(name: Function, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The graph still has all inputs here. The file lacks those that are not used."""
    result = name(graph, *args, **kwargs)
    if export := _Export.current():
        export.positions = {value.unique(): position for position, value in enumerate(graph.inputs())}
    return result


def _original() -> Original | None:
    export = OnnxExport.current()
    return export.original if export else None


def _remove_own_frames(add_functions: Function, model_bytes: bytes, /, *args: Any, **kwargs: Any) -> Any:
    """With `verbose=True` each node's doc string is the stack that made it, and our hooks are on that stack."""
    if HIDDEN_FILE_SUFFIX.encode() in model_bytes:
        import onnx

        model = onnx.load_from_string(model_bytes)
        for node in OnnxModel(model).nodes:
            if node.doc_string:
                lines = node.doc_string.splitlines(keepends=True)
                node.doc_string = "".join(line for line in lines if not is_ours(line))
        model_bytes = model.SerializeToString()
    return add_functions(model_bytes, *args, **kwargs)


def _trace_model(trace: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    modules = Modules(model)
    entry = id(sys._getframe())
    if original := _original():
        # The exporter has by now put the inputs in the order of the model's parameters, and added the defaults.
        example = Example(model, tuple(args[0] if args else kwargs["args"]))
        earlier = original.example
        original.example = earlier.on_inputs_of(example) if earlier and earlier.model is not model else example

    def show_warning(show: Function, warning: Any) -> None:
        with toolkit.logging_own_errors("recording a TracerWarning"):
            if warning.category.__name__ == "TracerWarning" and _Export.current():
                if original:
                    original.has_tracer_warnings = True
                with toolkit.line_span("TracerWarning", origin_now(modules, entry)) as warning_span:
                    warning_span.warn(f"TracerWarning: {printed(warning.message)}")
        show(warning)

    def explain(error: Exception) -> None:
        span.set_origin(origin_of_error(error, modules))

    # Python calls this function for each warning that has passed the program's filters, which stay as they are.
    patches = Patches()
    patches.wrap(warnings, "_showwarnmsg", show_warning)
    try:
        with toolkit.tool_span("capture") as span, span.explaining(explain):
            return trace(model, *args, **kwargs)
    finally:
        patches.undo()


def _translate_node(translate: Function, /, *args: Any, **kwargs: Any) -> Any:
    export = _Export.current()
    node = args[2] if len(args) > 2 else kwargs["node"]
    if export is None or node.kind() == "prim::Constant" or not toolkit.current_span():
        return translate(*args, **kwargs)
    export.reached.add(_first_output(node))
    described = torchscript.describe(node, next(export.ids))

    def explain(error: Exception) -> None:
        if type(error).__name__ == "UnsupportedOperatorError":
            span.fail(error, toolkit.UNSUPPORTED_OPERATOR, exception=error)

    with toolkit.node_span(described) as span, span.explaining(explain):
        return translate(*args, **kwargs)


def _first_output(node: Any) -> str:
    return next((str(value.debugName()) for value in node.outputs()), "")


def _written_node(node: Any) -> ModelNode:
    name = node.s("onnx_name") if node.hasAttribute("onnx_name") else ""
    return ModelNode(
        "", node.kind().partition("::")[2], name, torchscript.origin_of(node), outputs=[_first_output(node)]
    )
