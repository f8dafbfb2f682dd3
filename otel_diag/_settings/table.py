"""Every setting: its variables, parser and default."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar, overload

from .._base.lending import IS_LENT
from .._base.own_imports import own_imports
from .._platform import system
from . import grammar
from .grammar import BadValue, boolean, choice, count, duration, items, pairs, path, size, tidy
from .handover import STATE_VARIABLE

T = TypeVar("T")

LOG_LEVELS = ("debug", "info", "warning", "error", "critical")
SAMPLERS = ("always_on", "always_off", "traceidratio")
GIVEN = "configure()"  # Stands in `Settings.sources` for a value that did not come from a variable.
# This stands for the state folder of a user who has no home. Nothing can be written below it.
NO_HOME = os.path.join(os.devnull, "no home folder; set OTEL_DIAG_DIR")
log_level = choice(*LOG_LEVELS, warn="warning", fatal="critical")


def level_of_number(number: int) -> str:
    """Our name for a level of the `logging` module, which counts 10, 20 and so on from DEBUG."""
    index = number // 10 - 1
    return LOG_LEVELS[min(max(index, 0), len(LOG_LEVELS) - 1)]


class Setting(Generic[T]):
    """Declares one setting, and supplies its default where a `Settings` object has no value of its own.

    The first of `variables` that is set counts. If none is named, the variable is OTEL_DIAG_ and the setting's name.
    """

    def __init__(self, parse: Callable[[str], T], default: T, *variables: str) -> None:
        self.parse = parse
        self.default = default
        self.variables = variables

    def __set_name__(self, owner: type, name: str) -> None:
        self.variables = self.variables or (f"OTEL_DIAG_{name.upper()}",)

    @overload
    def __get__(self, instance: None, owner: type) -> Setting[T]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> Setting[T] | T:
        return self if instance is None else self.default


def _otlp_variables(name: str) -> tuple[str, str]:
    return f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"


def _exporters(text: str) -> tuple[str, ...]:
    return tuple(map(choice("otlp", "otlp_proto_http", "otlp_proto_grpc", "console", "none"), items(text)))


class Problem(NamedTuple):
    """A value that was refused."""

    text: str
    outcome: str
    is_ours: bool  # Otherwise the variable is a standard one, and the application's own SDK may know the value.


class Settings:
    """The value of every setting: the one given in code, else the environment's, else the default.

    `sources` says where each value other than a default came from. `problems` describes the values that were refused.
    """

    enabled = Setting[bool | None](boolean, None)
    capture = Setting(choice("values", "types", "none", **dict.fromkeys(grammar.FALSE, "none")), "values")
    redact = Setting[tuple[str, ...]](items, ())
    max_value = Setting(size, 4096)
    log_level = Setting(log_level, "info")
    formatter = Setting[grammar.FunctionName | Callable[[Any], object] | None](grammar.function, None)
    dir = Setting[str | None](path, None)
    max_disk = Setting(size, 1 << 30)
    exit_timeout = Setting(duration, 2.0)
    propagate = Setting(boolean, True)
    instrument = Setting[tuple[str, ...]](items, ())
    integrations = Setting[tuple[str, ...] | None](items, None)
    verify = Setting(boolean, False)
    tolerance = Setting[Mapping[str, float]](grammar.tolerances, {})
    trial_time = Setting(duration, 60.0)
    start_method = Setting(choice("auto", "spawn"), "auto")
    jaeger_url = Setting[str | None](grammar.web_address, None)

    sdk_disabled = Setting(boolean, False, "OTEL_SDK_DISABLED")
    service_name = Setting[str | None](tidy, None, "OTEL_SERVICE_NAME")
    resource_attributes = Setting[Mapping[str, str]](pairs, {}, "OTEL_RESOURCE_ATTRIBUTES")
    exporter = Setting[tuple[str, ...]](_exporters, (), "OTEL_TRACES_EXPORTER")
    sampler = Setting(
        choice(*SAMPLERS, *(f"parentbased_{name}" for name in SAMPLERS)), "parentbased_always_on", "OTEL_TRACES_SAMPLER"
    )
    propagators = Setting[tuple[str, ...]](items, ("tracecontext",), "OTEL_PROPAGATORS")
    sampler_arg = Setting(grammar.ratio, 1.0, "OTEL_TRACES_SAMPLER_ARG")

    endpoint = Setting[str | None](tidy, None, *_otlp_variables("ENDPOINT"))
    protocol = Setting[str | None](
        choice("grpc", "http/protobuf", http="http/protobuf"), None, *_otlp_variables("PROTOCOL")
    )
    headers = Setting[Mapping[str, str]](pairs, {}, *_otlp_variables("HEADERS"))
    compression = Setting(choice("none", "gzip", "deflate"), "none", *_otlp_variables("COMPRESSION"))
    timeout = Setting(duration, 10.0, *_otlp_variables("TIMEOUT"))
    insecure = Setting[bool | None](boolean, None, *_otlp_variables("INSECURE"))
    certificate = Setting[str | None](path, None, *_otlp_variables("CERTIFICATE"))
    client_key = Setting[str | None](path, None, *_otlp_variables("CLIENT_KEY"))
    client_certificate = Setting[str | None](path, None, *_otlp_variables("CLIENT_CERTIFICATE"))

    attribute_count_limit = Setting[int | None](
        count, None, "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"
    )
    attribute_length_limit = Setting[int | None](
        count, None, "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
    )
    event_count_limit = Setting[int | None](count, None, "OTEL_SPAN_EVENT_COUNT_LIMIT")
    link_count_limit = Setting[int | None](count, None, "OTEL_SPAN_LINK_COUNT_LIMIT")
    event_attribute_count_limit = Setting[int | None](
        count, None, "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"
    )
    link_attribute_count_limit = Setting[int | None](
        count, None, "OTEL_LINK_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"
    )

    def __init__(self, given: Mapping[str, Any] | None = None, environ: Mapping[str, str] | None = None) -> None:
        self.sources: dict[str, str] = {}
        self.problems: list[Problem] = []
        given = given or {}
        if environ is None:
            environ = os.environ
        for name, setting in TABLE.items():
            candidates = [(GIVEN, given.get(name))]
            candidates += [(variable, environ.get(variable)) for variable in setting.variables]
            for source, value in candidates:
                if callable(value) or (value is not None and tidy(value)):
                    self._set(name, setting, source, value)
                    break

    def _set(self, name: str, setting: Setting[Any], source: str, value: Any) -> None:
        """Parses and stores a value. One that is not valid is noted in `problems`, and the default stays."""
        try:
            setattr(self, name, value if callable(value) else setting.parse(value))
            self.sources[name] = source
        except BadValue as problem:
            label = f"configure({name}=...)" if source == GIVEN else source
            shown = "its value" if name == "headers" else repr(without_credentials(value))
            outcome = "using the default"
            if name == "capture":
                self.capture = "none"  # Whoever set it wanted less than the default.
                outcome = "recording no values"
            text = f"{label}: {shown} is not valid: {problem}"
            is_ours = source == GIVEN or source.startswith("OTEL_DIAG_")
            if text not in (each.text for each in self.problems):
                self.problems.append(Problem(text, outcome, is_ours))

    @property
    def otlp_exporters(self) -> list[str]:
        return [name for name in self.exporter if name.startswith("otlp")]

    @property
    def publishes_parent(self) -> bool:
        """Whether a child's environment gets the W3C variables, which any tracer may read."""
        names = set(map(str.lower, self.propagators))
        return "tracecontext" in names and "none" not in names

    @property
    def forks(self) -> bool:
        """Whether the processes of our own are forks. They are else started afresh."""
        return system.can_fork and self.start_method == "auto"

    @property
    def folder(self) -> str:
        """The folder that holds the journal."""
        return self.dir or state_folder()


