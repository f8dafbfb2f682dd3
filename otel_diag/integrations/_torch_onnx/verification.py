"""With OTEL_DIAG_VERIFY, has each `torch.onnx.export` compared with its source once it has succeeded."""

from __future__ import annotations

import io
import os
import sys
from importlib.util import find_spec
from typing import Any

from ..._base.progress import status_line
from ..._codec import replace
from ..._conversion.onnx_export import OnnxExport
from ..._conversion.onnx_model import path_of
from ..._experiments.verify import recording
from ..._experiments.verify.results import CannotCompare, Mismatch, ShowProgress, Verification
from ..._graph import fx
from ..._graph.onnx_graph import fx_node_in_metadata
from ..._tracing import versions, watcher_link
from ..._tracing.state import tracing
from .. import toolkit
from .._torch_export.dimension_specs import leaves_among
from ..toolkit import ModelNode

_TOLERANCE = 1e-4  # For the reproducer of a mismatch that has none of its own.


def keep_unoptimized(program: Any) -> None:
    """The optimiser works in place. A clone shares the weights, and so costs little."""
    if (export := OnnxExport.current()) is not None and export.is_verified and export.unoptimized is None:
        export.unoptimized = program.model.clone()


def verify(export: OnnxExport, example: tuple[Any, Any, Any], options: dict[str, Any], program: Any) -> None:
    """`example` is the model with its inputs, `options` are the export's arguments, and `program` is its result."""
    from ..._experiments.verify.isolation import in_copy_of_process

    model = example[0]
    file = options.get("f")
    name = os.path.basename(path_of(file) or "") or type(model).__name__
    fx_nodes = {node.name: node for node in program.exported_program.graph.nodes} if _is_program(program) else {}

    def node_of(mismatch: Mismatch) -> ModelNode | None:
        fx_node = fx_nodes.get(mismatch.node)
        if fx_node is None:
            return None
        node = fx.describe(fx_node, export.node_ids.get(fx_node, fx_node.name)).detailed()
        return node._replace(recipe=node.recipe and replace(node.recipe, tolerance=mismatch.tolerance or _TOLERANCE))

    with toolkit.tool_span("verify numbers") as span:
        try:
            _check_is_possible(example, program)
            versions.record_installed("onnxruntime")
            with status_line() as show:
                result = in_copy_of_process(
                    lambda show: _compare(export, example, options, program, show),
                    lambda text: show(f"otel-diag: verifying {name}: {text}"),
                )
        except CannotCompare as reason:
            result = Verification(notes=[str(reason)])
        recording.record(span, name, result, node_of)


def _is_program(result: Any) -> bool:
    """False for the TorchScript exporter, which returns nothing."""
    return getattr(result, "exported_program", None) is not None


def _check_is_possible(example: tuple[Any, Any, Any], program: Any) -> None:
    missing = [name for name in ("onnx", "onnxruntime") if name not in sys.modules and find_spec(name) is None]
    if missing:
        raise CannotCompare(f"this Python lacks {' and '.join(missing)}: pip install {' '.join(missing)}")
    torch = sys.modules["torch"]
    model = program.exported_program if _is_program(program) else example[0]
    weights = model.parameters() if hasattr(model, "parameters") else ()
    for tensor in (*weights, *torch.utils._pytree.tree_leaves(example[1:])):
        if isinstance(tensor, torch.Tensor) and tensor.device.type != "cpu":
            raise CannotCompare(f"a tensor is on the device {tensor.device}; export the model on the CPU to verify it")


def _compare(
    export: OnnxExport, example: tuple[Any, Any, Any], options: dict[str, Any], program: Any, show: ShowProgress
) -> Verification:
    """This runs in the copy of the process."""
    watcher_link.leave()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    torch = sys.modules["torch"]
    torch.set_num_threads(1)  # The threads of OpenMP do not survive a fork.
    torch.set_grad_enabled(False)
    from ..._experiments.verify import torch_export
    from ..._experiments.verify.difference import Tolerances

    tolerances = Tolerances(tracing.ensure_config().settings.tolerance)
    source = torch_export.Example(*example)
    if _is_program(program):
        lowering = torch_export.Lowering(
            program, export.unoptimized, export.rewrites, lambda metadata: fx_node_in_metadata(metadata)[0]
        )
        return torch_export.verify_lowering(source, lowering, tolerances, show)

    file = options.get("f")
    content = file.getvalue() if isinstance(file, io.BytesIO) else path_of(file)
    if content is None:
        raise CannotCompare("it was written to a stream, which cannot be read back")
    mode = getattr(options.get("training"), "name", "EVAL")
    if mode != "PRESERVE" and hasattr(source.model, "train"):
        source.model.train(mode == "TRAINING")  # This exporter does the same while it traces.
    input_names = options.get("input_names") or ()
    return torch_export.verify_torchscript_file(source, content, leaves_among(*example), input_names, tolerances, show)
