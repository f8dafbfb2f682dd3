"""Starts and stops the local Jaeger, and the collector in front of it."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._journal.folders import make_private_folder, replace_file
from .._journal.locks import Lock
from .._settings.local_jaeger import home, read_state, state_file
from . import JaegerError, api, bundled
from .finding import IMAGE, Jaeger
from .processes import Server, free_port, is_busy

_CONTAINER = "otel-diag-jaeger"


@dataclass
class Ports:
    """0 takes a free one."""

    ui: int = 16686
    http: int = 4318
    grpc: int = 4317

    def where_free(self) -> Ports:
        return Ports(*(0 if is_busy(port) else port for port in dataclasses.astuple(self)))


@dataclass
class Local:
    ui: str
    endpoint: str
    grpc_endpoint: str
    servers: list[Server]

    @property
    def has_collector(self) -> bool:
        return len(self.servers) > 1


def _recorded() -> Local | None:
    state = read_state()
    try:
        return Local(
            state["ui"], state["endpoint"], state["grpc_endpoint"], [Server(**each) for each in state["servers"]]
        )
    except (KeyError, TypeError):
        return None


def running() -> Local | None:
    local = _recorded()
    return local if local and all(server.running for server in local.servers) else None


@contextmanager
def exclusively() -> Iterator[None]:
    """Held around `start` and `stop`, so that two commands at once do not start two servers."""
    if os.name != "posix":
        raise JaegerError("starting and stopping Jaeger needs Linux or macOS; see deploy/compose for Windows")
    make_private_folder(str(home()))
    lock = Lock(str(home() / "lock"))
    lock.acquire(timeout=math.inf)
    try:
        yield
    finally:
        lock.release()


def check_ports(ports: Ports) -> None:
    chosen = {name: port for name, port in dataclasses.asdict(ports).items() if port}
    for name, port in chosen.items():
        if list(chosen.values()).count(port) > 1:
            raise JaegerError(f"port {port} is given twice")
        if is_busy(port):
            raise JaegerError(f"port {port} is in use; stop what listens there, or choose another with --{name}-port")


def start(jaeger: Jaeger, ports: Ports, *, collector: bool, collector_binary: str | None = None) -> Local:
    ui, http, grpc = (port or free_port() for port in (ports.ui, ports.http, ports.grpc))
    data = home() / "data"
    make_private_folder(str(data))
    host = "127.0.0.1" if jaeger.binary else "0.0.0.0"  # In a container; only loopback is published.
    variables = {
        "JAEGER_HOST": host,
        "JAEGER_ADDRESS": "127.0.0.1",
        "JAEGER_UI_PORT": str(ui),
        "JAEGER_QUERY_PORT": str(free_port()),
        "JAEGER_HTTP_PORT": str(free_port() if collector else http),
        "JAEGER_GRPC_PORT": str(free_port() if collector else grpc),
        "JAEGER_DATA": str(data),
        "COLLECTOR_HOST": host,
        "COLLECTOR_HTTP_PORT": str(http),
        "COLLECTOR_GRPC_PORT": str(grpc),
    } | ({"JAEGER_UI_ASSETS": str(jaeger.ui_assets)} if jaeger.ui_assets else {})
    local = Local(f"http://127.0.0.1:{ui}", f"http://127.0.0.1:{http}", f"http://127.0.0.1:{grpc}", [])

    def launch(name: str, binary: str | None, config: Path, options: list[str], ready: Callable[[], bool]) -> None:
        command = [binary] if binary else _docker_run(config, variables, options)
        server = Server.start(name, [*command, "--config", str(config)], variables, home() / f"{config.stem}.log")
        local.servers.append(server)
        replace_file(str(state_file()), json.dumps(dataclasses.asdict(local)).encode())
        server.wait_until(ready)

    try:
        published = [f"--publish=127.0.0.1:{port}:{port}" for port in (ui, http, grpc)]
        options = [f"--name={_CONTAINER}", f"--volume={data}:{data}", *published]
        launch("Jaeger", jaeger.binary, bundled() / "jaeger.yaml", options, lambda: api.is_jaeger(local.ui))
        if collector:
            # Jaeger is itself a distribution of the collector, so no second download is needed.
            found = collector_binary or shutil.which("otelcol") or shutil.which("otelcol-contrib")
            binary = jaeger.binary and (found or jaeger.binary)
            options = [f"--network=container:{_CONTAINER}"]
            launch("the collector", binary, _collector_config(binary), options, lambda: True)
        local.servers[-1].wait_until(lambda: api.takes_spans(local.endpoint))
    except BaseException:
        stop()
        raise
    return local


def stop() -> list[str]:
    """Returns the names of the servers that were still running. The collector goes first, and empties its queue."""
    local = _recorded()
    stopped = [server.name for server in reversed(local.servers if local else []) if server.stop()]
    state_file().unlink(missing_ok=True)
    return stopped


def _docker_run(config: Path, variables: dict[str, str], options: list[str]) -> list[str]:
    """In the foreground, so that the client's process stands for the container and passes signals on to it."""
    user, mount = f"--user={os.getuid()}:{os.getgid()}", f"--volume={config}:{config}:ro"
    return ["docker", "run", "--rm", user, mount, *(f"--env={name}" for name in variables), *options, IMAGE]


def _collector_config(binary: str | None) -> Path:
    config = bundled() / "collector.yaml"
    if binary is None or b"otlp_grpc" in subprocess.run([binary, "components"], capture_output=True).stdout:
        return config
    older = home() / config.name  # Before collector 0.144, the exporter was named `otlp`.
    older.write_text(config.read_text().replace("otlp_grpc", "otlp"))
    return older
