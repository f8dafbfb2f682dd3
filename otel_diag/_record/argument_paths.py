"""Records where a failed call's tensors came from, as expressions such as `model.layers[0].weight`."""

from __future__ import annotations

import time
from typing import Any

from .. import _schema as schema
from .._values import Attributes
from .._values.tensors import describer_for
from .._values.text import label
from .base_span import BaseSpan
from .context import named_origins

_MAX_SECONDS_FOR_ONE_CALL = 0.1


def record_argument_paths(span: BaseSpan, seconds_left: float) -> float:
    """Sets an attribute with the paths of each tensor argument, and returns the seconds that the search took."""
    args, kwargs = span.call_arguments or ((), {})
    for value in (*args, *kwargs.values()):
        cls = type(value)
        if cls is not int and cls is not str and cls is not float and describer_for(cls):
            break
    else:
        return 0.0  # Most calls have no tensor, and need not have their arguments named.
    tensors = {
        name: value
        for name, value in _arguments_of(span)
        if describer_for(type(value)) and name not in span.site.skipped
    }
    if not tensors or span.recorder.capture.mode == "none":
        return 0.0
    from .._values.access_paths.search import search

    began = time.monotonic()
    seconds = min(seconds_left, _MAX_SECONDS_FOR_ONE_CALL)
    results = search(_starting_points(span).items(), list(tensors.values()), seconds)
    attributes: Attributes = {}
    for name, paths in zip(tensors, results, strict=True):
        if paths:
            attributes[label(schema.PATH_PREFIX + name)] = [label(path) for path in paths]
        if paths.stopped_early:
            attributes[schema.PATHS_STOPPED] = paths.stopped_early
    if attributes:
        span.set(attributes)
    return time.monotonic() - began


def _arguments_of(span: BaseSpan) -> list[tuple[str, Any]]:
    call = span.call_arguments
    return list(span.site.named_arguments(*call)) if call else []


def _starting_points(span: BaseSpan) -> dict[str, Any]:
    """The named origins, and the arguments of the calls around this one. Of two with one name, the nearer counts."""
    points = named_origins()
    for enclosing in span.enclosing.outwards() if span.enclosing else ():
        for name, value in _arguments_of(enclosing):
            if name.isidentifier():
                points.setdefault(name, value)
    return points
