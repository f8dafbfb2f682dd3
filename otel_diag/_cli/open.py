"""`otel-diag open`."""

from __future__ import annotations

import argparse
import os
import sys
import webbrowser
from collections.abc import Iterator
from itertools import groupby

from .._export.connect import transport_for
from .._export.follower import BATCH_BYTES
from .._export.transport import Transport, Verdict
from .._jaeger import api, local
from .._journal.folders import Cursor, Position, streams_of
from .._journal.reader import tally
from .._journal.records import ERROR, ProcessInfo
from .._journal.spans import SpanData
from .._report import excerpt, findings
from .._report.page import counted
from .._report.run import Run, is_node
from .._settings import grammar
from .._settings.destination import TRACES_PATH, Destination, destinations
from .._settings.local_jaeger import trace_link
from .._settings.table import Settings
from .options import add_run, add_settings, chosen, load, settings_from
from .terminal import CommandError, print_message
from .up import ensure_running

_PATIENCE = 20.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--node", metavar="ID", type=grammar.tidy, help="show this node instead of the first failure")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    add_settings(parser, "jaeger_url", "endpoint")


def main(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    choice = chosen(arguments.run, settings)
    run = load(choice)
    if not run.spans:
        raise CommandError(f"run {run.id} has no spans")
    target = (
        _node(run, arguments.node)
        if arguments.node
        else findings.first_problem(run, findings.foremost(findings.failures(run)))
    )
    trace = (target or run.roots[0]).start.trace
    ended = [span for span in run.spans if span.start.trace == trace and span.end is not None]
    if not ended or (target and target.end is None):
        raise CommandError("that part of the run has not ended yet; watch it with: otel-diag show --follow")
    jaeger, destination = _jaeger(settings)
    _supply(jaeger, destination, ended)
    if len(ended) == len(run.spans) and choice.trace is None and not run.alive:
        _mark_delivered(run, destination)
    link = trace_link(jaeger, trace, target.start.span if target else None)
    if target and excerpt.is_needed(run, target):
        spans = excerpt.excerpt(run, target)
        _supply(jaeger, destination, spans)
        print_message(f"showing an excerpt around that span; the whole trace is at {link}")
        link = trace_link(jaeger, spans[0].start.trace, target.start.span)
    print(link, flush=True)
    # Without a display, `webbrowser` would start a text browser, which cannot show Jaeger.
    has_display = sys.platform != "linux" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if has_display and not arguments.no_browser:
        webbrowser.open(link)
    return 0


def _node(run: Run, wanted: str) -> SpanData:
    nodes = [span for span in run.spans if is_node(span)]
    found = [span for span in nodes if str(span.start.node) == wanted]
    if not found:
        known = f"its nodes go from {nodes[0].start.node} to {nodes[-1].start.node}" if nodes else "it has no nodes"
        raise CommandError(f"run {run.id} has no node {wanted}: {known}", 2)
    return next((span for span in found if span.status == ERROR), found[-1])


def _jaeger(settings: Settings) -> tuple[str, Destination]:
    """The Jaeger that the settings name, with the endpoint that feeds it, else the local one."""
    running = local.running()
    if settings.jaeger_url and (running is None or settings.jaeger_url != running.ui):
        configured = [each for each in destinations(settings) if each.protocol != "console"]
        if not configured:
            raise CommandError(
                f"to send to the Jaeger at {settings.jaeger_url}, set OTEL_EXPORTER_OTLP_ENDPOINT or give --endpoint", 2
            )
        if not api.is_jaeger(settings.jaeger_url):
            raise CommandError(f"no Jaeger answers at {settings.jaeger_url}")
        return settings.jaeger_url, configured[0]
    if running is None:
        running = ensure_running(local.Ports().where_free())
        print_message("started a local Jaeger; stop it with: otel-diag down")
    return running.ui, Destination("http/protobuf", running.endpoint + TRACES_PATH, is_local_jaeger=True)


def _supply(jaeger: str, destination: Destination, spans: list[SpanData]) -> None:
    """Sends what Jaeger lacks, sampled or not, and waits until all can be read."""
    trace, transport = spans[0].start.trace, transport_for(destination)
    present = api.span_ids(jaeger, trace)
    missing = sorted((span for span in spans if span.start.span not in present), key=lambda span: span.process.started)
    for process, batch in _batches(missing, transport):
        reply = transport.send(process, batch)
        if reply.verdict is not Verdict.DELIVERED:
            raise CommandError(f"cannot send to {destination}: {reply.detail}; for the cause, try: otel-diag doctor")
    transport.close()
    if lacking := api.wait_for(jaeger, trace, [span.start.span for span in missing], _PATIENCE):
        raise CommandError(
            f"{destination} took the spans, but the Jaeger at {jaeger} still lacks {counted(lacking, 'span')}"
        )


def _batches(spans: list[SpanData], transport: Transport) -> Iterator[tuple[ProcessInfo, list[bytes]]]:
    """A `Follower` cannot do this: an excerpt's spans are in no journal."""
    for process, own in groupby(spans, lambda span: span.process):
        batch: list[bytes] = []
        size = 0
        for encoded in map(transport.encode, own):
            if batch and size + len(encoded) > BATCH_BYTES:
                yield process, batch
                batch, size = [], 0
            batch.append(encoded)
            size += len(encoded)
        yield process, batch


def _mark_delivered(run: Run, destination: Destination) -> None:
    for stream in streams_of(run.path):
        try:
            past_the_end = Position(max(stream.segments(), default=0) + 1)
            stream.save_cursor(destination.key, Cursor(past_the_end, tally(stream).spans_to_send, done=True))
        except OSError:
            continue  # A read-only copy.
