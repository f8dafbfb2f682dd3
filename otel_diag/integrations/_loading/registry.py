"""Chooses the integrations, and installs each when its target is imported."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._base.guard import log_warning_once, reraise_signal_exception
from ..._base.own_imports import own_imports
from ..._hooks.imports import when_imported
from ..._tracing import explainers, versions
from ..._tracing.state import tracing
from ..._values.printing import printed
from ..._values.text import label
from .. import Integration, Unsupported
from .tool import Tool

if TYPE_CHECKING:
    from .driver import BuiltInConverter

ENTRY_POINT_GROUP = "otel_diag.integrations"


class ModuleHooks(NamedTuple):
    """The share of an integration that hooks one module, and is installed when that module is imported."""

    target: str
    load_class: Callable[[], type[Integration]]
    tool: Tool | None = None

    def make(self) -> Integration:
        integration = self.load_class()()
        integration.imported = self.target
        if self.tool is not None:
            integration.supported = self.tool.supported
        return integration

    def untested_versions(self) -> list[str]:
        """The imported packages of a built-in integration's tool whose releases it does not support."""
        packages = self.tool.packages if self.tool else ()
        found = ((package, versions.version_of(package.module)) for package in packages)
        return [f"{each.distribution} {version}" for each, version in found if version and not each.supports(version)]


# Each has a folder of its name, with an underscore in front.
BUILT_IN = (
    "torch_onnx",
    "torch_export",
    "torchao",
    "torch_compile",
    "torch_jit",
    "onnx",
    "onnxruntime",
    "onnx_ir",
    "onnx_rewriters",
    "executorch_nxp",
    "coremltools",
    "executorch",
    "openvino",
    "litert",
    "tvm",
    "paddle_sot",
    "polygraphy",
)

# For each chosen integration, the functions that stop its watching and uninstall its parts.
_undo_by_name: dict[str, list[Callable[[], None]]] = {}
_installed_for_verifying: set[str] = set()


def _may_have_plugins() -> bool:
    """Whether an installed package may offer an integration, judging by a quick look at the entry point files.

    Asking `importlib.metadata` would cost every process below `otel-diag run` tens of milliseconds.
    """
    for folder in sys.path:
        try:
            names = [name for name in os.listdir(folder or ".") if name.endswith((".dist-info", ".egg-info"))]
        except OSError:
            reraise_signal_exception()
            if os.path.isfile(folder):
                return True  # It is an archive, whose content only `importlib.metadata` can tell.
            continue
        for name in names:
            try:
                with open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    if ENTRY_POINT_GROUP.encode() in file.read():
                        return True
            except OSError:
                reraise_signal_exception()
                continue
    return False


@cache
def _plugins() -> dict[str, Callable[[], type[Integration]]]:
    """The integrations of other packages by name, each as a function that imports its class."""
    if not _may_have_plugins():
        return {}
    with own_imports:
        from importlib.metadata import entry_points

    return {entry.name: entry.load for entry in entry_points(group=ENTRY_POINT_GROUP)}


def names() -> list[str]:
    """The names of all integrations, with the built-in ones first."""
    return list(dict.fromkeys([*BUILT_IN, *_plugins()]))


def parts_of(name: str) -> list[ModuleHooks]:
    if name in BUILT_IN:
        folder = f"otel_diag.integrations._{name}"
        tool: Tool = importlib.import_module(folder).TOOL
        return [ModuleHooks(target, partial(_built_in_class, folder, path), tool) for target, path in tool.hooks]
    from . import named_classes

    cls = named_classes.load(name) if _is_class_name(name) else _plugins()[name]()
    targets = (cls.target,) if isinstance(cls.target, str) else cls.target
    return [ModuleHooks(target, lambda: cls) for target in targets]


def driver_of(name: str) -> BuiltInConverter | None:
    """The driver of a built-in integration, which imports its tool only in a trial."""
    module = f"otel_diag.integrations._{name}.driver"
    return importlib.import_module(module).Driver() if importlib.util.find_spec(module) else None


def _built_in_class(folder: str, path: str) -> Any:
    module, _, class_name = path.partition(":")
    return getattr(importlib.import_module(module, folder), class_name)


