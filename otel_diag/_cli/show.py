"""`otel-diag show`."""

from __future__ import annotations

import argparse
import sys
import time

from .._report import tree
from .._report.live import Watch
from .._report.page import inert, seconds
from .._settings import grammar
from .options import add_formats, add_run, chosen, load, reading, settings_from, typed
from .terminal import has_colour, print_lines, print_message, to_json, width_of

_REFRESH_SECONDS = 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--errors", action="store_true", help="only failed spans")
    parser.add_argument("--node", metavar="ID", type=grammar.tidy, help="only this node and what is inside it")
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
    add_formats(parser)


def main(arguments: argparse.Namespace) -> int:
    choice = chosen(arguments.run, settings_from(arguments))
    if arguments.follow:
        with reading():
            _follow(Watch(choice.path), arguments.json)
        print_message("the run has ended")
        if arguments.json:
            return 0
    run, wanted = load(choice), tree.Filter(arguments.errors, arguments.node, arguments.where, arguments.tensor)
    selected = tree.select(run, wanted, arguments.depth)
    if arguments.json:
        print(f'{{"run": {to_json(run.describe(), 0)}, "spans": [')
        print_lines(
            ("," if at else "") + to_json(tree.describe_span(run, *each), 0) for at, each in enumerate(selected)
        )
        print("]}")
    elif selected:
        rows = tree.rows(run, selected, wanted, arguments.depth, fold=not arguments.all)
        print_lines(tree.lines(run, rows, has_colour(sys.stdout), width_of(sys.stdout)))
    else:
        print_message(f"no span of run {run.id} matches")
    return 0


def _follow(watch: Watch, as_json: bool) -> None:
    while watch.update():
        work = watch.open_work()
        if as_json:
            print(to_json({"open": work}, 0))
        else:
            print("\033[H\033[J" if has_colour(sys.stdout) else "", time.strftime("Open at %H:%M:%S"), sep="")
            print_lines(
                f"{seconds(each['seconds']):>10}  {'  ' * min(each['depth'], 30)}{inert(each['name'])}" for each in work
            )
        sys.stdout.flush()
        time.sleep(_REFRESH_SECONDS)
