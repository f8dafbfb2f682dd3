"""Starts and stops the local Jaeger, and the collector in front of it."""

from __future__ import annotations

import dataclasses
import json
import math
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .._journal.folders import make_private_folder, replace_file
from .._journal.locks import Lock
from .._settings.local_jaeger import home, read_state, state_file
from . import JaegerError, api, bundled, docker, ui_config
from .finding import Jaeger
from .processes import Server, free_port, is_busy

_METRICS_PORTS = (8889, 8888)


@dataclass
class Ports:
    """The ports of the UI and of the two OTLP receivers. A port of 0 stands for any free one."""

    ui: int = 16686
    http: int = 4318
    grpc: int = 4317

    def where_free(self) -> Ports:
        """These ports, with 0 in place of each one that is in use."""
        return Ports(*(0 if is_busy(port) else port for port in dataclasses.astuple(self)))


@dataclass
class Local:
    """The addresses and processes of the local Jaeger. The state file holds these fields under the same names."""

    ui: str
    endpoint: str
    grpc_endpoint: str
    servers: list[Server]  # Jaeger comes first, and then the collector if there is one.
    metrics: str | None = None  # The collector's counts of conversions and failures, for Prometheus.
    health: str | None = None  # Its own metrics.

    @property
    def has_collector(self) -> bool:
        return len(self.servers) > 1


def _from_state_file() -> Local | None:
    """What was last started, whether or not it still runs."""
    state = read_state()
    try:
        servers = [Server(**each) for each in state["servers"]]
        return Local(
            state["ui"], state["endpoint"], state["grpc_endpoint"], servers, state.get("metrics"), state.get("health")
        )
    except (KeyError, TypeError):
        return None


def running() -> Local | None:
    """The local Jaeger, if all of its servers are running."""
    local = _from_state_file()
    return local if local and all(server.running for server in local.servers) else None


def check_that_it_answers(local: Local) -> None:
    if not api.is_jaeger(local.ui):
        raise JaegerError(
            f"the Jaeger at {local.ui} is running, but does not answer; restart it with: otel-diag down && otel-diag up"
        )


@contextmanager
def exclusively() -> Iterator[None]:
    """Holds the lock that `start` and `stop` need, so that two commands at once do not start two servers."""
    make_private_folder(str(home()))
    lock = Lock(str(home() / "lock"))
    lock.acquire(timeout=math.inf)
    try:
        yield
    finally:
        lock.release()


def check_ports(ports: Ports) -> None:
    """Raises `JaegerError` if a port is given twice or is in use."""
    chosen = {name: port for name, port in dataclasses.asdict(ports).items() if port}
    for name, port in chosen.items():
        if list(chosen.values()).count(port) > 1:
            raise JaegerError(f"port {port} is given twice")
        if is_busy(port):
            raise JaegerError(f"port {port} is in use; stop what listens there, or choose another with --{name}-port")


