"""Describes this process for the journal: its OpenTelemetry resource, its command line and its limits."""

from __future__ import annotations

import os
import sys
import time
from _socket import gethostname
from typing import TYPE_CHECKING

from .. import _schema as schema
from .._base.guard import reraise_signal_exception
from .._journal.records import Attributes, Limits, ProcessInfo
from .._settings.table import Settings
from .._source.locations import repository_around
from .._values import HIDDEN
from .._values.redaction.redactor import Redactor
from .._values.text import label
from .._version import __version__
from .ci_systems import job_attributes

if TYPE_CHECKING:
    from .._settings.destination import Destination

_MAX_WORDS = 64


def _program_name() -> str:
    """The default service name: that of the script, or of the package that was run with `-m`."""
    package = getattr(sys.modules.get("__main__"), "__package__", None)
    script = os.path.basename(sys.argv[0]) if getattr(sys, "argv", None) else ""
    if script == "__main__.py" and package:
        return str(package)
    return "python" if script in ("", "-", "-c", "-m") else script


def describe_process(
    run: str,
    top: bool,
    settings: Settings,
    destinations: list[Destination],
    command: list[str] | None,
    service: str | None = None,
) -> ProcessInfo:
    """`service` is the service's name if the settings give none."""
    redactor = Redactor(settings.redact, settings.headers)
    resource: Attributes = {
        "service.name": label(service or _program_name()),
        "telemetry.sdk.name": "otel_diag",
        "telemetry.sdk.language": "python",
        "telemetry.sdk.version": __version__,
        "host.name": label(gethostname()),
        "process.pid": os.getpid(),
        schema.RUN_ID: run,
    }
    resource |= {key: label(redactor.scrub(value)) for key, value in job_attributes().items()}
    for key, value in list(settings.resource_attributes.items())[:128]:
        resource[label(key)] = HIDDEN if redactor.hides(key, value) else label(redactor.scrub(value))
    if settings.service_name:
        resource["service.name"] = label(redactor.scrub(settings.service_name))
    resource[schema.SERVICE] = resource["service.name"]
    limits = Limits(
        settings.attribute_count_limit,
        settings.attribute_length_limit,
        settings.event_count_limit,
        settings.link_count_limit,
        settings.event_attribute_count_limit,
        settings.link_attribute_count_limit,
    )
    try:
        cwd = os.getcwd()
    except OSError:
        reraise_signal_exception()
        cwd = ""
    return ProcessInfo(
        run=run,
        pid=os.getpid(),
        started=time.time_ns(),
        top=top,
        command=[label(word, 200) for word in redactor.command((command or sys.orig_argv)[:_MAX_WORDS])],
        cwd=label(cwd, 4096),
        resource=resource,
        destinations=[each.key for each in destinations],
        limits=None if limits == Limits() else limits,
        version=__version__,
        repository=label(repository_around(cwd), 4096) if top else "",
    )
