"""What `otel-diag run` prints once its command has ended."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from .._journal.folders import streams_of
from .._journal.reader import tally
from .._settings.local_jaeger import trace_link
from .._supervisor.root_span import RootSpan
from .._supervisor.supervise import Supervision
from .options import jaeger_holding, print_journal_warnings, run_name
from .terminal import has_colour, print_message, print_to_stderr, width_of


def print_report(supervision: Supervision, root: RootSpan, flags: Mapping[str, Any]) -> None:
    """Prints a short summary if something went wrong, and else one line that names the run."""
    streams = streams_of(root.run)
    if not streams:
        return
    settings = root.config.settings
    run_id = os.path.basename(root.run)
    has_traced_process = len(streams) > 1  # One stream is our own.
    if alive := [str(stream.pid) for stream in streams if stream.is_alive()]:
        print_message(f"process {', '.join(alive)} of this run is still going")
        if root.config.destinations:
            print_message(f"once it has ended, `otel-diag send {run_id}` delivers what it has not sent itself")

    if scan := supervision.scan:
        print_journal_warnings(scan.run)
    if scan and (scan.has_failed or (root.has_warnings and scan.warnings) or scan.verifications):
        from .._report.summary.data import summarise
        from .._report.summary.next_steps import fix_command
        from .._report.summary.page import Detail, render

        summary = summarise(scan, jaeger_holding(scan.run.sent_to, settings))
        kept = [f"--{name}={flags[name]}" for name in ("integrations", "tolerance") if name in flags]
        command = fix_command(scan, kept) if root.fix_folder is None else None
        page = render(summary, Detail.SHORT, run_name(root.run, settings), fix_command=command)
        print_to_stderr(["", *page.text(has_colour(sys.stderr), width_of(sys.stderr))])
    elif has_traced_process:
        destinations = {each.key for each in root.config.destinations}
        jaeger = jaeger_holding(destinations, settings)
        has_unsent = any(tally(stream).unsent(stream) for stream in streams)
        if jaeger and destinations and root.span.is_sampled and not has_unsent:
            print_message(f"recorded run {run_id}: {trace_link(jaeger, root.span.trace_id)}")
        else:
            print_message(f"recorded run {run_id}")
    elif not supervision.has_untraced_python:
        print_message(
            "nothing was recorded: no Python process called a traced function or a tool that has an integration "
            "(try --instrument MODULE)"
        )
