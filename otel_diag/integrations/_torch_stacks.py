"""Finds the line and the module that torch is at while it captures a model, or was at when that failed."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from .._journal.exports import Origin
from .._values.places import Frame, frame_at, frames_in
from .._values.stacks import frames_along, frames_raised_through, traceback_of, with_causes
from ._fx import module_path
from ._spans import origin_in


def frames_of(summary: Iterable[Any] | None) -> list[Frame]:
    """The frames of a `traceback.StackSummary`."""
    return [(each.filename, each.lineno or 0, each.name) for each in summary or ()]


def simulated_frames() -> list[Frame]:
    """The stack that Dynamo is simulating, if it is."""
    return frames_of(sys.modules["torch._guards"].TracingContext.extract_stack())


def origin_now(model: Any, entry: int) -> Origin:
    """The line that is being captured. `entry` is the id of our hook's frame, above which no line is the model's."""
    live = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and id(frame) != entry:
        live.append(frame)
        frame = frame.f_back
    live.reverse()
    running = [(each.f_code.co_filename, each.f_lineno, each.f_code.co_name) for each in live]
    origin = origin_in(simulated_frames() or running)
    if origin.source:
        return _with_module(origin, model, live)
    # After the capture, torch runs the graph again, and says which node it is at.
    meta = sys.modules["torch.fx.traceback"].get_current_meta()
    return origin_in(frames_in(meta.get("stack_trace") or ""), module_path(meta.get("nn_module_stack")))


def origin_of_error(error: BaseException, model: Any) -> Origin:
    """The line at which the capture of a model raised. The traceback must begin inside our hook."""
    for each in with_causes(error):
        # Dynamo does not run the model, so its exception holds the stack that it was simulating.
        origin = origin_in(frames_of(vars(each).get("real_stack")) or frames_along(traceback_of(each)))
        if origin.source:
            return _with_module(origin, model, frames_raised_through(each))
    return _with_module(Origin(), model, frames_raised_through(error))


def _with_module(origin: Origin, model: Any, frames: Iterable[FrameType]) -> Origin:
    if not isinstance(model, sys.modules["torch"].nn.Module):
        return origin
    modules = dict(model.named_modules())
    paths = {id(module): path for path, module in modules.items()}
    methods = (frame for frame in frames if frame.f_code.co_name == "forward" and frame.f_code.co_argcount)
    receivers = (frame.f_locals.get(frame.f_code.co_varnames[0]) for frame in methods)
    running = [paths[id(each)] for each in receivers if id(each) in paths]
    path = running[-1] if running else _only_module_with_line(modules, origin.source)
    return Origin(path or None, origin.source, origin.source_text, origin.caller, origin.caller_text)


def _only_module_with_line(modules: dict[str, Any], source: str | None) -> str | None:
    """A simulated stack has no objects, but there may be just one module whose `forward` has that line."""
    file, line, _ = frame_at(source) or ("", 0, "")
    codes = {path: getattr(type(module).forward, "__code__", None) for path, module in modules.items()}
    in_file = {path: code for path, code in codes.items() if code and code.co_filename == file}
    paths = [path for path, code in in_file.items() if any(line == each for _, _, each in code.co_lines())]
    return paths[0] if len(paths) == 1 else None
