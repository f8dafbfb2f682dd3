"""`otel-diag stubs`.

The command imports the target, and so runs its code.

A stub tells editors and type checkers about code that is wrapped or built at run time. It covers signatures,
overloads, properties, static and class methods, aliases, docstrings, dataclasses, functions attached as
methods, and members that shadow a builtin. An annotation that does not resolve becomes `Any`, and a compiled
function without a signature takes any arguments. `-o` never overwrites a file.

With `--template`, what the template declares wins, and the rest fills its slots. The template needs one line
`# otel-diag: imports` at the top level, and one line `# otel-diag: members`: inside the class for a class, and
at the top level for a module. A class in a module's template may have a `members` slot of its own.
"""

from __future__ import annotations

import argparse
import codecs
import contextlib
import functools
import importlib
import os
import sys
import types
from pathlib import Path
from typing import Any

from .._api.instrument.members import Target, select
from .._report.text.page import Page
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
    template = arguments.template and _read_template(arguments.template)
    with contextlib.redirect_stdout(sys.stderr):  # What the target prints must not end up in the stub.
        target = _import_target(arguments.target)
    if arguments.list:
        _print_selection(target)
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


def _print_selection(target: Target) -> None:
    selection = select(target, include=None, exclude=[])
    rows = [(member.path, "wrap") for member in selection.chosen]
    rows += [(path, f"skip: {reason}") for path, reason in selection.skipped.items()]
    page = Page()
    page.table(("member", "instrument() would"), rows, depth=0)
    print_page(page)


def _read_template(template: Path) -> str:
    """Reads UTF-8, and also the UTF-16 that a redirection in Windows PowerShell writes."""
    data = template.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CommandError(f"{template}: line {line} is not UTF-8; save the file in that encoding") from None


def _import_target(name: str) -> Target:
    sys.path.insert(0, os.getcwd())
    try:
        module, attribute_path = _import_module_part(name)
        found: Any = functools.reduce(getattr, filter(None, attribute_path.split(".")), module)
    except (Exception, SystemExit) as error:
        hint = "; give the module's name, not its file" if name.endswith(".py") else ""
        raise CommandError(f"cannot import {name}: {type(error).__name__}: {printed(error)}{hint}") from None
    if not isinstance(found, types.ModuleType | type):
        raise CommandError(f"{name} is neither a module nor a class")
    return found


def _import_module_part(name: str) -> tuple[types.ModuleType, str]:
    """Imports the longest start of `name` that is a module. Returns that module, and the rest of the name."""
    module_name, _, attribute_path = name.partition(":")
    while True:
        try:
            return importlib.import_module(module_name), attribute_path
        except ModuleNotFoundError as error:
            # A missing top-level package, or one that the target itself imports, is an error for the user to see.
            missing = error.name or ""
            if "." not in missing or not f"{module_name}.".startswith(f"{missing}."):
                raise
            module_name, _, last_part = module_name.rpartition(".")
            attribute_path = f"{last_part}.{attribute_path}".rstrip(".")
