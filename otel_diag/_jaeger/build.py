"""Builds Jaeger with Go, for machines that reach a module proxy but no release."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from .._platform import system
from . import JaegerError, bundled, cache
from .api import get
from .processes import Server, free_port

VERSION = "2.12.0"
_UI_PACKAGE = "jaeger-all-in-one=1.31.0"
_QUOTED_ERROR_CHARACTERS = 600

# Jaeger 1 opens all these ports besides that of its UI. Each is moved to a free one, since the usual may be in use.
_OTHER_PORT_FLAGS = (
    "--admin.http.host-port",
    "--collector.grpc-server.host-port",
    "--collector.http-server.host-port",
    "--query.grpc-server.host-port",
    "--http-server.host-port",
    "--processor.jaeger-binary.server-host-port",
    "--processor.jaeger-compact.server-host-port",
    "--processor.zipkin-compact.server-host-port",
)
_ASSET_PATH = re.compile(rb"static/(?:\w+/)*\w[\w.-]*\.(?:js|css|svg|png|ico)\b")


def cached_path() -> Path:
    """Where the binary is kept once it has been built."""
    return cache() / f"jaeger-{VERSION}-go" / f"jaeger{system.executable_suffix}"


def _run(command: list[str], folder: Path) -> None:
    if not shutil.which(command[0]):
        raise JaegerError(f"{command[0]} is not on PATH")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        end_of_output = done.stderr.strip()[-_QUOTED_ERROR_CHARACTERS:]
        raise JaegerError(f"{' '.join(command[:2])} failed: {end_of_output}")


def go_build(module: Path, package: str, target: Path) -> Path:
    """Builds a package of the Go module in the folder `module`. The binary appears at `target` only when whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{os.getpid()}.tmp")
    _run(["go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", str(partial), package], module)
    return partial.replace(target)


def build() -> Path:
    return go_build(bundled() / "go", "github.com/jaegertracing/jaeger/cmd/jaeger", cached_path())


def ui_assets() -> Path:
    """The folder with the files of Jaeger's UI, which are fetched at the first call.

    A Go build has only a placeholder page. conda-forge's Jaeger 1 embeds the real UI, so the files are taken from that.
    """
    target = cache() / "jaeger-ui"
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            scratch = Path(folder)
            environment = scratch / "env"
            install = ["micromamba", "create", "-q", "-y", "-p", str(environment), "-c", "conda-forge", _UI_PACKAGE]
            _run(install, scratch)
            _save_ui(environment / "bin" / "jaeger-all-in-one", scratch / "ui")
            (scratch / "ui").replace(target)
    return target


def _save_ui(binary: Path, into: Path) -> None:
    """Runs Jaeger 1 just long enough to download the UI that it serves."""
    address = f"127.0.0.1:{free_port()}"
    command = [str(binary), f"--query.http-server.host-port={address}"]
    command += [f"{flag}=127.0.0.1:{free_port()}" for flag in _OTHER_PORT_FLAGS]
    # The variable keeps that Jaeger from tracing itself.
    server = Server.start("the UI's source", command, {"JAEGER_DISABLED": "true"}, into.with_name("log"))
    try:
        server.wait_until(lambda: get(f"http://{address}/") is not None)
        _download_site(f"http://{address}", into)
    finally:
        server.stop()


def _download_site(base: str, into: Path) -> None:
    """Saves the front page, and every asset that it or another asset refers to."""
    queue = ["index.html"]
    saved = set()
    for name in queue:
        if name in saved:
            continue
        content = get(f"{base}/{name.removesuffix('index.html')}")
        if content is not None:
            saved.add(name)
            file = into / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            queue += [path.decode() for path in _ASSET_PATH.findall(content)]
