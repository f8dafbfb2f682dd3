import json
import shutil
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import otel_diag
from otel_diag._journal import framing
from otel_diag._journal import records as r
from otel_diag._journal.folders import Stream, streams_of
from otel_diag._journal.reader import Reader
from otel_diag._tracing.state import tracing
from tests.support.environments import ROOT

FIXTURE = Path(__file__).with_name("format-1")
SPAN = b"span-id!"
RECORDS = [r.Event(SPAN, n, f"event {n}", {"text": "é" * n}) for n in range(12)]
FRAMES = [framing.frame(record) for record in [*RECORDS, r.Seal(r.EXITED, 0, 0)]]
WHOLE = framing.header(65536) + b"".join(FRAMES)
ENDS = [framing.HEADER_SIZE + sum(map(len, FRAMES[: at + 1])) for at in range(len(RECORDS))]


def read(folder, data):
    (folder / "00000000.seg").write_bytes(data)
    reader = Reader(Stream(str(folder)))
    return list(reader.records()), reader.damage


def test_a_cut_at_any_byte_keeps_every_whole_record_and_is_reported(tmp_path):
    assert read(tmp_path, WHOLE) == (RECORDS, [])
    for cut in range(len(WHOLE)):
        records, damage = read(tmp_path, WHOLE[:cut])
        assert records == RECORDS[: sum(end <= cut for end in ENDS)]
        assert damage, cut


@given(st.integers(0, len(WHOLE) - 1), st.binary(min_size=1, max_size=40))
def test_damage_costs_only_the_records_that_it_touches(tmp_path, at, noise):
    data = (WHOLE[:at] + noise + WHOLE[at + len(noise) :])[: len(WHOLE)]
    records, damage = read(tmp_path, data)
    intact = [
        record
        for record, frame, end in zip(RECORDS, FRAMES, ENDS, strict=False)
        if data[end - len(frame) : end] == frame
    ]
    assert (records, bool(damage)) == (intact, data != WHOLE)


def test_the_unused_rest_of_a_dead_writers_segment_is_no_damage(tmp_path):
    assert read(tmp_path, WHOLE[: ENDS[-1]].ljust(65536, b"\0")) == (RECORDS, [])


def test_a_record_past_the_limit_is_refused_by_name_and_never_allocated(tmp_path):
    tracemalloc.start()
    records, (damage,) = read(
        tmp_path, WHOLE[: ENDS[0]] + framing.FRAME.pack(framing.MARK, 2**32 - 1, 0) + WHOLE[ENDS[0] :]
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert records == RECORDS and "MAX_RECORD" in damage and peak < 1 << 20


def test_the_writer_cuts_such_a_record_down(shell, caplog):
    otel_diag.configure()
    with otel_diag.span("wide", **{f"k{n}": "x" * 4000 for n in range(2000)}):
        pass
    tracing.finish()
    assert "MAX_RECORD" in caplog.text
    assert ([span.name for span in shell.latest().spans], shell.latest().warnings) == (["wide"], [])


def test_each_segment_reads_alone_and_a_missing_one_is_reported(shell):
    otel_diag.configure()
    work = otel_diag.traced(abs)
    for n in range(5000):
        work(n)
    tracing.finish()
    (stream,) = streams_of(shell.latest().path)
    first, second, _ = stream.segments()
    Path(stream.segment_path(second)).unlink()
    assert "missing" in shell.latest().warnings[0]
    Path(stream.segment_path(first)).unlink()
    assert {span.name for span in shell.latest().spans} == {"abs"} and shell.latest().top.pid


@pytest.mark.parametrize("command", ["summary", "show", "send"])
@pytest.mark.quick("summary")
def test_a_newer_format_gets_a_clear_message(command, shell, http, monkeypatch):
    run = shutil.copytree(FIXTURE / "run", shell.folder / "copy")
    monkeypatch.setattr(framing, "VERSION", 2)
    for segment in run.glob("*/*.seg"):
        segment.write_bytes(framing.header(64) + b"unknown")
    done = shell.cli(command, run, env=http.env, code=1)
    assert "format 2" in done.stderr and "upgrade" in done.stderr and "Traceback" not in done.stderr


def test_the_fixture_of_format_1_holds_every_kind_of_record_and_opens_whole(shell, http):
    run = shutil.copytree(FIXTURE / "run", shell.folder / "copy")
    kinds = set()
    for stream in streams_of(str(run)):
        reader = Reader(stream)
        kinds |= {type(record) for record in reader.records()} | {type(reader.seal)}
        assert reader.damage == []
    assert kinds >= set(r.Record.__args__[:16])
    expected = json.loads((FIXTURE / "spans.json").read_text())
    assert shell.json("show", run)["spans"] == expected
    shell.cli("send", run, env=http.env)
    assert {span.id.hex(): span.attributes for span in http.spans} == {
        each["span_id"]: each["attributes"] for each in expected
    }


@pytest.mark.full
def test_a_short_fuzzing_run(shell):
    import sys

    assert "no crash" in shell.run(sys.executable, ROOT / "benchmarks" / "fuzz.py", "--rounds", "300").stdout
