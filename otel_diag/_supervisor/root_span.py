"""The span that `run` puts around its command."""

from __future__ import annotations

import shlex

from .. import _schema as schema
from .._codec import astuple
from .._journal import records
from .._record.callsite import Callsite
from .._record.span import Span
from .._tracing.state import tracing
from .._values.program_name import program_name
from .run_plan import RunPlan

_SITE = Callsite(schema.KIND_CALL, {schema.KIND: schema.KIND_CALL})


def _root_name(command: list[str], model: str | None) -> str:
    """This and the service are all that Jaeger's list of traces shows."""
    program = program_name(command)
    return f"run {program} ({model})" if model and model != program else f"run {program}"


class RootSpan:
    """The root of a supervised run. This process also sends the spans of all the processes below it."""

    def __init__(self, plan: RunPlan) -> None:
        """Puts the planned run on disk, with the root's start."""
        self.run = plan.run
        self.name = plan.name
        self.has_warnings = False
        self.config = config = tracing.supervise(plan.own_keywords, plan.run)
        output = tracing.output_for(config)
        output.ship_to(config.destinations, config.settings, as_supervisor=True)
        writer = output.writer_for(config.settings, config.destinations, command=plan.command, started=plan.started)
        self._command = writer.info.command  # It is redacted there.
        recorder = tracing.root_recorder()
        if recorder is None:
            raise RuntimeError("the recorder did not start")

        # The recorder would make up new ids, and the command has been given those of the plan.
        self.span = span = Span()
        span.recorder = recorder
        span.site = _SITE
        span.journal = writer
        span.trace_id = plan.root.trace_id
        span.span_id = plan.root.span_id
        span.flags = records.flags_from_w3c(plan.root.flags)
        span.trace_state = plan.trace_state
        start = records.Start(
            span=span.span_id,
            time=plan.started,
            site=_SITE.id,
            trace=span.trace_id,
            parent=plan.parent.span_id if plan.parent else None,
            flags=span.flags | records.LOCAL_ROOT | (records.REMOTE_PARENT if plan.parent else 0),
            node=None,
            arguments=[],
            attributes=recorder.capture.attributes({schema.COMMAND: shlex.join(self._command)}),
            name=recorder.capture.name(_root_name(self._command, self.name)),
            trace_state=span.trace_state,
        )
        writer.write((records.START, *astuple(start)), _SITE)
        writer.spans_to_send += span.is_sampled
        if self.name:
            span.set({schema.RUN_NAME: self.name})

    def name_after(self, model: str) -> None:
        self.span.update_name(_root_name(self._command, model))
