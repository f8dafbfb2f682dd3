"""Remembers a conversion's source model for trials, without keeping the model or its inputs alive.

Only a trial's process asks for the graph. That process finds the tensors that the program still has, and makes up the
others.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any, cast

from ..._values.static import derives_from
from ..onnx_model import path_of
from .onnx_source import OnnxSource
from .source import Source
from .torch_source import TorchSource


def source_for(model: Any, inputs: Any, details: Mapping[str, Any], *, is_kept: bool) -> Source:
    """`details` say how a module is captured, and are all optional.

    They are its `kwargs`, `is_traced`, `dynamic_shapes` for an export or `dynamic_axes` for a trace, whether it
    `is_captured_by_tool` so that `note_captured` follows, and the ONNX `file` that is written.
    """
    if path_of(model) or isinstance(model, bytes) or derives_from(type(model), "onnx", "ModelProto"):
        return OnnxSource(model, is_kept)
    torch = sys.modules.get("torch")
    source = Source()
    if torch and isinstance(model, getattr(getattr(torch, "export", None), "ExportedProgram", ())):
        source = TorchSource()
        source.form = "exported" if cast("Any", model).dialect == "TRAINING" else "decomposed"
        if is_kept:
            source.note_program(model)
    elif torch and (details.get("is_captured_by_tool") or isinstance(model, torch.nn.Module)):
        source = TorchSource()
        source.form = "traced" if isinstance(model, torch.jit.ScriptModule) else "module"
        if is_kept and isinstance(model, torch.nn.Module):
            source.note_module(model, inputs, details)
    source.file = os.path.abspath(details["file"]) if details.get("file") else ""
    return source
