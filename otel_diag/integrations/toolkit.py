"""What an integration records with. The manual describes each name from its docstring.

Unlike `otel_diag.span`, these also record while torch is compiling or exporting, as hooks in a tool's own code must.
"""

from .._base.guard import SuppressRecording as unrecorded
from .._conversion.clues import Clue, resolve
from .._conversion.conversion import Conversion
from .._conversion.findings import (
    Blocker,
    fail_at_blockers,
    fail_at_clues,
    fail_at_suspects,
    objects_in_failed_calls,
    report_blockers,
    variables_in,
)
from .._conversion.fx_findings import blockers_in as fx_blockers
from .._conversion.fx_findings import fail_at_fx_node, fx_pass
from .._conversion.onnx_model import OnnxModel
from .._conversion.onnx_model import load_model as load_onnx_model
from .._conversion.registry import Content, Identity, file_of, pass_on
from .._conversion.replay import Stage
from .._conversion.spans import (
    UNSUPPORTED_OPERATOR,
    ToolSpan,
    attempt,
    conversion_span,
    current_span,
    line_span,
    logging_own_errors,
    node_span,
    stage,
    tool_span,
)
from .._experiments.fixes.remedy import PARTS, Fault, Invasiveness, Remedy, change_of
from .._experiments.repeatable import is_verifying, note_captured, repeatable, repeatable_run
from .._graph.fx import calls_in as fx_calls
from .._graph.fx import describe as describe_fx_node
from .._graph.fx import graph_of as fx_graph
from .._graph.fx import model_name
from .._graph.graph import walk
from .._graph.node import Node as ModelNode
from .._graph.torchscript import describe as describe_torchscript_node
from .._graph.torchscript import is_constant as is_torchscript_constant
from .._hooks.wrappers import Function
from .._source.origin import Origin
from .._tracing.api import ensure_process_span as process_span
from ._loading.guarding import arguments, hooked

__all__ = [
    "PARTS",
    "UNSUPPORTED_OPERATOR",
    "Blocker",
    "Clue",
    "Content",
    "Conversion",
    "Fault",
    "Function",
    "Identity",
    "Invasiveness",
    "ModelNode",
    "OnnxModel",
    "Origin",
    "Remedy",
    "Stage",
    "ToolSpan",
    "arguments",
    "attempt",
    "change_of",
    "conversion_span",
    "current_span",
    "describe_fx_node",
    "describe_torchscript_node",
    "fail_at_blockers",
    "fail_at_clues",
    "fail_at_fx_node",
    "fail_at_suspects",
    "file_of",
    "fx_blockers",
    "fx_calls",
    "fx_graph",
    "fx_pass",
    "hooked",
    "is_torchscript_constant",
    "is_verifying",
    "line_span",
    "load_onnx_model",
    "logging_own_errors",
    "model_name",
    "node_span",
    "note_captured",
    "objects_in_failed_calls",
    "pass_on",
    "process_span",
    "repeatable",
    "repeatable_run",
    "report_blockers",
    "resolve",
    "stage",
    "tool_span",
    "unrecorded",
    "variables_in",
    "walk",
]
