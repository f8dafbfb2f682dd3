"""The work of `otel-diag verify`: compares two ONNX files, and records that as a run."""

from __future__ import annotations

import os

from ... import _schema as schema
from ..._codec import Struct
from ..._conversion.onnx_model import OnnxModel
from ..._conversion.spans import conversion_span, node_span
from ..._graph.node import Node
from . import onnx_files, pairing, recording
from .difference import Tolerances
from .onnx_pair import AddedError, OnnxPair
from .results import Mismatch, ShowProgress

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
    is_mismatch: bool


class Comparison:
    """Two files and their inputs. Making it raises CannotCompare for any that is not fit, before a run is begun."""

    def __init__(self, first: str, second: str, inputs: str | None, tolerances: dict[str, float]) -> None:
        self._notes = [] if inputs else ["the inputs were made up; give real ones with --inputs"]
        model = onnx_files.load_model(first)
        other = onnx_files.load_model(second)
        # Only the model in floats has the values that a quantiser has folded away.
        if pairing.is_quantized(model) and not pairing.is_quantized(other):
            first, second = second, first
            model, other = other, model
            self._notes.append(f"{os.path.basename(second)} is quantised, so the other model is taken to be right")
        self._paths = first, second
        arrays = onnx_files.made_up_inputs(model) if inputs is None else onnx_files.load_inputs(inputs, model)
        self._pair = OnnxPair(model, other, arrays, Tolerances(tolerances))
        self._described = OnnxModel(model.proto, first)

    def record(self, show: ShowProgress) -> list[RankedNode]:
        """Compares the models, and returns the nodes that add the largest errors."""
        first, second = self._paths
        with conversion_span("verify numbers", os.path.basename(second), first=first, second=second) as span:
            result = self._pair.compare(show)
            result.notes += self._notes
            name = f"{os.path.basename(second)} against {os.path.basename(first)}"
            recording.record(span, name, result, self._node_of)
            guilty = {mismatch.node for mismatch in result.mismatches}
            largest = [each for each in self._pair.ranking[:_MAX_RANKED] if each.difference.size]
            positions = [self._pair.node_for(each.value)[0] for each in largest]
            return [
                self._ranked(each, at, guilty) for each, at in zip(largest, positions, strict=True) if at is not None
            ]

    def _describe(self, position: int) -> Node:
        return self._described.describe(self._pair.first.graph.node[position], position)

    def _node_of(self, mismatch: Mismatch) -> Node | None:
        return self._describe(mismatch.node) if isinstance(mismatch.node, int) else None

    def _ranked(self, added: AddedError, position: int, guilty: set[str | int | None]) -> RankedNode:
        node = self._describe(position)
        error = None if added.difference.is_not_finite else added.difference.share
        if position not in guilty:  # A guilty node has a span already.
            with node_span(node) as span:
                span.set(**({} if error is None else {schema.VERIFY_ERROR: error}))
        tolerance = added.tolerance
        origin = node.origin
        return RankedNode(
            node.id,
            node.op,
            node.name,
            origin.module,
            origin.source,
            error,
            tolerance.share,
            tolerance.precision,
            position in guilty,
        )
