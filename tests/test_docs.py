import re
import sys

import pytest

from otel_diag._cli import COMMANDS
from otel_diag._settings.table import TABLE
from tests.support.environments import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(language):
    found = (
        (page, block)
        for page in PAGES
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    )
    return [pytest.param(block, id=page.stem) for page, block in found]


@pytest.mark.parametrize("source", blocks("python"))
@pytest.mark.quick("README")
def test_python_examples_run(source, shell):
    assert "otel_diag:" not in shell.python(source).stderr


@pytest.mark.parametrize("script", blocks("sh"))
@pytest.mark.quick("delivery")
def test_shell_examples_run(script, shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    script = script.replace(" python ", f" {sys.executable} ").replace("otel-diag ", f"{sys.executable} -m otel_diag ")
    assert shell.run("sh", "-ec", script).stdout


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = set()
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                    f"{page.name}: {anchor}"
                )
            linked |= {path} if page == PAGES[0] else set()
    assert linked >= set(PAGES[1:])


def test_every_setting_and_command_is_documented():
    settings, everything = (ROOT / "docs" / "settings.md").read_text(), "".join(page.read_text() for page in PAGES)
    assert [name for name in TABLE if not re.search(rf"`(OTEL_)?{name}`", settings, re.I)] == []
    assert [name for name in COMMANDS if f"otel-diag {name}" not in everything] == []


@pytest.mark.full
def test_the_commands_of_the_nightly_workflow_gate_on_a_regression(shell):
    commands = re.findall(r"- run: otel-diag (.*)", (ROOT / "docs" / "ci.md").read_text())
    *convert, gate = (f"{sys.executable} -m otel_diag {each}" for each in commands)
    converter = f"{sys.executable} {ROOT}/tests/programs/convert_models.py $OPS"
    script = "\n".join(convert).replace('python export.py "$MODEL"', converter)
    env = {"MODEL": "tagger", "GITHUB_STEP_SUMMARY": "page.md"}
    shell.run("sh", "-c", script, env=env | {"OPS": "net:relu"})
    shell.run("sh", "-c", gate, env=env)
    (shell.folder / "bundles" / "tagger.zip").rename(shell.folder / "bundles" / "last-night.zip")
    shell.run("sh", "-c", script, env=env | {"OPS": "net:LRN"})
    shell.run("sh", "-c", gate, env=env, code=1)
    assert "Newly failing" in (shell.folder / "page.md").read_text()
