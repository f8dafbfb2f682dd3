"""What `make demo` runs: two conversions, through the bundled collector, into a local Jaeger."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from otel_diag._jaeger.local import Ports

CONVERT = [sys.executable, str(Path(__file__).with_name("convert.py"))]
OTEL_DIAG = [sys.executable, "-m", "otel_diag"]
MODELS = {"light:resnet50": 0, "light:bvlc_alexnet": 1}  # With the exit code that each should give.


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("OTEL_EXPORTER", "OTEL_TRACES"))
    }
    ports = [f"--{name}-port={port}" for name, port in asdict(Ports().where_free()).items()]
    started = subprocess.run([*OTEL_DIAG, "up", "--collector", *ports], stdout=subprocess.PIPE, text=True)
    has_jaeger = started.returncode == 0
    if has_jaeger:
        print(started.stdout, end="")
        environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = started.stdout.rpartition("=")[2].strip()
        environment["no_proxy"] = "127.0.0.1"
    else:
        print("Jaeger is not running, for the reason above, so the spans are shown here instead.")
        environment["OTEL_DIAG_ENABLED"] = "true"
    for model, expected in MODELS.items():
        print(f"\n$ python examples/convert.py {model}", flush=True)
        if subprocess.run([*CONVERT, model], env=environment).returncode != expected:
            return 1
        if not has_jaeger:
            subprocess.run([*OTEL_DIAG, "show"], env=environment, check=True)
    if has_jaeger:
        print("\n$ otel-diag open", flush=True)
        link = subprocess.run(
            [*OTEL_DIAG, "open", "--no-browser"], stdout=subprocess.PIPE, text=True, check=True
        ).stdout
        print(f"The failed node and what fed it: {link}\nStop the collector and Jaeger with: make down")
    return 0


if __name__ == "__main__":
    sys.exit(main())
