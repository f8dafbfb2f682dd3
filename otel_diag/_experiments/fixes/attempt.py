"""Searches for the remedies that all of a program's failed conversions need, and writes `fix.py` if they are found."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence

from ... import _schema as schema
from ..._base.progress import status_line
from ..._codec import from_json
from ..._journal.fixes import Change, Fix, FixSearch
from ..._platform import system
from ..._report.analysis.findings import Finding
from ..._report.analysis.scan import Scan
from ..._report.text.wording import counted
from ..trials.link import Gone, Link
from ..trials.messages import INVALID, Request
from ..trials.search import Stopped
from . import script
from .advice import advice_for
from .messages import JobFacts, Program, Trial
from .precision import PrecisionSearch, compared
from .remedy import Remedy
from .search import Search
from .trials import Trials

_SECONDS_TO_DESCRIBE = 60.0


class _NoFix(Exception):
    """The message says why."""


class Attempt:
    """For one process of the run. `seconds` is the time allowed for each of its conversions."""

    def __init__(self, link: Link, scan: Scan, seconds: float, tell: Callable[[str], None]) -> None:
        self._link = link
        self._scan = scan
        self._seconds = seconds
        self._tell = tell
        self._show: Callable[[str], None] = print
        self._remedies: Sequence[Remedy] = []
        self._trials: dict[int, Trials] = {}
        self._before: dict[int, Trial] = {}  # For the jobs whose precision was searched.
        self._result = FixSearch()

    def run(self, folder: str) -> FixSearch:
        result, started = self._result, time.monotonic()
        try:
            self._program = self._ask_for_program()
            # A later step may have a remedy for the fault of an earlier one, as a session has for an export's.
            failed = [each for each in reversed(self._program.jobs) if self._is_wanted(each)]
            result.failures = [each.id for job in failed for each in self._findings_of(job)]
            if not failed:
                raise _NoFix("what failed is not a conversion that trials can repeat")
            if self._program.arguments[:1] in ([], ["-c"], ["-"]):
                raise _NoFix("the program is not a script or a module, so fix.py could not run it")
            with status_line() as self._show:
                for job in failed:
                    self._solve(job)
                result.fix = self._confirmed(failed)
            self._write(result.fix, folder, failed)
        except _NoFix as reason:
            result.reason = str(reason)
        except (Stopped, KeyboardInterrupt) as stop:
            result.reason = f"{str(stop) or 'Ctrl-C'} stopped the search"
            if isinstance(stop, Stopped) and not stop.has_helper_gone:
                result.reason += "; a longer time may find a fix"
        result.tried = list({each: None for trials in self._trials.values() for each in trials.tried})
        result.trials = sum(each.count for each in self._trials.values())
        result.seconds = round(time.monotonic() - started, 1)
        return result

    def _ask_for_program(self) -> Program:
        try:
            reply = self._link.ask(Request("program", subject="{}", seconds=self._seconds + _SECONDS_TO_DESCRIBE))
        except Gone:
            raise Stopped(has_helper_gone=True) from None
        if not reply.text:
            raise _NoFix(f"the helper process did not get the model: {reply.detail or reply.outcome}")
        program: Program = from_json(reply.text.encode(), type=Program)
        return program

    def _is_wanted(self, job: JobFacts) -> bool:
        """A failure that the program has caught, and has worked around with a later conversion, needs no fix."""
        if job.is_running or job.has_bad_verdict:
            return True
        is_worked_around = any(each.number > job.number and not each.has_failed for each in self._program.jobs)
        return job.has_failed and (not is_worked_around or any(each.ended_run for each in self._findings_of(job)))

    def _findings_of(self, job: JobFacts) -> list[Finding]:
        """Its own, with the further blockers that the same conversion has listed."""
        of_process = [
            each for each in (*self._scan.failures, *self._scan.unfinished) if each.pid == self._link.offer.pid
        ]
        own = [each for each in of_process if each.id in job.failures or (job.is_running and each.death)]
        conversions = {each.conversion for each in own} - {None}
        return own + [each for each in of_process if each not in own and each.conversion in conversions]

    def _trials_of(self, job: JobFacts) -> Trials:
        if job.number not in self._trials:
            self._trials[job.number] = Trials(self._link.ask, job.number, self._seconds - job.seconds_spent, self._show)
        return self._trials[job.number]

    def _remedies_for(self, job: JobFacts) -> list[Remedy]:
        return [each for each in self._remedies if not each.places or not set(each.places).isdisjoint(job.places)]

    def _solve(self, job: JobFacts) -> None:
        trials, applied = self._trials_of(job), self._remedies_for(job)
        failure = trials.run(applied)
        if failure.failure is None:
            if not applied:
                raise _NoFix("the failure did not come back when the conversion was repeated")
            return
        findings = [each for other in self._program.jobs if other.root == job.root for each in self._findings_of(other)]
        self._result.advice = advice_for(job, [*findings, *self._scan.warnings], failure)
        lines = {line.source for each in findings for _, line in each.lines if line.source}
        lines |= {node.source for each in findings for node in each.suspects if node.source}
        search = Search(trials, lines, [each.node.op or "" for each in findings if each.node], self._tell)
        if failure.failure.kind == INVALID:
            # A model whose inputs this runtime cannot be fed may still have a remedy for its set-up.
            changed = ([*applied, each] for each in trials.remedies(applied, (), failure) if each.is_setup)
            found: Sequence[Remedy] | None = next((each for each in changed if trials.run(each).has_passed), None)
            if found is None:
                raise _NoFix(f"the conversion could not be repeated: {failure.message}")
        elif failure.is_mismatch:
            found = self._solve_precision(job, applied, failure) or search.solve(applied, failure)
        else:
            found = search.solve(applied, failure) or self._solve_precision(job, applied, failure)
        if found is None:
            if search.furthest is None:
                raise _NoFix(
                    "no remedy made the conversion work" if trials.tried else "there is no remedy for such a fault"
                )
            self._result.helped = list(map(_change_of, search.furthest[0]))
            self._result.advice = advice_for(job, [*findings, *self._scan.warnings], search.furthest[1])
            raise _NoFix(f"some blockers were removed, but not this one: {search.furthest[1].message}")
        self._remedies = [*self._remedies, *_without_needless(applied, found[len(applied) :], trials)]
        self._result.advice = []

    def _solve_precision(self, job: JobFacts, applied: Sequence[Remedy], failure: Trial) -> Sequence[Remedy] | None:
        trials = self._trials_of(job)
        if not (remedies := [each for each in trials.remedies(applied, (), failure) if each.is_for_precision]):
            return None
        search = PrecisionSearch(trials, applied, remedies)
        if found := search.solve():
            self._before[job.number] = search.before
            if search.was_hurried:
                self._result.reason = (
                    "the time ran short; a longer --trial-time may leave fewer nodes at full precision"
                )
        return found

    def _confirmed(self, failed: list[JobFacts]) -> Fix:
        """A rewrite applies in each capture, so the program's healthy conversions must stay healthy."""
        fix = Fix(list(map(_change_of, self._remedies)), schema.MATCHES)
        for job in [*failed, *(each for each in self._program.jobs if each not in failed and not each.has_failed)]:
            trials = self._trials_of(job)
            is_first, remedies = job is failed[0], self._remedies_for(job)
            if not remedies:
                continue
            trial = (trials.confirm if is_first else trials.run)(remedies, wants_costs=job.number in self._before)
            if job in failed and not (
                trial.has_passed and not (trial.unchecked and job.has_bad_verdict and trial.runtime != "torch")
            ):
                raise _NoFix(f"the changes did not hold when they were tried again: {trial.message or trial.unchecked}")
            if not trial.has_passed and trials.run([]).has_passed:
                raise _NoFix(f"the changes would break another of the program's conversions: {trial.message}")
            if job in failed:
                fix.verdict = schema.UNCHECKED if trial.unchecked else fix.verdict
                before = self._before.get(job.number)
                lines = [
                    _measured(trial),
                    *(compared(before, trial) if before else trial.errors[:1] * (not trial.unchecked)),
                ]
                fix.measured += lines if is_first or before else []
        return fix

    def _write(self, fix: Fix, folder: str, failed: list[JobFacts]) -> None:
        program, findings = self._program, [each for job in failed for each in self._findings_of(job)]
        start = next((each.span.process.cwd for each in findings), None) or os.getcwd()
        captures = list(dict.fromkeys(each.capture for each in failed))
        try:
            text = script.text_of(self._remedies, captures, imports_torch=program.imports_torch)
            path = script.write(folder, text, os.path.join(start, program.arguments[0]))
        except OSError as error:
            self._result.reason = f"fix.py could not be written to {folder}: {error.strerror}"
            return
        if path.name != "fix.py":
            self._result.reason = f"fix.py is in use, or is not as otel-diag wrote it, so the fix is in {path.name}"
        fix.file = os.path.abspath(path)
        shown = os.path.relpath(fix.file, start) if fix.file.startswith(start + os.sep) else fix.file
        command = system.join([*program.python, shown, *program.arguments])
        fix.command = command if start == os.getcwd() else system.in_folder(start, command)
        self._result.has_stopped_script = any(each.ended_run for each in findings)


def _without_needless(applied: Sequence[Remedy], new: Sequence[Remedy], trials: Trials) -> Sequence[Remedy]:
    """An option or a set-up that came later may have removed an earlier blocker too."""
    for number, remedy in reversed(list(enumerate(new[:-1]))):
        others = [*new[:number], *new[number + 1 :]]
        is_doubtful = remedy.is_setup or any(not each.is_rewrite for each in others[number:])
        if is_doubtful and not remedy.is_for_precision and trials.run([*applied, *others]).has_passed:
            new = others
    return new


def _measured(trial: Trial) -> str:
    inputs = counted(trial.inputs, "input")
    if trial.unchecked:
        return f"only the conversion was confirmed: {trial.unchecked}"
    return f"the whole model converts, runs in {trial.runtime}, and matches the unchanged original on {inputs}"


def _change_of(remedy: Remedy) -> Change:
    call = remedy.places[0].line if len({each.line for each in remedy.places}) == 1 else None
    return Change(remedy.description, remedy.code.strip(), remedy.source, remedy.source_text or call)
