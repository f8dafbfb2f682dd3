"""`otel-diag stubs`."""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib
import os
import sys
import types
from pathlib import Path
from typing import Any

from .._instrument.members import Target, select
from .._report.page import Page
from .._stubs.stub import Stub
from .._stubs.templates import BadTemplate, fill
from .._values.printing import printed
from .terminal import CommandError, print_message, print_page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="module, module:Class or module.Class")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="write to this new file instead of stdout")
    parser.add_argument(
        "--template", metavar="FILE", type=Path, help="a stub whose slots are filled with what it does not declare"
    )
    parser.add_argument(
        "--list", action="store_true", help="print what instrument() would wrap, and why it skips the rest"
    )


def main(arguments: argparse.Namespace) -> int:
    if arguments.list and (arguments.output or arguments.template):
        print_message("warning: --list writes no stub, so --output and --template do nothing")
    if arguments.output and os.path.lexists(arguments.output):
        raise CommandError(f"{arguments.output} exists, and is not overwritten")
    template = arguments.template and _read(arguments.template)
    with contextlib.redirect_stdout(sys.stderr):  # What the target prints must not end up in the stub.
        target = _import(arguments.target)
    if arguments.list:
        selection, page = select(target, None, []), Page()
        rows = [(each.path, "wrap") for each in selection.chosen] + [
            (name, f"skip: {why}") for name, why in selection.skipped.items()
        ]
        page.table(("member", "instrument() would"), rows, depth=0)
        print_page(page)
        return 0
    try:
        text = fill(Stub(target), template) if arguments.template else Stub(target).text()
    except BadTemplate as error:
        raise CommandError(f"{arguments.template}: {error}") from None
    if arguments.output:
        with arguments.output.open("x", encoding="utf-8") as file:
            file.write(text)
    else:
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))  # A stub is UTF-8, whatever the locale.
    return 0


def _read(template: Path) -> str:
    data = template.read_bytes()
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CommandError(f"{template}: line {line} is not UTF-8; save the file in that encoding") from None


def _import(name: str) -> Target:
    sys.path.insert(0, os.getcwd())
    module, _, inside = name.partition(":")
    try:
        while True:
            try:
                found: Any = importlib.import_module(module)
                break
            except ModuleNotFoundError as error:
                if "." not in module or not f"{module}.".startswith(f"{error.name}.") or "." not in (error.name or ""):
                    raise
                module, _, last = module.rpartition(".")
                inside = f"{last}.{inside}".rstrip(".")
        found = functools.reduce(getattr, filter(None, inside.split(".")), found)
    except (Exception, SystemExit) as error:
        hint = "; give the module's name, not its file" if name.endswith(".py") else ""
        raise CommandError(f"cannot import {name}: {type(error).__name__}: {printed(error)}{hint}") from None
    if not isinstance(found, types.ModuleType | type):
        raise CommandError(f"{name} is neither a module nor a class")
    return found
