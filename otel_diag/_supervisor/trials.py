"""Runs the trials that the command's processes have left helpers for, once the command has ended."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from .._platform import system
from .._record.context import set_current_span
from .._settings import handover
from .root_span import RootSpan

if TYPE_CHECKING:
    from .._experiments.trials.link import Link
    from .._experiments.trials.messages import Offer

# A process that dies of any other signal was stopped from outside.
_FAULTS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "STATUS_", "status ")
_SECONDS_FOR_AN_OFFER = 30


def run_trials(root: RootSpan, report_folder: str) -> bool:
    """False if Ctrl-C has stopped them. The report must still be made."""
    with suppress(KeyboardInterrupt):
        for link in links_to_helpers(report_folder, handover.TRIALS):
            from .._experiments.trials.link import Gone
            from .._experiments.trials.search import Search

            with suppress(OSError, Gone):
                offer = link.offer
                failure, crash = (offer.failure, None) if offer.failure else _crash_of(offer, root)
                set_current_span(root.span.as_unsent_parent() if offer.opts_out_of_sending else root.span)
                search = Search(link.ask, offer.seconds, is_observed=offer.is_observed, crash=crash)
                was_interrupted = bool(failure) and search.run(failure)
                link.hang_up()
                if was_interrupted:
                    return False
        return True
    return False


def links_to_helpers(report_folder: str, kind: str) -> Iterator[Link]:
    names = os.listdir(report_folder) if os.path.isdir(report_folder) else []
    for path in [os.path.join(report_folder, name) for name in names if name.startswith(kind)]:
        from .._experiments.trials.link import Gone, Link

        with ExitStack() as stack:
            try:
                link = Link(connection := stack.enter_context(system.connect_to(path, _SECONDS_FOR_AN_OFFER)))
            except (OSError, Gone):
                continue
            connection.settimeout(None)
            yield link


def _crash_of(offer: Offer, root: RootSpan) -> tuple[str, str | None]:
    """The span in which the process crashed, with the signal, unless a hook has observed the node."""
    from .._report.analysis.scan import scan_run
    from .._report.reading.catalog import Choice

    for work in scan_run(Choice(root.run)).unfinished:
        death = work.death
        if work.pid == offer.pid and work.node is None and death and (death.signal or "").startswith(_FAULTS):
            # A worker's death is known only by its exit status.
            return work.id, system.fatal_name(death.code) or f"exit code {death.code}" if death.code else death.signal
    return "", None
