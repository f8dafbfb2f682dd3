"""Chooses the Jaeger to run."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from . import JaegerError, build, release

IMAGE = f"jaegertracing/jaeger:{release.VERSION}"


class Jaeger(NamedTuple):
    binary: str | None  # None stands for the Docker image.
    ui_assets: Path | None = None


def executable(named: str) -> str:
    found = shutil.which(os.path.expanduser(named))
    if found is None:
        raise JaegerError(f"{named} is not an executable file")
    return os.path.abspath(found)


def find_jaeger(named: str | None, inform_user: Callable[[str], None], progress: release.Progress) -> Jaeger:
    """One that is here already, else the official release, else Docker's, else a Go build."""
    present = executable(named) if named else shutil.which("jaeger")
    present = present or next(
        (str(each) for each in (release.cached_path(), build.cached_path()) if each.exists()), None
    )
    if present:
        return _with_ui(present, inform_user)
    try:
        return Jaeger(str(release.download(progress)))
    except JaegerError as error:
        no_release = str(error)
    if _docker_answers():
        inform_user(f"{no_release}; using the Docker image {IMAGE}")
        return Jaeger(None)
    try:
        if shutil.which("go"):
            inform_user(f"{no_release}; building Jaeger {build.VERSION} with Go, which takes some minutes, once")
        return _with_ui(str(build.build()), inform_user)
    except JaegerError as error:
        reasons = "there is no `jaeger` on PATH", no_release, "no Docker engine answers", str(error)
        raise JaegerError("\n  ".join(["no Jaeger can be had:", *reasons])) from None


def _with_ui(binary: str, inform_user: Callable[[str], None]) -> Jaeger:
    if Path(binary).resolve() != build.cached_path().resolve():
        return Jaeger(binary)
    try:
        return Jaeger(binary, build.ui_assets())
    except JaegerError as error:
        inform_user(
            f"this Go build of Jaeger has its API but only a placeholder for the UI, which cannot be fetched: {error}"
        )
        return Jaeger(binary)


def _docker_answers() -> bool:
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
