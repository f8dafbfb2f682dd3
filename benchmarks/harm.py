"""Runs other projects' own tests untraced and below `otel-diag run`, and lists those whose outcome differs."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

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

# These differences come of being a wrapper. docs/harm.md explains each kind.
KNOWN = {}


def outcomes(suite: Suite, is_traced: bool, folder: Path) -> dict[str, str]:
    """The outcome of each test, by its name."""
    folder.mkdir()
    report = folder / "report.xml"
    if suite.runner == "cpython":
        command = [sys.executable, "-m", "test", "--junit-xml", str(report), *suite.modules.split()]
    else:
        options = ["-q", "-p", "no:cacheprovider", "-p", "joblib.conftest", f"--junit-xml={report}", "--pyargs"]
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


def compare(name: str, folder: Path) -> int:
    """Prints the suite's result, and returns the number of differences that are not explained."""
    with ThreadPoolExecutor() as pool:
        runs = [
            pool.submit(outcomes, SUITES[name], side == "traced", folder / f"{name} {side}".replace(" ", "-"))
            for side in ("plain", "traced")
        ]
    plain, traced = (run.result() for run in runs)
    different = sorted(test for test in plain.keys() | traced.keys() if plain.get(test) != traced.get(test))
    reasons = {test: next((why for each, why in KNOWN.items() if fnmatchcase(test, each)), None) for test in different}
    passed = sum(outcome == "passed" for outcome in plain.values())
    lines = [f"{name}: {len(plain)} tests, {passed} pass untraced, {len(different)} differ"]
    lines += [f"  {test}: {plain.get(test)}, then {traced.get(test)}: {why or 'NEW'}" for test, why in reasons.items()]
    print(*lines, sep="\n", flush=True)
    return sum(why is None for why in reasons.values()) + (not passed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"some of: {', '.join(SUITES)}")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave each suite's output")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(2) as pool:
        folder = (arguments.keep or Path(temporary)).resolve()
        unexplained = sum(pool.map(lambda name: compare(name, folder), arguments.suites or SUITES))
    print(f"{unexplained} differences are not explained")
    return int(bool(unexplained))


if __name__ == "__main__":
    sys.exit(main())
