"""`otel-diag open`."""

from __future__ import annotations

import argparse
import os
import sys
import webbrowser

from .._jaeger import api, local
from .._jaeger.supply import CannotSupply, mark_delivered, supply
from .._journal.spans import BoundedSpan
from .._report import excerpt
from .._report.catalog import Choice
from .._report.find_node import NoSuchNode, find_node
from .._report.run import Run
from .._report.scanned_span import ScannedSpan
from .._settings import grammar
from .._settings.destination import TRACES_PATH, Destination, destinations
from .._settings.local_jaeger import trace_link
from .._settings.table import Settings
from .options import add_run, add_settings, chosen, scan_and_warn, settings_from
from .terminal import CommandError, print_message
from .up import ensure_running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--node", metavar="ID", type=grammar.tidy, help="show the node with this id or name")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    add_settings(parser, "jaeger_url", "endpoint")


def main(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    choice = chosen(arguments.run, settings)
    scan = scan_and_warn(choice)
    if scan.first_root is None:
        raise CommandError(f"run {scan.run.id} has no spans")
    try:
        target = find_node(choice, arguments.node) if arguments.node else scan.first_problem
    except NoSuchNode as error:
        raise CommandError(error, 2) from None
    trace = (target or scan.first_root).start.trace
    has_ended = target.end is not None if target else _has_ended_span(choice, trace)
    if not has_ended:
        raise CommandError("that part of the run has not ended yet; watch it with: otel-diag show --follow")
    try:
        link = _put_in_jaeger(choice, trace, target, settings)
    except CannotSupply as error:
        raise CommandError(error) from None
    print(link, flush=True)
    # Without a display, `webbrowser` would start a text browser, which cannot show Jaeger.
    has_display = sys.platform != "linux" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    if has_display and not arguments.no_browser:
        webbrowser.open(link)
    return 0


def _has_ended_span(choice: Choice, trace: bytes) -> bool:
    return any(span.end is not None for span in Run(Choice(choice.path, trace)).complete_spans(BoundedSpan))


def _put_in_jaeger(choice: Choice, trace: bytes, target: ScannedSpan | None, settings: Settings) -> str:
    """Returns the link to a page on which `target` is in view."""
    jaeger, destination = _jaeger(settings)
    run = Run(choice)
    supplied = supply(jaeger, destination, trace, run.complete_spans(BoundedSpan))
    if supplied == run.span_count and choice.trace is None and not run.is_alive:
        mark_delivered(choice.path, destination)
    link = trace_link(jaeger, trace, target.start.span if target else None)
    if target is None or not excerpt.is_needed(choice, target):
        return link

    spans = excerpt.excerpt(choice, target)
    excerpt_trace = spans[0].start.trace
    supply(jaeger, destination, excerpt_trace, spans)
    print_message(f"showing an excerpt around that span; the whole trace is at {link}")
    return trace_link(jaeger, excerpt_trace, target.start.span)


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
