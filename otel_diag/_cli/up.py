"""`otel-diag up`.

Jaeger listens on loopback and keeps traces for 30 days. `up` waits until it takes spans, and prints its address.
`run`, `send` and `open` find it by themselves. A second `up` changes nothing. `up` takes the first Jaeger 2 that
it can get:

1. `--binary`, a `jaeger` on PATH, or one that it has cached.
2. The official release 2.20.0, checked against its published SHA-256 list. `OTEL_DIAG_JAEGER_MIRROR` names
   another base address for it, or `none`.
3. The image `jaegertracing/jaeger:2.20.0`, if a Docker engine answers.
4. Jaeger 2.12.0, built with Go, which takes some minutes. That build has no UI, so `up` takes the UI of Jaeger
   1.31 from conda-forge if micromamba is installed.

`--collector` runs an `otelcol-contrib` or `otelcol` on PATH, or else Jaeger's binary, which is a collector too.
"""

from __future__ import annotations

import argparse
import shutil
from dataclasses import astuple
from pathlib import Path

from .._jaeger import JaegerError, bundled, local, ui_config
from .._jaeger.finding import executable, find_jaeger
from .._platform import system
from .._settings import grammar
from .options import typed
from .terminal import CommandError, print_message, progress_line

_CONFIGS = ("collector.yaml", "jaeger.yaml")
_ALL_FILES = (*_CONFIGS, ui_config.NAME)
_STDOUT = "-"
_HIGHEST_PORT = 65535


def _parse_port(text: str) -> int:
    if not grammar.tidy(text).isdecimal() or grammar.count(text) > _HIGHEST_PORT:
        raise grammar.BadValue(f"expected a port up to {_HIGHEST_PORT}, or 0 for a free one")
    return grammar.count(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--binary", metavar="PATH", help="the Jaeger 2 binary to run")
    parser.add_argument("--collector", action="store_true", help="put the bundled collector in front of Jaeger")
    parser.add_argument("--collector-binary", metavar="PATH", help="the collector binary to run; implies --collector")
    for name, purpose in (("ui", "Jaeger's UI"), ("http", "OTLP over HTTP"), ("grpc", "OTLP over gRPC")):
        default = getattr(local.Ports, name)
        parser.add_argument(
            f"--{name}-port",
            metavar="PORT",
            type=typed(_parse_port),
            default=default,
            help=f"for {purpose}; 0 takes a free one (default: {default})",
        )
    parser.add_argument(
        "--print-config",
        metavar="FOLDER",
        nargs="?",
        const=_STDOUT,
        help="write the bundled configurations to stdout, or into a folder, and start nothing",
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.print_config:
        _write_configs(arguments.print_config)
        return 0
    ports = local.Ports(arguments.ui_port, arguments.http_port, arguments.grpc_port)
    collector = bool(arguments.collector or arguments.collector_binary)
    running = ensure_running(ports, arguments.binary, collector, arguments.collector_binary)
    if collector and not running.has_collector:
        print_message("it runs without the collector; to add that, stop it first with: otel-diag down")
    if _runs_on_other_ports(running, ports):
        print_message("it runs on other ports; to change them, stop it first with: otel-diag down")
    if running.health:
        counts = running.metrics or "(no counts: this collector lacks the spanmetrics connector)"
        print_message(f"for Prometheus: {counts}, and the collector's health at {running.health}")
    print(f"Jaeger UI: {running.ui}")
    print(system.setting_variable("OTEL_EXPORTER_OTLP_ENDPOINT", running.endpoint), flush=True)
    print_message("`run`, `send` and `open` find it without OTEL_EXPORTER_OTLP_ENDPOINT; stop it with: otel-diag down")
    return 0


def ensure_running(
    ports: local.Ports, binary: str | None = None, collector: bool = False, collector_binary: str | None = None
) -> local.Local:
    """Starts the local Jaeger unless it is running already, in which case the arguments have no effect."""
    try:
        with local.exclusively():
            if running := local.running():
                local.check_that_it_answers(running)
                print_message("Jaeger is running already")
                return running
            local.stop()  # Jaeger may have died and left its collector running, or the other way round.
            local.check_ports(ports)
            with progress_line("downloading Jaeger", in_bytes=True) as progress:
                jaeger = find_jaeger(binary, print_message, progress)
            if collector_binary:
                collector_binary = executable(collector_binary)
            return local.start(jaeger, ports, collector=collector, collector_binary=collector_binary)
    except JaegerError as error:
        raise CommandError(error) from None


def _runs_on_other_ports(running: local.Local, asked: local.Ports) -> bool:
    """Whether the user chose a port that is not the one in use. Neither 0 nor the default counts as a choice."""
    in_use = [int(url.rpartition(":")[2]) for url in (running.ui, running.endpoint, running.grpc_endpoint)]
    for asked_port, default_port, used_port in zip(astuple(asked), astuple(local.Ports()), in_use, strict=True):
        if asked_port not in (0, default_port, used_port):
            return True
    return False


def _write_configs(target: str) -> None:
    if target == _STDOUT:
        documents = [f"# {name}\n{(bundled() / name).read_text()}" for name in _CONFIGS]
        print("---\n".join(documents), end="")
        return
    folder = Path(target)
    if taken := [str(folder / name) for name in _ALL_FILES if (folder / name).exists()]:
        raise CommandError(f"{' and '.join(taken)} would be overwritten; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _ALL_FILES:
        shutil.copyfile(bundled() / name, folder / name)
        print(folder / name)
