"""Text helpers."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from .._values import sarif as _sarif
from .._values.printing import printed as _printed
from .._values.static import full_name as _full_name


def snake_case_to_camel_case(s: str) -> str:
    return _sarif.camel_case(s)


def camel_case_to_snake_case(s: str) -> str:
    return "".join(f"_{letter}" if "A" <= letter <= "Z" else letter for letter in s).lower()


def kebab_case_to_snake_case(s: str) -> str:
    return "_".join(s.split("-"))


def _plain(value: Any) -> Any:
    """Also takes the dataclasses that torch's own objects give, and makes them valid."""
    if dataclasses.is_dataclass(value):
        members = {name: item for name, item in vars(value).items() if item != -1}
        if members.get("state"):
            members["state"] = {name: _sarif.text(item) for name, item in members["state"].items()}
        flows = members.get("code_flows")
        if flows and not all(thread.locations for flow in flows for thread in flow.thread_flows):
            del members["code_flows"]
        members["$schema"] = members.pop("schema_uri", None)
        value = _sarif.Sarif(**members)
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def sarif_to_json(attr_cls_obj: Any, indent: str | None = " ") -> str:
    return json.dumps(_plain(attr_cls_obj), indent=indent, separators=(",", ":"), default=str)


def _shown(text: str, print_output: bool) -> str:
    if print_output:
        print(text)
    return text


def pretty_print_title(title: str, width: int = 80, fill_char: str = "=", print_output: bool = True) -> str:
    """The title in the middle of a rule."""
    return _shown(f" {title} ".center(width, fill_char), print_output)


def pretty_print_item_title(title: str, fill_char: str = "=", print_output: bool = True) -> str:
    """The title, underlined."""
    return _shown(f"{title}\n{fill_char * len(title)}", print_output)


def format_argument(obj: Any) -> str:
    """`<str of the value>: <its type>`, with a summary in place of a huge value."""
    cls = type(obj)
    try:
        kind = str(cls)
    except Exception:
        kind = f"<class '{_full_name(cls)}'>"
    return f"{_printed(obj)}: {kind}"


def display_name(fn: Callable[..., Any]) -> str:
    name = getattr(fn, "__qualname__", None) or getattr(fn, "__name__", None)
    return _printed(fn) if name is None else str(name)
