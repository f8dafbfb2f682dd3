import re
import sys

import pytest

from otel_diag._supervisor.posix.out_of_memory import counter_files
from tests.support.answers import Reports
from tests.support.programs import ON

MIB = 1 << 20
# The kernel counts a kill and then sends SIGKILL. These programs do both themselves, with a file for the counter.
RUN_WITH_OWN_COUNTER = """
import pathlib, sys
from otel_diag._cli import main
from otel_diag._supervisor.posix import out_of_memory
out_of_memory.counter_files = lambda: [pathlib.Path("counter")]
sys.exit(main())
"""
KILLED = """
import os, pathlib
pathlib.Path("counted").write_text("oom_kill {}\\n")
os.replace("counted", "counter")
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("supervised", [True, False])
@pytest.mark.quick("True")
def test_the_peak_and_the_growth_in_each_pass(supervised, shell):
    source = """
        import otel_diag
        with otel_diag.span("fold", kind="pass"): len(b"x" * (200 << 20))
        with otel_diag.span("inline", kind="pass"): kept = b"x" * (60 << 20)
        with otel_diag.span("rename", kind="pass"): pass
    """
    (shell.traced if supervised else shell.python)(source, env=ON)
    reports = Reports(shell)
    growth = {each["name"]: round(each["bytes"] / MIB, -1) for each in reports.json["memory_growth"]}
    assert growth == {"fold": 200, "inline": 60}
    (process,) = reports.json["processes"]
    assert 200 * MIB < process["peak_memory"] < 260 * MIB
    assert re.search(r"Memory by pass\n.*\n  \d+ MiB +fold", reports.text)


def test_a_process_that_records_nothing_has_its_own_peak(shell):
    big = shell.write("len(b'x' * (100 << 20))", "big.py")
    shell.cli("run", "--", "sh", "-c", f"{sys.executable} {big}; {sys.executable} {shell.write('', 'small.py')}")
    peaks = {each["program"]: each["peak_memory"] for each in Reports(shell).json["processes"]}
    assert peaks["small.py"] < 50 * MIB < 100 * MIB < peaks["big.py"]


@pytest.mark.parametrize("shell_line", ["exec {}", "{}; exit $?"])
@pytest.mark.parametrize("kills_after", [4, 5])
@pytest.mark.quick("4-exec {}")
def test_a_kill_for_memory_is_told_from_another_sigkill(kills_after, shell_line, shell, http):
    shell.write("oom_kill 4\n", "counter")
    line = shell_line.format(f"{sys.executable} {shell.write(KILLED.format(kills_after))}")
    shell.run(sys.executable, "-c", RUN_WITH_OWN_COUNTER, "run", "--", "sh", "-c", line, env=http.env, code=137)
    answer = Reports(shell).answer
    assert "SIGKILL" in answer
    assert ("lack of memory" in answer) == (kills_after == 5)
    assert ("diag.exit.out_of_memory" in http.one("program.py").attributes) == (kills_after == 5)


@pytest.mark.full
def test_a_kill_for_memory_is_seen_even_before_the_watcher_has_started(shell):
    slow_watcher = """
import time
from otel_diag._supervisor.posix.watcher import Watcher
start = Watcher.__init__
Watcher.__init__ = lambda *arguments, **options: time.sleep(1.5) or start(*arguments, **options)
"""
    shell.write("oom_kill 4\n", "counter")
    command = ["run", "--", sys.executable, shell.write(KILLED.format(5))]
    shell.run(sys.executable, "-c", slow_watcher + RUN_WITH_OWN_COUNTER, *command, code=137)
    assert "lack of memory" in Reports(shell).answer


def test_this_kernel_has_a_counter_where_we_look():
    assert any(re.search(r"^oom_kill \d+$", path.read_text(), re.M) for path in counter_files() if path.exists())


def test_diff_shows_the_versions_that_changed_even_after_a_crash(shell, http):
    shell.write("__version__ = '1.17.0'", "onnx/__init__.py")
    shell.write("__version__ = '2.0'", "tvm.py")
    shell.traced("import onnx, tvm", env={"PYTHONDONTWRITEBYTECODE": "1"})
    before = shell.latest().id
    shell.write("__version__ = '1.18.0'", "onnx/__init__.py")
    shell.traced("import os, tvm, onnx\nos.abort()", env=http.env, code=134)
    assert Reports(shell).json["run"]["versions"] == {"python": sys.version.split()[0], "onnx": "1.18.0", "tvm": "2.0"}
    assert http.one("run program.py").attributes["diag.version.onnx"] == "1.18.0"
    assert shell.json("diff", before, code=1)["versions"] == [{"name": "onnx", "before": "1.17.0", "after": "1.18.0"}]
    assert "onnx 1.17.0 -> 1.18.0" in shell.cli("diff", before, code=1).stdout


def test_watching_for_a_version_leaves_no_trace_in_an_import_that_warns_or_fails(shell):
    shell.write("import warnings\nwarnings.warn('old', stacklevel=2)", "tvm.py")
    shell.write("raise ImportError('no GLIBCXX')", "openvino.py")
    source = "import tvm\nprint(type(tvm.__spec__), type(tvm.__loader__))\nimport openvino"
    untraced = shell.python(source, code=1)
    traced = shell.traced(source, code=1)
    assert (traced.stdout, traced.stderr[: len(untraced.stderr)]) == (untraced.stdout, untraced.stderr)
