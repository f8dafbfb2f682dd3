"""What one run adds to a zoo: a result for each conversion, with the causes that kept it from succeeding."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from ... import _schema as schema
from ..._journal.records import ProcessInfo
from ..._platform import system
from ..._source.headline import one_line, short_type
from ..._values.conversion_names import prefixed
from ..._values.program_name import program_name
from ..analysis.conversions import RUNNING
from ..analysis.findings import Finding
from ..analysis.outcome_text import ending_summary, how_it_ended, outcome_of_run
from ..analysis.scan import Scan

_MAX_NAME_LENGTH = 100
# Each tool keeps the code that it has always set. These mean the same as one of the common codes.
_COMMON_KINDS = {
    "UNSUPPORTED_NODE": "UNSUPPORTED_OPERATOR",
    "DispatchError": "UNSUPPORTED_OPERATOR",
    "UnsupportedOperatorError": "UNSUPPORTED_OPERATOR",
    "ACCURACY_MISMATCH": "NUMERIC_MISMATCH",
}
# Messages that differ only in quoted names, paths, shapes and numbers have one cause.
_PARTICULARS = re.compile(r"'[^']*'|\"[^\"]*\"|\S*/\S+|0x[0-9a-f]+|\d+(?:, ?\d+)*")
# In these kinds the name or the number is the cause: to install one module does not bring another.
_EXACT_KINDS = ("ModuleNotFoundError", "ImportError", "AttributeError", "NameError", "KeyError", "SystemExit", "exit")
# A date, or the name of a temporary folder.
_CHANGING_NAME = re.compile(r"\d{4}-?\d\d-?\d\d[\d_:T-]*|(?<=/)tmp[a-z\d_]{8}\b|pytest-\d+")
_TYPES_OF_A_VERDICT = ("AssertionError", "Exception", "RuntimeError")


class FailureReason(NamedTuple):
    """One reason why a conversion failed."""

    kind: str
    op: str | None
    message: str
    source: str | None

    @property
    def key(self) -> tuple[str, str]:
        """The same cause in another conversion has the same key."""
        general_message = self.message if self.kind in _EXACT_KINDS else _PARTICULARS.sub("#", self.message)
        return self.kind, self.op or general_message

    @property
    def name(self) -> str:
        if self.op:
            return f"{self.kind} {self.op}"
        return ": ".join(filter(None, (self.kind, one_line(self.message, _MAX_NAME_LENGTH))))


@dataclass
class Result:
    """What a run made of one conversion."""

    outcome: str
    warnings: int
    summary: str | None = None  # The line of its foremost failure.
    causes: dict[tuple[str, str], FailureReason] = field(default_factory=dict)  # By their keys, the foremost first.
    is_unremarkable: bool = False  # It stands only for a run that had no fault outside its conversions.
    # The one conversion of a run with a `--name` has that name. This is the one that it would have among several.
    name_among_several: str | None = None
    folder: str = ""  # That of the file after which it is named. It tells two models of one name apart.
    verdict: str | None = None
    has_failed_verification: bool = False

    def add(self, findings: list[Finding]) -> None:
        for finding in findings:
            self.has_failed_verification |= finding.is_from_verification
            self.summary = self.summary or finding.summary
            cause = _cause_of(finding)
            self.causes.setdefault(cause.key, cause)


def results_of(scan: Scan) -> dict[str, Result]:
    """By name. A conversion that has not ended has none."""
    answer = scan.answer
    problems: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in sorted((*scan.failures, *scan.unfinished), key=lambda each: each is not answer):
        if not finding.follows_another:
            problems[finding.conversion].append(finding)
    warnings = Counter(warning.conversion for warning in scan.warnings)

    results = {}
    for conversion in scan.conversions:
        if conversion.outcome != RUNNING:
            result = results[conversion.name] = Result(conversion.outcome, warnings[conversion.name])
            result.add(problems[conversion.name])
            result.verdict = conversion.verdict
            if conversion.file and not scan.run_name:
                result.folder = _folder_in_project(conversion.file, scan.run.top)
            if conversion.name == scan.run_name:
                result.name_among_several = prefixed(scan.run_name, conversion.model)
    if scan.run.exit or not scan.run.is_alive:
        _add_run_itself(results, scan, problems[None], warnings[None])
    return results


def _folder_in_project(file: str, top: ProcessInfo) -> str:
    """A file's folder, in a form that stays the same in another checkout and on another night."""
    folder = PurePath(file).parent
    root = PurePath(top.repository or top.cwd)
    if folder.is_relative_to(root):
        # Outside a repository, only the working folder's own name says which project this is.
        folder = folder.relative_to(root if top.repository else root.parent)
    return _CHANGING_NAME.sub("*", folder.as_posix())


def _add_run_itself(results: dict[str, Result], scan: Scan, problems: list[Finding], warnings: int) -> None:
    """A script may fail before or after its conversion. With `run --name` and one conversion, the two are one."""
    name = scan.run_name or _command_name(scan.run.top.command)
    stands_for_model = bool(scan.run_name) and not scan.conversions
    result = results.setdefault(name, Result(schema.OUTCOME_OK, 0, is_unremarkable=not stands_for_model))
    result.warnings += warnings
    is_explained = any(conversion.is_bad for conversion in scan.conversions)
    if is_explained:
        problems = [each for each in problems if not _is_scripts_verdict(each)]
    if problems or (scan.has_failed and not is_explained):
        result.outcome = outcome_of_run(scan)
        result.add(problems)
        if not result.causes:
            cause = FailureReason("exit", None, how_it_ended(scan.run), None)
            result.causes[cause.key] = cause
            result.summary = ending_summary(scan.run)
    if result.causes or result.warnings:
        result.is_unremarkable = False


def _is_scripts_verdict(problem: Finding) -> bool:
    """A script that ends with an error to report its failed conversions, as in `2 models failed`, adds no cause."""
    is_own_raise = problem.error_type in _TYPES_OF_A_VERDICT and problem.raised_at == problem.source
    speaks_of_failures = "fail" in f"{problem.message} {problem.line.source_text}".lower()
    return problem.error_type == "SystemExit" or (problem.ended_process and is_own_raise and speaks_of_failures)


def _command_name(command: list[str]) -> str:
    """The program with its arguments, and without the interpreter."""
    program = program_name(command)
    position = next((at for at, word in enumerate(command) if word.endswith(program)), len(command))
    return one_line(f"{program} {system.join(command[position + 1 :])}", _MAX_NAME_LENGTH)


def _cause_of(finding: Finding) -> FailureReason:
    node = finding.node
    op = node.op if node else None
    if death := finding.death:
        kind = "timeout" if death.is_timeout else death.signal or "died"
        return FailureReason(kind, op, death.cause or death.message, finding.source)
    kind = short_type(finding.kind)
    return FailureReason(_COMMON_KINDS.get(kind, kind), op, one_line(finding.message), finding.source)
