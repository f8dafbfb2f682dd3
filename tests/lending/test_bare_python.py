"""`run` around a Python that has neither otel_diag nor any of its dependencies."""

import shutil
import sys
import venv
from pathlib import Path

import pytest

from tests.support.environments import ROOT

PROGRAMS = ROOT / "tests" / "programs"


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python"


def lent(shell, python, source, flags=(), **options):
    return shell.lend("run", *flags, "--", python, shell.write(source), **options)


def packages_like(shell, prefix):
    """A folder with those of our own packages whose names begin so, but without otel_diag or any metadata."""
    folder = shell.folder / "packages"
    folder.mkdir()
    for entry in Path(pytest.__file__).parents[1].glob(f"{prefix}*"):
        if "otel_diag" not in entry.name and entry.suffix != ".dist-info":
            (folder / entry.name).symlink_to(entry)
    return folder


def test_the_drop_in_imports_work_and_their_spans_arrive(bare, shell, http):
    source = """
        from otel_diag import diagnose_call, infra, logger
        context = infra.DiagnosticContext("tool", "1")
        @diagnose_call(lambda: context, infra.Rule("R1", "lowering", ""))
        def lower(node):
            with logger.loggingContext(logger.NodeLoggingContext(node, op="Conv")):
                logger.e(logger.Code.UNSUPPORTED_OPERATOR, "no kernel")
        lower(7)
    """
    done = lent(shell, bare, source, env=http.env, code=1)
    assert "node 7" in done.stderr and "UNSUPPORTED_OPERATOR" in done.stderr
    assert http.one("node Conv").attributes["diag.node.id"] == 7
    assert http.one("lower").attributes["diag.arg.node"] == 7


def test_nothing_else_becomes_importable(bare, shell):
    source = """
        import importlib.util, pkgutil, sys
        if "otel_diag" in sys.modules:
            with sys.modules["otel_diag"].span("work"): pass
        print(sys.path, sorted(each.name for each in pkgutil.iter_modules()))
        print([importlib.util.find_spec(name) for name in ("msgspec", "opentelemetry", "google", "psutil", "borrow", "tests")])
    """
    traced = lent(shell, bare, source)
    assert "recorded run" in traced.stderr
    assert traced.stdout == shell.run(bare, "program.py", env={"PYTHONPATH": ""}).stdout


@pytest.mark.parametrize("name", ["msgspec", "platformdirs", "opentelemetry", "borrow"])
@pytest.mark.quick("msgspec")
def test_a_module_of_the_program_is_neither_shadowed_nor_taken_for_ours(name, bare, shell):
    shell.write("print('imported'); MARK = 'theirs'", f"{name}.py")
    source = f"""
        import otel_diag
        with otel_diag.span("before"): print("first")
        import {name}
        with otel_diag.span("after"): print({name}.MARK)
    """
    assert lent(shell, bare, source).stdout == "first\nimported\ntheirs\n"
    assert {"before", "after"} <= {span.name for span in shell.latest().spans}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.quick("fork")
def test_a_pool_s_workers_join_the_trace(method, bare, shell, http):
    shell.write("def work(number): return abs(number)", "jobs.py")
    source = f"""
        import multiprocessing, os
        from concurrent.futures import ProcessPoolExecutor
        from jobs import work
        if __name__ == "__main__":
            import otel_diag
            os.environ["PYTHONPATH"] = "/replaced/by/the/program"
            with otel_diag.span("submit"), ProcessPoolExecutor(2, multiprocessing.get_context({method!r})) as pool:
                print(list(pool.map(work, [-1, -2])))
    """
    done = lent(shell, bare, source, flags=["--instrument", "jobs"], env=http.env)
    assert done.stdout == "[1, 2]\n"
    calls = http.named("work")
    assert len(calls) == 2 and all(call.parent == http.one("submit").id for call in calls)


def test_a_spawned_worker_s_failure_is_that_of_the_script(bare, shell):
    source = """
        import multiprocessing, otel_diag
        @otel_diag.traced
        def invert(number): return 1 / number
        if __name__ == "__main__":
            with otel_diag.span("submit"), multiprocessing.get_context("spawn").Pool(1) as pool: pool.map(invert, [0])
    """
    page = lent(shell, bare, source, code=1).stderr
    assert "program.py failed: ZeroDivisionError" in page and "probably" not in page


def test_a_crash_is_answered_with_its_node_and_line(bare, shell):
    source = """
        import ctypes, otel_diag
        with otel_diag.node(3, op="Gather"):
            ctypes.string_at(0)
    """
    done = lent(shell, bare, source, code=139)
    assert all(part in done.stderr for part in ("SIGSEGV", "node 3", "program.py:3", "ctypes.string_at(0)"))


