"""`otel-diag show`.

The tree has each span with its steps and log messages. Filters combine, and keep the ancestors of what they
match. `--node` also takes the name of an ONNX node that was exported from the node. `--where` looks at events
too, and its key may leave out `diag.`, `diag.node.`, `diag.arg.` or `diag.attr.`.

To find a hang, use `--follow`. Each second it prints the open spans and how long they have been open. Once the
run has recorded nothing for 2 s, it adds the stacks, which needs the extra `native`. Without that extra,
`--stacks` asks for the Python stacks by a signal. That is not the default, because a signal ends a sleep in C
code early.
"""

from __future__ import annotations

import argparse
import sys
import time
from typing import TYPE_CHECKING

from .._platform import system
from .._report.analysis.index import Index
from .._report.reading.find_node import NodeQuery
from .._report.reading.live import OpenEntry, Watch
from .._report.show.filters import Filter
from .._report.show.tree import DEEPEST_INDENT, Tree
from .._report.summary.answer_lines import AnswerLines
from .._report.text.page import Page
from .._report.text.wording import duration, inert
from .._settings import grammar
from .options import add_formats, add_run, chosen, print_journal_warnings, settings_from, typed
from .terminal import has_colour, print_lines, print_message, print_page, to_json, width_of

if TYPE_CHECKING:
    from .._supervisor.posix.live_stacks import LiveStack

_REFRESH_SECONDS = 1.0
# Reading stacks pauses the program for a moment, so it is done only for a run that has been quiet for this long.
_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_STACKS = 10.0
_CLEAR_SCREEN = "\033[H\033[J"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--errors", action="store_true", help="only failed spans")
    parser.add_argument("--node", metavar="ID", type=grammar.tidy, help="only the node with this id or name")
    parser.add_argument(
        "--where",
        metavar="KEY=VALUE",
        type=typed(grammar.pair),
        action="append",
        default=[],
        help="only spans with this attribute, as op=Conv; may be repeated",
    )
    parser.add_argument(
        "--tensor",
        metavar="PATTERN",
        type=typed(grammar.tensor_pattern),
        help="only spans that mention such a tensor, as x:[1,N]:fp16",
    )
    parser.add_argument("--depth", metavar="N", type=typed(grammar.count), help="only the top N levels")
    parser.add_argument("--all", action="store_true", help="do not fold long runs of healthy siblings")
    parser.add_argument("--follow", action="store_true", help="show a live run's open spans until it ends")
    parser.add_argument(
        "--stacks",
        action="store_true",
        help="with --follow: show stacks from the start, and ask for them by a signal where they cannot be read",
    )
    add_formats(parser)


def main(arguments: argparse.Namespace) -> int:
    choice = chosen(arguments.run, settings_from(arguments))
    if arguments.follow or arguments.stacks:
        _follow(Watch(choice.path), as_json=arguments.json, insists_on_stacks=arguments.stacks)
        print_message("the run has ended")
        if arguments.json:
            return 0
    index = Index(choice)
    print_journal_warnings(index.run)
    node = None if arguments.node is None else NodeQuery(choice, arguments.node)
    tree = Tree(index, Filter(arguments.errors, node, arguments.where, arguments.tensor), arguments.depth)
    if arguments.json:
        # The spans are written one by one, so that the whole text is never in memory.
        print(f'{{"run": {to_json(index.run.describe(), 0)}, "spans": [')
        print_lines(("," if number else "") + to_json(span, 0) for number, span in enumerate(tree.spans()))
        print("]}")
    elif tree.is_empty:
        print_message(f"no span of run {index.run.id} matches")
    else:
        print_lines(tree.lines(fold=not arguments.all, colour=has_colour(sys.stdout), width=width_of(sys.stdout)))
    return 0


def _follow(watch: Watch, *, as_json: bool, insists_on_stacks: bool) -> None:
    stacks: list[LiveStack] = []
    next_stacks = 0.0
    while watch.update():
        if not insists_on_stacks and time.monotonic() < watch.quiet_since + _QUIET_SECONDS:
            stacks = []
            next_stacks = 0.0
        elif time.monotonic() >= next_stacks and system.has_signals:
            from .._supervisor.posix import live_stacks

            stacks = live_stacks.read(watch.writers, watch.supervisor, may_signal=insists_on_stacks)
            next_stacks = time.monotonic() + _SECONDS_BETWEEN_STACKS if stacks else 0.0
        entries = watch.open_entries()
        if as_json:
            print(to_json({"open": entries, "stacks": stacks}, 0))
        else:
            print(_CLEAR_SCREEN if has_colour(sys.stdout) else "", time.strftime("Open at %H:%M:%S"), sep="")
            print_lines(map(_open_line, entries))
            print_page(_stacks_page(stacks))
        sys.stdout.flush()
        time.sleep(_REFRESH_SECONDS)


def _stacks_page(stacks: list[LiveStack]) -> Page:
    page = Page()
    lines = AnswerLines(page, is_full=False)
    for stack in stacks:
        page.heading(f"Process {stack.pid}")
        lines.code("", stack.source, stack.source_text)
        if stack.running != stack.source:
            lines.code("running", stack.running, stack.running_text)
        lines.threads(stack.threads)
        if stack.note:
            page.line("", stack.note, style="dim", depth=1)
    return page


def _open_line(entry: OpenEntry) -> str:
    indent = "  " * min(entry.depth, DEEPEST_INDENT)
    return f"{duration(entry.seconds):>10}  {indent}{inert(entry.name)}"
