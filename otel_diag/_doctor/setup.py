"""Checks what can be wrong before a span is sent: the settings, the journal folder and the integrations."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence

from .._journal.folders import make_private_folder
from .._settings.inherited import trace_parent
from .._settings.table import Settings
from .._tracing.config import Config
from .._values.capture import Capture
from .._values.printing import printed
from ..integrations._loading import registry
from . import Problem

# A nearly full disk still takes an empty file, so the probe of the journal folder writes this much.
_PROBE_BYTES = 64 * 1024


def integration_names(wanted: Sequence[str]) -> list[str]:
    """All integrations, with the classes that the setting names."""
    return [*registry.names(), *registry.classes_among(wanted)]


def integration_row(name: str) -> tuple[str, str, str]:
    """An integration's name, its state, and the version of its tool."""
    return name, _integration_state(name), _installed_version(name)


def _integration_state(name: str) -> str:
    """Says whether an integration fits the installed tool. To find out, it imports the tool and tries each part."""
    _switch_off_telemetry()
    has_fitting_part = False
    misfits = []
    try:
        parts = registry.parts_of(name)
        package = parts[0].target.partition(".")[0]
        if importlib.util.find_spec(package) is None:
            return "its tool is not installed"
        for part in parts:
            try:
                with contextlib.redirect_stdout(sys.stderr):  # What the tool prints must not end up in the report.
                    importlib.import_module(part.target)
            except ImportError:
                continue  # This part is for another version of the tool.
            integration = part.make()
            try:
                integration.install()
                has_fitting_part = True
                misfits += [f"{each}; it supports {integration.supported}" for each in integration._misfits]
            except Exception as error:
                misfits.append(f"{printed(error)}; it supports {integration.supported}")
            integration.uninstall()
    except Exception as error:
        return f"cannot be checked: {printed(error)}"
    if misfits:
        verdict = "fits in part" if has_fitting_part else "does not fit"
        return f"{verdict}: {misfits[0]}"
    if not has_fitting_part:
        return "does not fit this version"
    return f"fits, but is tested only with {integration.supported}" if parts[0].untested_versions() else "fits"


def _switch_off_telemetry() -> None:
    """We import a tool only to look at it, and it must not report that."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO reports its import through this package, and does without it if it cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def _installed_version(name: str) -> str:
    """That of an integration's tool, once `_integration_state` has imported it."""
    with contextlib.suppress(Exception):  # The state says why an integration cannot be loaded.
        package = registry.parts_of(name)[0].target.partition(".")[0]
        return str(getattr(sys.modules[package], "__version__", None) or importlib.metadata.version(package))
    return ""


def setting_problems(config: Config) -> list[Problem]:
    """The settings that are not valid, and those that keep every span from being recorded."""
    settings = config.settings
    problems = [Problem(each.text, "correct the value or unset it") for each in settings.problems]
    problems += [Problem(each, "correct the name") for each in registry.unknown(settings.integrations or ())]
    if config.is_disabled:
        variable = settings.sources["sdk_disabled" if settings.sdk_disabled else "enabled"]
        problems.append(Problem(f"{variable} turns tracing off", f"unset {variable}"))
    if problem := _sampler_problem(settings):
        problems.append(problem)
    if settings.formatter and not Capture(settings).has_formatter:
        problems.append(Problem("the formatter cannot be loaded, as the warning says", "correct OTEL_DIAG_FORMATTER"))
    return problems


def _sampler_problem(settings: Settings) -> Problem | None:
    sampler = settings.sampler
    parent = trace_parent(os.environ.get("TRACEPARENT", "").strip())
    if parent and sampler.startswith("parentbased"):
        # Such a sampler follows the parent's decision, whatever it would decide for a root.
        if parent.sampled:
            return None
        cause = "TRACEPARENT is flagged as not sampled, so the sampler drops every span"
        return Problem(cause, "unset it, or end it in -01")
    if sampler.endswith("off") or (sampler.endswith("ratio") and settings.sampler_arg == 0):
        cure = "unset OTEL_TRACES_SAMPLER, or raise OTEL_TRACES_SAMPLER_ARG above 0"
        return Problem(f"the sampler {sampler} drops every span", cure)
    return None


def folder_problems(folder: str) -> list[Problem]:
    """Tries to write to the journal folder, which it creates if need be."""
    try:
        make_private_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        cause = f"the journal folder {folder} cannot be written: {error.strerror}"
        return [Problem(cause, "set OTEL_DIAG_DIR to one that can")]
    return []
