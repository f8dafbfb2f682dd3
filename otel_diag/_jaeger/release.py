"""Downloads Jaeger's official release."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO

from .._settings.grammar import tidy
from . import JaegerError, cache

VERSION = "2.20.0"
MIRROR_VARIABLE = "OTEL_DIAG_JAEGER_MIRROR"
_RELEASES = "https://github.com/jaegertracing/jaeger/releases/download"
_MACHINES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_BINARY = "jaeger"

Progress = Callable[[int, int | None], None]


def archive_name() -> str:
    machine = platform.machine().lower()
    return f"jaeger-{VERSION}-{platform.system().lower()}-{_MACHINES.get(machine, machine)}.tar.gz"


def cached_path() -> Path:
    return cache() / f"jaeger-{VERSION}" / _BINARY


def download(progress: Progress) -> Path:
    """The binary appears in the cache only once it is whole and verified."""
    import requests

    mirror = tidy(os.environ.get(MIRROR_VARIABLE, "")) or _RELEASES
    if mirror.lower() == "none":
        raise JaegerError(f"downloads are off ({MIRROR_VARIABLE}=none)")
    base, name, target = f"{mirror.rstrip('/')}/v{VERSION}", archive_name(), cached_path()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        archive, digest, received = Path(scratch, name), hashlib.sha256(), 0
        try:
            sums = requests.get(f"{base}/jaeger-{VERSION}.sha256sum.txt", timeout=20)
            sums.raise_for_status()
            expected = _checksum(sums.text, name)
            with requests.get(f"{base}/{name}", timeout=20, stream=True) as response, archive.open("wb") as file:
                response.raise_for_status()
                total = int(response.headers.get("content-length", 0)) or None
                for chunk in response.iter_content(1 << 16):
                    digest.update(chunk)
                    received += file.write(chunk)
                    progress(received, total)
        except requests.HTTPError as error:
            raise JaegerError(f"cannot download Jaeger {VERSION}: {error}") from None
        except requests.RequestException as error:
            cut = isinstance(error, requests.exceptions.ChunkedEncodingError) or received
            cause = f"the download was cut off after {received} bytes" if cut else f"{base} cannot be reached"
            raise JaegerError(f"cannot download Jaeger {VERSION}: {cause}") from None
        if digest.hexdigest() != expected:
            raise JaegerError(f"{name} has the wrong checksum: {digest.hexdigest()}, where {expected} is published")
        binary = Path(scratch, _BINARY)
        with binary.open("wb") as file:
            _unpack(archive, file)
        binary.chmod(0o755)
        binary.replace(target)
    return target


def _checksum(listing: str, name: str) -> str:
    for line in listing.splitlines():
        words = line.split()
        if len(words) == 2 and PurePosixPath(words[1].lstrip("*")).name == name:
            return words[0].lower()
    raise JaegerError(f"Jaeger {VERSION} has no release named {name}")


def _unpack(archive: Path, into: IO[bytes]) -> None:
    """Copies out the one file that is needed, so no path in the archive is ever written to."""
    wanted = f"{archive.name.removesuffix('.tar.gz')}/{_BINARY}"
    try:
        with tarfile.open(archive) as packed:
            _refuse_escapes(archive, packed.getnames())
            member = packed.getmember(wanted)
            content = packed.extractfile(member) if member.isreg() else None
            if content is None:
                raise KeyError(wanted)
            shutil.copyfileobj(content, into)
    except KeyError:
        raise JaegerError(f"{archive.name} does not hold the file {wanted}") from None
    except (tarfile.TarError, EOFError) as error:
        raise JaegerError(f"{archive.name} cannot be unpacked: {error}") from None


def _refuse_escapes(archive: Path, names: list[str]) -> None:
    for name in names:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise JaegerError(f"{archive.name} is refused: its path {name!r} escapes the archive")
