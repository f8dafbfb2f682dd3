"""Feeds cut, damaged and forged journals to the reader, the reports and the encoder."""

from __future__ import annotations

import argparse
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path
from zlib import crc32

from otel_diag._jaeger import excerpts
from otel_diag._journal import framing
from otel_diag._report import sarif
from otel_diag._report.analysis import listing
from otel_diag._report.analysis.index import Index
from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.diff import data as diff
from otel_diag._report.diff import page
from otel_diag._report.html.page import as_html
from otel_diag._report.reading.catalog import Choice
from otel_diag._report.show.filters import Filter
from otel_diag._report.show.tree import Tree
from otel_diag._report.summary import data as summary
from otel_diag._report.summary import page as summary_page
from otel_diag._shipping.encoding import encode_span

SEED_RUN = Path(__file__).resolve().parents[1] / "tests" / "journal" / "format-1" / "run"
LIMIT_SECONDS, LIMIT_BYTES = 20, 1 << 30
HUGE_CLAIMS = (b"\xdd\xff\xff\xff\xff", b"\xdf\x7f\xff\xff\xff", b"\xdb\xff\xff\xff\xff", b"\x91" * 3000)


def scramble(data: bytes, chance: random.Random) -> bytes:
    at, size = chance.randrange(len(data) + 1), chance.choice((1, 1, 1, 4, 64))
    return chance.choice(
        (
            data[:at],
            data[:at] + chance.randbytes(size) + data[at + size :],
            data[:at] + bytes(size) + data[at + size :],
            data[:at] + data[at + size :],
            data[:at] + chance.choice(HUGE_CLAIMS) + data[at + 1 :],
            data[:at] + framing.FRAME.pack(framing.MARK, len(data) // 2, 0) * size + data[at:],
        )
    )


def forge(data: bytes, chance: random.Random) -> bytes:
    """Changes, repeats and reorders records, and gives them right checksums."""
    ends = [framing.HEADER_SIZE, *(end for _, end in framing.scan(data, framing.HEADER_SIZE, None))]
    payloads = [data[start + framing.FRAME.size : end] for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007
    for _ in range(chance.randint(1, 4) if payloads else 0):
        a, b = chance.randrange(len(payloads)), chance.randrange(len(payloads))
        payloads[a] = chance.choice((scramble(payloads[a], chance), payloads[b]))
    frames = (framing.FRAME.pack(framing.MARK, len(each), crc32(each)) + each for each in payloads)
    return data[: framing.HEADER_SIZE] + b"".join(frames)


def exercise(path: Path, intact: Index) -> None:
    choice = Choice(str(path))
    listing.list_run(choice.path)
    scan = scan_run(choice)
    summarised = summary.summarise(scan, "http://jaeger")
    list(summary_page.render(summarised).text())
    as_html(scan, summarised)
    sarif.report(scan)
    if problem := scan.first_problem:
        excerpts.excerpt(choice, problem)
    index = Index(choice)
    list(Tree(index, Filter(), None).lines(fold=True, colour=False, width=80))
    list(page.render(diff.compare(intact, index)).markdown())
    for number in range(len(index)):
        encode_span(index.load(number))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    chance, slowest, intact = random.Random(arguments.seed), 0.0, Index(Choice(str(SEED_RUN)))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (LIMIT_BYTES, LIMIT_BYTES))
    with tempfile.TemporaryDirectory() as folder:
        run = shutil.copytree(SEED_RUN, Path(folder, "run"))
        originals = {path: path.read_bytes() for path in sorted(run.glob("*/*")) if path.stat().st_size}
        for _ in range(arguments.rounds):
            path = chance.choice(list(originals))
            path.write_bytes(chance.choice((scramble, forge))(originals[path], chance))
            signal.alarm(LIMIT_SECONDS)  # A hang ends the process.
            began = time.perf_counter()
            exercise(run, intact)
            slowest = max(slowest, time.perf_counter() - began)
            path.write_bytes(originals[path])
    signal.alarm(0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (10 if sys.platform == "linux" else 20)
    print(f"{arguments.rounds} journals, no crash; slowest {slowest * 1000:.0f} ms, peak memory {peak} MiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
