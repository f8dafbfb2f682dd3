"""Turns names, titles, arguments and SARIF logs into text."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from .._base.guard import reraise_signal_exception
from .._values import sarif as _sarif
from .._values.printing import printed as _printed
from .._values.static import full_name as _full_name

# The SARIF classes of torch have this default for an index or offset that is not set.
_UNSET = -1


def snake_case_to_camel_case(s: str) -> str:
    return _sarif.camel_case(s)


def camel_case_to_snake_case(s: str) -> str:
    return "".join(f"_{letter}" if "A" <= letter <= "Z" else letter for letter in s).lower()


def kebab_case_to_snake_case(s: str) -> str:
    return "_".join(s.split("-"))


def _from_torch(sarif_object: Any) -> _sarif.Sarif:
    """Converts one of the dataclasses in which torch holds SARIF, and corrects what would be invalid."""
    members = {name: item for name, item in vars(sarif_object).items() if item != _UNSET}
    if members.get("state"):
        # SARIF wants a message object for each value, where torch has a bare string.
        members["state"] = {name: _sarif.text(item) for name, item in members["state"].items()}
    flows = members.get("code_flows")
    if flows and not all(thread.locations for flow in flows for thread in flow.thread_flows):
        del members["code_flows"]  # SARIF allows no thread flow without a location.
    members["$schema"] = members.pop("schema_uri", None)
    return _sarif.Sarif(**members)


def _json_data(value: Any) -> Any:
    """SARIF, ours or torch's, as plain dictionaries and lists without the members that are None."""
    if dataclasses.is_dataclass(value):
        value = _from_torch(value)
    if isinstance(value, dict):
        return {name: _json_data(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_json_data(item) for item in value]
    return value


def sarif_to_json(attr_cls_obj: Any, indent: str | None = " ") -> str:
    return json.dumps(_json_data(attr_cls_obj), indent=indent, separators=(",", ":"), default=str)


def _print_if_asked(text: str, print_output: bool) -> str:
    if print_output:
        print(text)
    return text


def pretty_print_title(title: str, width: int = 80, fill_char: str = "=", print_output: bool = True) -> str:
    """Centres the title in a line of `fill_char`, and returns that line."""
    return _print_if_asked(f" {title} ".center(width, fill_char), print_output)


def pretty_print_item_title(title: str, fill_char: str = "=", print_output: bool = True) -> str:
    """Underlines the title with `fill_char`, and returns both lines."""
    return _print_if_asked(f"{title}\n{fill_char * len(title)}", print_output)


def format_argument(obj: Any) -> str:
    """`<str of the value>: <its type>`, with a summary in place of a huge value."""
    cls = type(obj)
    try:
        type_text = str(cls)
    except Exception:
        reraise_signal_exception()
        # A metaclass may have a `__repr__` that raises.
        type_text = f"<class '{_full_name(cls)}'>"
    return f"{_printed(obj)}: {type_text}"


def display_name(fn: Callable[..., Any]) -> str:
    """The function's qualified name. A callable without a name, such as a partial, is printed instead."""
    name = getattr(fn, "__qualname__", None) or getattr(fn, "__name__", None)
    return _printed(fn) if name is None else str(name)
