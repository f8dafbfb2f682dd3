"""Checks what can be wrong before a span is sent: the settings, the journal folder and the integrations."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import tempfile

from .._journal.folders import make_private_folder
from .._settings.inherited import trace_parent
from .._tracing.config import Config
from .._values.capture import Capture
from .._values.printing import printed
from ..integrations import _registry
from . import Problem


def integration_state(name: str) -> str:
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


def setting_problems(config: Config) -> list[Problem]:
    settings = config.settings
    problems = [Problem(each, "correct the value or unset it") for each in settings.problems]
    problems += [Problem(each, "correct the name") for each in _registry.unknown(settings.integrations or ())]
    if config.is_disabled:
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


def folder_problems(folder: str) -> list[Problem]:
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
