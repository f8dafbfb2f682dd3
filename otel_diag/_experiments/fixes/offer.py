"""Keeps a helper that has all of the program's conversions, for as long as one of them has failed or may crash."""

from __future__ import annotations

import os
import sys
import tempfile
from contextlib import suppress

from ..._conversion import jobs
from ..._conversion.onnx_model import path_of
from ..._record.failures import recorded_failure
from ..._settings import handover
from ..._tracing.api import innermost_open_span
from ..trials.messages import Offer
from ..verify.results import CannotCompare

_helpers: list[str] = []


def add(job: jobs.Job, continued: jobs.Job | None = None) -> jobs.Job:
    job.on_change = _offer
    job.places = [*(continued.places if continued else ()), jobs.place_of_call(job.stages[-1].name)]
    return jobs.add(job, continued)


def note_raised(job: jobs.Job, error: Exception) -> None:
    job.has_raised, job.is_running = True, False
    if failure := recorded_failure(error, innermost_open_span()):
        job.failures.append(f"{failure.origin_id.hex()}:{failure.number}")
    _offer()


def keep_file(path: str) -> None:
    """Copies an original ONNX file, which the program may replace or remove before the search."""
    store = os.environ[handover.FOLDER_VARIABLE]
    for original in {job.original for job in jobs.known if job.original}:
        if path_of(original.model) == os.path.abspath(path) and not path.startswith(store) and "onnx" in sys.modules:
            from ..verify.onnx_files import onnx_file

            with suppress(OSError, CannotCompare):
                original.model = onnx_file(path).copy_into(tempfile.mkdtemp(dir=store))


def _offer() -> None:
    """Replaces the helper with one that knows all that has happened."""
    for original in (job.chain[0].original for job in jobs.known if job.has_failed):
        if path := original and path_of(original.model):
            keep_file(path)
    while _helpers:
        with suppress(OSError):
            os.unlink(_helpers.pop())  # This dismisses the helper.
    if any(job.has_failed or job.is_running for job in jobs.known):
        from ..trials.helpers import offer_to_run
        from .worker import FixWorker

        _helpers.extend(filter(None, [offer_to_run(FixWorker(list(jobs.known)), Offer(), handover.FIXES)]))