def test_a_journal_stays_under_its_cap_and_keeps_its_failure(bare, shell):
    source = """
        import otel_diag
        with otel_diag.span("convert", kind="compile"):
            for number in range(30_000):
                with otel_diag.node(number, op="Relu"): pass
            with otel_diag.node("last", op="Eigh"): raise ValueError("no kernel")
    """
    done = lent(shell, bare, source, env={"OTEL_DIAG_MAX_DISK": "1M"}, code=1)
    assert "node last" in done.stderr and "no kernel" in done.stderr
    assert sum(file.stat().st_size for file in shell.journal.rglob("*") if file.is_file()) <= 1 << 20


def test_a_copy_of_its_own_is_used(shell):
    shutil.copytree(ROOT / "otel_diag", shell.folder / "own" / "otel_diag")
    source = "import otel_diag\nwith otel_diag.span('work'): print(otel_diag.__file__)"
    done = lent(shell, sys.executable, source, env={"PYTHONPATH": shell.folder / "own"})
    assert done.stdout.startswith(str(shell.folder / "own")) and "recorded run" in done.stderr


def test_a_copy_of_its_own_that_lacks_a_dependency_is_named(bare, shell):
    done = lent(shell, bare, "print('fine')", env={"PYTHONPATH": ROOT})
    assert done.stdout == "fine\n"
    assert f"{bare} ran untraced: its own otel_diag lacks msgspec" in done.stderr


def test_the_testing_module_says_what_it_needs(bare, shell):
    assert "needs the package opentelemetry-sdk" in lent(shell, bare, "import otel_diag.testing", code=1).stderr


def test_every_attribute_is_recorded_as_by_an_installed_copy(bare, shell):
    def recorded(python):
        shell.lend("run", "--", python, PROGRAMS / "every_attribute.py", env={"PYTHONPATH": packages})
        spans = [span for span in shell.latest().spans if not span.name.startswith("run ")]
        return [(span.name, span.attributes | {"diag.memory.growth": None}) for span in spans]

    packages = packages_like(shell, "numpy")
    lent_spans = recorded(bare)
    assert len(lent_spans) > 10 and lent_spans == recorded(sys.executable)


def test_doctor_checks_a_python_and_its_tools(bare, shell, http):
    shell.write("__version__ = '0.1'", "tools/onnx/__init__.py")
    done = shell.lend("doctor", "--python", bare.parents[1], env=http.env | {"PYTHONPATH": shell.folder / "tools"})
    assert "that `otel-diag run` lends it" in done.stdout
    rows = {line.split()[0]: line for line in done.stdout.splitlines() if line.strip()}
    assert "does not fit" in rows["onnx"] and rows["onnx"].endswith("0.1")
    assert "not installed" in rows["onnxruntime"]
    assert not list(shell.journal.glob("runs/*"))


def test_doctor_names_a_python_s_own_copy(shell, http):
    done = shell.cli("doctor", "--python", sys.executable, env=http.env)
    assert "its own otel_diag" in done.stdout and str(ROOT / "otel_diag") in done.stdout


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "there is no such program"),
        ("#!/bin/sh\necho 'libpython is missing' >&2; exit 127", "libpython is missing"),
        ('#!/bin/sh\nexec {bare} -I "$@"', "does not read PYTHONPATH"),
        ('#!/bin/sh\nPYTHONPATH="$PYTHONPATH:$PWD/tools" exec {bare} "$@"', "the integration onnx was imported"),
    ],
)
@pytest.mark.quick("None-there is no such program")
def test_doctor_says_what_is_wrong_with_a_python(script, cause, bare, shell, http):
    shell.write("import os; os.abort()", "tools/onnx.py")
    if script:
        shell.write(script.format(bare=bare), "python")
        (shell.folder / "python").chmod(0o755)
    assert cause in " ".join(shell.lend("doctor", "--python", "./python", env=http.env, code=1).stdout.split())


def test_pytest_finds_the_plugin_without_an_entry_point(bare, shell):
    packages = packages_like(shell, "")
    shell.write("def test_good(): pass\ndef test_bad(): assert 1 == 2", "test_sample.py")
    command = [bare, "-m", "pytest", "-q", "-W", "error", "--otel-diag", "test_sample.py"]
    done = shell.lend("run", "--", *command, env={"PYTHONPATH": packages}, code=1)
    assert "1 failed, 1 passed" in done.stdout
    assert "test_bad" in done.stderr and "test_sample.py:2" in done.stderr
