"""`otel-diag summary`.

The summary reads the journal, so it needs no server. A damaged journal gives what can be read, with a warning.
It says what failed, at which line of the model, why, and what to do next.

- The line is never one of Python, torch or the converter. If it is in a library such as transformers,
  `called from` gives your own nearest line. With no model involved, it is your line that raised.
- A failure counts once, and says what came of it, such as `caught` or `ended the run`.
- A long message keeps its first and last lines, and those that read like a cause. `--full` adds the rest, the
  stacks, the nodes that fed the failed node, and the line in a helper that a library's models share.
- Timings follow if the run succeeded or timed out. An op's self time includes the calls inside its nodes, but
  not their subgraphs. Memory by pass follows if the run succeeded or ran out of memory.
- An error that was only logged counts as a warning.
- `--html` draws the graph around the first five kinds of failed node, and charts each verification's errors.
  The page loads nothing and runs no script. Save it with `> report.html`.

Colour is used only on a terminal, and not with `NO_COLOR`. Recorded text stays text in every format, so a line
that a CI runner would obey, such as `::error::`, is escaped.
"""

from __future__ import annotations

import argparse

from .._report.summary.data import summarise
from .._report.summary.next_steps import fix_command
from .._report.summary.page import Detail, render
from .._settings import grammar
from .options import (
    add_formats,
    add_run,
    add_settings,
    chosen,
    jaeger_still_holding,
    run_name,
    scan_and_warn,
    settings_from,
    typed,
)
from .terminal import print_lines, print_page, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--fail-on",
        type=typed(grammar.choice("error", "warning")),
        metavar="error|warning",
        help="error: exit 1 after a failure, a crash, a timeout or a non-zero exit; warning: also after a warning",
    )
    parser.add_argument("--full", action="store_true", help="print whole messages and stacks")
    add_settings(parser, "jaeger_url")
    formats = add_formats(parser, markdown=True)
    formats.add_argument(
        "--html", action="store_true", help="print one web page, with the graph around each failed node"
    )


def main(arguments: argparse.Namespace) -> int:
    settings = settings_from(arguments)
    scan = scan_and_warn(chosen(arguments.run, settings))
    summary = summarise(scan, jaeger_still_holding(scan, settings))
    name = run_name(scan.run.choice.shown_path, settings) if arguments.run or arguments.setting_dir else ""
    if arguments.json:
        print(to_json(summary))
    elif arguments.html:
        from .._report.html.page import as_html

        print_lines([as_html(scan, summary)])
    else:
        detail = Detail.FULL if arguments.full else Detail.USUAL
        page = render(summary, detail, name, was_sent=bool(scan.run.sent_to), fix_command=fix_command(scan))
        print_page(page, markdown=arguments.markdown)
    warned = arguments.fail_on == "warning" and summary.warnings
    return 1 if arguments.fail_on and (summary.failed or warned) else 0
