"""Helpers for tests of what a report says about a program whose faulty line is marked `# HERE`."""

import json
import re
import sys
from pathlib import Path

from otel_diag._cli.terminal import to_json
from otel_diag._report import sarif
from otel_diag._report.analysis.scan import scan_run
from otel_diag._report.reading.catalog import choose
from otel_diag._report.summary.data import summarise
from otel_diag._report.summary.page import Detail, render

# These start the command line as if pystack were not installed.
WITHOUT_NATIVE = [
    sys.executable,
    "-c",
    "import sys; from otel_diag._cli import main; from otel_diag._supervisor import attaching\n"
    "attaching.has_pystack = lambda: False; sys.exit(main())",
]


def marked_line(path):
    """The `file:line` and the text of the marked line."""
    ((number, text),) = [each for each in enumerate(Path(path).read_text().splitlines(), 1) if "# HERE" in each[1]]
    return f"{path}:{number}", text.strip()


def shows_line(text, location, code):
    """Whether a report has this `file:line`, with its code marked below it."""
    number = location.rpartition(":")[2]
    return bool(re.search(rf"{re.escape(location)}\n(.* \|.*\n)*? +> +{number} \| +{re.escape(code)}$", text, re.M))


class Reports:
    """The reports on a shell's latest run. They are made in this process, which is quicker than three commands."""

    def __init__(self, shell):
        scan = scan_run(choose(None, str(shell.journal)))
        summary = summarise(scan, jaeger=None)
        self.json = json.loads(to_json(summary))
        self.text = "\n".join(render(summary).text())
        self.full_text = "\n".join(render(summary, Detail.FULL).text())
        self.sarif_results = sarif.report(scan)["runs"][0]["results"]

    @property
    def answer(self):
        """The first paragraph."""
        return self.text.partition("\n\n")[0]
