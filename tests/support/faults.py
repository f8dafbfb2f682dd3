"""Makes the file and socket operations of the journal and the shipper fail, one after another.

One thread records, ships and trims a run through the real classes, with real files and a real receiver. A first pass
counts the operations. Each further pass fails one of them, and perhaps all of the next few as well.
"""

import errno
import fcntl
import logging
import mmap
import os
import random
import re
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

from otel_diag._base import guard, unpatched
from otel_diag._journal import disk_usage, folders, locks, records, segment
from otel_diag._journal.writer import Writer
from otel_diag._settings.destination import Destination
from otel_diag._shipping import drain, http_connection
from otel_diag._shipping.delivery import Delivery
from otel_diag._shipping.sending import send_run

ERRORS = (errno.EMFILE, errno.EIO, errno.ENOSPC, errno.EACCES, errno.EINTR)
FOR_A_WHILE = 40  # This many operations in a row fail.

_OS_FUNCTIONS = "open listdir stat lstat fstat mkdir replace rename unlink ftruncate posix_fallocate".split()  # noqa: SIM905
_FILE_METHODS = ("read", "write", "truncate")
_SOCKET_METHODS = ("__init__", "connect", "send", "recv")
_SITE = SimpleNamespace(id=0, record=(records.SITE, 0, "work", {}, ["diag.arg.text"]))


@dataclass(frozen=True)
class Scenario:
    name: str
    has_destination: bool
    cap: int
    spans: int


SCENARIOS = (
    Scenario("shipped", has_destination=True, cap=1 << 30, spans=30),
    Scenario("only recorded", has_destination=False, cap=1 << 30, spans=30),
    Scenario("shipped at the cap", has_destination=True, cap=200 << 10, spans=44),
    Scenario("only recorded at the cap", has_destination=False, cap=200 << 10, spans=44),
)


@dataclass(frozen=True)
class Fault:
    first: int  # The number of the first operation that fails.
    count: int
    error: int


NO_FAULT = Fault(0, 0, 0)


class Injector:
    """Counts the operations in a `with` block, and fails those that the fault names."""

    def __init__(self, fault):
        self.fault = fault
        self.operations = []
        self._patches = ExitStack()

    @property
    def is_failing(self):
        return self.fault.first <= len(self.operations) < self.fault.first + self.fault.count

    def failing(self, name, function):
        def operation(*args, **kwargs):
            is_failing = self.is_failing
            self.operations.append(name)
            if is_failing:
                raise OSError(self.fault.error, os.strerror(self.fault.error))
            return function(*args, **kwargs)

        return operation

    def _open(self, *args, **kwargs):
        # Wrapping a descriptor is no operation.
        opener = unpatched.open if isinstance(args[0], int) else self.failing("open", unpatched.open)
        return _File(opener(*args, **kwargs), self)

    def __enter__(self):
        socket_class = http_connection.Socket
        targets = [(unpatched.os, name) for name in _OS_FUNCTIONS] + [(socket_class, name) for name in _SOCKET_METHODS]
        replacements = [(owner, name, self.failing(name, getattr(owner, name))) for owner, name in targets]
        replacements += [(module, "open", self._open) for module in (folders, segment, disk_usage)]
        replacements.append((fcntl, "flock", self.failing("flock", fcntl.flock)))
        own_mmap = SimpleNamespace(mmap=self._map)
        replacements += [(module, "mmap", own_mmap) for module in (segment, locks)]
        for owner, name, replacement in replacements:
            self._patches.enter_context(mock.patch.object(owner, name, replacement))
        return self

    def _map(self, descriptor, size):
        return (mmap.mmap if descriptor == -1 else self.failing("mmap", mmap.mmap))(descriptor, size)

    def __exit__(self, *_):
        self._patches.close()


class _File:
    def __init__(self, file, injector):
        self._file = file
        self._injector = injector

    def __getattr__(self, name):
        member = getattr(self._file, name)
        return self._injector.failing(name, member) if name in _FILE_METHODS else member

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()


