"""Chooses the integrations, and installs each when its target is imported."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from .._guard import log_warning_once
from .._hooks.imports import when_imported
from .._tracing.state import tracing
from .._values.printing import printed
from .._values.text import label
from . import Integration, Unsupported

GROUP = "otel_diag.integrations"


class Part(NamedTuple):
    """An integration has a part for each module that it waits for."""

    target: str
    make: Callable[[], Integration]


def _own(module: str, **targets: str) -> list[Part]:
    def maker(cls: str) -> Callable[[], Integration]:
        return lambda: getattr(importlib.import_module(f"{__package__}._{module}"), cls)()

    return [Part(target, maker(cls)) for cls, target in targets.items()]


# Their targets stand here, and not in their classes, so that a process imports only those that it comes to need.
BUILT_IN = {
    "torch_onnx": _own(
        "torch_onnx",
        Export="torch.onnx",
        Exporter="torch.onnx._internal.exporter._core",
        Diagnostics="torch.onnx._internal.diagnostics.infra",
    ),
    "onnx_ir": _own("onnx_ir", Passes="onnx_ir.passes", Rules="onnxscript.rewriter"),
    "executorch_nxp": _own(
        "executorch_nxp",
        Logger="executorch.backends.nxp.backend.ir.logger",
        Converter="executorch.backends.nxp.backend.edge_program_converter",
        Partitioner="executorch.backends.nxp.neutron_partitioner",
    ),
    "paddle_sot": _own("paddle_sot", Sot="paddle.jit.sot"),
    "polygraphy": _own(
        "polygraphy", Log="polygraphy.logger", Backends="polygraphy.backend.base", Comparisons="polygraphy.comparator"
    ),
}

_active: dict[str, list[Callable[[], None]]] = {}


def _may_have_plugins() -> bool:
    """A quick look. `importlib.metadata` would cost every process below `otel-diag run` tens of milliseconds."""
    for folder in sys.path:
        try:
            names = [name for name in os.listdir(folder or ".") if name.endswith((".dist-info", ".egg-info"))]
        except OSError:
            if os.path.isfile(folder):
                return True  # An archive.
            continue
        for name in names:
            try:
                with open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    if GROUP.encode() in file.read():
                        return True
            except OSError:
                continue
    return False


@cache
def _plugins() -> dict[str, Callable[[], type[Integration]]]:
    if not _may_have_plugins():
        return {}
    from importlib.metadata import entry_points

    return {entry.name: entry.load for entry in entry_points(group=GROUP)}


def names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *_plugins()]))


def parts_of(name: str) -> list[Part]:
    if name in BUILT_IN:
        return BUILT_IN[name]
    cls = _plugins()[name]()
    return [Part(cls.target, cls)]


def _plain(name: str) -> str:
    return name.lower().replace("-", "_")


def unknown(wanted: Sequence[str]) -> list[str]:
    """A message for each name that is no integration's."""
    named = set(map(_plain, wanted)) - {"auto", "none"}
    known = list(map(_plain, names())) if named else []
    expected = f"expected auto, none or {', '.join(known)}"
    return [
        f"OTEL_DIAG_INTEGRATIONS: there is no integration {name!r}; {expected}" for name in sorted(named - {*known})
    ]


def choose(wanted: Sequence[str]) -> None:
    """Takes the value of OTEL_DIAG_INTEGRATIONS, and uninstalls those that it no longer names."""
    for message in unknown(wanted):
        log_warning_once(message)
    spelt = set(map(_plain, wanted))
    known = {_plain(name): name for name in names()} if spelt - {"none"} else {}
    chosen = {name: key in spelt for key, name in known.items() if key in spelt or "auto" in spelt}
    for name in set(_active) - set(chosen):
        for undo in _active.pop(name):
            undo()
    for name, requested in chosen.items():
        if name not in _active:
            _active[name] = []
            try:
                for part in parts_of(name):
                    _watch(name, part, requested)
            except Exception as error:
                _skip(name, f"it cannot be loaded: {printed(error)}", requested)


def _watch(name: str, part: Part, requested: bool) -> None:
    installed: list[Integration] = []

    def install(_: object) -> None:
        uninstall()  # The module has been reloaded, if there is anything to undo.
        integration = part.make()
        try:
            integration.install()
        except Exception as error:
            integration.uninstall()
            reason = printed(error) if isinstance(error, Unsupported) else f"{type(error).__name__}: {printed(error)}"
            _skip(name, f"{reason}; it supports {integration.supported}", requested)
        else:
            installed.append(integration)

    def uninstall() -> None:
        while installed:
            installed.pop().uninstall()

    _active[name] += [when_imported(install, [part.target]), uninstall]


def _skip(name: str, reason: str, requested: bool) -> None:
    text = f"the integration {name} is skipped: {reason}"
    tracing.add_journal_note("integration", {"text": label(text)})
    if requested:
        log_warning_once(text)
