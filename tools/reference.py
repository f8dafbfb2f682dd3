"""Writes the manual's generated pages from the code: `python -m tools.reference`."""

from __future__ import annotations

import argparse
import ast
import importlib
import inspect
import re
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

import otel_diag
from otel_diag import integrations, testing
from otel_diag._cli import COMMANDS, details_of
from otel_diag._experiments.verify.command import RankedNode
from otel_diag._report.analysis.listing import ListedRun
from otel_diag._report.diff.data import Diff
from otel_diag._report.summary.data import Summary
from otel_diag._report.usual_fixes import ERROR_CODES
from otel_diag._report.zoo.data import Zoo
from otel_diag.integrations import toolkit

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
# Of these classes, only the fields and methods that are listed are promised to users.
PROMISED = {
    "Fault": ["stages", "message", "is_mismatch"],
    "ModelNode": ["id", "op", "name", "origin", "inputs", "outputs", "output", "aliases", "op_aliases", "detached"],
    "OnnxModel": ["proto", "describe_at"],
    "Origin": ["module", "source"],
    "Remedy": ["description", "code", "invasiveness", "parts"],
    "ToolSpan": ["explaining", "warn", "note", "leads_to"],
}
NOTICE = "<!-- `make docs-reference` generates this page from the code. Edit the code, and not this page. -->"


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "A `RUN` is the start of a run's or a trace's id, a run's folder, or a bundle. The default is the latest run. "
        "Results go to stdout and messages to stderr. Exit code 2 means a usage error. "
        "A flag overrides its [setting](settings.md), and [JSON](json.md) describes what `--json` prints."
    )
    yield _table(["command", "purpose"], [[f"[`{name}`](#otel-diag-{name})", text] for name, text in COMMANDS.items()])
    for name in COMMANDS:
        module = importlib.import_module(f"otel_diag._cli.{name}")
        parser = argparse.ArgumentParser(add_help=False)
        module.add_arguments(parser)
        yield f"## `otel-diag {name}`"
        yield f"{_sentence(COMMANDS[name])}\n\n{details_of(module)}".strip()
        shown = [each for each in parser._actions if each.help != argparse.SUPPRESS]
        if shown:
            yield _table(["argument", "meaning"], [[f"`{_usage(each)}`", each.help or ""] for each in shown])


