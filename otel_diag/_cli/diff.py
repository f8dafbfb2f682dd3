"""`otel-diag diff`.

It lists the nodes that newly fail, are fixed, added, removed or fed by other nodes; changed shapes and dtypes;
the first point where the runs diverge; slowdowns; and changed package versions. It exits 1 if B has a new
failure, or has ended badly where A did not.

Conversions are paired by name. Those that are left over are paired in order, if both runs have equally many.
Nodes are matched by their place in the tree, their op, and their module, name or outputs, and never by a
numeric id. Nodes with none of these are aligned by the sequence of ops. A slowdown is a self time that has
doubled, and has grown by more than 0.25 s plus 5% of the run.
"""

from __future__ import annotations

import argparse

from .._report.analysis.index import Index
from .._report.diff.data import compare
from .._report.diff.page import render
from .options import add_formats, add_settings, chosen, print_journal_warnings, settings_from
from .terminal import print_message, print_page, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "before", metavar="A", help="the earlier run: a prefix of its id or a trace's, a path, or a bundle"
    )
    parser.add_argument(
        "after", metavar="B", nargs="?", help="the later run (default: the latest); exit 1 if it has new failures"
    )
    add_settings(parser, "dir")
    add_formats(parser, markdown=True)


def main(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    before_choice = chosen(arguments.before, settings)
    after_choice = chosen(arguments.after, settings)
    if (before_choice.shown_path, before_choice.trace) == (after_choice.shown_path, after_choice.trace):
        reason = "" if arguments.after else ", since B defaults to the latest"
        print_message(f"warning: A and B are the same run{reason}")
    before = Index(before_choice)
    after = Index(after_choice)
    print_journal_warnings(before.run)
    print_journal_warnings(after.run)
    diff = compare(before, after)
    if arguments.json:
        print(to_json(diff))
    else:
        print_page(render(diff), markdown=arguments.markdown)
    return 1 if diff.worse else 0
