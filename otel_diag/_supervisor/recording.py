"""What `run` keeps going beside its command: the root span with its journal."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .._journal.framing import decoder
from .._journal.verdicts import ASKED_NOTE
from .._tracing.state import tracing
from .._values.text import label
from . import child_reports, untraced
from .child import Child
from .closing import Closing
from .death_analysis import DeathAnalysis
from .root_span import RootSpan
from .run_plan import RunPlan
from .timeout import Timeout

if TYPE_CHECKING:
    from .._report.analysis.scan import Scan


class Recording:
    """Records a command that has just been started by `plan`."""

    def __init__(self, plan: RunPlan, report_folder: str) -> None:
        self._plan = plan
        self._report_folder = report_folder
        self.root = RootSpan(plan)
        self.has_untraced_python = False
        tracing.add_journal_note("supervisor", {"reports": label(report_folder, 4096)})
        if self.root.config.settings.verify:
            tracing.add_journal_note(ASKED_NOTE, {"is_from_run": True})
        decoder()  # Making it now saves the time after the command, when the user waits.

    def close(self, child: Child, status: int, limit: Timeout, inform_user: Callable[[str], None]) -> Scan | None:
        """Records how the command ended, and delivers the run. Returns its scan, unless it is plainly healthy."""
        analysis = DeathAnalysis(child, status, child.report(), limit if limit.killed else None)
        for message in (
            *child_reports.untraced_pythons(self._report_folder),
            *untraced.messages(self._report_folder, analysis.pythons),
        ):
            tracing.add_journal_note("untraced", {"text": label(message, 4096)})
            inform_user(message)
            self.has_untraced_python = True
        for message in child_reports.unmatched_patterns(self._report_folder, self._plan.patterns_to_instrument):
            inform_user(message)
        return Closing(self.root).close(analysis, self._report_folder, inform_user)
