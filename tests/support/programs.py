"""Runs real programs and the real command line in a folder of their own."""

import json
import os
import subprocess
import sys
import textwrap
import time

import pytest

from otel_diag._base.guard import ERROR_FILE_VARIABLE
from otel_diag._report.reading.catalog import choose

from .environments import ROOT, Unavailable, environment
from .recorded import RecordedRun

OTEL_DIAG = [sys.executable, "-m", "otel_diag"]
# This one needs no PYTHONPATH, through which the Pythons below it would have an otel_diag of their own.
LENDER = [
    sys.executable,
    "-c",
    f"import runpy, sys; sys.path[0] = {str(ROOT)!r}; runpy.run_module('otel_diag', None, '__main__')",
]
EXAMPLE = [sys.executable, str(ROOT / "examples" / "convert.py")]
ON = {"OTEL_DIAG_ENABLED": "true"}


def missing(reason):
    """In CI nothing may be missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))


def python_of(name):
    chosen = os.environ.get("DIAG_ENVIRONMENT", name)
    if chosen != name and not (chosen == "none" and name.startswith("python-")):
        pytest.skip(f"DIAG_ENVIRONMENT leaves out {name}")
    try:
        return str(environment(name) / "bin" / "python")
    except Unavailable as error:
        missing(error)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class InternalErrors:
    """The file to which otel_diag appends its internal errors, in this process and in all that inherit from it."""

    def __init__(self, path):
        self.path = path

    def take(self):
        """What has been logged since the last call. A test that provokes an internal error takes it to check it."""
        text = self.path.read_text() if self.path.exists() else ""
        self.path.unlink(missing_ok=True)
        return text


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.journal = folder / "state" / "otel-diag"
        self.started = []

    def environment(self, env=None):
        own = {"PYTHONPATH": str(ROOT), "XDG_STATE_HOME": str(self.folder / "state"), "OTEL_DIAG_JAEGER_MIRROR": "none"}
        return {name: str(value) for name, value in (os.environ | own | (env or {})).items()}

    def write(self, source, name="program.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return str(path)

    def run(self, *command, env=None, code=0, timeout=300, **options):
        done = subprocess.run(
            [str(word) for word in command],
            env=self.environment(env),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert code is None or done.returncode == code, (
            f"exit {done.returncode}\n{done.stdout[-3000:]}{done.stderr[-5000:]}"
        )
        # A child that is given an environment of its own does not know the error file, but it shares this stderr.
        if "failed; the program goes on" in done.stderr and ERROR_FILE_VARIABLE in os.environ:
            with open(os.environ[ERROR_FILE_VARIABLE], "a") as errors:
                errors.write(done.stderr[-5000:])
        return done

    def start(self, *command, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen(command, env=self.environment(env), cwd=self.folder, **pipes | options))
        return self.started[-1]

    def python(self, source, *arguments, **options):
        return self.run(sys.executable, self.write(source), *arguments, **options)

    def cli(self, *arguments, **options):
        return self.run(*OTEL_DIAG, *arguments, **options)

    def lend(self, *arguments, env=None, **options):
        return self.run(*LENDER, *arguments, env={"PYTHONPATH": ""} | (env or {}), **options)

    def traced(self, source, *arguments, python=sys.executable, flags=(), **options):
        return self.cli("run", *flags, "--", python, self.write(source), *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def latest(self):
        return RecordedRun(choose(None, str(self.journal)).path)

    def stop_all(self):
        for process in self.started:
            process.kill()
            process.wait()


def named(spans, name):
    return [span for span in spans if span.name == name]


def one(spans, name):
    (span,) = named(spans, name)
    return span


def is_child(span, parent):
    return span.parent is not None and span.parent.span_id == parent.context.span_id


def failed(span):
    return span.status.status_code.name == "ERROR"


def convert_models(shell, *models, flags=None, **options):
    """Records a run of tests/programs/convert_models.py, below `otel-diag run` if there are flags, and gives its path."""
    command = [sys.executable, ROOT / "tests" / "programs" / "convert_models.py", *models]
    if flags is None:
        shell.run(*command, **{"env": ON} | options)
    else:
        shell.cli("run", *flags, "--", *command, **options)
    return shell.latest().path
