"""Builds Jaeger with Go, for machines that reach a module proxy but no release."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import JaegerError, bundled, cache
from .api import get
from .processes import Server, free_port

VERSION = "2.12.0"
_UI_PACKAGE = "jaeger-all-in-one=1.31.0"


def cached_path() -> Path:
    return cache() / f"jaeger-{VERSION}-go" / "jaeger"


def _run(command: list[str], folder: Path) -> None:
    if not shutil.which(command[0]):
        raise JaegerError(f"{command[0]} is not on PATH")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise JaegerError(f"{' '.join(command[:2])} failed: {done.stderr.strip()[-600:]}")


def go_build(module: Path, package: str, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.{os.getpid()}.tmp")
    _run(["go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", str(partial), package], module)
    return partial.replace(target)


def build() -> Path:
    return go_build(bundled() / "go", "github.com/jaegertracing/jaeger/cmd/jaeger", cached_path())


def ui_assets() -> Path:
    """A Go build has only a placeholder page. conda-forge's Jaeger 1 embeds the real one, and serves its files."""
    target = cache() / "jaeger-ui"
    if not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            scratch = Path(folder)
            _run(
                ["micromamba", "create", "-q", "-y", "-p", str(scratch / "env"), "-c", "conda-forge", _UI_PACKAGE],
                scratch,
            )
            _save_ui(scratch / "env" / "bin" / "jaeger-all-in-one", scratch / "ui")
            (scratch / "ui").replace(target)
    return target


def _save_ui(binary: Path, into: Path) -> None:
    port = free_port()
    listeners = (
        "admin.http", "collector.grpc-server", "collector.http-server", "query.grpc-server", "http-server",
        "processor.jaeger-binary.server", "processor.jaeger-compact.server", "processor.zipkin-compact.server",
    )  # fmt: skip
    flags = [
        f"--{name}{'-' if name.startswith('processor') else '.'}host-port=127.0.0.1:{free_port()}" for name in listeners
    ]
    command = [str(binary), f"--query.http-server.host-port=127.0.0.1:{port}", *flags]
    server = Server.start("the UI's source", command, {"JAEGER_DISABLED": "true"}, into.with_name("log"))
    try:
        server.wait_until(lambda: get(f"http://127.0.0.1:{port}/") is not None)
        names, saved = ["index.html"], set()
        for name in names:
            content = None if name in saved else get(f"http://127.0.0.1:{port}/{name.removesuffix('index.html')}")
            if content is not None:
                saved.add(name)
                (into / name).parent.mkdir(parents=True, exist_ok=True)
                (into / name).write_bytes(content)
                names += [
                    each.decode()
                    for each in re.findall(rb"static/(?:\w+/)*\w[\w.-]*\.(?:js|css|svg|png|ico)\b", content)
                ]
    finally:
        server.stop()
