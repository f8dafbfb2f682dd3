"""`otel-diag doctor`."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.util
import os
import sys
import tempfile

from .._jaeger import local
from .._journal.folders import make_private_folder
from .._record.plan import Plan
from .._record.runtime import runtime
from .._report.page import Page
from .._settings.destination import destinations
from .._settings.inherited import trace_parent
from .._settings.table import GIVEN, TABLE, Settings, without_credentials
from .._values import HIDDEN
from .._values.capture import Capture
from .._values.printing import printed
from .._values.redact import Redactor
from ..integrations import _registry
from .diagnosis import Problem, check_delivery
from .misspellings import misspellings
from .options import add_settings, given_in, with_local_jaeger
from .terminal import print_page

_WHILE_OFF = "(for a program started here that sets no TracerProvider; `otel-diag run` turns tracing on)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "endpoint", "protocol", "dir", "jaeger_url")


def main(arguments: argparse.Namespace) -> int:
    page, flags = Page(), given_in(arguments)
    runtime.given = flags or None
    plan = Plan(runtime)
    settings = plan.settings
    page.heading("Mode")
    page.line(plan.mode, _WHILE_OFF if plan.is_off and not plan.disabled else "", depth=1)
    page.heading("Settings")
    page.table(("setting", "value", "from"), [_row(name, settings) for name in TABLE if _is_listed(name, settings)])
    page.heading("Journal")
    page.line("", settings.folder, depth=1)
    page.heading("Integrations")
    page.table(("name", "state"), [(name, _fit(name)) for name in _registry.names()])
    problems = [*_setting_problems(plan), *map(Problem._make, misspellings()), *_folder_problems(settings.folder)]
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


def _fit(name: str) -> str:
    """Imports the tool, which no traced program is ever made to do, and tries each hook."""
    installed, misfits = 0, []
    try:
        parts = _registry.parts_of(name)
        if importlib.util.find_spec(parts[0].target.partition(".")[0]) is None:
            return "its tool is not installed"
        for part in parts:
            try:
                with contextlib.redirect_stdout(sys.stderr):
                    importlib.import_module(part.target)
            except ImportError:
                continue  # A part for another version.
            integration = part.make()
            try:
                integration.install()
                installed += 1
            except Exception as error:
                misfits.append(f"{printed(error)}; it supports {integration.supported}")
            integration.uninstall()
    except Exception as error:
        return f"cannot be checked: {printed(error)}"
    if misfits:
        return f"{'fits in part' if installed else 'does not fit'}: {misfits[0]}"
    return "fits" if installed else "does not fit this version"


def _setting_problems(plan: Plan) -> list[Problem]:
    settings = plan.settings
    problems = [Problem(each, "correct the value or unset it") for each in settings.problems]
    problems += [Problem(each, "correct the name") for each in _registry.unknown(settings.integrations or ())]
    if plan.disabled:
        variable = settings.sources["sdk_disabled" if settings.sdk_disabled else "enabled"]
        problems.append(Problem(f"{variable} turns tracing off", f"unset {variable}"))
    parent = trace_parent(os.environ.get("TRACEPARENT", "").strip())
    if parent and settings.sampler.startswith("parentbased"):
        if not parent.sampled:
            problems.append(
                Problem(
                    "TRACEPARENT is flagged as not sampled, so the sampler drops every span",
                    "unset it, or end it in -01",
                )
            )
    elif settings.sampler.endswith("off") or (settings.sampler.endswith("ratio") and settings.sampler_arg == 0):
        cure = "unset OTEL_TRACES_SAMPLER, or raise OTEL_TRACES_SAMPLER_ARG above 0"
        problems.append(Problem(f"the sampler {settings.sampler} drops every span", cure))
    if settings.formatter and not Capture(settings).has_formatter:
        problems.append(Problem("the formatter cannot be loaded, as the warning says", "correct OTEL_DIAG_FORMATTER"))
    return problems


def _folder_problems(folder: str) -> list[Problem]:
    try:
        make_private_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(bytes(65536))
    except OSError as error:
        return [
            Problem(
                f"the journal folder {folder} cannot be written: {error.strerror}", "set OTEL_DIAG_DIR to one that can"
            )
        ]
    return []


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
