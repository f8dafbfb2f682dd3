"""What has been released keeps working. `python -m tests.test_released` prints today's surface, to extend the list."""

import argparse
import importlib
import inspect
import json
from pathlib import Path

from otel_diag._cli import COMMANDS
from otel_diag._settings.table import TABLE

MODULES = [
    "",
    ".infra",
    ".infra.decorator",
    ".infra.engine",
    ".infra.formatter",
    ".infra.utils",
    ".integrations",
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


def surface():
    found = dict(
        each for name in MODULES for each in members(f"otel_diag{name}", importlib.import_module(f"otel_diag{name}"))
    )
    found |= {f"otel-diag {command} {flag}".strip(): [] for command in COMMANDS for flag in ["", *flags(command)]}
    return found | {f"setting {name}": list(setting.variables) for name, setting in TABLE.items()}


def test_every_released_name_parameter_flag_and_variable_is_still_there():
    released, today = json.loads(Path(__file__).with_name("released.json").read_text()), surface()
    assert {name: today[name][: len(parts)] for name, parts in released.items() if name in today} == released


if __name__ == "__main__":
    print(
        "{\n"
        + ",\n".join(f" {json.dumps(name)}: {json.dumps(parts)}" for name, parts in sorted(surface().items()))
        + "\n}"
    )
