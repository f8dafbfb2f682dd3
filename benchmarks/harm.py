"""Runs other projects' own tests untraced and below `otel-diag run`, and lists those whose outcome differs."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from otel_diag._journal.folders import streams_of
from otel_diag._journal.reader import tally
from otel_diag._report.reading.catalog import all_runs

_TIME_LIMIT = 1200


class Suite(NamedTuple):
    runner: str  # "cpython" or "pytest"
    modules: str
    instrument: str


SUITES = {
    "threading": Suite("cpython", "test_threading test_threading_local", "queue:Queue"),
    "subprocess": Suite("cpython", "test_subprocess", "shutil"),
    "contextlib": Suite("cpython", "test_contextlib test_contextlib_async", "contextlib:ExitStack"),
    "concurrent.futures": Suite("cpython", "test_concurrent_futures", "concurrent.futures._base:Future"),
    "multiprocessing fork": Suite("cpython", "test_multiprocessing_fork", "multiprocessing.pool:Pool"),
    "multiprocessing spawn": Suite("cpython", "test_multiprocessing_spawn", "multiprocessing.pool:Pool"),
    "joblib": Suite("pytest", "joblib.test.test_parallel joblib.test.test_memory", "joblib.memory"),
    "jsonschema": Suite(
        "pytest", "jsonschema.tests.test_validators jsonschema.tests.test_exceptions", "jsonschema.exceptions"
    ),
    "toolz": Suite(
        "pytest", "toolz.tests.test_itertoolz toolz.tests.test_dicttoolz", "toolz.itertoolz,toolz.dicttoolz"
    ),
    "tornado": Suite(
        "pytest",
        "tornado.test.concurrent_test tornado.test.locks_test tornado.test.queues_test",
        "tornado.locks,tornado.queues",
    ),
}

# These differences come of being a wrapper. docs/reference/side-effects.md lists each kind.
KNOWN = {
    "*.test_pass_fds_redirected": "a traced Python has two more descriptors",
}


def python_with_tests(folder: Path) -> str:
    """A Python of our version that has CPython's own tests, and finds our packages. Many builds lack those tests."""
    for python in (sys.executable, f"/usr/bin/python{sysconfig.get_python_version()}"):
        probe = "import importlib.util as u; exit(not u.find_spec('test.test_multiprocessing_fork'))"
        if os.path.exists(python) and subprocess.run([python, "-c", probe], capture_output=True).returncode == 0:
            subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
            (packages,) = folder.glob("lib/*/site-packages")
            (packages / "ours.pth").write_text(
                f"{sysconfig.get_path('purelib')}\n{Path(__file__).resolve().parents[1]}"
            )
            return str(folder / "bin" / "python")
    sys.exit(f"no Python has CPython's tests; on Debian, install libpython{sysconfig.get_python_version()}-testsuite")


def outcomes(suite: Suite, cpython: str, is_traced: bool, folder: Path) -> dict[str, str]:
    """The outcome of each test, by its name."""
    folder.mkdir()
    report = folder / "report.xml"
    if suite.runner == "cpython":
        command = [cpython, "-m", "test", "--junit-xml", str(report), *suite.modules.split()]
    else:
        options = ["-q", "-p", "no:cacheprovider", f"--junit-xml={report}", "--pyargs"]
        command = [sys.executable, "-m", "pytest", *options, *suite.modules.split()]
    if is_traced:
        flags = [f"--dir={folder / 'journal'}", f"--instrument={suite.instrument}"]
        command = [sys.executable, "-m", "otel_diag", "run", *flags, "--", *command]
    # With no state folder of the user's, the spans go to no local Jaeger either.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    environment["XDG_STATE_HOME"] = str(folder)
    with open(folder / "output", "wb") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, "start_new_session": True}
        subprocess.run(command, cwd=folder, env=environment, timeout=_TIME_LIMIT, **options)
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        found[name] = next((each.tag for each in case if each.tag in ("failure", "error", "skipped")), "passed")
    return found


def compare(name: str, cpython: str, folder: Path) -> int:
    """Prints the suite's result, and returns the number of differences that are not explained."""
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(outcomes, SUITES[name], cpython, side == "traced", folder / f"{name} {side}".replace(" ", "-"))
            for side in ("plain", "traced")
        ]
    plain, traced = (run.result() for run in runs)
    different = sorted(test for test in plain.keys() | traced.keys() if plain.get(test) != traced.get(test))
    reasons = {test: next((why for each, why in KNOWN.items() if fnmatchcase(test, each)), None) for test in different}
    passed = sum(outcome == "passed" for outcome in plain.values())
    journal = folder / f"{name} traced".replace(" ", "-") / "journal"
    spans = sum(tally(stream).spans_to_send for run in all_runs(str(journal)) for stream in streams_of(run))
    lines = [f"{name}: {len(plain)} tests, {passed} pass untraced, {len(different)} differ; {spans} spans"]
    lines += [f"  {test}: {plain.get(test)}, then {traced.get(test)}: {why or 'NEW'}" for test, why in reasons.items()]
    print(*lines, sep="\n", flush=True)
    return sum(why is None for why in reasons.values()) + (not passed or spans < 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"some of: {', '.join(SUITES)}")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave each suite's output")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        folder = (arguments.keep or Path(temporary)).resolve()
        cpython = python_with_tests(folder / "cpython")
        unexplained = sum(pool.map(lambda name: compare(name, cpython, folder), arguments.suites or SUITES))
    print(f"{unexplained} differences are not explained")
    return int(bool(unexplained))


if __name__ == "__main__":
    sys.exit(main())
