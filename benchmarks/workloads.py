"""Measures one tracer in this process. Each line of input names a workload, and gets CPU µs for each operation."""

from __future__ import annotations

import functools
import json
import os
import sys
import threading
import time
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
    with tracer.root():
        tracer.node(0)  # Raises here, and not in a thread, if the tracer has no nodes.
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


def measure(tracer: Any, workload: Workload, traces: int, threads: int) -> dict[str, float]:
    body, spans = workload
    in_caller: list[float] = []

    def run() -> None:
        began = time.thread_time()
        for _ in range(traces // threads):
            with tracer.root():
                body()
        in_caller.append(time.thread_time() - began)

    began = time.process_time()
    workers = [threading.Thread(target=run) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    tracer.flush()
    in_all, scale = time.process_time() - began, 1e6 / (traces * PER_TRACE)
    return {"caller": sum(in_caller) * scale, "all": in_all * scale, "spans": traces * (spans + 1)}


def main() -> None:
    tracer = getattr(tracers, sys.argv[1])(os.environ["BENCH_RECEIVER"])
    prepared = functools.cache(lambda name: WORKLOADS[name](tracer))
    for name, traces in map(json.loads, sys.stdin):
        try:
            figures = measure(tracer, prepared(name), traces, 4 if name == "threads" else 1)
        except NotImplementedError:
            figures = {}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
