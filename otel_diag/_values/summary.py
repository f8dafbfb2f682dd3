"""Summaries of any object, bounded in cost.

The `repr` of one of the program's own classes is never called. Nothing bounds its cost, and it may wait for a device
or change state.
"""

from __future__ import annotations

import enum
import types
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from .._base.guard import reraise_signal_exception
from . import HIDDEN
from .redaction.redactor import SCRUB_MARGIN, Redactor
from .redaction.secret_names import MAX_NAME_LENGTH
from .static import IdentityCache, class_member, derives_from, fields_of, full_name, instance_dict, name_of
from .tensors import describer_for

# One summary shows this many values in all, and this many entries of a container at each depth.
_MAX_VALUES = 64
_WIDTH_AT_DEPTH = (32, 8, 6, 4)
# These are lengths in characters.
_MAX_NESTED_TEXT = 120
_MAX_FIELD_NAME = 80
_MAX_LIBRARY_TEXT = 400

_MAX_INTEGER_BITS = 1024
_MAX_FIELDS_EXAMINED = 200
_MAX_REPEATED_ITEMS = 9  # A repeated field of a protobuf message is cut to this before it is summarised.
_BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", deque: "[]"}
# The `str` of these library classes is short, and runs nothing of the program's.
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
# A visitor summarises one kind of value. It takes the summary, the value and its depth.
_Visitor = Callable[["Summary", Any, int], str]


