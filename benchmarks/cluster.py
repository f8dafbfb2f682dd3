"""Runs the cluster's own configurations as local processes, kills parts of it under load, and measures it."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import requests

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from otel_diag._jaeger import api, build, bundled
from otel_diag._jaeger.processes import Server, free_port
from otel_diag._report.analysis.index import Index
from otel_diag._report.reading.catalog import Choice, all_runs
from otel_diag._shipping.encoding import encode_span
from tests.support.environments import CACHE, ROOT, environment
from tests.support.programs import EXAMPLE, OTEL_DIAG, Shell, wait_until
from tests.support.searches import EXPECTED, run_documented_searches
from tests.support.servers import collector_binary, jaeger_binary, trace_of

CONFIG = ROOT / "deploy" / "kubernetes" / "config"
CONVERSIONS, TOKEN, NOBODY = 20, "a-token-for-this-test", 65534

# The third span has as many events and attributes as an exported span can.
LARGE_SPANS = """
import otel_diag
from opentelemetry import trace
step = otel_diag.step(name="step")(lambda a, b: None)
with otel_diag.span("1,500 steps"):
    for n in range(1500):
        step(n, "x")
    with otel_diag.span("a list of 100 kB"):
        trace.get_current_span().set_attribute("names", ["x" * 1000] * 100)
    with otel_diag.span("the most attributes"):
        for n in range(10_000):
            trace.get_current_span().add_event("e", dict.fromkeys("abcdefghijklmnopqrstuvwxyz", True))
    with otel_diag.span("a long text"):
        otel_diag.traced(name="call")(lambda text: None)("é" * 100_000)
"""


def start_opensearch(folder: Path) -> tuple[subprocess.Popen[bytes], str]:
    """From a copy, since it refuses to run as root and root's cache is private."""
    prefix, port = environment("opensearch"), free_port()
    home = shutil.copytree(prefix / "libexec" / "opensearch", folder / "opensearch")
    libraries = shutil.copytree(prefix / "lib", folder / "lib", symlinks=True)
    user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
    (home / "logs").mkdir(exist_ok=True)
    if user:
        folder.chmod(0o755)
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
    settings = {
        "discovery.type": "single-node",
        "node.store.allow_mmap": "false",
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": free_port(),
        "cluster.routing.allocation.disk.threshold_enabled": "false",
    }
    variables = {
        "PATH": "/usr/bin:/bin",
        "OPENSEARCH_JAVA_HOME": str(libraries / "jvm"),
        "OPENSEARCH_JAVA_OPTS": "-Xms2g -Xmx2g",
    }
    command = [home / "bin" / "opensearch", *(f"-E{name}={value}" for name, value in settings.items())]
    process = subprocess.Popen(command, env=variables, cwd=home, stdout=subprocess.DEVNULL, **user)
    return process, f"http://127.0.0.1:{port}"


