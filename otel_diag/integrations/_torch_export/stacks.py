"""Finds the line and the module that torch is at while it captures a model, or was at when that failed."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cached_property
from types import FrameType, FunctionType
from typing import Any

from ..._codec import replace
from ..._graph.fx import module_path
from ..._source.locations import Frame, frame_at, frames_in
from ..._source.origin import origin_in
from ..._source.tracebacks import frames_along, frames_raised_through, traceback_of, with_causes
from ..toolkit import Origin


def frames_of(summary: Iterable[Any] | None) -> list[Frame]:
    """The frames of a `traceback.StackSummary`."""
    return [(each.filename, each.lineno or 0, each.name) for each in summary or ()]


def simulated_frames() -> list[Frame]:
    """The stack that Dynamo is simulating, if it is."""
    return frames_of(sys.modules["torch._guards"].TracingContext.extract_stack())


def origin_now(modules: Modules, entry: int) -> Origin:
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
        return modules.added_to(origin, live)
    # After the capture, torch runs the graph again, and says which node it is at.
    meta = sys.modules["torch.fx.traceback"].get_current_meta()
    return origin_in(frames_in(meta.get("stack_trace") or ""), module_path(meta.get("nn_module_stack")))


def origin_of_error(error: BaseException, modules: Modules) -> Origin:
    """The line at which the capture of a model raised. The traceback must begin inside our hook."""
    for each in with_causes(error):
        # Dynamo does not run the model, so its exception holds the stack that it was simulating.
        origin = origin_in(frames_of(vars(each).get("real_stack")) or frames_along(traceback_of(each)))
        if origin.source:
            return modules.added_to(origin, frames_raised_through(each))
    return modules.added_to(Origin(), frames_raised_through(error))


class Modules:
    """Tells which submodule of a model a line ran in. It looks at the model only when it is first asked."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @cached_property
    def _by_path(self) -> dict[str, Any]:
        is_module = isinstance(self._model, sys.modules["torch"].nn.Module)
        return dict(self._model.named_modules()) if is_module else {}

    @cached_property
    def _paths_by_id(self) -> dict[int, str]:
        return {id(module): path for path, module in self._by_path.items()}

    def added_to(self, origin: Origin, frames: Iterable[FrameType]) -> Origin:
        methods = (frame for frame in frames if frame.f_code.co_name == "forward" and frame.f_code.co_argcount)
        receivers = (frame.f_locals.get(frame.f_code.co_varnames[0]) for frame in methods)
        running = [self._paths_by_id[id(each)] for each in receivers if id(each) in self._paths_by_id]
        path = running[-1] if running else self._only_module_with(origin.source)
        return replace(origin, module=path or None)

    def _only_module_with(self, source: str | None) -> str | None:
        """A simulated stack has no objects, but there may be just one module whose class has that line."""
        file, line, _ = frame_at(source) or ("", 0, "")
        classes = {cls for cls in set(map(type, self._by_path.values())) if _has_line(cls, file, line)}
        paths = [path for path, module in self._by_path.items() if type(module) in classes]
        return paths[0] if len(paths) == 1 else None


def _has_line(cls: type, file: str, line: int) -> bool:
    codes = (member.__code__ for base in cls.__mro__ for member in vars(base).values() if type(member) is FunctionType)
    return any(line == each for code in codes if code.co_filename == file for _, _, each in code.co_lines())
