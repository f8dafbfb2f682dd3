"""The span that `run` puts around its command."""

from __future__ import annotations

import os
import time

from .. import _schema as schema
from .._codec import astuple
from .._journal import fixes, records
from .._platform import system
from .._record.callsite import Callsite
from .._record.span import Span
from .._source.headline import one_line
from .._tracing.state import tracing
from .._values import Attributes
from .._values.program_name import arguments_of, program_name
from .run_plan import RunPlan

_SITE = Callsite(schema.KIND_CALL, {schema.KIND: schema.KIND_CALL})

_MAX_MODELS_IN_TITLE = 2
_MAX_ARGUMENTS_LENGTH = 60
_MAX_CONVERSION_EVENTS = 1000


def _root_name(command: list[str], models: list[str]) -> str:
    """Jaeger's list of traces shows only this and the service. Without a model, the arguments tell runs apart."""
    program = program_name(command)
    models = [model for model in dict.fromkeys(models) if model != program]
    if not models:
        return f"run {program} {one_line(system.join(arguments_of(command)), _MAX_ARGUMENTS_LENGTH)}".rstrip()
    more = f" and {len(models) - _MAX_MODELS_IN_TITLE} more" if len(models) > _MAX_MODELS_IN_TITLE else ""
    return f"run {program} ({', '.join(models[:_MAX_MODELS_IN_TITLE])}{more})"


class RootSpan:
    """The root of a supervised run. This process also sends the spans of all the processes below it."""

    def __init__(self, plan: RunPlan) -> None:
        """Puts the planned run on disk, with the root's start."""
        self.run = plan.run
        self.name = plan.name
        self.has_warnings = False
        self.fix_folder = plan.fix_folder
        if plan.fix_folder is not None:
            fixes.runs_in_search.add(plan.run)
        self.config = config = tracing.supervise(plan.own_keywords, plan.run)
        output = tracing.output_for(config)
        output.ship_to(config.destinations, config.settings, as_supervisor=True)
        writer = output.writer_for(config.settings, config.destinations, command=plan.command, started=plan.started)
        self._command = writer.info.command  # It is redacted there.
        self._working_folder = writer.info.cwd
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
            attributes=recorder.capture.attributes({schema.COMMAND: system.join(self._command)}),
            name=recorder.capture.name(_root_name(self._command, [self.name] if self.name else [])),
            trace_state=span.trace_state,
        )
        writer.write((records.START, *astuple(start)), _SITE)
        writer.spans_to_send += span.is_sampled
        if self.name:
            span.set({schema.RUN_NAME: self.name})

    def describe_process(self, pid: int, status: int) -> None:
        """Sets OpenTelemetry's attributes of a process, for the command."""
        attributes: Attributes = {
            "process.command": self._command[0],
            "process.command_args": list(self._command),
            "process.executable.name": os.path.basename(self._command[0]),
            "process.working_directory": self._working_folder,
        }
        if pid:
            attributes |= {"process.pid": pid, "process.parent_pid": os.getpid()}
        if status >= 0:
            attributes["process.exit.code"] = status
        self.span.set(attributes)

    def note_conversions(self, names: list[str]) -> None:
        """`names` are those that the reports give. Jaeger searches events too, so it then knows each of them."""
        if not self.name and names:
            self.span.update_name(_root_name(self._command, names))
        for name in names[:_MAX_CONVERSION_EVENTS] if self.name else ():
            self.span.event(schema.CONVERSION_EVENT, {schema.CONVERSION: name}, time.time_ns())
