import random
import shutil
import socket
import zipfile

import pytest

from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.reading import archives
from otel_diag._report.reading.archives import BadArchive, unpacked
from otel_diag._report.reading.catalog import Choice
from tests.support.programs import convert_models

STREAM = "18f47fd35fe8a5dd-23716"


@pytest.fixture
def run(shell):
    return convert_models(shell, "net:relu,LRN")


@pytest.mark.full
def test_a_bundle_says_what_it_holds_and_serves_every_command_elsewhere(shell, http):
    convert_models(shell, "net:relu,LRN,crash", flags=[], env=http.env, code=139)
    summary = shell.json("summary")
    done = shell.cli("bundle", "-o", "report.zip")
    assert socket.gethostname() in done.stderr and str(shell.folder) in done.stderr and "3 nodes" in done.stderr
    with zipfile.ZipFile(shell.folder / "report.zip") as archive:
        assert "no converter for LRN" in archive.read("summary.txt").decode()
        assert socket.gethostname() in archive.read("README.txt").decode()
    shutil.rmtree(shell.journal)
    temporary = shell.folder / "temporary"
    temporary.mkdir()

    summary["run"]["path"] = str(shell.folder / "report.zip")
    assert shell.json("summary", "report.zip", env={"TMPDIR": temporary}) == summary
    assert list(temporary.iterdir()) == []
    assert "node 1 LRN" in shell.cli("show", "report.zip").stdout and "LRN" in shell.cli("sarif", "report.zip").stdout
    assert "sent 5 spans" in shell.cli("send", "report.zip", env=http.env).stderr
    shell.cli("bundle", "report.zip", "-o", "again.zip")
    assert "No differences" in shell.cli("diff", "report.zip", "again.zip").stdout


def test_only_an_earlier_bundle_is_replaced(shell, run):
    shell.cli("bundle", "-o", "b.zip")
    shell.cli("bundle", "-o", "b.zip")
    assert "is no bundle" in shell.cli("bundle", "-o", shell.write("mine", "model.zip"), code=1).stderr
    assert (shell.folder / "model.zip").read_text() == "mine"
    assert "model.zip is damaged" in shell.cli("summary", "model.zip", code=2).stderr


@pytest.mark.parametrize("layout", ["its content", "the folder", "the journal", "backslashes", "a zip in a zip"])
@pytest.mark.quick("its content")
def test_a_runs_folder_is_read_however_it_was_zipped(layout, shell, run):
    base = str(shell.folder / "artifact")
    roots = {"the folder": shell.journal / "runs", "the journal": shell.folder / "state"}
    path = shutil.make_archive(base, "zip", roots.get(layout, run))
    if layout in ("backslashes", "a zip in a zip"):
        with zipfile.ZipFile(path) as inner, zipfile.ZipFile(f"{base}-outer.zip", "w") as outer:
            if layout == "backslashes":
                for name in inner.namelist():
                    outer.writestr(name.replace("/", "\\"), inner.read(name))
            else:
                outer.write(path, "bundles/net.zip")
        path = outer.filename
    with unpacked(path) as (found,):
        scan = scan_run(Choice(found))
    assert (scan.run.id, scan.failure_count, scan.run.outcome.text) == (shell.latest().id, 1, "finished")


@pytest.mark.parametrize(
    ("name", "size", "words"),
    [
        (f"../{STREAM}/00000000.seg", 1, "leaves the archive"),
        ("/etc/passwd", 1, "leaves the archive"),
        ("a\\..\\..\\b", 1, "leaves the archive"),
        (f"{STREAM}/00000000.seg", 17 << 20, "limit of 16 MiB"),
        ("model.onnx", archives.MAX_BYTES + 1, "limit of 2 GiB"),
    ],
)
def test_a_path_or_a_size_that_is_out_of_bounds_is_refused_before_anything_is_unpacked(name, size, words, tmp_path):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        archive.writestr(name, b"x")
        archive.getinfo(name).file_size = size
    with pytest.raises(BadArchive, match=words), unpacked(archive.filename):
        pass


def test_damage_anywhere_gives_a_refusal_or_does_no_harm(shell, run):
    shell.cli("bundle", "-o", "b.zip")
    whole = (shell.folder / "b.zip").read_bytes()
    chance = random.Random(0)
    refused = 0
    for number in range(200):
        at = chance.randrange(len(whole))
        damaged = whole[:at] + (b"" if number % 4 == 0 else bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        (shell.folder / "damaged.zip").write_bytes(damaged)
        try:
            with unpacked(str(shell.folder / "damaged.zip")) as runs:
                assert [scan_run(Choice(each)).failure_count for each in runs] in ([1], [])
        except BadArchive:
            refused += 1
    assert refused > 150
