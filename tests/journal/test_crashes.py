import os
import shutil
import signal
import stat
import subprocess
import sys

import pytest

from tests.support.environments import ROOT
from tests.support.programs import ON, missing

DEATHS = {
    "SIGTERM": "os.kill(os.getpid(), 15)",
    "SIGKILL": "os.kill(os.getpid(), 9)",
    "SIGSEGV": "ctypes.string_at(0)",
    "exit": "os._exit(7)",
}
DYING = """
import ctypes, os, otel_diag
@otel_diag.step
def die(): {}
@otel_diag.traced
def lower(): die()
with otel_diag.span("root"):
    for n in range(100): otel_diag.traced(abs)(n)
    with otel_diag.node(42, op="Conv"): lower()
"""
WORK = """
import os, shutil, otel_diag
work = otel_diag.traced(name="work")(lambda n: None)
with otel_diag.span("root"):
    for n in range(6000):
        work(n)
        if n == 1500: {}
print("done")
"""


def assert_whole(receiver, marks):
    assert len(receiver.named("abs")) == 100 and not any(span.failed for span in receiver.named("abs"))
    for name in ("root", "node Conv", "lower"):
        span = receiver.one(name)
        assert span.failed and ({"diag.unfinished": True} | marks).items() <= span.attributes.items()
    assert [(event.name, event.attributes["diag.unfinished"]) for event in receiver.one("lower").events] == [
        ("die", True)
    ]


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.quick("http-SIGTERM")
def test_a_death_loses_nothing(death, shell, receiver):
    shell.python(DYING.format(DEATHS[death]), env=ON, code=7 if death == "exit" else -signal.Signals[death])
    assert shell.json("runs")[0]["outcome"] == "died"
    shell.cli("send", env=receiver.env)
    assert len(receiver.spans) == 103
    assert_whole(receiver, {})


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.quick("SIGTERM")
def test_run_reports_a_death_and_where_it_happened(death, shell, http):
    done = shell.traced(
        DYING.format(DEATHS[death]), env=http.env, code=7 if death == "exit" else 128 + signal.Signals[death]
    )
    assert_whole(http, {"diag.exit.code": 7} if death == "exit" else {"diag.exit.signal": death})
    assert all(part in done.stderr for part in ("Conv (node 42)", "call lower", "step die", death))


def test_folders_and_files_are_private(shell, http):
    shell.traced(WORK.format("pass"), env=http.env, umask=0)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (shell.journal, *shell.journal.rglob("*"))}
    assert modes == {(True, 0o700), (False, 0o600)}


def assert_goes_on(done, http, *, may_repeat=False):
    assert done.stdout == "done\n"
    assert done.stderr.count("otel_diag:") == done.stderr.count("cannot write the journal") == 1, done.stderr
    arrived = [(span.attributes["diag.arg.n"], span.id) for span in http.named("work")]
    assert [number for number, _ in sorted(set(arrived) if may_repeat else arrived)] == list(range(6000))
    assert not http.one("root").failed


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.quick("http-False")
def test_a_disk_that_takes_no_more(supervised, shell, receiver):
    source = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))" + WORK.format("pass")
    assert_goes_on((shell.traced if supervised else shell.python)(source, env=receiver.env), receiver)


@pytest.mark.quick("http")
def test_a_folder_that_cannot_be_made(shell, receiver):
    (shell.folder / "file").touch()
    assert_goes_on(shell.python(WORK.format("pass"), env=receiver.env | {"OTEL_DIAG_DIR": "file/journal"}), receiver)


@pytest.mark.quick("http")
def test_a_folder_that_is_deleted(shell, receiver):
    source = WORK.format("shutil.rmtree(os.environ['OTEL_DIAG_DIR'], ignore_errors=True)")
    assert_goes_on(shell.python(source, env=receiver.env | {"OTEL_DIAG_DIR": "journal"}), receiver)


@pytest.mark.full
@pytest.mark.parametrize("options", ["size=400k", "ro"])
def test_a_file_system_that_is_really_full_or_read_only(options, shell, receiver):
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        missing("mounting a small file system needs unshare")
    (shell.folder / "small").mkdir()
    script = f"mount -t tmpfs -o {options} none small && exec {sys.executable} {shell.write(WORK.format('pass'))}"
    done = shell.run(*private, "sh", "-c", script, env=receiver.env | {"OTEL_DIAG_DIR": "small"})
    # At exit a full disk may take a part of what is in memory. If that has not been sent yet, it goes from both places.
    assert_goes_on(done, receiver, may_repeat="size" in options)


@pytest.mark.full
def test_with_neither_disk_nor_collector_memory_is_bounded_and_the_loss_is_counted(shell, http):
    source = """
        import otel_diag
        from otel_diag._journal.memory import MAX_HELD_BYTES
        from otel_diag._tracing.state import tracing
        for n in range(20_000): otel_diag.traced(len)("x" * 4000)
        (writer,) = [each for output in tracing.outputs for each in output.writers]
        assert sum(map(len, writer.storage.memory.held.values())) < MAX_HELD_BYTES * 1.1
    """
    http.hang()
    done = shell.python(source, env=http.env | {"OTEL_DIAG_DIR": os.devnull, "OTEL_DIAG_EXIT_TIMEOUT": "0.1"})
    assert "20000 spans had no place in the journal" in done.stderr


@pytest.mark.full
def test_a_short_stress_run(shell):
    assert "missing: 0" in shell.run(sys.executable, ROOT / "benchmarks" / "stress.py", "--kills", "12").stdout


def test_files_that_are_deleted_from_a_folder_that_stays(shell, http):
    source = "import glob" + WORK.format(
        "[os.unlink(path) for end in ('seg', 'lock') for path in glob.glob(f'journal/runs/*/*/*.{end}')]"
    )
    assert_goes_on(shell.python(source, env=http.env | {"OTEL_DIAG_DIR": "journal"}), http)
