"""`otel-diag doctor`."""

from __future__ import annotations

import argparse

from .._doctor import Problem, setup
from .._doctor.delivery import check_delivery
from .._doctor.misspellings import misspellings
from .._jaeger import local
from .._report.page import Page
from .._settings.destination import destinations
from .._settings.inherited import read_inherited
from .._settings.table import GIVEN, TABLE, Settings, without_credentials
from .._tracing.config import Config
from .._values import HIDDEN
from .._values.redact import Redactor
from ..integrations import _registry
from .options import add_settings, given_in, with_local_jaeger
from .terminal import print_page

_WHILE_OFF = "(for a program started here that sets no TracerProvider; `otel-diag run` turns tracing on)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "endpoint", "protocol", "dir", "jaeger_url")


def main(arguments: argparse.Namespace) -> int:
    flags = given_in(arguments)
    config = Config(flags or None, read_inherited())
    settings = config.settings
    page = Page()
    page.heading("Mode")
    page.line(config.mode, "" if config.records_without_provider or config.is_disabled else _WHILE_OFF, depth=1)
    page.heading("Settings")
    page.table(("setting", "value", "from"), [_row(name, settings) for name in TABLE if _is_listed(name, settings)])
    page.heading("Journal")
    page.line("", settings.folder, depth=1)
    page.heading("Integrations")
    page.table(("name", "state"), [(name, setup.integration_state(name)) for name in _registry.names()])
    problems = [*setup.setting_problems(config), *misspellings(), *setup.folder_problems(settings.folder)]
    page.heading("Delivery")
    problems += _delivery_problems(page, Settings(with_local_jaeger(flags)))
    page.heading("Problems" if problems else "No problems found")
    for problem in problems:
        page.line("Cause:", problem.cause, style="bad", depth=1)
        page.line("Cure: ", problem.cure, depth=1)
    print_page(page)
    return 1 if problems else 0


def _is_listed(name: str, settings: Settings) -> bool:
    return name in settings.sources or not name.endswith(("_limit", "certificate", "_key", "insecure"))


def _row(name: str, settings: Settings) -> tuple[str, str, str]:
    value, redactor = getattr(settings, name), Redactor(settings.redact)
    if isinstance(value, dict):
        hide = (lambda key: True) if name == "headers" else redactor.is_secret
        value = ",".join(f"{key}={HIDDEN if hide(key) else item}" for key, item in value.items())
    elif type(value) is tuple:
        value = ",".join(value)
    source = settings.sources.get(name, "default")
    shown = "unset" if value in (None, "") else redactor.scrub(without_credentials(str(value)))
    return name, shown, "the command line" if source == GIVEN else source


def _delivery_problems(page: Page, settings: Settings) -> list[Problem]:
    targets = destinations(settings)
    if not targets:
        page.line("no destination: spans are only journalled", depth=1)
        if "none" in settings.exporter:
            return [Problem("OTEL_TRACES_EXPORTER=none sends nothing", "unset it")]
        return [
            Problem(
                "no endpoint is set, and no local Jaeger runs", "run `otel-diag up`, or set OTEL_EXPORTER_OTLP_ENDPOINT"
            )
        ]
    problems, running = [], local.running()
    for destination in targets:
        if destination.protocol == "console":
            page.line("spans are printed to stdout", depth=1)
            continue
        ours = (
            running
            and destination.is_on_loopback
            and str(destination.port) in {each.rpartition(":")[2] for each in (running.endpoint, running.grpc_endpoint)}
        )
        jaeger = settings.jaeger_url or (running.ui if running and ours else None)
        problem = check_delivery(destination, settings, jaeger)
        done = (
            f"took a test span{f', and {jaeger} shows it' if jaeger else ' (set OTEL_DIAG_JAEGER_URL to read it back)'}"
        )
        page.line(
            "",
            f"{destination} ({destination.protocol}) {'failed' if problem else done}",
            style="bad" if problem else "good",
            depth=1,
        )
        problems += [problem] if problem else []
    return problems
