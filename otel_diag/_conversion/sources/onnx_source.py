"""Remembers an ONNX model for trials."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..._graph.cuts import CuttableGraph
from ..._values.leaves import leaves_of
from .. import registry
from ..onnx_model import OnnxModel, load_model, load_without_weights, path_of, version_of, without_weights
from .source import NoGraph, Source, array_of

ONNX_FORMS = ("path", "bytes", "proto")
_MAX_COPIED_BYTES = 256 << 20


class OnnxSource(Source):
    """A file is read again for trials. Of a model in memory, only the graph outlives the call."""

    _content = b""  # That of the file, in a snapshot.

    def __init__(self, model: Any, is_kept: bool) -> None:
        self.form = "path" if path_of(model) else "bytes" if isinstance(model, bytes) else "proto"
        path = registry.file_of(model) if self.form == "proto" else path_of(model)
        self.file = os.path.abspath(path) if path else ""
        self._version = version_of(self.file)
        self.is_ready = is_kept and (self.form != "path" or self._version is not None)
        self._model = None if self.file or not is_kept else model
        self._address, self._type = id(model), type(model)
        self._without_weights: OnnxModel | None = None

    def loosen(self) -> None:
        model, self._model = self._model, None
        if model is not None and self.form == "proto":
            copy = type(model)()
            copy.CopyFrom(model)
            self._without_weights = without_weights(OnnxModel(copy))
        self._keep_temporary_file()

    def note_failure(self) -> None:
        self._model = None
        self._keep_temporary_file()

    def _keep_temporary_file(self) -> None:
        """A temporary folder may be removed before a later stage, or while an exception leaves its `with` block."""
        temporary_folder = getattr(sys.modules.get("tempfile"), "tempdir", None)
        is_temporary = temporary_folder and self.file.startswith(os.fsdecode(temporary_folder))
        if is_temporary and self.is_ready and self._without_weights is None and self._version:
            self._without_weights = load_without_weights(self.file)

    def recover(self, held: Mapping[int, object]) -> None:
        if not self.file and self._without_weights is None and type(model := held.get(self._address)) is self._type:
            self._model = model

    def __getstate__(self) -> dict[str, Any]:
        """A snapshot is read later, when the program may have replaced the file."""
        is_unchanged = self.is_ready and self._version and self._version == version_of(self.file)
        is_small = is_unchanged and os.path.getsize(self.file) <= _MAX_COPIED_BYTES
        return vars(self) | {"_content": Path(self.file).read_bytes() if is_small else b""}

    def graph(self, run_inputs: Any) -> CuttableGraph:
        import onnx
        from onnx.external_data_helper import uses_external_data

        from ..._graph.onnx_cuts import OnnxGraph

        model = self._without_weights
        if self._model is not None:
            model = load_model(self._model)
        elif self._version and self._version == version_of(self.file):
            model = OnnxModel(onnx.load(self.file), self.file)
        elif self._content and not any(
            map(uses_external_data, (proto := onnx.load_from_string(self._content)).graph.initializer)
        ):
            model = OnnxModel(proto, self.file)
        if model is None or model.proto is None:
            raise NoGraph("the ONNX model is no longer there")
        self.has_made_up_weights = model is self._without_weights
        _ = model.is_exported_file  # The record of the export is looked for now, in the program's own folder.
        if run_inputs is not None:
            weights = {each.name for each in model.proto.graph.initializer}
            names = [each.name for each in model.proto.graph.input if each.name not in weights]
            is_named = isinstance(run_inputs, dict) and all(type(key) is str for key in run_inputs)
            arrays = map(array_of, run_inputs.values() if is_named else leaves_of(run_inputs))
            run_inputs = dict(zip(run_inputs if is_named else names, arrays, strict=False))
        return OnnxGraph(model.proto, model.describe_at, run_inputs, self.form)
