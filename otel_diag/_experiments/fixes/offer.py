"""Keeps a helper that has all of the program's conversions, for as long as one of them has failed or may crash."""

from __future__ import annotations

import os
import tempfile
from contextlib import suppress

from ..._conversion import jobs
from ..._conversion.onnx_model import path_of
from ..._record.failures import recorded_failure
from ..._settings import handover
from ..._tracing.api import innermost_open_span
from ..trials.messages import Offer

_helpers: list[str] = []


def add(job: jobs.Job, continued: jobs.Job | None = None) -> jobs.Job:
    job.on_change = _offer
    return jobs.add(job, continued)


def note_raised(job: jobs.Job, error: Exception) -> None:
    job.has_raised, job.is_running = True, False
    if failure := recorded_failure(error, innermost_open_span()):
        job.failures.append(f"{failure.origin_id.hex()}:{failure.number}")
    _offer()


def _offer() -> None:
    """Replaces the helper with one that knows all that has happened."""
    for original in (job.chain[0].original for job in jobs.known if job.has_failed):
        path = path_of(original.model) if original else None
        is_kept = path is not None and path.startswith(os.environ[handover.FOLDER_VARIABLE])
        if path and not is_kept and path.startswith(os.path.join(tempfile.gettempdir(), tempfile.gettempprefix())):
            jobs.keep_file(path)
    while _helpers:
        with suppress(OSError):
            os.unlink(_helpers.pop())  # This dismisses the helper.
    if any(job.has_failed or job.is_running for job in jobs.known):
        from ..trials.server import offer_to_run
        from .worker import FixWorker

        _helpers.extend(filter(None, [offer_to_run(FixWorker(list(jobs.known)), Offer(), handover.FIXES)]))