def start(jaeger: Jaeger, ports: Ports, *, collector: bool, collector_binary: str | None = None) -> Local:
    """Starts Jaeger, with a collector in front if asked, and waits until spans are taken. A failure stops both."""
    ui = ports.ui or free_port()
    http = ports.http or free_port()
    grpc = ports.grpc or free_port()
    # Whoever asks for a free port for spans wants no fixed port at all.
    metrics, health = (port if ports.http and not is_busy(port) else free_port() for port in _METRICS_PORTS)
    data = home() / "data"
    make_private_folder(str(data))
    # In a container the servers must listen on every interface. Docker publishes their ports on loopback only.
    host = "127.0.0.1" if jaeger.binary else "0.0.0.0"
    # The bundled configurations read these. If there is a collector, it gets the OTLP ports in Jaeger's place.
    variables = {
        "JAEGER_HOST": host,
        "JAEGER_ADDRESS": "127.0.0.1",
        "JAEGER_UI_PORT": str(ui),
        "JAEGER_QUERY_PORT": str(free_port()),
        "JAEGER_HTTP_PORT": str(free_port() if collector else http),
        "JAEGER_GRPC_PORT": str(free_port() if collector else grpc),
        "JAEGER_DATA": str(data),
        "JAEGER_UI_CONFIG": str(ui_config.write(home())),
        "COLLECTOR_HOST": host,
        "COLLECTOR_HTTP_PORT": str(http),
        "COLLECTOR_GRPC_PORT": str(grpc),
        "COLLECTOR_METRICS_HOST": host,
        "COLLECTOR_METRICS_PORT": str(metrics),
        "COLLECTOR_HEALTH_PORT": str(health),
    }
    if jaeger.ui_assets:
        variables["JAEGER_UI_ASSETS"] = str(jaeger.ui_assets)
    local = Local(f"http://127.0.0.1:{ui}", f"http://127.0.0.1:{http}", f"http://127.0.0.1:{grpc}", servers=[])

    def launch(name: str, binary: str | None, config: Path, docker_options: list[str]) -> Server:
        if binary is None:
            # A mount may relabel its files, so the container gets a copy, and not the installed package's own.
            config = Path(shutil.copy(config, home()))
        command = [binary] if binary else docker.command(home(), variables, docker_options)
        log = home() / f"{config.stem}.log"
        server = Server.start(name, [*command, "--config", str(config)], variables, log)
        # The server is recorded before it is ready, so that `stop` finds it if the start fails.
        local.servers.append(server)
        replace_file(str(state_file()), json.dumps(dataclasses.asdict(local)).encode())
        return server

    try:
        docker_options = [f"--name={docker.CONTAINER}"]
        published = (ui, http, grpc, metrics, health) if collector else (ui, http, grpc)
        docker_options += [f"--publish=127.0.0.1:{port}:{port}" for port in published]
        server = launch("Jaeger", jaeger.binary, bundled() / "jaeger.yaml", docker_options)
        server.wait_until(lambda: api.is_jaeger(local.ui))
        if collector:
            binary = _choose_collector(jaeger, collector_binary)
            config = _collector_config(binary)
            local.health = f"http://127.0.0.1:{health}/metrics"
            local.metrics = f"http://127.0.0.1:{metrics}/metrics" if "spanmetrics" in config.read_text() else None
            launch("the collector", binary, config, [f"--network=container:{docker.CONTAINER}"])
        local.servers[-1].wait_until(lambda: api.takes_spans(local.endpoint))
    except BaseException:
        stop()
        raise
    return local


def stop() -> list[str]:
    """Stops the servers, and returns the names of those that were still running."""
    local = _from_state_file()
    servers = local.servers if local else []
    stopped = []
    # The collector is stopped first, so that it can empty its queue into Jaeger.
    for server in reversed(servers):
        if server.stop():
            stopped.append(server.name)
    state_file().unlink(missing_ok=True)
    return stopped


def _choose_collector(jaeger: Jaeger, named: str | None) -> str | None:
    """The collector's binary. None stands for the Docker image, which is used whenever Jaeger runs from it."""
    if jaeger.binary is None:
        return None
    # Jaeger is itself a distribution of the collector, so no second download is needed.
    return named or shutil.which("otelcol-contrib") or shutil.which("otelcol") or jaeger.binary


def _collector_config(binary: str | None) -> Path:
    """The bundled configuration, as this collector accepts it."""
    config = bundled() / "collector.yaml"
    if binary is None:
        return config
    components = subprocess.run([binary, "components"], capture_output=True).stdout
    text = config.read_text()
    if b"otlp_grpc" not in components:
        text = text.replace("otlp_grpc", "otlp")  # That was the exporter's name before collector 0.144.
    if b"spanmetrics" not in components.replace(b"_", b""):
        text = re.sub(r"(?ms)^ *# counts: begin$.*?# counts: end\n", "", text)
    adapted = home() / config.name
    adapted.write_text(text)
    return adapted
