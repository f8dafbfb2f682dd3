"""What has been released keeps working. `python -m tests.test_released` prints today's surface, to extend the list."""

import argparse
import importlib
import inspect
import json
import sys
import tempfile
from pathlib import Path

import otel_diag
from otel_diag import _schema
from otel_diag._cli import COMMANDS
from otel_diag._settings.table import TABLE
from tests.support.programs import Shell
from tests.support.receiver import Receiver

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())
EVERY_ATTRIBUTE = Path(__file__).with_name("programs") / "every_attribute.py"

MODULES = [
    "",
    ".infra",
    ".infra.decorator",
    ".infra.engine",
    ".infra.formatter",
    ".infra.utils",
    ".integrations",
    ".integrations.toolkit",
    ".logger",
    ".testing",
]


def is_ours(value):
    return (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__.startswith("otel_diag")


def members(path, owner):
    names = getattr(owner, "__all__", None) or [
        name
        for name, value in vars(owner).items()
        if is_ours(value) and (inspect.isclass(owner) or value.__module__ == owner.__name__)
    ]
    for name in names:
        value = getattr(owner, name)
        if name == "__init__" or not name.startswith("_"):
            yield f"{path}.{name}", list(inspect.signature(value).parameters) if inspect.isfunction(value) else []
            if inspect.isclass(value) and is_ours(value) and path.count(".") < 2:
                yield from members(f"{path}.{name}", value)


def flags(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"otel_diag._cli.{command}").add_arguments(parser)
    return [flag for action in parser._actions for flag in action.option_strings]


def handle_members():
    for name, value in vars(type(otel_diag.current())).items():
        if name == "__bool__" or not name.startswith("_"):
            yield f"handle.{name}", list(inspect.signature(value).parameters) if inspect.isfunction(value) else []


def declared_surface():
    """Each name, attribute key, flag and setting, with its parameters or variables."""
    found = dict(handle_members())
    found |= {f"key {value}": [] for value in vars(_schema).values() if str(value).startswith(_schema.PREFIX)}
    for name in MODULES:
        found.update(members(f"otel_diag{name}", importlib.import_module(f"otel_diag{name}")))
    found |= {f"otel-diag {command} {flag}".strip(): [] for command in COMMANDS for flag in ["", *flags(command)]}
    return found | {f"setting {name}": list(setting.variables) for name, setting in TABLE.items()}


def key_paths(value, path=""):
    """Each key of a JSON document, as `failures[].nodes[].id`. Keys that the traced program chooses are left out."""
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith((".attributes", ".paths", ".state")):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from key_paths(item, f"{path}.{key}")


def recorded_surface(shell, receiver):
    """The attributes that two real runs export, and the JSON keys of the reports on them."""
    command = ["run", "--", sys.executable, EVERY_ATTRIBUTE]
    shell.cli(*command, env=receiver.env)
    (before,) = shell.json("runs")
    shell.cli(*command, "after", env=receiver.env, code=137)

    found = set()
    for span in receiver.spans:
        found |= {f"span attribute {key}" for key in span.attributes}
        found |= {f"resource attribute {key}" for key in span.resource}
        found |= {f"event attribute {key}" for event in span.events for key in event.attributes}
        found |= {f"link attribute {each.key}" for link in span.raw.links for each in link.attributes}
    reports = {name: shell.json(name) for name in ("runs", "summary", "show")}
    reports["diff"] = shell.json("diff", before["id"], code=1)
    reports["sarif"] = json.loads(shell.cli("sarif").stdout)
    for name, report in reports.items():
        found |= {f"JSON of {name} {path}" for path in key_paths(report)}
    return {name: [] for name in found}


def test_all_that_was_released_is_still_there(shell, http):
    today = declared_surface() | recorded_surface(shell, http)
    # A function may gain parameters after those that it had.
    assert {name: today[name][: len(parts)] for name, parts in RELEASED.items() if name in today} == RELEASED


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Receiver() as http:
        surface = declared_surface() | recorded_surface(Shell(Path(folder)), http)
    lines = [f" {json.dumps(name)}: {json.dumps(parts)}" for name, parts in sorted(surface.items())]
    print("{", ",\n".join(lines), "}", sep="\n")
