"""Unpacks the runs in a zip: a bundle, or a folder as a CI system zips it. The file may come from anyone."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._journal import NewerFormat
from ..._journal.folders import streams_of
from ..._journal.framing import MAX_SEGMENT
from ..._journal.reader import process_info
from ..._settings.table import runs_folder

MAX_BYTES = 2 << 30
MAX_FILES = 100_000
_MAX_JSON_SIZE = 64 << 20

# These are the files that reports read. Locks and cursors belong to the machine that recorded the run.
JOURNAL_FILE = re.compile(
    r"(?P<run>(?:.*/)?)(?P<file>[0-9a-f]{16}-\d{1,10}/(?:\d{8,20}\.seg|death\.json)"
    r"|exports/[0-9a-f]{16}-\d{1,10}\.json|removed\.json|fixes\.json)"
)
_SAFE_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


class BadArchive(Exception):
    """The zip cannot be used. The message names it, and says why."""


def is_archive(path: str) -> bool:
    """A file that is named like a zip counts even if it is none, so that its damage is reported."""
    return os.path.isfile(path) and (path.lower().endswith(".zip") or zipfile.is_zipfile(path))


def is_macos_metadata(path: str) -> bool:
    """Beside each file, macOS may store its extended attributes under the same name with `._` before it."""
    return os.path.basename(path).startswith("._")


@contextmanager
def unpacked(path: str, on_bad_inner_zip: Callable[[BadArchive], object] | None = None) -> Iterator[list[str]]:
    """The folders of the zip's runs, oldest first. They last as long as the block.

    A bad zip inside it makes the whole a `BadArchive`, unless it is passed to `on_bad_inner_zip`.
    """
    with tempfile.TemporaryDirectory(prefix="otel-diag-") as folder:
        unpacker = _Unpacker(path, Path(folder), on_bad_inner_zip)
        unpacker.unpack(path, may_hold_zips=True)
        runs = [_named_by_its_id(run) for run in map(str, unpacker.runs.values()) if streams_of(run)]
        yield sorted(runs, key=lambda run: streams_of(run)[0].started)


class _Unpacker:
    """Writes the journals' files below a folder, under names of its own choosing."""

    def __init__(self, shown_path: str, folder: Path, on_bad_inner_zip: Callable[[BadArchive], object] | None) -> None:
        self.runs: dict[tuple[str, str], Path] = {}  # By the zip, and the run's folder in it.
        self._shown_path = shown_path
        self._folder = folder
        self._on_bad_inner_zip = on_bad_inner_zip
        self._bytes = 0
        self._files = 0

    def unpack(self, path: str, *, may_hold_zips: bool) -> None:
        with open(path, "rb") as file:
            with self._refusing_damage():
                archive = zipfile.ZipFile(file)
            members = [each for each in archive.infolist() if not each.is_dir()]
            self._check(archive.infolist())
            for member in members:
                name = member.filename.replace("\\", "/")
                if is_macos_metadata(name):
                    continue
                if match := JOURNAL_FILE.fullmatch(name):
                    self._copy(archive, member, self._run_folder(path, match["run"]) / match["file"])
                elif may_hold_zips and name.lower().endswith(".zip"):
                    # A CI system zips an artifact even if that is a folder of bundles.
                    self._unpack_inner_zip(archive, member)
                else:
                    self._copy(archive, member, Path(os.devnull))  # Reading it checks its checksum.

    def _unpack_inner_zip(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
        outer_path = self._shown_path
        earlier_runs = set(self.runs)
        inner = self._folder / f"{self._files}.zip"
        self._shown_path = f"{member.filename} in {outer_path}"
        try:
            self._copy(archive, member, inner)
            self.unpack(str(inner), may_hold_zips=False)
        except BadArchive as refusal:
            if self._on_bad_inner_zip is None:
                raise
            self._on_bad_inner_zip(refusal)
            for key in self.runs.keys() - earlier_runs:
                shutil.rmtree(self.runs.pop(key))
        finally:
            self._shown_path = outer_path
            inner.unlink(missing_ok=True)

    def _check(self, members: list[zipfile.ZipInfo]) -> None:
        """The sizes are those that the zip states. `zipfile` reads no more than that."""
        for member in members:
            name = member.filename.replace("\\", "/")
            if ".." in name.split("/") or re.match("/|[A-Za-z]:", name):
                raise self._refusal(f"has a path that leaves the archive: {member.filename}")
            limit = MAX_SEGMENT if name.endswith(".seg") else _MAX_JSON_SIZE
            if JOURNAL_FILE.fullmatch(name) and member.file_size > limit:
                raise self._refusal(f"is too large: {name} is past the limit of {limit >> 20} MiB for such a file")
            if member.flag_bits & 1:
                raise self._refusal("is encrypted; unpack it, and give the folder")
            # `zipfile` unpacks the other methods without a bound on memory.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise self._refusal("is compressed by another method than deflate; unpack it, and give the folder")
        self._bytes += sum(member.file_size for member in members)
        self._files += len(members)
        if self._bytes > MAX_BYTES:
            raise self._refusal(f"is too large: it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
        if self._files > MAX_FILES:
            raise self._refusal(f"is too large: it has more than the limit of {MAX_FILES:,} files")

    def _run_folder(self, path: str, prefix: str) -> Path:
        return self.runs.setdefault((path, prefix), Path(runs_folder(str(self._folder / str(len(self.runs)))), "run"))

    def _copy(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as written, self._refusing_damage(), archive.open(member) as source:
            shutil.copyfileobj(source, written)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._refusal(f"cannot be unpacked into {tempfile.gettempdir()}: {error.strerror or error}") from None
        except Exception as error:  # A damaged zip can make `zipfile` raise nearly anything.
            raise self._refusal(f"is damaged, or is no zip: {error or 'it is cut short'}") from None

    def _refusal(self, problem: str) -> BadArchive:
        return BadArchive(f"{self._shown_path} {problem}")


def _named_by_its_id(run: str) -> str:
    """A run's id is the name of its folder, which a CI system leaves out of the zip. Its processes know it too."""
    try:
        info = process_info(streams_of(run)[0])
    except NewerFormat:
        return run  # The report will say so.
    if info is None or not _SAFE_NAME.fullmatch(info.run):
        return run
    return str(Path(run).rename(Path(run).with_name(info.run)))
