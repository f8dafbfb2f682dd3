"""`otel-diag doctor`.

`doctor` shows the mode, each setting with its source, and the journal folder. It says whether the Python can be
traced, and tries the integrations on the tools that are installed there, with their telemetry off. It sends a
test span, and reads that back if a Jaeger is known. It exits 0 if all is well, and otherwise names the cause
and the cure.

It recognises a missing endpoint or scheme, a wrong port, protocol or path, TLS faults, a 401 or 403, a proxy
that catches loopback, a collector that does not pass spans on, a sampler or `TRACEPARENT` that drops everything,
a misspelt variable, a bad value, an unknown integration, and a journal folder that cannot be written.
"""

from __future__ import annotations

import argparse
import os

from .._doctor import Problem, setup
from .._doctor.delivery import check_delivery
from .._doctor.misspellings import misspellings
from .._doctor.other_python import check_python
from .._jaeger import local
from .._platform import system
from .._report.text.page import Page
from .._settings.destination import Destination, destinations
from .._settings.inherited import read_inherited
from .._settings.table import GIVEN, TABLE, Settings, without_credentials
from .._tracing.config import Config
from .._values import HIDDEN
from .._values.redaction.redactor import Redactor
from .options import add_settings, given_in, with_local_jaeger
from .terminal import print_page

_MODE_REMARK = "(for a program started here that sets no TracerProvider; `otel-diag run` turns tracing on)"

# Few users need the settings whose names end in these, so the table has them only when they are set.
_RARE_SETTING_ENDINGS = ("_limit", "certificate", "_key", "insecure", "propagators")

# These standard variables have no effect outside hosted mode. With each is what to do instead.
_UNUSED_VARIABLES = {
    "OTEL_CONFIG_FILE": "set the variables above",
    "OTEL_EXPERIMENTAL_CONFIG_FILE": "set the variables above",
    "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "set OTEL_RESOURCE_ATTRIBUTES",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="PATH", help="check this Python and its tools, in place of otel-diag's own")
    add_settings(parser, "endpoint", "protocol", "dir", "jaeger_url")


def main(arguments: argparse.Namespace) -> int:
    flags = given_in(arguments)
    config = Config(flags or None, read_inherited())
    settings = config.settings
    page = Page()

    page.heading("Mode")
    is_mode_certain = config.records_without_provider or config.is_disabled
    page.line(config.mode, "" if is_mode_certain else _MODE_REMARK, depth=1)

    page.heading("Platform")
    starts = "forks of the program" if settings.forks else "new Pythons, which get a copy of the model"
    page.line(system.name, f"trials, --verify and --fix run in {starts}", depth=1)
    for lack in system.lacks:
        page.line("", f"not available: {lack}", depth=1)

    page.heading("Settings")
    listed = [name for name in TABLE if name in settings.sources or not name.endswith(_RARE_SETTING_ENDINGS)]
    page.table(("setting", "value", "from"), [_setting_row(name, settings) for name in listed])

    for variable, instead in _UNUSED_VARIABLES.items():
        if os.environ.get(variable):
            page.line(
                variable, f"is not used by otel_diag, only by an SDK that the program sets up; {instead}", depth=1
            )

    page.heading("Journal")
    page.line("", settings.folder, depth=1)

    problems = [*setup.setting_problems(config), *misspellings(), *setup.folder_problems(settings.folder)]
    wanted = settings.integrations or ()
    if arguments.python is None:
        integrations = list(map(setup.integration_row, setup.integration_names(wanted)))
    else:
        checked = check_python(arguments.python, wanted)
        page.heading("Python")
        page.line(arguments.python, checked.verdict, depth=1)
        integrations = checked.integrations
        problems += checked.problems
    if integrations:
        page.heading("Integrations")
        page.table(("name", "state", "installed"), integrations)

    page.heading("Delivery")
    problems += _check_destinations(page, Settings(with_local_jaeger(flags)))

    page.heading("Problems" if problems else "No problems found")
    for problem in problems:
        page.line("Cause:", problem.cause, style="bad", depth=1)
        page.line("Cure: ", problem.cure, depth=1)
    print_page(page)
    return 1 if problems else 0


def _setting_row(name: str, settings: Settings) -> tuple[str, str, str]:
    """The setting's name, its value without any secret, and where that value comes from."""
    redactor = Redactor(settings.redact)
    value = getattr(settings, name)
    if isinstance(value, dict):
        pairs = []
        for key, item in value.items():
            is_secret = name == "headers" or redactor.is_secret(key)
            pairs.append(f"{key}={HIDDEN if is_secret else item}")
        value = ",".join(pairs)
    elif type(value) is tuple:
        value = ",".join(value)
    shown = "unset" if value in (None, "") else redactor.scrub(without_credentials(str(value)))
    source = settings.sources.get(name, "default")
    return name, shown, "the command line" if source == GIVEN else source


def _check_destinations(page: Page, settings: Settings) -> list[Problem]:
    """Sends a test span to each destination, and adds a line with the outcome to the page."""
    targets = destinations(settings)
    if not targets:
        page.line("no destination: spans are only journalled", depth=1)
        if "none" in settings.exporter:
            return [Problem("OTEL_TRACES_EXPORTER=none sends nothing", "unset it")]
        cure = "run `otel-diag up`, or set OTEL_EXPORTER_OTLP_ENDPOINT"
        return [Problem("no endpoint is set, and no local Jaeger runs", cure)]
    running = local.running()
    problems = []
    for destination in targets:
        if destination.protocol == "console":
            page.line("spans are printed to stdout", depth=1)
            continue
        jaeger = settings.jaeger_url or _local_ui_for(destination, running)
        problem = check_delivery(destination, settings, jaeger)
        if problem:
            problems.append(problem)
            outcome = "failed"
        elif jaeger:
            outcome = f"took a test span, and {jaeger} shows it"
        else:
            outcome = "took a test span (set OTEL_DIAG_JAEGER_URL to read it back)"
        page.line("", f"{destination} ({destination.protocol}) {outcome}", style="bad" if problem else "good", depth=1)
    return problems


def _local_ui_for(destination: Destination, running: local.Local | None) -> str | None:
    """The address of the local Jaeger's UI, if the destination is one of that Jaeger's receivers."""
    if running is None or not destination.is_on_loopback:
        return None
    receiver_ports = {url.rpartition(":")[2] for url in (running.endpoint, running.grpc_endpoint)}
    return running.ui if str(destination.port) in receiver_ports else None
