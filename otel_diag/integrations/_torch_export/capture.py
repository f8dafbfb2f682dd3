"""Explains what went wrong while torch captured a model, for `torch.export` and for the exporters that build on it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._base.guard import reraise_signal_exception
from ..._conversion.spans import DIMENSION_FIXED
from ..._graph.fx import note_helper_frames
from ..._values.printing import printed
from .. import Integration, Unsupported, toolkit
from ..toolkit import Conversion, Function, Origin, ToolSpan
from .dimension_specs import AskedAxis
from .dimensions import DimensionWatch, LostDimension
from .stacks import Modules, origin_now, origin_of_error

_CONSTRAINT_VIOLATION = ("Constraints violated", "Found the following conflicts")


class Diagnosis(NamedTuple):
    """An exception of a capture, with what was known when it was raised."""

    error: BaseException
    origin: Origin
    lost: list[LostDimension]


class _HelperLines(Integration):
    """Notes the lines inside the functions that a `forward` calls, which torch leaves out of a node's stack."""

    def install(self) -> None:
        self.wrap("torch.fx.experimental.proxy_tensor:_ModuleStackTracer.create_node", _create_node)


def _create_node(create: Function, /, *args: Any, **kwargs: Any) -> Any:
    fx_node = create(*args, **kwargs)
    if fx_node.op == "call_function":
        note_helper_frames(fx_node)
    return fx_node


class ModelCapture(Conversion):
    """A `with` block around one export, however often that tries to capture the model."""

    def __init__(self, model: Any, read_axes: Callable[[], list[AskedAxis]]) -> None:
        super().__init__()
        self._modules = Modules(model)
        self._entry = id(sys._getframe(1))
        try:
            self.asked = read_axes()
        except Exception:
            reraise_signal_exception()
            self.asked = []  # The arguments do not fit the model, as torch is about to say itself.
        self._dimensions = DimensionWatch(self.asked, self._origin_now)
        self._hooks: list[Integration] = []
        self.diagnoses: list[Diagnosis] = []

    def start_watching(self) -> None:
        """This is apart from `__enter__` because it imports much of torch, which the TorchScript exporter does not."""
        if self._hooks:
            return
        self._hooks = [_HelperLines(), self._dimensions] if self.asked else [_HelperLines()]
        for hooks in self._hooks:
            try:
                hooks.install()
            except Unsupported:
                hooks.uninstall()  # This release of torch is traced without them.

    def __exit__(self, *_: object) -> None:
        for hooks in self._hooks:
            hooks.uninstall()
        self.asked.clear()  # The watch shares this list, and would keep the inputs alive until garbage is collected.
        super().__exit__()

    def _origin_now(self) -> Origin:
        return origin_now(self._modules, self._entry)

    def diagnose(self, error: BaseException) -> Diagnosis:
        """This must be done before torch tries again, which starts afresh with the dimensions."""
        message = printed(error)
        if not any(words in message for words in _CONSTRAINT_VIOLATION):
            return Diagnosis(error, origin_of_error(error, self._modules), [])
        origin = self._dimensions.origin_of_guard_in(message) or Origin()
        return Diagnosis(error, origin, self.lost_dimensions())

    def lost_dimensions(self) -> list[LostDimension]:
        """Each name once, although several inputs may have it."""
        by_name: dict[str, LostDimension] = {}
        for each in self._dimensions.lost():
            by_name.setdefault(each.asked.name or each.asked.label, each)
        return list(by_name.values())

    def every_lost_axis(self) -> list[LostDimension]:
        return list(self._dimensions.lost())

    def warn_of_lost_dimensions(self) -> None:
        for lost in self.lost_dimensions():
            with _dimension_span(lost) as span:
                span.warn(lost.message, DIMENSION_FIXED)


def _dimension_span(lost: LostDimension) -> ToolSpan:
    size = lost.asked.tensor.shape[lost.asked.axis]
    return toolkit.line_span(f"dimension {lost.asked.name or lost.asked.label}", lost.origin, size=size)


def record_failure(diagnosis: Diagnosis) -> None:
    """Records a capture's exception as one failure. If several dimensions were lost, each further one is another."""
    error, origin, lost = diagnosis
    if lost:
        with _dimension_span(lost[0]) as span:
            span.fail(f"{lost[0].message}\n{printed(error)}", DIMENSION_FIXED, exception=error)
        for other in lost[1:]:
            with _dimension_span(other) as span:
                span.fail_without_stack(other.message, DIMENSION_FIXED)
    elif origin.source or not toolkit.fail_at_fx_node(error):
        with toolkit.line_span("capture", origin) as span:
            span.fail(error, exception=error)
