"""The access paths of a failed call's tensors."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from .._values import Attributes
from .._values.tensors import describer_for
from .._values.text import label
from .provenance import roots

if TYPE_CHECKING:
    from .span import Span

_SECONDS_PER_CALL = 0.1


def record_paths(span: Span, seconds: float) -> float:
    """Sets `diag.path.<name>` for a failed call's tensor arguments, and returns the time that it took."""
    assert span.call is not None
    named = span.site.named(*span.call)
    tensors = {name: value for name, value in named if describer_for(type(value)) and name not in span.site.skip}
    if not tensors or span.session.capture.mode == "none":
        return 0.0
    from .._values.paths import search

    began, reachable, outer = time.monotonic(), roots(), span.outer
    while outer is not None:
        for name, value in outer.site.named(*outer.call) if outer.call else ():
            if name.isidentifier():
                reachable.setdefault(name, value)
        outer = outer.outer
    found: Attributes = {}
    results = search(reachable.items(), list(tensors.values()), min(seconds, _SECONDS_PER_CALL))
    for name, paths in zip(tensors, results, strict=True):
        if paths:
            found[label(f"diag.path.{name}")] = [label(path) for path in paths]
        if paths.stopped_early:
            found["diag.paths_stopped"] = paths.stopped_early
    if found:
        span.set(found)
    return time.monotonic() - began
