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

from .._platform import system
from .._settings.grammar import tidy
from . import MIRROR_VARIABLE, JaegerError, cache

VERSION = "2.20.0"
_RELEASES = "https://github.com/jaegertracing/jaeger/releases/download"
# The releases go by Go's names for processors, which differ from those that Python reports.
_GO_ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_BINARY = f"jaeger{system.executable_suffix}"
_TIMEOUT_SECONDS = 20
_CHUNK_BYTES = 64 * 1024

# It is called with the number of bytes received so far, and the total if the server states one.
Progress = Callable[[int, int | None], None]


def archive_name() -> str:
    """The name of the release's archive for this machine."""
    machine = platform.machine().lower()
    architecture = _GO_ARCHITECTURES.get(machine, machine)
    return f"jaeger-{VERSION}-{platform.system().lower()}-{architecture}.tar.gz"


def cached_path() -> Path:
    """Where the binary is kept once it has been downloaded."""
    return cache() / f"jaeger-{VERSION}" / _BINARY


def download(progress: Progress) -> Path:
    """Downloads the binary into the cache, where it appears only once it is whole and verified."""
    mirror = tidy(os.environ.get(MIRROR_VARIABLE, "")) or _RELEASES
    if mirror.lower() == "none":
        raise JaegerError(f"downloads are off ({MIRROR_VARIABLE}=none)")
    target = cached_path()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        archive = Path(scratch, archive_name())
        _fetch_and_verify(f"{mirror.rstrip('/')}/v{VERSION}", archive, progress)
        binary = Path(scratch, _BINARY)
        with binary.open("wb") as file:
            _unpack(archive, file)
        binary.chmod(0o755)
        binary.replace(target)
    return target


def _fetch_and_verify(base: str, archive: Path, progress: Progress) -> None:
    """Writes `archive` from the file of that name below the address `base`, and compares it with its checksum."""
    import requests

    name = archive.name
    digest = hashlib.sha256()
    received = 0
    try:
        checksums = requests.get(f"{base}/jaeger-{VERSION}.sha256sum.txt", timeout=_TIMEOUT_SECONDS)
        checksums.raise_for_status()
        expected = _published_checksum(checksums.text, name)
        response = requests.get(f"{base}/{name}", timeout=_TIMEOUT_SECONDS, stream=True)
        with response, archive.open("wb") as file:
            response.raise_for_status()
            total = int(response.headers.get("content-length", 0)) or None
            for chunk in response.iter_content(_CHUNK_BYTES):
                digest.update(chunk)
                received += file.write(chunk)
                progress(received, total)
    except requests.HTTPError as error:
        raise JaegerError(f"cannot download Jaeger {VERSION}: {error}") from None
    except requests.RequestException as error:
        was_cut_off = received > 0 or isinstance(error, requests.exceptions.ChunkedEncodingError)
        cause = f"the download was cut off after {received} bytes" if was_cut_off else f"{base} cannot be reached"
        raise JaegerError(f"cannot download Jaeger {VERSION}: {cause}") from None
    if digest.hexdigest() != expected:
        raise JaegerError(f"{name} has the wrong checksum: {digest.hexdigest()}, where {expected} is published")


def _published_checksum(listing: str, name: str) -> str:
    """Reads the output of `sha256sum`. Each line has a checksum and a path, which a `*` may mark as binary."""
    for line in listing.splitlines():
        words = line.split()
        if len(words) == 2:
            checksum, path = words
            if PurePosixPath(path.lstrip("*")).name == name:
                return checksum.lower()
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
    """Refuses an archive with a path that leads out of it, which no genuine release has."""
    for name in names:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise JaegerError(f"{archive.name} is refused: its path {name!r} escapes the archive")
