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
def test_python_examples_run(source, shell):
    assert "otel_diag:" not in shell.python(source).stderr


@pytest.mark.parametrize("script", blocks("sh"))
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
