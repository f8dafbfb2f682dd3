import re
import sys
from pathlib import Path

import pytest

from otel_diag._settings.table import TABLE
from tests.support.environments import ROOT
from tests.support.programs import python_of
from tools import reference, samples

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [
    *MANUAL,
    *(
        ROOT / f"{name}.md"
        for name in ("ARCHITECTURE", "CHANGELOG", "CONTRIBUTING", "benchmarks/README", "otel_diag/_journal/FORMAT")
    ),
]


def blocks(language):
    found = (
        (page, block)
        for page in PAGES
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    )
    return [pytest.param(block, id=page.stem) for page, block in found]


@pytest.mark.parametrize("source", blocks("python"))
@pytest.mark.quick("own-converter")
def test_python_examples_run(source, shell):
    assert "otel_diag:" not in shell.python(source).stderr


@pytest.mark.full
@pytest.mark.parametrize(
    "blocks",
    [
        pytest.param(blocks, id=f"{page.stem}-{Path(blocks[0]['script']).stem}")
        for page in samples.pages()
        for blocks in samples.sessions_in(page.read_text())
    ],
)
def test_each_sample_is_what_its_command_prints(blocks, shell):
    """`make docs-samples` brings the samples up to date."""
    python_of(blocks[0]["environment"])
    made = samples.run_session(blocks, shell)
    assert list(map(samples.comparable, made)) == [samples.comparable(each["text"]) for each in blocks]


def test_all_output_in_the_manual_is_a_sample():
    for page in MANUAL:
        assert re.findall(r"(?<!-->)\n```console", page.read_text()) == [], page.name


def test_the_generated_pages_are_up_to_date():
    """`make docs-reference` writes them."""
    assert {path: path.read_text() for path in reference.pages()} == reference.pages()


def test_the_written_pages_are_short():
    written = set(MANUAL) - reference.pages().keys()
    assert sum(len(page.read_text().split()) for page in written) <= 18_000


def test_links_lead_somewhere_and_the_index_lists_every_page():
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
            linked |= {path} if page.name == "index.md" else set()
    assert {page.name for page in set(MANUAL) - linked} == {"README.md", "index.md"}


def test_every_setting_is_documented():
    settings = (ROOT / "docs/reference/settings.md").read_text()
    assert [name for name in TABLE if not re.search(rf"`(OTEL_)?{name}`", settings, re.I)] == []


@pytest.mark.full
def test_the_commands_of_the_nightly_workflow_gate_on_a_regression(shell):
    commands = re.findall(r"- run: otel-diag (.*)", (ROOT / "docs/how-to/ci.md").read_text())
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
