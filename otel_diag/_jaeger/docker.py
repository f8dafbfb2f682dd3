"""Runs Jaeger's image, for a machine that has Docker and cannot download a release."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .._platform import system
from . import JaegerError, release

IMAGE = f"jaegertracing/jaeger:{release.VERSION}"
CONTAINER = "otel-diag-jaeger"
_ENGINE_SECONDS = 20
# The bundled configurations take these from the user's environment.
_USERS_VARIABLES = ("JAEGER_KEEP", "COLLECTOR_MEMORY_MIB")


def engine_info() -> str | None:
    """What the engine says of itself, or None if none answers."""
    try:
        done = subprocess.run(
            ["docker", "info"], capture_output=True, text=True, errors="replace", timeout=_ENGINE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None


def pull() -> None:
    """Fetches the image if it is not here. That may take longer than a server is given to start."""
    if subprocess.run(["docker", "image", "inspect", IMAGE], capture_output=True).returncode == 0:
        return
    done = subprocess.run(["docker", "pull", IMAGE], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise JaegerError(f"cannot pull {IMAGE}: {done.stderr.strip()}")


def command(folder: Path, variables: dict[str, str], options: list[str]) -> list[str]:
    """Runs the image in the foreground, so that the client's process stands for the container and passes on signals.

    `folder` has the configurations and the data.
    """
    # Under a rootless engine the container's root is this user, and any other id could not write to the folder.
    user = "0:0" if "rootless" in (engine_info() or "") else system.docker_user()
    mount = f"--volume={folder}:{folder}:z"  # The `z` lets containers use it under SELinux.
    names = [*variables, *filter(os.environ.get, _USERS_VARIABLES)]
    return ["docker", "run", "--rm", f"--user={user}", mount, *(f"--env={name}" for name in names), *options, IMAGE]
