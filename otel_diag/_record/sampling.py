"""Says which trace a process joins, and whether a trace is sampled."""

from __future__ import annotations

from .._base.guard import log_warning_once
from .._settings.grammar import tidy
from .._settings.inherited import Inherited, TraceParent, trace_parent
from .._settings.table import Settings
from .._values.text import label

_MAX_TRACE_STATE_LENGTH = 512


class Sampler:
    """Decides as OpenTelemetry's samplers do."""

    def __init__(self, settings: Settings, *, samples_everything: bool = False) -> None:
        name = "always_on" if samples_everything else settings.sampler
        self._follows_parent = name.startswith("parentbased_")
        ratio = {"on": 1.0, "off": 0.0}.get(name.rpartition("_")[2], settings.sampler_arg)
        # A trace is sampled if the lower half of its id is below this number.
        self._bound = round(ratio * 2**64)

    def is_sampled(self, trace_id: bytes, is_parent_sampled: bool | None) -> bool:
        """`is_parent_sampled` is None for a span without a parent."""
        if is_parent_sampled is not None and self._follows_parent:
            return is_parent_sampled
        return int.from_bytes(trace_id[8:], "big") < self._bound


def parent_of_process(inherited: Inherited) -> tuple[TraceParent | None, str | None]:
    """The span of another process below which this one was started, and its trace state."""
    variables = inherited.parent_variables()
    text = tidy(variables.get("TRACEPARENT", ""))
    parent = trace_parent(text)
    if parent is None:
        if text:
            log_warning_once(
                f"TRACEPARENT: {text!r} is not valid: expected 00-<32 hex digits>-<16 hex digits>-01; ignoring it"
            )
        return None, None
    return parent, label(tidy(variables.get("TRACESTATE", "")), _MAX_TRACE_STATE_LENGTH) or None