def _is_class_name(name: str) -> bool:
    """Whether it is `script.py:Class` or `module:Class`."""
    return ":" in name


def classes_among(wanted: Sequence[str]) -> list[str]:
    return list(filter(_is_class_name, wanted))


def _normalized(name: str) -> str:
    return name.lower().replace("-", "_")


def unknown(wanted: Sequence[str]) -> list[str]:
    """A message for each of these names that no integration has."""
    named = {_normalized(name) for name in wanted if not _is_class_name(name)} - {"auto", "none"}
    if not named:
        return []
    known = [_normalized(name) for name in names()]
    expected = f"expected auto, none, script.py:Class, module:Class or {', '.join(known)}"
    unknown_names = sorted(named - set(known))
    return [f"OTEL_DIAG_INTEGRATIONS: there is no integration {name!r}; {expected}" for name in unknown_names]


def choose(wanted: Sequence[str]) -> None:
    """Takes the value of OTEL_DIAG_INTEGRATIONS, installs what it names, and uninstalls what it no longer names."""
    for message in unknown(wanted):
        log_warning_once(message)
    chosen = _resolve(wanted)
    # Some hooks are installed only for a verification, which the program may ask for after it has imported the tool.
    verifying = set(chosen) if tracing.ensure_config().settings.verify else set()
    outdated = set(_undo_by_name) & (verifying ^ _installed_for_verifying)
    _installed_for_verifying.symmetric_difference_update(verifying ^ _installed_for_verifying)
    for name in outdated | (set(_undo_by_name) - set(chosen)):
        for undo in _undo_by_name.pop(name):
            undo()
    for name, is_requested in chosen.items():
        if name not in _undo_by_name:
            _undo_by_name[name] = []
            try:
                parts = parts_of(name)
                if tool := parts[0].tool:
                    versions.watch_tools([package.module for package in tool.packages])
                for part in parts:
                    _install_when_imported(name, part, is_requested)
            except Exception as error:
                reraise_signal_exception()
                _report_skipped(name, f"it cannot be loaded: {_reason(error)}", is_requested)


def _resolve(wanted: Sequence[str]) -> dict[str, bool]:
    """The integrations to install. Each maps to True if it was requested by name, and to False if only by `auto`."""
    wanted_keys = set(map(_normalized, wanted)) - {"none"}
    if not wanted_keys:
        return {}
    name_by_key = {_normalized(name): name for name in names()}
    chosen = {name: key in wanted_keys for key, name in name_by_key.items() if wanted_keys & {key, "auto"}}
    return chosen | dict.fromkeys(classes_among(wanted), True)


def _install_when_imported(name: str, part: ModuleHooks, is_requested: bool) -> None:
    installed: list[Integration] = []

    def install(_: object) -> None:
        uninstall()  # If the module has been reloaded, the hooks from its first import are still in place.
        integration = part.make()

        def supported() -> str:
            untested = " and ".join(part.untested_versions())
            return f"it supports {integration.supported}" + (f", and this is {untested}" if untested else "")

        try:
            integration.install()
        except Exception as error:
            reraise_signal_exception()
            integration.uninstall()
            _report_skipped(name, f"{_reason(error)}; {supported()}", is_requested)
        else:
            installed.append(integration)
            explainers.registered.append(integration.explain_uncaught)
            for misfit in integration._misfits:
                _report_skipped(f"{name}, in part,", f"{misfit}; {supported()}", is_requested)

    def uninstall() -> None:
        while installed:
            integration = installed.pop()
            explainers.registered.remove(integration.explain_uncaught)
            integration.uninstall()

    stop_watching = when_imported(install, [part.target])
    _undo_by_name[name] += [stop_watching, uninstall]


def _reason(error: Exception) -> str:
    return printed(error) if isinstance(error, Unsupported) else f"{type(error).__name__}: {printed(error)}"


def _report_skipped(name: str, reason: str, is_requested: bool) -> None:
    """Notes the reason in the journal. The user is warned only of an integration that they asked for by name."""
    text = f"the integration {name} is skipped: {reason}"
    tracing.add_journal_note("integration", {"text": label(text)})
    if is_requested:
        log_warning_once(text)
