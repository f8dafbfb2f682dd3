"""Measures one tracer in this process, and prints CPU microseconds for each operation as JSON."""

from __future__ import annotations

import json
import resource
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from typing import Any

import tracers

PER_TRACE = 500
# What runs PER_TRACE operations, and how many spans that makes.
Workload = tuple[Callable[[], None], int]


def work(a: Any, b: float, c: str) -> int:
    return 1


def repeat(function: Callable[..., Any], first: Any = None, times: int = PER_TRACE) -> Callable[[], None]:
    def loop() -> None:
        for n in range(times):
            function(n if first is None else first, 2.5, "conv")

    return loop


def flat(tracer: Any) -> Workload:
    return repeat(tracer.call(work)), PER_TRACE


def nested(tracer: Any) -> Workload:
    @tracer.call
    def descend(a: int, b: float, c: str) -> int:
        return descend(a - 1, b, c) if a else 1

    return repeat(descend, 19, PER_TRACE // 20), PER_TRACE


def steps(tracer: Any) -> Workload:
    inner = repeat(tracer.step(work))
    return repeat(tracer.call(lambda a, b, c: inner() or 1), times=1), 1 + PER_TRACE * tracer.spans_per_step


def nodes(tracer: Any) -> Workload:
    tracer.node(0)
    return repeat(lambda a, b, c: tracer.node(a)), PER_TRACE * (1 + tracer.spans_per_step)


def tensors(tracer: Any, size: int = 1 << 10) -> Workload:
    import numpy

    return repeat(tracer.call(work), numpy.ones((size // 1024, 256), "float32")), PER_TRACE


def failing(tracer: Any) -> Workload:
    failure = tracer.call(lambda a, b, c: 1 / 0)

    def caught(a: int, b: float, c: str) -> None:
        try:
            failure(a, b, c)
        except ZeroDivisionError:
            pass

    return repeat(caught), PER_TRACE


WORKLOADS: dict[str, Callable[[Any], Workload]] = {
    "flat": flat,
    "nested": nested,
    "steps": steps,
    "nodes": nodes,
    "tensors": tensors,
    "failing": failing,
    "threads": flat,
    "huge tensor": lambda tracer: tensors(tracer, 1 << 30),
}


def measure(tracer: Any, name: str, url: str, traces: int) -> dict[str, float]:
    (body, spans), threads = WORKLOADS[name](tracer), 4 if name == "threads" else 1
    in_caller: list[float] = []

    def run(count: int) -> None:
        began = time.thread_time()
        for _ in range(count):
            with tracer.root():
                body()
        in_caller.append(time.thread_time() - began)

    def arrived() -> int:
        return int(urllib.request.urlopen(f"{url}/count").read())

    run(1)
    tracer.flush()
    in_caller.clear()
    before, began = arrived(), time.process_time()
    workers = [threading.Thread(target=run, args=(traces // threads,)) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    tracer.flush()
    in_all, scale = time.process_time() - began, 1e6 / (traces * PER_TRACE)
    return {
        "caller": sum(in_caller) * scale,
        "all": in_all * scale,
        "arrived": (arrived() - before) / (traces * (spans + 1)),
        "peak": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }


def main() -> None:
    cls, url, traces, *names = sys.argv[1:]
    tracer, results = getattr(tracers, cls)(url), {}
    for name in names:
        try:
            results[name] = measure(
                tracer, name, url, 4 if name == "failing" or (name, cls) == ("steps", "TorchOriginal") else int(traces)
            )
        except NotImplementedError:
            continue
    print(json.dumps(results))


if __name__ == "__main__":
    main()
