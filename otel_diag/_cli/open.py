"""`otel-diag open`.

`open` starts a local Jaeger if none is running, and sends it what it lacks, sampled or not. It then prints the
link to the first failure, or to the node in which the run hangs, and opens that in a browser. With
`OTEL_DIAG_JAEGER_URL` and an endpoint set, it uses that Jaeger instead. `--node` takes any id or name that a
report or onnxruntime has printed.

In three cases it shows a copy of the trace, under a new id and the service `excerpt`:

- A trace of over 10,000 spans is slow to load. The copy has the node, its ancestors and its nearest producers,
  and its References lead back to the whole trace.
- A UI older than 2.15 does not scroll to a span. It gets the same excerpt if the span is below the first screen.
- A run that is still going gets a snapshot, whose open spans say `still running`.
"""

from __future__ import annotations

import argparse
import webbrowser
from typing import NamedTuple

from .._jaeger import api, excerpts, local
from .._jaeger.supply import mark_delivered, supply
from .._journal.spans import BoundedSpan
from .._platform import system
from .._report.analysis.scan import Scan
from .._report.reading.catalog import Choice
from .._report.reading.find_node import NoSuchNode, find_node
from .._report.reading.run import Run
from .._report.reading.scanned_span import ScannedSpan
from .._settings import grammar
from .._settings.destination import TRACES_PATH, Destination, destinations
from .._settings.local_jaeger import trace_link
from .._settings.table import Settings
from .options import add_run, add_settings, chosen, scan_and_warn, settings_from
from .terminal import CommandError, print_message
from .up import ensure_running

# A page of 30,000 spans takes over 20 s to load. And on OpenSearch, Jaeger 2.20 may skip spans past this number.
_MAX_SPANS_ON_A_PAGE = 10_000


class _Jaeger(NamedTuple):
    """A Jaeger's UI, with the endpoint that feeds it."""

    ui: str
    destination: Destination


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
    link = _put_in_jaeger(scan, target, _jaeger(settings, has_endpoint_flag=bool(arguments.setting_endpoint)))
    print(link, flush=True)
    # Without a display, `webbrowser` would start a text browser, which cannot show Jaeger.
    if system.has_display() and not arguments.no_browser:
        webbrowser.open(link)
    return 0


def _put_in_jaeger(scan: Scan, target: ScannedSpan | None, jaeger: _Jaeger) -> str:
    """Returns the link to a page on which `target` is in view."""
    choice = scan.run.choice
    shown = target or scan.first_root
    assert shown is not None
    trace = shown.start.trace
    if any(work.span.end is None and work.span.start.trace == trace for work in scan.open_work):
        if scan.run.span_count > _MAX_SPANS_ON_A_PAGE or (target and _is_out_of_view(choice, target, jaeger)):
            copy = excerpts.excerpt(choice, target or scan.open_work[0].span)
        else:
            copy = excerpts.snapshot(choice, trace, target)
        print_message("the run is still going, so this is an unfinished snapshot; open it again to see more")
        return _supply_copy(copy, jaeger)

    run = Run(choice)
    span_count = supply(jaeger.ui, jaeger.destination, trace, run.complete_spans(BoundedSpan))
    if span_count == run.span_count and choice.trace is None and not run.is_alive:
        mark_delivered(choice.path, jaeger.destination)
    link = trace_link(jaeger.ui, trace, target.start.span if target else None)
    if target is None:
        return link
    if span_count > _MAX_SPANS_ON_A_PAGE:
        reason = f"{span_count:,} spans are slow to load"
    elif _is_out_of_view(choice, target, jaeger):
        reason = "this old Jaeger UI does not scroll to it"
    else:
        return link
    print_message(f"showing an excerpt around that span, since {reason}; the whole trace is at {link}")
    return _supply_copy(excerpts.excerpt(choice, target), jaeger)


def _is_out_of_view(choice: Choice, target: ScannedSpan, jaeger: _Jaeger) -> bool:
    return not api.scrolls_to_a_span(jaeger.ui) and excerpts.is_off_screen(choice, target)


def _supply_copy(copy: excerpts.Copy, jaeger: _Jaeger) -> str:
    supply(jaeger.ui, jaeger.destination, copy.trace, copy.spans)
    return trace_link(jaeger.ui, copy.trace, copy.target)


def _jaeger(settings: Settings, *, has_endpoint_flag: bool) -> _Jaeger:
    """The Jaeger that the settings name, else the local one."""
    running = local.running()
    if settings.jaeger_url and (running is None or settings.jaeger_url != running.ui):
        configured = [each for each in destinations(settings) if each.protocol != "console"]
        if not configured:
            raise CommandError(
                f"to send to the Jaeger at {settings.jaeger_url}, set OTEL_EXPORTER_OTLP_ENDPOINT or give --endpoint", 2
            )
        if not api.is_jaeger(settings.jaeger_url):
            raise CommandError(f"no Jaeger answers at {settings.jaeger_url}")
        return _Jaeger(settings.jaeger_url, configured[0])
    own_endpoints = (running.endpoint, running.grpc_endpoint) if running else ()
    if has_endpoint_flag and str(settings.endpoint).rstrip("/") not in own_endpoints:
        raise CommandError(
            "an endpoint does not say where its traces are shown; give that Jaeger's UI with --jaeger-url", 2
        )
    if running is None:
        running = ensure_running(local.Ports().where_free())
        print_message("started a local Jaeger; stop it with: otel-diag down")
    local.check_that_it_answers(running)
    return _Jaeger(running.ui, Destination("http/protobuf", running.endpoint + TRACES_PATH, is_local_jaeger=True))