def _usage(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else str(action.metavar or action.dest.upper())
    return f"{', '.join(action.option_strings)} {value}".strip()


def api() -> Iterator[str]:
    yield "# Python API"
    yield (
        "[Trace your own converter](../how-to/own-converter.md) shows these names in use. With tracing off they record "
        "nothing. The drop-in APIs keep the names of [torch's diagnostics](../how-to/torch-diagnostics.md) and of "
        "[NXP's logger](../how-to/nxp-logger.md), and are not repeated here."
    )
    names = [name for name in otel_diag.__all__ if name not in ("diagnose_call", "diagnose_step")]
    yield from _members("otel_diag", otel_diag, names)
    yield from _members("otel_diag.testing", testing, testing.__all__)


def integration_api() -> Iterator[str]:
    yield "# Integration API"
    yield "[Write an integration](../how-to/integration.md) shows these names in use."
    for module in (integrations, toolkit):
        yield from _members(module.__name__, module, module.__all__)


def _members(title: str, module: Any, names: list[str]) -> Iterator[str]:
    yield f"## `{title}`"
    for name in names:
        value = getattr(module, name)
        if inspect.ismodule(value) or name.startswith("_"):
            continue
        yield f"### `{name}`"
        if typing.get_origin(value):
            yield f"The type `{value}`.".replace("collections.abc.", "").replace("typing.", "")
            continue
        if not callable(value):
            yield f"The constant `{value!r}`."
            continue
        promised = PROMISED.get(name)
        is_made_by_user = not inspect.isclass(value) or "__init__" in vars(value) or _fields_of(value)
        if is_made_by_user and name not in ("Handle", "ToolSpan", "Invasiveness"):
            yield f"`{name}{_parameters(value, promised)}`"
        yield inspect.cleandoc(value.__doc__ or "")
        if inspect.isclass(value):
            yield "\n".join(text for member, text in _class_members(value) if not promised or member in promised)


def _class_members(cls: type) -> Iterator[tuple[str, str]]:
    yield from ((name, f"- `{name}`: {comment}") for name, comment in _fields_of(cls).items() if comment)
    for name, member in vars(cls).items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if inspect.isfunction(function) and not name.startswith("_") and function.__doc__:
            call = "" if isinstance(member, property) else _parameters(function)
            yield name, f"- `{name}{call}`: {' '.join(function.__doc__.split())}"


def _parameters(function: Any, promised: list[str] | None = None) -> str:
    """The signature without its types, which editors show."""
    empty = inspect.Parameter.empty
    kept = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    kept = [each for each in kept if not promised or each.name in promised]
    text = str(inspect.Signature([each.replace(annotation=empty) for each in kept]))
    return re.sub(r"=(<[^>]*>|[A-Z]\w+\([^()]*\))", "=...", text)


def _fields_of(cls: type) -> dict[str, str]:
    """The public fields that a class declares, each with the comment above or beside it."""
    source = textwrap.dedent(inspect.getsource(cls))
    lines = source.splitlines()
    fields = {}
    for statement in typing.cast("ast.ClassDef", ast.parse(source).body[0]).body:
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        if isinstance(target := targets[0], ast.Name) and not target.id.startswith("_"):
            first = statement.lineno - 1
            while lines[first - 1].lstrip().startswith("#"):
                first -= 1
            comments = (line.partition("# ")[2] for line in lines[first : statement.end_lineno])
            fields[target.id] = " ".join(filter(None, comments))
    return fields


def json_output() -> Iterator[str]:
    yield "# JSON"
    yield "This is what `--json` prints. Later releases may add keys. A value that is not known is null."
    span = "trace_id, span_id, parent_id, depth, name, start_ns, end_ns, status, message, attributes, links, events"
    shapes = {
        "summary": _link(Summary),
        "runs": f"a list of {_link(ListedRun)}",
        "diff": _link(Diff),
        "zoo": _link(Zoo),
        "verify": f"`ranking`, a list of {_link(RankedNode)}; and `summary`",
        "show": f"`run`, and `spans` in tree order, each with `{span}`. An event has `name, time_ns, attributes`.",
        "show --follow": "a line each second, with `open`: a list of `name, depth, pid, seconds`; and `stacks`: "
        "a list of `pid, source, source_text, running, running_text, threads, note`",
    }
    yield _table(["command", "prints"], [[f"`{name}`", shape] for name, shape in shapes.items()])
    found: list[type] = [Summary, ListedRun, Diff, Zoo, RankedNode]
    for cls in found:
        comments = {
            name: text for each in cls.__mro__[::-1] if _is_ours(each) for name, text in _fields_of(each).items()
        }
        hints = {name: hint for name, hint in typing.get_type_hints(cls).items() if name in comments}
        yield f"## {cls.__name__}"
        yield inspect.cleandoc(cls.__doc__ or "")
        comments = {key: text.replace("None", "null") for key, text in comments.items()}
        yield _table(
            ["key", "type", "note"], [[f"`{key}`", _type(hint, found), comments[key]] for key, hint in hints.items()]
        )


def _is_ours(cls: object) -> bool:
    return inspect.isclass(cls) and cls.__module__.startswith("otel_diag") and cls is not msgspec.Struct


def _link(cls: type) -> str:
    return f"[{cls.__name__}](#{cls.__name__.lower()})"


def _type(hint: Any, found: list[type]) -> str:
    """Names a type in JSON's terms, and adds the classes in it to `found`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if _is_ours(hint):
        found += [hint] * (hint not in found)
        return _link(hint)
    if origin is typing.Annotated:
        return _type(arguments[0], found)
    if origin is list:
        return f"list of {_type(arguments[0], found)}"
    if origin in (dict, tuple):
        return "object" if origin is dict else "list"
    if arguments:
        return " or ".join(dict.fromkeys(_type(each, found) for each in arguments))
    if hint is msgspec.UnsetType:
        return "absent"
    return {str: "text", int: "number", float: "number", bool: "boolean", type(None): "null"}.get(hint, "any")


def error_codes() -> Iterator[str]:
    yield "# Error codes"
    yield (
        "The built-in integrations set these codes. Any other failure goes by the class of its exception, or by a code "
        "of your own converter. The fixes here are the usual ones; [`run --fix`](../explanation/fixes.md) searches for "
        "a fix and tests it on your model."
    )
    for code, (meaning, fixes) in ERROR_CODES.items():
        yield f"## `{code}`"
        yield meaning
        steps = ((situation, "; ".join(lines)) for situation, lines in fixes.items())
        yield "\n".join(f"- {situation}: {text}." if situation else f"- {_sentence(text)}" for situation, text in steps)


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _table(header: list[str], rows: list[list[str]]) -> str:
    cells = [[_as_cell(cell) for cell in row] for row in (header, ["---"] * len(header), *rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _as_cell(text: str) -> str:
    """GitHub and MkDocs disagree on how a bar in a table's code is escaped, so the code is split there."""
    return text.replace("%%", "%").replace("|", "` or `" if text.startswith("`") else " or ")


def pages() -> dict[Path, str]:
    writers = {
        "commands": commands,
        "api": api,
        "integration-api": integration_api,
        "json": json_output,
        "error-codes": error_codes,
    }
    return {
        FOLDER / f"{name}.md": "\n\n".join(filter(None, [NOTICE, *write()])) + "\n" for name, write in writers.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