class Summary:
    """Writes the summary of one value. It counts what it has shown, so each value needs a new one.

    `limit` is the most characters of one text. `formatter` is tried first on each nested value, and may return None.
    """

    def __init__(self, redactor: Redactor, limit: int, formatter: Callable[[Any], object] | None = None) -> None:
        self._redactor = redactor
        self._limit = limit
        self._formatter = formatter
        self._values_left = _MAX_VALUES
        self._enclosing_ids: list[int] = []

    def of(self, value: object, depth: int = 0) -> str:
        self._values_left -= 1
        if depth and self._formatter and (custom := self._formatter(value)) is not None:
            return custom[: self._limit] if type(custom) is str else repr(custom)
        if id(value) in self._enclosing_ids:
            return "<cycle>"
        self._enclosing_ids.append(id(value))
        try:
            return _visitor_for(type(value))(self, value, depth)
        except Exception:
            reraise_signal_exception()
            return placeholder(value)
        finally:
            self._enclosing_ids.pop()

    def _join(self, entries: Iterable[Any], show: Callable[[Any], str], depth: int, total: int | None) -> str:
        """Shows as many entries as there is room for, and then says how many of `total` are left out."""
        width = _WIDTH_AT_DEPTH[depth] if depth < len(_WIDTH_AT_DEPTH) else 0
        parts: list[str] = []
        for entry in list(islice(entries, width + 1)):
            if len(parts) == width or self._values_left <= 0:
                parts.append("…" if total is None else f"… {total - len(parts)} more")
                break
            parts.append(show(entry))
        return ", ".join(parts)

    def _unless_secret(self, name: Any, value: object, depth: int) -> str:
        """The summary of a value, or HIDDEN if `name` is that of a secret."""
        if issubclass(type(name), bytes):
            name = bytes.__getitem__(name, slice(MAX_NAME_LENGTH)).decode(errors="replace")
        if issubclass(type(name), str) and self._redactor.hides(str.__getitem__(name, slice(MAX_NAME_LENGTH)), value):
            return HIDDEN
        return self.of(value, depth)

    def _fields(self, title: str, fields: Iterable[tuple[str, Any]], depth: int) -> str:
        """`Title(name=value, ...)`, or `<Title>` if there are no fields."""

        def show(field: tuple[str, Any]) -> str:
            name, value = field
            return f"{name[:_MAX_FIELD_NAME]}={self._unless_secret(name, value, depth + 1)}"

        inner = self._join(fields, show, depth, None)
        return f"{title}({inner})" if inner else f"<{title}>"

    def _integer(self, value: int, depth: int) -> str:
        bits = int.bit_length(value)
        return int.__repr__(value) if bits <= _MAX_INTEGER_BITS else f"<int of {bits} bits>"

    def _text(self, value: Any, depth: int) -> str:
        base: Any = next(each for each in (str, bytes, bytearray) if issubclass(type(value), each))
        limit = _MAX_NESTED_TEXT if depth or base is not str else self._limit
        length = base.__len__(value)
        # We scrub first, because the cut and the escapes of `repr` could disguise a secret.
        head = base.__getitem__(value, slice(limit + SCRUB_MARGIN))
        if base is str:
            head = self._redactor.scrub(head)
        else:
            head = base(self._redactor.scrub(head.decode("latin-1")), "latin-1")
        return repr(head[:limit]) + (f"… {length - limit} more" if length > limit else "")

    def _sequence(self, value: Any, depth: int) -> str:
        cls = type(value)
        base = next(each for each in _BRACKETS if issubclass(cls, each))
        length = base.__len__(value)
        entries = base.__iter__(value)
        if base is tuple and type(names := class_member(cls, "_fields")) is tuple:
            return self._fields(name_of(cls), zip(names, entries, strict=False), depth)
        if base in (tuple, list) and length == 2:
            # This may be a header or an item of a mapping, so the second is hidden if the first names a secret.
            first, second = entries

            def show(index: int) -> str:
                return self.of(first, depth + 1) if index == 0 else self._unless_secret(first, second, depth + 1)

            inner = self._join((0, 1), show, depth, length)
        else:
            inner = self._join(entries, lambda item: self.of(item, depth + 1), depth, length)
        if base is tuple and length == 1:
            inner += ","
        brackets = _BRACKETS[base]
        text = brackets[0] + inner + brackets[1]
        has_literal = cls is list or cls is tuple or (cls is set and length)
        return text if has_literal else f"{name_of(cls)}({text})"

    def _mapping(self, mapping: Any, depth: int) -> str:
        def show(item: tuple[Any, Any]) -> str:
            key, value = item
            return f"{self.of(key, depth + 1)}: {self._unless_secret(key, value, depth + 1)}"

        text = "{" + self._join(dict.items(mapping), show, depth, dict.__len__(mapping)) + "}"
        return text if type(mapping) is dict else f"{name_of(type(mapping))}({text})"

    def _exception(self, value: BaseException, depth: int) -> str:
        return name_of(type(value)) + self.of(vars(BaseException)["args"].__get__(value), depth + 1)

    def _message(self, value: Any, depth: int) -> str:
        """A protobuf message, by its short fields. Reading a `bytes` field would copy it."""
        known = value.DESCRIPTOR.fields_by_name
        fields = [(name, getattr(value, name)) for name in ("op_type", "name", "input", "output") if name in known]
        shown = [(name, item if type(item) is str else item[:_MAX_REPEATED_ITEMS]) for name, item in fields if item]
        if "graph" in known:
            shown.append(("graph", value.graph))
        if "node" in known:
            shown = [("name", value.name), ("nodes", len(value.node))]
        return self._fields(name_of(type(value)), shown, depth)

    def _object(self, value: object, depth: int) -> str:
        fields = islice(fields_of(value), _MAX_FIELDS_EXAMINED)
        public = ((name, item) for name, item in fields if not name.startswith("_"))
        # Objects lead on to whole graphs, so they get less room than containers.
        return self._fields(name_of(type(value)), public, depth + 1)


def placeholder(value: object) -> str:
    """What is recorded for a value that could not be turned into text."""
    return f"<unprintable {name_of(type(value))}>"


def _choose_visitor(cls: type) -> _Visitor:
    if describe := describer_for(cls):
        return lambda _, value, depth: describe(value)
    if cls is bool or cls is types.NoneType or cls is types.EllipsisType:
        return lambda _, value, depth: repr(value)
    for module, names in _PRINTABLE.items():
        # The test of the name keeps out the program's subclasses, which may have a `__str__` of their own.
        if any(derives_from(cls, module, name) for name in names) and full_name(cls).startswith((module, *names)):
            return lambda _, value, depth: str(value)[:_MAX_LIBRARY_TEXT]
    if derives_from(cls, "google.protobuf.message", "Message"):
        return Summary._message
    if derives_from(cls, "torch.fx.node", "Node"):
        return lambda _, value, depth: f"%{instance_dict(value)['name']}"
    return next((visit for bases, visit in _VISITORS if issubclass(cls, bases)), Summary._object)


# The first row that fits a class counts, so Enum has to come before int and str.
_VISITORS: tuple[tuple[Any, _Visitor], ...] = (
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
