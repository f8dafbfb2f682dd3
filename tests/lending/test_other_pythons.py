"""One installation on Python 3.12, around other Pythons that do not have otel_diag."""

import subprocess
import sys

import pytest

from tests.support.answers import shows_line
from tests.support.environments import ROOT
from tests.support.programs import python_of

pytestmark = pytest.mark.full
ALONE = {"PYTHONPATH": "", "ORT_DISABLE_TELEMETRY": "1"}
FIRST_RELEASE = "59c56ab"


def new_environment(base, folder, *packages):
    subprocess.run([python_of(base), "-m", "venv", folder], check=True)
    if packages:
        subprocess.run([folder / "bin" / "pip", "install", "-q", *packages], check=True)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The command, in an environment of its own as pipx makes one."""
    return new_environment("python-3.12", tmp_path_factory.mktemp("tool"), ROOT).with_name("otel-diag")


def frozen(shell, python):
    return shell.run(python, "-m", "pip", "freeze", "--all", env=ALONE).stdout


def test_a_failing_export_gets_its_whole_answer(installed, shell):
    python = python_of("torch")
    before = frozen(shell, python)
    assert "otel-diag" not in before.replace("otel-diag-dev", "")
    script = ROOT / "tests" / "cases" / "three_unsupported_ops.py"
    done = shell.run(installed, "run", "--", python, script, env=ALONE, code=1)
    guilty = [number for number, line in enumerate(script.read_text().splitlines(), 1) if line.endswith("# GUILTY")]
    assert len(guilty) == 3 and all(f"{script}:{number}" in done.stderr.split() for number in guilty)
    assert "UNSUPPORTED_OPERATOR" in done.stderr
    assert frozen(shell, python) == before


CRASH = """
    import ctypes, otel_diag
    with otel_diag.node(3, op="Gather"):
        ctypes.string_at(0)
"""
POOL = """
    import otel_diag
    from concurrent.futures import ProcessPoolExecutor
    @otel_diag.traced
    def invert(number):
        return 1 / number
    if __name__ == "__main__":
        with otel_diag.span("submit"), ProcessPoolExecutor(2) as pool:
            list(pool.map(invert, [1, 0]))
"""


@pytest.mark.parametrize(("base", "pins"), [("python-3.10-oldest", ["protobuf==3.20.3"]), ("python-3.14", [])])
def test_a_crash_and_a_pool_are_answered_on_a_bare_python(base, pins, installed, shell, http):
    python = new_environment(base, shell.folder / "bare", *pins)
    before = frozen(shell, python)
    assert all(pin in before for pin in pins) and "msgspec" not in before

    done = shell.run(installed, "run", "--", python, shell.write(CRASH), env=ALONE, code=139)
    assert all(part in done.stderr for part in ("SIGSEGV", "node 3", "program.py:3", "ctypes.string_at(0)"))

    done = shell.run(installed, "run", "--", python, shell.write(POOL), env=ALONE | http.env, code=1)
    answer = done.stderr.partition("program.py failed")[2]
    assert "ZeroDivisionError" in answer and shows_line(answer, "program.py:5", "return 1 / number")
    calls = http.named("invert")
    assert len(calls) == 2 and all(call.parent == http.one("submit").id for call in calls)
    assert frozen(shell, python) == before


def test_an_older_python_runs_untraced_with_one_line(installed, shell):
    python = python_of("python-3.8-and-tools")
    done = shell.run(installed, "run", "--", python, "-c", "print('fine')", env=ALONE)
    assert done.stdout == "fine\n"
    (line,) = done.stderr.splitlines()
    assert f"{python} ran untraced: it is Python 3.8" in line and "needs 3.10" in line


def test_a_child_with_the_first_release_uses_that_and_is_reported(installed, shell, http):
    archive = shell.folder / "first.tar"
    if shell.run("git", "-C", ROOT, "archive", "-o", archive, FIRST_RELEASE, "otel_diag", code=None).returncode:
        pytest.skip("this clone lacks the history")
    (shell.folder / "first").mkdir()
    shell.run("tar", "-xf", archive, "-C", "first")
    source = """
        import otel_diag
        print(otel_diag.__file__)
        with otel_diag.node(7, op="LRN"):
            raise ValueError("no kernel")
    """
    command = ["sh", "-c", 'PYTHONPATH="$PYTHONPATH:$PWD/first" "$@"', "sh", sys.executable, shell.write(source)]
    done = shell.run(installed, "run", "--", *command, env=ALONE | http.env, code=1)
    assert done.stdout.startswith(str(shell.folder / "first"))
    answer = done.stderr.partition("program.py failed")[2]
    assert "node 7" in answer and "no kernel" in answer
    assert http.one("node LRN").attributes["diag.node.id"] == 7
