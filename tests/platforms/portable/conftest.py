"""End-to-end tests that run on every platform: `pytest --confcutdir tests/platforms/portable tests/platforms/portable`.

DIAG_USERS_PYTHON names a Python that has onnx and onnxruntime, and should lack otel_diag. The default is this one.
"""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from otel_diag._base.guard import ERROR_FILE_VARIABLE
from tests.support.receiver import Receiver

ROOT = Path(__file__).resolve().parents[3]
START = f"import sys; sys.path[0] = {str(ROOT)!r}; from otel_diag._cli import main; sys.exit(main())"
MODELS = """
import numpy as np, onnx
from onnx import helper, numpy_helper

def save(path, *ops, **weights):
    '''A chain of ops on `x`. Each is a name, a type and its further inputs.'''
    values = ["x", *(f"{name}_out" for name, *_ in ops[:-1]), "y"]
    nodes = [helper.make_node(op, [values[at], *more], [values[at + 1]], name) for at, (name, op, *more) in enumerate(ops)]
    port = lambda name, shape: [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
    stored = [numpy_helper.from_array(np.asarray(each), name) for name, each in weights.items()]
    graph = helper.make_graph(nodes, "net", port("x", ["batch", 6]), port("y", ["a", "b"]), stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
"""


class User:
    """Works in a folder whose name has a space and a letter that is not ASCII."""

    python = os.environ.get("DIAG_USERS_PYTHON") or sys.executable
    otel_diag = (sys.executable, "-c", START)

    def __init__(self, folder):
        self.folder = folder / "my modèls" / "x64"
        self.folder.mkdir(parents=True)
        self.errors = folder / "internal-errors"
        self.write(MODELS, "models.py")
        kept = {name: value for name, value in os.environ.items() if "OTEL_" not in name and name != "PYTHONPATH"}
        self.variables = kept | {
            "OTEL_DIAG_DIR": str(folder / "the journal"),
            "OTEL_DIAG_START_METHOD": os.environ.get("DIAG_START_METHOD", "auto"),
            "OTEL_DIAG_JAEGER_MIRROR": "none",
            "OTEL_DIAG_EXIT_TIMEOUT": "30",
            "XDG_STATE_HOME": str(folder / "state"),
            "ORT_DISABLE_TELEMETRY": "1",
            "PYTHONIOENCODING": "utf-8",
            ERROR_FILE_VARIABLE: str(self.errors),
        }

    def write(self, source, name="convert.py"):
        (self.folder / name).write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return name

    def start(self, *command, env=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | {"encoding": "utf-8"}
        command = command[0] if options.get("shell") else command
        return subprocess.Popen(command, cwd=self.folder, env=self.variables | (env or {}), **pipes, **options)

    def run(self, *command, code=0, **options):
        with self.start(*command, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=240)
            finally:
                process.kill()
        assert code is None or process.returncode == code, f"exit {process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def cli(self, *arguments, **options):
        return self.run(*self.otel_diag, *arguments, **options)

    def traced(self, source, *arguments, flags=(), **options):
        return self.cli("run", *flags, "--", self.python, self.write(source), *arguments, **options)

    def summary(self):
        return json.loads(self.cli("summary", "--json").stdout)

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.05)

    def has_ended(self, pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path)
    yield user
    assert not user.errors.exists(), user.errors.read_text()


@pytest.fixture
def http():
    with Receiver() as receiver:
        yield receiver
