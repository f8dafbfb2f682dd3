"""Repeats a call that makes one ONNX model of another, for the search for a fix."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._conversion.onnx_model import path_of
from .. import Converter
from ..toolkit import Fault, Remedy, Stage

_MODEL, _OUTPUT, _READER = "the model", "the output", "the calibration data"
_OF_CONSTRUCTOR = ".__init__"


def stage_of(function: str, arguments: Mapping[str, Any]) -> tuple[Stage, str]:
    """The call without its model and the user's files, and the form of that model. The model comes first."""
    options = dict(arguments)
    if function.endswith(_OF_CONSTRUCTOR):
        del options["self"]
    first, *others = options
    form = "path" if path_of(options[first]) else "proto"
    options[first] = _MODEL
    for name in others:
        if hasattr(options[name], "get_next"):
            options[name] = _READER
        elif path_of(options[name]) and "output" in name:
            options[name] = _OUTPUT
        elif isinstance(options[name], os.PathLike) or name.endswith(("path", "dir", "file")):
            del options[name]
    return Stage(function, options), form


class _Reader:
    def __init__(self, batches: Iterable[Any]) -> None:
        self._batches = iter(batches)

    def get_next(self) -> Any:
        return next(self._batches, None)


class Step(Converter):
    """`batches` are all that the program's calibration reader has given."""

    _gives_onnx = True

    def __init__(self, batches: Sequence[Any]) -> None:
        super().__init__()
        self._batches = batches

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        function, options = stages[0]
        model, output = graph.model(), os.path.abspath("step.onnx")
        if "self" in options:
            model = pkgutil.resolve_name(function.rpartition(".")[0])(model)
        given = {_MODEL: model, _OUTPUT: output, _READER: _Reader(self._batches)}
        options = {name: given.get(each, each) if isinstance(each, str) else each for name, each in options.items()}
        first = options.pop(next(iter(options)))
        result = pkgutil.resolve_name(function.removesuffix(_OF_CONSTRUCTOR))(first, **options)
        if function.endswith(_OF_CONSTRUCTOR):
            result.process()
        if not os.path.exists(output):
            result = model if result is None else result[0] if isinstance(result, tuple) else result
            while not hasattr(result, "SerializeToString"):
                result = result.model
            sys.modules["onnx"].save(result, output)
        return output

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        from . import precision

        return precision.remedies(finding)
