"""How a run ended, in words, for when no failure or death says it better."""

from __future__ import annotations

from ... import _schema as schema
from ..._journal.deaths import Death
from ..._source.headline import error_summary, one_line
from ..._values.program_name import program_name
from ..reading.run import Run
from .scan import Scan


def program_of(run: Run) -> str:
    return run.cell or program_name(run.top.command)


def how_it_ended(run: Run) -> str:
    """What follows the program's name, as in `exited with code 3`."""
    details = run.exit
    if run.cell:
        return "ran"
    if "timeout" in details:
        return run.outcome.text
    if details.get("out_of_memory"):
        return "was killed by the system for lack of memory (SIGKILL)"
    if "signal" in details:
        return f"was killed by {details['signal']}"
    if details.get("code"):
        manner = ", through os._exit or the exit() of native code" if details.get("abrupt") else ""
        return f"exited with code {details['code']}{manner}"
    if run.outcome.is_bad:
        return "died" if run.outcome.is_death else f"ended with an {run.outcome.text}"
    return "is running" if run.outcome.is_running else "finished"


def outcome_of_run(scan: Scan) -> str:
    """The `diag.outcome` of a whole run. Below a shell, a crash of the Python that ended it counts as the run's."""
    answer = scan.answer
    cause = answer if answer and answer.ended_run else None
    if "timeout" in scan.run.exit:
        return schema.OUTCOME_TIMED_OUT
    if "signal" in scan.run.exit:
        return Death(str(scan.run.exit["signal"])).outcome
    if cause and cause.death:
        return cause.death.outcome
    if cause and cause.error_type == "KeyboardInterrupt":
        return schema.OUTCOME_INTERRUPTED
    return schema.OUTCOME_FAILED if scan.has_failed else schema.OUTCOME_OK


def ending_summary(run: Run) -> str:
    return error_summary(None, None, run.exit.get(schema.SOURCE), ending_with_last_words(run))


def ending_with_last_words(run: Run) -> str:
    last_line = str(run.exit.get("stderr", "")).rpartition("\n")[2].strip()
    return f"{program_of(run)} {how_it_ended(run)}" + (f", after writing: {one_line(last_line)}" if last_line else "")


def root_summary(scan: Scan) -> str:
    """The `diag.error.summary` of the root of `run`, which is that of the foremost finding."""
    answer = scan.answer
    if answer is None:
        return ending_summary(scan.run)
    if answer.ended_run or answer.failed_test or not scan.run.outcome.is_bad:
        return answer.summary
    return f"{ending_summary(scan.run)}{'; earlier,' if scan.run.exit.get('stderr') else ', after'} {answer.summary}"
