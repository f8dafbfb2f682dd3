"""What each earlier release has stored opens whole. The release's own code, from the Git history, records it."""

import json
import sys

import pytest

from tests.support.environments import ROOT
from tests.support.programs import missing

pytestmark = pytest.mark.full
RELEASES = {"0.1.0": "59c56ab", "0.2.0": "4f2ede9"}


@pytest.mark.parametrize("version", RELEASES)
def test_a_journal_and_a_bundle_of_an_earlier_release_open_whole(version, shell, http):
    if shell.run("git", "-C", ROOT, "archive", "-o", shell.folder / "old.tar", RELEASES[version], code=None).returncode:
        missing("the Git history is not there")
    (old := shell.folder / "old").mkdir()
    shell.run("tar", "-xf", "old.tar", "-C", old)

    def old_cli(*words, **options):
        return shell.run(sys.executable, "-m", "otel_diag", *words, env={"PYTHONPATH": old}, **options).stdout

    assert old_cli("--version").strip() == version
    old_cli("run", "--", sys.executable, old / "examples" / "convert.py", "light:bvlc_alexnet", code=1)
    spans = json.loads(old_cli("show", "--json"))["spans"]
    stored = [shell.latest().path]
    if version != "0.1.0":
        stored.append(old_cli("bundle", "-o", "old.zip").strip())
    for run in stored:
        read = shell.json("show", run)
        assert read["run"]["journal_warnings"] == [] and len(spans) > 80
        assert [{key: new[key] for key in span} for span, new in zip(spans, read["spans"], strict=True)] == spans
        assert "UNSUPPORTED_OPERATOR in LRN (nodes 18, 22)" in shell.cli("summary", run).stdout
        assert "<b>MaxPool</b>" in shell.cli("summary", "--html", run).stdout
        assert f"sent {len(spans)} spans" in shell.cli("send", "--again", run, env=http.env).stderr
