"""Packs a run into one zip, with its summary and a list of the private facts that it holds."""

from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ... import _schema as schema
from ..._journal.spans import BoundedSpan
from ..._platform import system
from ..analysis.scan import scan_run
from ..html.page import as_html
from ..reading.archives import JOURNAL_FILE, MAX_BYTES, MAX_FILES
from ..reading.catalog import Choice
from ..reading.run import Run
from ..summary.data import summarise
from ..summary.page import Detail, render
from ..text.wording import counted, inert
from .rescan import copy_without_secrets

_MARK = b"otel-diag bundle"  # The zip's comment, by which we know a file that may be replaced.
_HOW_TO_READ = """\
This is one run that otel_diag recorded. Open summary.html in a browser to see what happened.
summary.txt says the same as text, and summary.json as data.
With otel_diag installed, any command takes this zip in the place of a run:

    otel-diag summary FILE.zip
    otel-diag open FILE.zip
"""


class CannotBundle(Exception):
    """The message says why."""


def private_facts(choice: Choice) -> list[str]:
    """What someone who gets the run learns from it."""
    run = Run(choice)
    hosts: dict[str, None] = {}
    with_values = with_recipes = 0
    for span in run.complete_spans(BoundedSpan):
        hosts[str(span.process.resource.get("host.name", ""))] = None
        keys = (key for each in (span.own_attributes, *(event.own for event in span.events)) for key in each)
        with_values += any(
            key.startswith((schema.ARGUMENT_PREFIX, schema.RETURN, schema.KEYWORD_PREFIX)) for key in keys
        )
        with_recipes += bool(span.get(schema.NODE_RECIPE))
    facts = [
        f"the command line: {system.join(run.top.command)}",
        f"the host's name: {', '.join(hosts)}",
        f"file paths, such as the working folder: {run.top.cwd}",
        "messages and stack traces, with the source lines in them and around each failure",
        "the versions of packages",
        "the last lines that the program wrote to stderr" if run.exit.get("stderr") else "",
        run.node_count and f"the model's structure: the names, modules and shapes of {counted(run.node_count, 'node')}",
        with_values and f"the values of arguments, results or keywords in {counted(with_values, 'span')}",
        with_recipes and f"the small constant arguments of {counted(with_recipes, 'failed node')}",
    ]
    return [inert(fact) for fact in facts if fact]


def privacy_notice(facts: list[str]) -> str:
    lines = ["it holds no tensor data, and secrets are hidden as far as they were recognised; it does hold:"]
    return "\n  ".join(lines + facts)


def write_bundle(choice: Choice, target: Path) -> list[str]:
    """Returns the private facts that it holds. The file appears only once it is whole."""
    _check_nothing_is_lost(target)
    run = Path(choice.path)
    files = list(_journal_files(run))
    if len(files) > MAX_FILES or sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise CannotBundle(
            f"the run is past a bundle's limit of {MAX_BYTES >> 30} GiB and {MAX_FILES:,} files; copy {run} itself"
        )
    with tempfile.TemporaryDirectory(prefix="otel-diag-") as folder:
        copy = Path(folder, run.name)
        copy_without_secrets(run, files, copy)
        return _pack(choice._replace(path=str(copy)), choice.shown_path, target)


def _pack(choice: Choice, original_path: str, target: Path) -> list[str]:
    run = Path(choice.path)
    facts = private_facts(choice)
    scan = scan_run(choice)
    summary = summarise(scan, jaeger=None)
    summary.run.path = original_path
    pages = (render(summary, detail, system.quote(target.name)) for detail in (Detail.USUAL, Detail.FULL))
    usual, full = ("".join(f"{line}\n" for line in page.text()) for page in pages)
    texts = {
        "README.txt": f"{_HOW_TO_READ}\nBefore you share it: {privacy_notice(facts)}\n",
        "summary.html": as_html(scan, summary),
        "summary.txt": usual,
        "summary-full.txt": full,
        "summary.json": msgspec.json.format(msgspec.json.encode(summary)).decode(),
    }
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.comment = _MARK
            for name, text in texts.items():
                archive.writestr(name, text)
            for file in _journal_files(run):
                archive.write(file, f"runs/{run.name}/{file.relative_to(run).as_posix()}")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return facts


def _journal_files(run: Path) -> Iterator[Path]:
    for file in sorted(run.rglob("*")):
        match = JOURNAL_FILE.fullmatch(file.relative_to(run).as_posix())
        # A link in a run that came from elsewhere could lead to any file of this machine.
        if match and not match["run"] and file.is_file() and not file.is_symlink():
            yield file


def _check_nothing_is_lost(target: Path) -> None:
    """An earlier bundle is replaced, and so is an empty file."""
    if not target.exists() or (target.is_file() and not target.stat().st_size):
        return
    if target.is_file() and zipfile.is_zipfile(target):
        with zipfile.ZipFile(target) as archive:
            if archive.comment == _MARK:
                return
    raise CannotBundle(f"{target} exists, and is no bundle; choose another file with -o")
