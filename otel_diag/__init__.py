"""OpenTelemetry tracing for model converters and compilers.

PYTEST_DONT_REWRITE: below `otel-diag run` this package is imported before pytest, which would otherwise warn of that.
"""

from ._base.own_imports import own_imports as _imports_block
from ._version import __version__ as __version__

with _imports_block:
    from typing import TYPE_CHECKING as _TYPE_CHECKING

    from ._api.decorators import Handle, current, flush, node, origins, paths_of, span, step, traced
    from ._startup import configure
    from ._startup import start_if_variables_ask as _start_if_variables_ask

__all__ = [
    "Handle",
    "LoggingHandler",
    "configure",
    "current",
    "diagnose_call",
    "diagnose_step",
    "flush",
    "infra",
    "instrument",
    "logger",
    "node",
    "origins",
    "paths_of",
    "span",
    "step",
    "traced",
]


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext otel_diag`."""
    from ._hosts.ipython import load

    load(shell)


def unload_ipython_extension(shell: object) -> None:
    from ._hosts.ipython import unload

    unload(shell)


if _TYPE_CHECKING:
    from . import infra, logger
    from . import testing as testing
    from ._api.instrument import instrument
    from ._api.logging_handler import LoggingHandler
    from .infra.decorator import diagnose_call, diagnose_step
else:
    # These are imported at their first use, which keeps `import otel_diag` quick.
    _LATE_MODULES = ("infra", "logger", "testing")
    _LATE_NAMES = {
        "LoggingHandler": "_api.logging_handler",
        "diagnose_call": "infra.decorator",
        "diagnose_step": "infra.decorator",
        "instrument": "_api.instrument",
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _LATE_MODULES:
            return import_module(f"{__name__}.{name}")
        if name in _LATE_NAMES:
            return getattr(import_module(f"{__name__}.{_LATE_NAMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "testing", "__version__"]


_start_if_variables_ask()
