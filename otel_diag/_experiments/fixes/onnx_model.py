"""An ONNX file as a converter's driver takes it, and what a converter makes of one."""

from __future__ import annotations

import math
import os
import statistics
import time
from collections.abc import Sequence
from typing import Any

import onnx

from ..._conversion.replay import Stage
from ..._graph.cuts import Cut
from ..._values.leaves import leaves_of
from ..verify.inputs import Case
from ..verify.onnx_files import OnnxFile, session_of, tensors_in
from ..verify.reference import Reference
from ..verify.results import coarsest
from ..verify.runnable import OnnxRunnable, Run, Runnable
from .messages import Costs

_TIMED_RUNS = 9
_FULL_PRECISIONS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64, onnx.TensorProto.INT32)


class WholeFile(Cut):
    is_whole = True

    def __init__(self, source: OnnxRunnable, form: str, example: Case) -> None:
        self.form = form
        self.path = source.file.path
        self.inputs = self.run_inputs = source.feeds(example)

    def model(self) -> Any:
        if self.form == "path":
            return self.path
        proto = onnx.load(self.path)
        return proto.SerializeToString() if self.form == "bytes" else proto


class Converted(OnnxRunnable):
    """It has the inputs and the outputs of the file that it was made from."""

    def __init__(self, source: OnnxRunnable, converter: Any, artifact: Any, stages: Sequence[Stage]) -> None:
        vars(self).update(vars(source))
        Runnable.__init__(self, converter, artifact, stages)

    def load(self, reference: Reference) -> Run:
        run, names = self._converter._load(self._artifact), self.file.outputs
        return lambda case: self.aligned(dict(zip(names, leaves_of(run((), self.feeds(case))), strict=True)), reference)

    def precision(self) -> str:
        return coarsest(super().precision(), self._converter.precision(self._artifact, self._stages))


def _size_of(file: OnnxFile) -> int:
    return sum(map(os.path.getsize, {os.path.abspath(file.path), *file.data_files}))


def costs_of(result: OnnxRunnable, source: OnnxRunnable, case: Case) -> Costs:
    session, feeds, seconds = session_of(result.file.path), result.feeds(case), []
    for _ in range(_TIMED_RUNS):
        started = time.perf_counter()
        session.run(None, feeds)
        seconds.append(time.perf_counter() - started)
    reduced = [
        each for each in tensors_in(result.file.graph) if each.data_type not in _FULL_PRECISIONS and len(each.dims) > 1
    ]
    return Costs(
        _size_of(result.file),
        statistics.median(seconds),
        sum(math.prod(each.dims) for each in reduced),
        _size_of(source.file),
    )
