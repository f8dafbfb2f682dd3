"""Kills writers and shippers at seeded random moments. `send` must then deliver every span that had begun."""

from __future__ import annotations

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.receiver import Receiver

# Inside each span it notes that span's number in a file of its own, which a kill cannot take back either.
WRITER = """
import os, sys, time, otel_diag
notes = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
@otel_diag.traced
def work(name, depth):
    os.write(notes, f"{name}\\n".encode())
    if depth:
        work(name + "+", depth - 1)
with otel_diag.span("root"):
    print(flush=True)
    for n in range(10**6):
        work(f"{sys.argv[2]}.{n}", n % 3)
        if n % 8 == 0:
            time.sleep(0.001)
"""
OTEL_DIAG = [sys.executable, "-m", "otel_diag"]


def kill_once(
    kind: str, number: int, folder: Path, plain: dict[str, str], sending: dict[str, str], delay: float
) -> None:
    writer = [sys.executable, "-c", WRITER, str(folder / "begun"), str(number)]
    command = {"run": [*OTEL_DIAG, "run", "--", *writer], "send": [*OTEL_DIAG, "send", "--all"]}.get(kind, writer)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(command, env=plain if kind == "writer" else sending, **options) as process:
        if kind != "send":
            process.stdout.readline()
        time.sleep(delay + (0.3 if kind == "send" else 0))
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as name, Receiver() as receiver:
        folder = Path(name)
        plain = {**os.environ, "OTEL_DIAG_DIR": name, "OTEL_DIAG_ENABLED": "true", "XDG_STATE_HOME": name}
        for number in range(arguments.kills):
            kind = ("writer", "writer and shipper", "run", "send")[number % 4]
            kill_once(kind, number, folder, plain, plain | receiver.env, chance.uniform(0, 0.35))
        time.sleep(0.5)  # The last one killed lets go of its lock.
        final = subprocess.run([*OTEL_DIAG, "send", "--all"], env=plain | receiver.env, capture_output=True, text=True)
        begun = set((folder / "begun").read_text().split())
    copies: dict[bytes, set[bytes]] = {}
    for span in receiver.spans:
        copies.setdefault(span.id, set()).add(span.raw.SerializeToString())
    missing = len(begun - {span.attributes.get("diag.arg.name") for span in receiver.spans})
    orphans = sum(bool(span.parent) and span.parent not in copies for span in receiver.spans)
    unequal = sum(len(each) > 1 for each in copies.values())
    print(f"kills: {arguments.kills}, begun: {len(begun)}, missing: {missing}, without their parent: {orphans}")
    print(f"sent twice: {len(receiver.spans) - len(copies)}, of which not identical: {unequal}")
    if final.returncode:
        print(
            "\n".join(line for line in final.stderr.splitlines() if " sent " not in line and "nothing to" not in line)
        )
    return int(bool(missing or orphans or unequal or not begun))


if __name__ == "__main__":
    sys.exit(main())