class _Warnings(logging.Handler):
    def __init__(self):
        super().__init__()
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())

    def sum_of(self, pattern):
        return sum(int(count) for message in self.messages for count in re.findall(pattern, message))


class _Process:
    """What one traced process writes: a root, and spans inside it."""

    def __init__(self, run, number, scenario, destination):
        keys = [destination.key] if scenario.has_destination else []
        info = records.ProcessInfo(pid=number + 1, started=number + 1, top=number == 0, destinations=keys)
        self.writer = Writer(run, info, scenario.cap, 0.0, lambda: None)
        self.begun = []
        self._number = number
        self._root = self.start()

    def start(self):
        span = bytes([self._number + 1]) + len(self.begun).to_bytes(7, "big")
        self.writer.write((records.START, span, 1, 0, b"t" * 16, None, records.SAMPLED, None, ["x" * 1000]), _SITE)
        self.writer.spans_to_send += 1
        self.begun.append(span)
        return span

    def work(self, count):
        for _ in range(count):
            self.writer.write((records.END, self.start(), 2, None))

    def exit(self):
        self.writer.write((records.END, self._root, 3, None))
        self.writer.close()


def _record_and_ship(run, scenario, destination, injector):
    """Returns the spans that have begun, and the count that the exit's warning gives for those that are lost."""
    delivery = Delivery(run, destination)
    processes = []

    def ship():
        if scenario.has_destination:
            delivery.in_memory = [each.writer.storage.memory for each in processes if each.writer.storage.in_memory]
            delivery.pump()

    def begin_process():
        processes.append(_Process(run, len(processes), scenario, destination))
        return processes[-1]

    parent = begin_process()
    for _ in range(3):
        worker = begin_process()
        worker.work(scenario.spans // 2)
        parent.work(scenario.spans // 3)
        ship()
        worker.work(scenario.spans // 2)
        worker.exit()
    parent.exit()
    ship()
    injector.fault = NO_FAULT
    writers = [each.writer for each in processes]
    warning = drain.describe_undelivered(SimpleNamespace(delivery=delivery, failure=None), writers)
    delivery.close_transport()
    delivery.lock.release()
    lost = sum(map(int, re.findall(r"(\d+) spans had no place", warning)))
    return {span for each in processes for span in each.begun}, lost + sum(each.storage.dropped for each in writers)


def run_once(scenario, fault, receiver):
    """Returns the operations that were made, and counts of what became of the spans."""
    destination = Destination("http/protobuf", f"{receiver.url}/v1/traces")
    receiver.spans = []
    warnings = _Warnings()
    guard._logged_warnings.clear()
    logging.getLogger("otel_diag").addHandler(warnings)
    try:
        with tempfile.TemporaryDirectory() as folder:
            run = os.path.join(folder, "runs", "run")
            with Injector(fault) as injector:
                begun, counted = _record_and_ship(run, scenario, destination, injector)
            receipt = send_run(run, destination, again=False, stall_timeout=10, show_progress=lambda *_: None)
    finally:
        logging.getLogger("otel_diag").removeHandler(warnings)
    counted += warnings.sum_of(r"(\d+) spans had no place")
    missing = len(begun - {span.id for span in receiver.spans})
    return injector.operations, Counter(
        passes=1,
        spans=len(begun),
        counted_as_dropped=min(missing, counted),
        lost_silently=max(missing - counted, 0),
        sent_twice=len(receiver.spans) - (len(begun) - missing),
        left_unsent=bool(receipt.failure) + receipt.undelivered,
        internal_errors=sum("the program goes on" in message for message in warnings.messages),
    )


def faults_for(operations, seed, *, exhaustive):
    """Each operation with every error and both lengths, or else with one of each by chance."""
    chance = random.Random(seed)
    for first in range(operations):
        faults = [Fault(first, count, error) for count in (1, FOR_A_WHILE) for error in ERRORS]
        yield from faults if exhaustive else [chance.choice(faults)]


def is_harmful(outcome):
    return bool(outcome["lost_silently"] or outcome["left_unsent"] or outcome["internal_errors"])
