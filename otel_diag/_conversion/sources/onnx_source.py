"""Remembers an ONNX model for trials."""

from __future__ import annotations

import os
import tempfile
from typing import Any

from ..._graph.cuts import CuttableGraph
from .. import registry
from ..onnx_model import OnnxModel, load_model, load_without_weights, path_of, version_of, without_weights
from .source import NoGraph, Source

ONNX_FORMS = ("path", "bytes", "proto")


class OnnxSource(Source):
    """A file is read again for trials. Of a model in memory, only the graph outlives the call."""

    def __init__(self, model: Any, is_kept: bool) -> None:
        self.form = "path" if path_of(model) else "bytes" if isinstance(model, bytes) else "proto"
        self.file = os.path.abspath(path) if (path := path_of(model) or registry.file_of(model)) else ""
        self.is_ready = is_kept
        self._version = version_of(self.file)
        self._model = None if self.file or not is_kept else model
        self._without_weights: OnnxModel | None = None

    def loosen(self) -> None:
        model, self._model = self._model, None
        if model is not None and self.form == "proto":
            self._without_weights = without_weights(OnnxModel(type(model).FromString(model.SerializeToString())))

    def note_failure(self) -> None:
        if self._without_weights is None and self.file.startswith(tempfile.gettempdir()):
            self._without_weights = load_without_weights(self.file)

    def graph(self, run_inputs: Any) -> CuttableGraph:
        import onnx

        from ..._graph.onnx_cuts import OnnxGraph

        model = self._without_weights
        if self._model is not None:
            model = load_model(self._model)
        elif self._version and self._version == version_of(self.file):
            model = OnnxModel(onnx.load(self.file), self.file)
        if model is None or model.proto is None:
            raise NoGraph("the ONNX model is no longer there")
        _ = model.export  # The record of the export is looked for now, in the program's own folder.
        if isinstance(run_inputs, list | tuple):
            weights = {each.name for each in model.proto.graph.initializer}
            names = [each.name for each in model.proto.graph.input if each.name not in weights]
            run_inputs = dict(zip(names, run_inputs, strict=True))
        return OnnxGraph(model.proto, model.describe_at, run_inputs, self.form)
