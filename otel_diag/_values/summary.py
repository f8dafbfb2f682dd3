"""Summaries of any object, bounded in cost.

An object's own `repr` is never called: nothing bounds its cost, and it may wait for a device or change state.
"""

from __future__ import annotations

import enum
import types
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from .._guard import reraise_signal_exception
from . import HIDDEN
from .redact import Redactor
from .static import IdentityCache, class_member, derives_from, fields_of, full_name, instance_dict, name_of
from .tensors import describer_for

_VALUES = 64  # In one summary.
_WIDTH_AT_DEPTH = (32, 8, 6, 4)
_NESTED_TEXT = 120
_BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]"}
# Library classes whose `str` is short and runs nothing of the program's.
_PRINTABLE = {
    "builtins": ("complex", "range"),
    "pathlib": ("PurePath",),
    "datetime": ("date", "time", "timedelta"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "uuid": ("UUID",),
    "numpy": ("dtype", "number", "bool_"),
    "torch": ("dtype", "device", "layout", "memory_format", "SymInt"),
    "torch._ops": ("OpOverload", "OpOverloadPacket"),
    "paddle": ("dtype",),
}
_Visit = Callable[["Summary", Any, int], str]


class Summary:
    def __init__(self, redactor: Redactor, limit: int, formatter: Callable[[Any], object] | None = None) -> None:
        self._redactor, self._limit, self._formatter = redactor, limit, formatter
        self._left = _VALUES
        self._inside: list[int] = []

    def of(self, value: object, depth: int = 0) -> str:
        self._left -= 1
        if depth and self._formatter and (custom := self._formatter(value)) is not None:
            return custom[: self._limit] if type(custom) is str else repr(custom)
        if id(value) in self._inside:
            return "<cycle>"
        self._inside.append(id(value))
        try:
            return _visitor_for(type(value))(self, value, depth)
        except Exception:
            reraise_signal_exception()
            return placeholder(value)
        finally:
            self._inside.pop()

    def _join(self, entries: Iterable[Any], show: Callable[[Any], str], depth: int, total: int | None) -> str:
        width = _WIDTH_AT_DEPTH[depth] if depth < len(_WIDTH_AT_DEPTH) else 0
        parts: list[str] = []
        for entry in list(islice(entries, width + 1)):
            if len(parts) == width or self._left <= 0:
                parts.append("…" if total is None else f"… {total - len(parts)} more")
                break
            parts.append(show(entry))
        return ", ".join(parts)

    def _named(self, name: Any, value: object, depth: int) -> str:
        if issubclass(type(name), bytes):
            name = bytes.__getitem__(name, slice(200)).decode(errors="replace")
        if issubclass(type(name), str) and self._redactor.is_secret(str.__getitem__(name, slice(200))):
            return HIDDEN
        return self.of(value, depth)

    def _fields(self, title: str, fields: Iterable[tuple[str, Any]], depth: int) -> str:
        inner = self._join(
            fields, lambda field: f"{field[0][:80]}={self._named(field[0], field[1], depth + 1)}", depth, None
        )
        return f"{title}({inner})" if inner else f"<{title}>"

    def _integer(self, value: int, depth: int) -> str:
        bits = int.bit_length(value)
        return int.__repr__(value) if bits <= 1024 else f"<int of {bits} bits>"

    def _text(self, value: Any, depth: int) -> str:
        base: Any = next(each for each in (str, bytes, bytearray) if issubclass(type(value), each))
        limit, length = _NESTED_TEXT if depth or base is not str else self._limit, base.__len__(value)
        head = base.__getitem__(value, slice(limit + 1024))  # Scrubbed before the cut and the escapes can disguise it.
        if base is str:
            head = self._redactor.scrub(head)
        else:
            head = base(self._redactor.scrub(head.decode("latin-1")), "latin-1")
        return repr(head[:limit]) + (f"… {length - limit} more" if length > limit else "")

    def _sequence(self, value: Any, depth: int) -> str:
        cls = type(value)
        base = next(each for each in _BRACKETS if issubclass(cls, each))
        length, entries = base.__len__(value), base.__iter__(value)
        if base is tuple and type(names := class_member(cls, "_fields")) is tuple:
            return self._fields(name_of(cls), zip(names, entries, strict=False), depth)
        if base in (tuple, list) and length == 2:  # A header or an item of a mapping, perhaps.
            first, second = entries
            inner = self._join(
                (0, 1), lambda at: self._named(first, second, depth + 1) if at else self.of(first, depth + 1), depth, 2
            )
        else:
            inner = self._join(entries, lambda item: self.of(item, depth + 1), depth, length)
        text = _BRACKETS[base][0] + inner + ("," if base is tuple and length == 1 else "") + _BRACKETS[base][1]
        return text if cls is list or cls is tuple or (cls is set and length) else f"{name_of(cls)}({text})"

    def _mapping(self, value: Any, depth: int) -> str:
        inner = self._join(
            dict.items(value),
            lambda item: f"{self.of(item[0], depth + 1)}: {self._named(item[0], item[1], depth + 1)}",
            depth,
            dict.__len__(value),
        )
        return f"{{{inner}}}" if type(value) is dict else f"{name_of(type(value))}({{{inner}}})"

    def _exception(self, value: BaseException, depth: int) -> str:
        return name_of(type(value)) + self.of(vars(BaseException)["args"].__get__(value), depth + 1)

    def _message(self, value: Any, depth: int) -> str:
        """A protobuf message, by its short fields. Reading a `bytes` field would copy it."""
        known = value.DESCRIPTOR.fields_by_name
        fields = [(name, getattr(value, name)) for name in ("op_type", "name", "input", "output") if name in known]
        shown = [(name, item if type(item) is str else item[:9]) for name, item in fields if item]
        if "graph" in known:
            shown.append(("graph", value.graph))
        if "node" in known:
            shown = [("name", value.name), ("nodes", len(value.node))]
        return self._fields(name_of(type(value)), shown, depth)

    def _object(self, value: object, depth: int) -> str:
        public = (field for field in islice(fields_of(value), 200) if not field[0].startswith("_"))
        # Objects lead on to whole graphs, so they get less room than containers.
        return self._fields(name_of(type(value)), public, depth + 1)


def placeholder(value: object) -> str:
    return f"<unprintable {name_of(type(value))}>"


def _choose_visitor(cls: type) -> _Visit:
    if describe := describer_for(cls):
        return lambda _, value, depth: describe(value)
    if cls is bool or cls is types.NoneType or cls is types.EllipsisType:
        return lambda _, value, depth: repr(value)
    for module, names in _PRINTABLE.items():
        if any(derives_from(cls, module, name) for name in names) and full_name(cls).startswith((module, *names)):
            return lambda _, value, depth: str(value)[:400]
    if derives_from(cls, "google.protobuf.message", "Message"):
        return Summary._message
    if derives_from(cls, "torch.fx.node", "Node"):
        return lambda _, value, depth: f"%{instance_dict(value)['name']}"
    return next((visit for bases, visit in _VISITORS if issubclass(cls, bases)), Summary._object)


_VISITORS: tuple[tuple[Any, _Visit], ...] = (
    (enum.Enum, lambda _, value, depth: f"{name_of(type(value))}.{instance_dict(value)['_name_']}"),
    (int, Summary._integer),
    (float, lambda _, value, depth: float.__repr__(value)),
    ((str, bytes, bytearray), Summary._text),
    (tuple(_BRACKETS), Summary._sequence),
    (dict, Summary._mapping),
    (slice, lambda summary, value, depth: "slice" + summary.of((value.start, value.stop, value.step), depth)),
    (type, lambda _, value, depth: f"<class {full_name(value)}>"),
    ((types.FunctionType, types.BuiltinFunctionType), lambda _, value, depth: f"<function {value.__qualname__}>"),
    (types.ModuleType, lambda _, value, depth: f"<module {instance_dict(value)['__name__']}>"),
    (BaseException, Summary._exception),
)
_visitor_for = IdentityCache(_choose_visitor).get
