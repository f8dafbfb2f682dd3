"""Finds a Jaeger to run, downloading or building one if the machine has none."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .._platform import system
from . import JaegerError, build, docker, release


class Jaeger(NamedTuple):
    """A Jaeger that is ready to be started."""

    binary: str | None  # None stands for the Docker image.
    ui_assets: Path | None = None  # The files of the UI, for a binary that does not embed them.


def executable(named: str) -> str:
    """The absolute path of a program that the user has named by its path, or by its name on PATH."""
    found = shutil.which(os.path.expanduser(named))
    if found is None:
        raise JaegerError(f"{named} is not an executable file")
    return os.path.abspath(found)


def find_jaeger(named: str | None, inform_user: Callable[[str], None], progress: release.Progress) -> Jaeger:
    """Tries the binary that is named or installed, then the official release, then Docker, and then a Go build."""
    binary = executable(named) if named else _installed_binary()
    if binary:
        return _with_ui(binary, inform_user)
    try:
        return Jaeger(str(release.download(progress)))
    except JaegerError as error:
        download_failure = str(error)
    if system.docker_user() and docker.engine_info() is not None:
        inform_user(f"{download_failure}; using the Docker image {docker.IMAGE}")
        docker.pull()
        return Jaeger(None)
    try:
        if shutil.which("go"):
            plan = f"building Jaeger {build.VERSION} with Go, which takes some minutes, once"
            inform_user(f"{download_failure}; {plan}")
        return _with_ui(str(build.build()), inform_user)
    except JaegerError as error:
        reasons = ["there is no `jaeger` on PATH", download_failure, "no Docker engine answers", str(error)]
        raise JaegerError("\n  ".join(["no Jaeger can be had:", *reasons])) from None


def _installed_binary() -> str | None:
    """A Jaeger on PATH, or else one that has been downloaded or built before."""
    if on_path := shutil.which("jaeger"):
        return on_path
    for cached in (release.cached_path(), build.cached_path()):
        if cached.exists():
            return str(cached)
    return None


def _with_ui(binary: str, inform_user: Callable[[str], None]) -> Jaeger:
    """Adds the files of the UI if the binary is our own Go build. Any other is taken to embed them."""
    if Path(binary).resolve() != build.cached_path().resolve():
        return Jaeger(binary)
    try:
        return Jaeger(binary, build.ui_assets())
    except JaegerError as error:
        inform_user(
            f"this Go build of Jaeger has its API but only a placeholder for the UI, which cannot be fetched: {error}"
        )
        return Jaeger(binary)
