"""The package as users get it: built, and installed outside the checkout."""

import shutil
import subprocess
import sys
import venv

import pytest

from tests.support.environments import ROOT, requirements
from tests.support.receiver import Receiver
from tests.support.servers import FREE_PORTS, jaeger_binary, trace_of

pytestmark = pytest.mark.full
ALONE = {"PYTHONPATH": ""}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    venv.create(folder, with_pip=True)
    subprocess.run([folder / "bin" / "pip", "install", "-q", *requirements("example")], check=True)
    return folder / "bin"


def source_for(kind, shell):
    """A repository of the working tree, so that what is not committed yet is tested too."""
    listed = shell.run("git", "-C", ROOT, "ls-files", "-co", "--exclude-standard").stdout.splitlines()
    for name in filter(lambda name: (ROOT / name).exists(), listed):
        (shell.folder / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, shell.folder / "repository" / name)
    if kind == "wheel":
        shell.run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./repository")
        return next(shell.folder.glob("*.whl"))
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Test"],
    ):
        shell.run("git", "-C", "repository", *words)
    return f"git+file://{shell.folder}/repository"


@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_works_from_end_to_end(kind, prefix, shell):
    shell.run(prefix / "pip", "uninstall", "-q", "-y", "otel-diag", env=ALONE)
    shell.run(prefix / "pip", "install", "-q", source_for(kind, shell), env=ALONE)
    example = [
        prefix / "python",
        shutil.copytree(ROOT / "examples", shell.folder / "examples") / "convert.py",
        "light:bvlc_alexnet",
    ]
    for protocol in ("http", "grpc"):
        with Receiver(protocol) as receiver:
            shell.run(*example, env=ALONE | receiver.env, code=1)
            assert len(receiver.spans) == 85
    (package,) = prefix.parent.glob("lib/*/site-packages/otel_diag")
    assert (package / "py.typed").exists() and (package / "_jaeger" / "collector" / "go" / "go.sum").exists()

    def cli(*words, code=0):
        return shell.run(prefix / "otel-diag", *words, env=ALONE, code=code).stdout

    venv.create(shell.folder / "bare")
    lent = [shell.folder / "bare" / "bin" / "python", "-c", "import otel_diag\nwith otel_diag.node(7): 1 / 0"]
    cli("run", "--", *lent, code=1)
    assert "ZeroDivisionError in node 7" in cli("summary")
    assert "The graph around node 7" in cli("summary", "--html")

    assert (ROOT / "collector" / "collector.yaml").read_text() in cli("up", "--print-config")
    try:
        ui = cli("up", "--binary", jaeger_binary(), *FREE_PORTS).split()[2]
        cli("run", "--", *example, code=1)
        assert cli("open").startswith(f"{ui}/trace/")
        before = trace_of(ui, trace := shell.latest().spans[0].start.trace)
        cli("down")
        ui = cli("up", "--binary", jaeger_binary(), *FREE_PORTS).split()[2]
        assert trace_of(ui, trace) == before and len(before) == 88
    finally:
        cli("down")
