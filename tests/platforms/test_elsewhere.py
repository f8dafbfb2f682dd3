"""Runs the tests in `portable/` for Windows under Wine, and here in the way of macOS, which has no fork."""

import os
import subprocess
import sys

import pytest

from tests.support.environments import ROOT, Unavailable, windows, wine_variables
from tests.support.programs import missing

pytestmark = pytest.mark.full
PYTEST = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--confcutdir", "tests/platforms/portable"]
FILES = sorted(path.name for path in (ROOT / "tests" / "platforms" / "portable").glob("test_*.py"))


def run_portable(python, file, variables, folder):
    command = [*python, *PYTEST, f"--basetemp={folder}", f"tests/platforms/portable/{file}"]
    options = {"input": "", "capture_output": True, "text": True, "errors": "replace", "timeout": 900}
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, **options)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-20000:] + done.stderr[-2000:]


@pytest.mark.parametrize("file", FILES)
def test_under_wine(file, tmp_path):
    if "DIAG_ENVIRONMENT" in os.environ:
        pytest.skip("the workflow that sets DIAG_ENVIRONMENT has a job on Windows itself")
    try:
        folder = windows()
    except Unavailable as error:
        missing(error)
    users_python = f"Z:{folder}/user's python/Scripts/python.exe".replace("/", "\\")
    variables = wine_variables(folder) | {"DIAG_USERS_PYTHON": users_python}
    run_portable(["wine", folder / "own" / "Scripts" / "python.exe"], file, variables, f"Z:{tmp_path}/wine")


@pytest.mark.parametrize("file", [each for each in FILES if each != "test_windows.py"])
def test_without_fork(file, tmp_path):
    run_portable([sys.executable], file, {"DIAG_START_METHOD": "spawn"}, tmp_path / "spawn")
