"""The commands that a summary suggests at its end."""

from __future__ import annotations

from collections.abc import Sequence

from ..._platform import system
from ..analysis.scan import Scan
from ..text.page import Page
from .data import Summary


def fix_command(scan: Scan, flags: Sequence[str] = ()) -> str | None:
    """The command that searches for a fix of this run, if such a search could find one."""
    run = scan.run.describe()
    is_of_a_model = any(each.conversion or each.node for each in (*scan.failures, *scan.unfinished))
    has_remedies = not {"torch", "onnx", "onnxruntime"}.isdisjoint(run.versions)
    is_searchable = scan.run.exit and "timeout" not in scan.run.exit and scan.fix_search is None
    if not (is_of_a_model and has_remedies and is_searchable):
        return None
    return f"{system.join(['otel-diag', 'run', '--fix', *flags])} -- {run.command}"


def write_next_steps(page: Page, summary: Summary, run_name: str, *, is_full: bool, was_sent: bool) -> None:
    """`run_name` is what the commands need in order to find this run."""
    steps = []
    if summary.failed and not is_full:
        steps.append((f"summary --full {run_name}", "whole messages and stacks"))
        steps.append((f"summary --html {run_name}".rstrip() + " > report.html", "this report as a web page"))
    if steps or (was_sent and not summary.link):
        steps.append((f"open {run_name}", "the trace in Jaeger"))
    if not is_full and any(group.has_reproducer for group in summary.failures):
        steps.append((f"repro {run_name}", "a standalone script that fails the same way"))
    width = max((len(command) for command, _ in steps), default=0)
    for number, (command, purpose) in enumerate(steps):
        write = page.line if number else page.paragraph
        write("     " if number else "Next:", f"otel-diag {command.ljust(width)}   {purpose}")
