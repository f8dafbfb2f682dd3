"""The work of `otel-diag verify`: compares two ONNX files, and records that as a run."""

from __future__ import annotations

import os
from typing import Any

import onnxruntime

from ..._codec import Struct
from ..._conversion.original import Original
from ..._conversion.replay import Replay, Stage
from ..._conversion.sources.onnx_source import OnnxSource
from ..trials import messages
from ..trials.messages import Reply, Request
from .artifacts import Artifact
from .helper import Helper
from .onnx_files import ONLY_FATAL_MESSAGES, onnx_file
from .reference import reason_in
from .results import QUANTIZED, Subject
from .worker import VerifyWorker

_MAX_RANKED = 20


class RankedNode(Struct):
    """A node of the first model, with the error that the second adds there."""

    id: int | str
    op: str | None
    name: str | None
    module: str | None
    source: str | None
    error: float | None  # A share of the expected value. It is None for a new NaN or infinity.
    tolerance: float
    precision: str
    is_mismatch: bool  # The node is a confirmed cause.


class _InThisProcess(Helper):
    """The command has no program to protect, so it needs no fork."""

    is_alive = True

    def __init__(self, worker: VerifyWorker, original: str) -> None:
        self.onnx_original = os.path.basename(original)
        self._worker = worker

    def ask(self, request: Request) -> Reply:
        try:
            return self._worker.answer_here(request, lambda: None)
        except MemoryError:
            return Reply(messages.INVALID, "there is not enough memory for the comparison")
        except Exception as error:
            return Reply(messages.INVALID, reason_in(error))


def compare(first: str, second: str, inputs: str | None, runtime: Any) -> list[RankedNode]:
    """`runtime` is onnxruntime's driver. Files that are not fit raise CannotCompare, and nothing is recorded."""
    onnxruntime.set_default_logger_severity(ONLY_FATAL_MESSAGES)
    notes = [] if inputs else ["the inputs were made up; give real ones with --inputs"]
    precisions = [onnx_file(each).precision for each in (first, second)]
    # Only the model in floats has the values that a quantiser has folded away.
    if precisions[0] == QUANTIZED != precisions[1]:
        first, second = second, first
        notes.append(f"{os.path.basename(second)} is quantised, so the other model is taken to be right")
    first, second = map(os.path.abspath, (first, second))
    original = Original(first, inputs_file=inputs or "")
    replay = Replay(runtime, OnnxSource(first, is_kept=True), [Stage("InferenceSession", {})], [])
    subject = Subject(os.path.basename(second), second, first)
    artifact = Artifact(_InThisProcess(VerifyWorker(replay, original, None), first), subject, "", None)
    artifact.parents_name = os.path.basename(first)
    artifact.judge(raises=True)
    for note in notes:
        artifact.add_note(note)
    return _ranking_of(artifact)


def _ranking_of(artifact: Artifact) -> list[RankedNode]:
    result = artifact.result
    return [
        RankedNode(
            each.id,
            each.op,
            each.name,
            each.module,
            each.source,
            each.error,
            result.tolerance or 0.0,
            result.precision,
            each.is_cause,
        )
        for each in result.graph_errors[:_MAX_RANKED]
        if result.has_local_errors and each.id is not None
    ]
