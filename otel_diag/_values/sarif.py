"""Builds the objects of SARIF 2.1.0, the format for results of analysis tools, as plain data."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


class Sarif(dict[str, Any]):
    """One SARIF object. `result["ruleId"]` can also be read and set as `result.rule_id`, and is None if absent."""

    def __init__(self, items: Iterable[tuple[str, Any]] = (), /, **members: Any) -> None:
        # `dataclasses.asdict` passes `items` when it copies one of torch's objects that has this one inside.
        super().__init__(items)
        self.update((camel_case(name), value) for name, value in members.items() if value is not None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.get(camel_case(name))

    def __setattr__(self, name: str, value: Any) -> None:
        self[camel_case(name)] = value


def text(content: object, **more: Any) -> Sarif | None:
    """An object with a `text` member, such as a message, or None if there is no content."""
    return None if content is None else Sarif(text=str(content), **more)


def log(runs: list[Any]) -> Sarif:
    """The top object of a SARIF file."""
    return Sarif(**{"$schema": SCHEMA}, version="2.1.0", runs=runs)


def uri(path: str) -> str:
    """A file's path as the URI reference that SARIF requires."""
    if "://" in path:
        return path
    on_windows = PureWindowsPath(path)
    if on_windows.drive and on_windows.is_absolute() and not path.startswith("/"):
        return "file:///" + quote(on_windows.as_posix(), safe="/:")
    return quote(path.replace(os.sep, "/"), errors="backslashreplace")


def distinct(items: Iterable[Any]) -> list[Any]:
    """The items without repeats, which SARIF forbids in some arrays."""
    return list({json.dumps(item, default=repr): item for item in items}.values())
