"""What a run's notes say about its setting: the Python processes, and the versions that they imported."""

from __future__ import annotations

from ..._codec import DecodeError, Struct, convert
from ..._journal import records
from ..._values.program_name import program_name


class PythonProcess(Struct):
    """A Python of the run, as the JSON of `otel-diag summary` gives it."""

    pid: int
    program: str
    started: int  # In nanoseconds since 1970.
    peak_memory: int | None  # In bytes.


class _Columns(Struct):
    """The note in which `run` lists all the Pythons below it."""

    pid: list[int]
    program: list[str]
    started: list[int]
    peak: list[int]
    parent: list[int] = []


class Setting:
    """Gathers the notes of a run's processes."""

    def __init__(self) -> None:
        self.pythons: dict[int, PythonProcess] = {}
        self.parent_pids: dict[int, int] = {}
        self._versions: dict[str, set[str]] = {}

    @property
    def versions(self) -> dict[str, str]:
        """Python comes first. Where the processes differ, all their versions are given."""
        names = sorted(self._versions, key=lambda name: (name != "python", name))
        return {name: ", ".join(sorted(self._versions[name])) for name in names}

    def take(self, process: records.ProcessInfo, notes: list[records.Note]) -> None:
        # The Python that runs `otel-diag run` is no part of the conversion. It reports on all the others.
        if any(note.kind in ("supervisor", "exit") for note in notes):
            for note in notes:
                self._take_from_supervisor(note)
            return
        own = PythonProcess(process.pid, program_name(process.command), process.started, None)
        python = self.pythons.setdefault(process.pid, own)
        for note in notes:
            if note.kind == "version":
                self._add_version(note.details.get("name"), note.details.get("version"))
            elif note.kind == "memory" and type(peak := note.details.get("peak")) is int:
                python.peak_memory = max(peak, python.peak_memory or 0)

    def _take_from_supervisor(self, note: records.Note) -> None:
        if note.kind == "versions":
            for name, versions in note.details.items():
                self._add_version(name, versions)
        elif note.kind == "pythons":
            try:
                columns = convert(note.details, _Columns)
            except DecodeError:
                return
            self.parent_pids.update(zip(columns.pid, columns.parent, strict=False))
            rows = zip(columns.pid, columns.program, columns.started, columns.peak, strict=False)
            for pid, program, started, peak in rows:
                self.pythons[pid] = PythonProcess(pid, program, started, peak or None)

    def _add_version(self, name: object, versions: object) -> None:
        self._versions.setdefault(str(name), set()).update(str(versions).split(", "))