TABLE: dict[str, Setting[Any]] = {name: each for name, each in vars(Settings).items() if isinstance(each, Setting)}


def state_folder() -> str:
    if IS_LENT:
        return os.environ.get(STATE_VARIABLE, NO_HOME)
    with own_imports:
        import platformdirs

    try:
        folder = platformdirs.user_state_dir("otel-diag", appauthor=False)
    except RuntimeError:
        return NO_HOME
    # Older releases of platformdirs leave the `~` in place, which would make a folder of that name here.
    return NO_HOME if folder.startswith("~") else folder


def runs_folder(journal_folder: str) -> str:
    return os.path.join(journal_folder, "runs")


def without_credentials(text: str) -> str:
    """Removes `user:password@` from every URL in the text."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def spell(name: str, value: object) -> object:
    """A `configure()` argument as its variable would hold it, so that one parser serves both and workers can get it."""
    with own_imports:
        from urllib.parse import quote

    if name not in TABLE or name == "sdk_disabled":
        raise TypeError(f"configure() got an unexpected keyword argument {name!r}")
    if name == "formatter" and callable(value):
        return value
    # Empty text would count as not given, so an empty mapping is spelt "," and an empty list "[]".
    if isinstance(value, Mapping):
        return ",".join(f"{quote(str(key))}={quote(str(item))}" for key, item in value.items()) or ","
    if isinstance(value, list | tuple | set | frozenset):
        return ",".join(str(item).replace(" ", "_") for item in value) or "[]"
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if TABLE[name].parse is path and tidy(text):
        return path(text)  # It is made absolute now, since a worker may have another working folder.
    return text
