"""Reads what the Python processes below `run` have written to their report folder."""

from __future__ import annotations

from .._settings import handover


def thread_dumps(folder: str) -> dict[int, str]:
    """What each Python has written in answer to the dump's signal. Every Python has an entry from its start."""
    return {int(pid): dump for pid, dump in handover.reports(folder, handover.THREADS).items()}


def untraced_pythons(folder: str) -> list[str]:
    """A message for each Python that could not be traced."""
    messages = []
    for report in dict.fromkeys(handover.reports(folder, handover.UNTRACED).values()):
        python, _, reason = report.partition("\n")
        messages.append(f"{python} ran untraced: {reason}")
    return messages


def unmatched_patterns(folder: str, patterns: tuple[str, ...]) -> list[str]:
    """A message for each `--instrument` pattern that matched nothing in any process."""
    if not patterns:
        return []
    from .._api.instrument.patterns import unmatched_message

    matched = "\n".join(handover.reports(folder, handover.MATCHED).values()).split()
    return [unmatched_message(pattern) for pattern in patterns if pattern not in matched]