class Cluster:
    def __init__(self, folder: Path, opensearch: str, bulk: int) -> None:
        self.folder, self.opensearch, self.servers = folder, opensearch, {}
        (folder / "token").write_text(TOKEN)
        shared = {
            "OPENSEARCH_URL": opensearch,
            "BULK_BYTES": bulk,
            "UI_CONFIG": CONFIG / "jaeger-ui.json",
            "TOKEN_FILE": folder / "token",
            "JAEGER_ENDPOINT": "",
        }
        self.settings = {
            name: shared
            | {port: free_port() for port in ("GRPC_PORT", "HTTP_PORT", "HEALTH_PORT", "UI_PORT")}
            | {"QUEUE_DIR": folder / name}
            for name in ("jaeger-collector", "jaeger-query", "collector-0", "collector-1")
        }
        self.ui = f"http://127.0.0.1:{self.settings['jaeger-query']['UI_PORT']}"

    def start(self, name: str) -> None:
        settings = self.settings[name] | {
            "JAEGER_ENDPOINT": f"127.0.0.1:{self.settings['jaeger-collector']['GRPC_PORT']}"
        }
        (self.folder / name).mkdir(exist_ok=True)
        binary, config, probe = (
            (jaeger_binary(), name, "status") if "jaeger" in name else (collector_binary(), "collector", "")
        )
        command = [str(binary), "--config", str(CONFIG / f"{config}.yaml")]
        server = self.servers[name] = Server.start(
            name, command, {k: str(v) for k, v in settings.items()}, self.folder / f"{name}.log"
        )
        server.wait_until(lambda: api.get(f"http://127.0.0.1:{settings['HEALTH_PORT']}/{probe}") is not None)

    def endpoint(self, number: int) -> str:
        return f"http://127.0.0.1:{self.settings[f'collector-{number % 2}']['HTTP_PORT']}"

    def variables(self, number: int, journal: Path) -> dict[str, str]:
        return os.environ | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self.endpoint(number),
            "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{TOKEN}",
            "OTEL_DIAG_DIR": str(journal),
            "OTEL_DIAG_EXIT_TIMEOUT": "5m",
        }

    def index_statistics(self) -> dict[str, dict[str, int]]:
        answer = requests.get(f"{self.opensearch}/jaeger-span-*/_stats/indexing,store", timeout=60).json()
        return answer["_all"]["primaries"] or {"indexing": {"index_total": 0}}

    def stored(self) -> int:
        return self.index_statistics()["indexing"]["index_total"]

    def convert_while_killing(self, victim: str) -> bool:
        journal, before = self.folder / f"journal-{victim}", self.stored()
        command = [*OTEL_DIAG, "run", "--", *EXAMPLE, "light:resnet50"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        conversions = [subprocess.Popen(command, env=self.variables(n, journal), **quiet) for n in range(CONVERSIONS)]
        wait_until(lambda: self.stored() > before + 300, 600)
        os.kill(self.servers[victim].pid, signal.SIGKILL)
        at_kill = self.stored() - before
        time.sleep(3)
        self.servers[victim].stop()
        self.start(victim)
        codes = [each.wait() for each in conversions]
        runs = [Index(Choice(path)) for path in all_runs(str(journal))]
        total = sum(map(len, runs))
        settle(self.stored, before + total)
        missing = sum(api.wait_for(self.ui, run.load(0).start.trace, list(run.numbers), 5) for run in runs)
        twice = self.stored() - before - total + missing
        print(f"{victim} killed after {at_kill} of {total} spans: {missing} missing, {twice} stored twice")
        return not missing and not any(codes) and len(runs) == CONVERSIONS

    def measure(self) -> None:
        """Sends recorded runs anew, so that the converters do not take the machine's time."""
        journal, before = self.folder / "journal-jaeger-collector", self.stored()
        runs = [Index(Choice(path)) for path in all_runs(str(journal))]
        spans = [run.load(number) for run in runs for number in range(len(run))]
        size, began = sum(len(encode_span(span)) for span in spans), time.monotonic()
        subprocess.run(
            [*OTEL_DIAG, "send", "--all", "--again"], env=self.variables(0, journal), capture_output=True, check=True
        )
        settle(self.stored, before + len(spans))
        print(f"throughput: {(self.stored() - before) / (time.monotonic() - began):.0f} spans/s")
        for action in ("_forcemerge?max_num_segments=1", "_flush", "_refresh"):
            requests.post(f"{self.opensearch}/jaeger-span-*/{action}", timeout=600).raise_for_status()
        written = sum(path.stat().st_size for path in journal.rglob("*.seg"))
        indexed = self.index_statistics()["store"]["size_in_bytes"] / self.stored()
        print(
            f"bytes a span: journal {written / len(spans):.0f}, OTLP {size / len(spans):.0f}, OpenSearch {indexed:.0f}"
        )

    def stores_large_spans(self) -> bool:
        shell = Shell(self.folder)
        shell.python(LARGE_SPANS, env=self.variables(0, shell.journal) | {"OTEL_DIAG_MAX_VALUE": "1M"})
        recorded = shell.latest().spans
        trace = recorded[0].start.trace
        api.wait_for(self.ui, trace, [span.start.span for span in recorded], 60)
        stored = {span["name"]: len(span.get("events", ())) for span in trace_of(self.ui, trace)}
        print(f"{len(stored)} of {len(recorded)} large spans are stored, with these numbers of events: {stored}")
        return len(stored) == len(recorded) and stored["1,500 steps"] == 1500

    def finds_what_the_docs_say(self) -> bool:
        shell = Shell(self.folder)
        found = run_documented_searches(shell, self.ui, self.variables(0, shell.journal))
        wrong = {search: models for search, models in found.items() if models != EXPECTED[search]}
        print(f"{len(found) - len(wrong)} of {len(found)} documented searches find what they should", wrong or "")
        return found == EXPECTED

    def refuses_strangers(self) -> bool:
        wrong = [{}, {"authorization": "Bearer wrong"}]
        statuses = [
            requests.post(f"{self.endpoint(n)}/v1/traces", json={}, headers=each, timeout=10).status_code
            for n in (0, 1)
            for each in wrong
        ]
        print(f"without the token, and with a wrong one: {statuses}")
        return set(statuses) == {401}

    def removes_old_indices(self) -> bool:
        cleaner = build.go_build(
            bundled() / "go", "github.com/jaegertracing/jaeger/cmd/es-index-cleaner", CACHE / "index-cleaner"
        )
        subprocess.run([cleaner, "14", self.opensearch], check=True, capture_output=True)
        kept = self.stored() > 0
        subprocess.run([cleaner, "0", self.opensearch], check=True, capture_output=True)
        print(f"today's index is kept at 14 days: {kept}; removed at 0: {self.stored() == 0}")
        return kept and self.stored() == 0


def settle(count: Callable[[], int], expected: int) -> None:
    """Waits until the count is reached, or has stood still for longer than a collector's pause between retries."""
    last, deadline = -1, 0.0
    while (now := count()) < expected and (now != last or time.monotonic() < deadline):
        deadline, last = time.monotonic() + 30 if now != last else deadline, now
        time.sleep(0.1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bulk", type=int, default=1, help="BULK_BYTES for Jaeger")
    bulk = parser.parse_args().bulk
    with tempfile.TemporaryDirectory() as name:
        process, url = start_opensearch(Path(name))
        cluster = Cluster(Path(name), url, bulk)
        try:
            wait_until(
                lambda: process.poll() is not None or api.get(f"{url}/_cluster/health?wait_for_status=yellow"), 300
            )
            # In the cluster, an init container of Jaeger's collectors does this.
            limits = json.loads((CONFIG / "span-limits.json").read_text())
            requests.post(f"{url}/_template/otel-diag-span-limits", json=limits, timeout=60).raise_for_status()
            for server in cluster.settings:
                cluster.start(server)
            results = [
                cluster.refuses_strangers(),
                *map(cluster.convert_while_killing, ("jaeger-collector", "collector-0")),
            ]
            cluster.measure()
            results += [cluster.stores_large_spans(), cluster.finds_what_the_docs_say(), cluster.removes_old_indices()]
        finally:
            for server in reversed(cluster.servers.values()):
                server.stop()
            process.terminate()
            process.wait()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
