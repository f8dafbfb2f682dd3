"""Writes the `.pyi` text of a module or class from what it is at run time."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import enum
import inspect
import keyword
import sys
import textwrap
import types
import typing
from collections.abc import Collection, Iterator
from typing import Any

from .._hooks.signatures import definition_of, signature_of
from .._instrument.members import Kind, Member, Target, members
from .annotations import Names, is_literal

_CALLABLE = (Kind.FUNCTION, Kind.STATIC, Kind.CLASS_METHOD, Kind.COMPILED)
_NOT_DECLARED = frozenset(
    f"__{name}__"
    for name in (
        "init_subclass",
        "subclasshook",
        "class_getitem",
        "annotate",
        "annotate_func",
        "replace",
        "getattribute",
        "repr",
        "str",
    )
)


class Stub:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.names = Names()
        self._declare(target, target.__name__ if isinstance(target, type) else "")
        # At the top level a class or function named `int` hides the builtin from the whole file.
        self._top = set() if isinstance(target, type) else set(self._own_names(target)) & set(vars(builtins))

    def _declare(self, target: Target, path: str) -> None:
        if isinstance(target, type):
            self.names.declared[id(target)] = path
        for member in self._listed(target):
            if member.kind is not Kind.CLASS or member.is_imported or id(member.value) in self.names.declared:
                continue
            if not isinstance(target, type) or member.value.__qualname__.startswith(target.__qualname__ + "."):
                self._declare(member.value, f"{path}.{member.name}" if path else member.name)

    def _own_names(self, target: Target) -> list[str]:
        return [each.name for each in self._listed(target) if not each.is_imported]

    def _listed(self, target: Target) -> Iterator[Member]:
        exported = vars(target).get("__all__", ())
        for member in members(target):
            name, special = member.name, member.name.startswith("__") and member.name.endswith("__")
            wanted = (
                (member.kind in _CALLABLE and isinstance(target, type))
                if special
                else not name.startswith("_") or name in exported
            )
            if (
                wanted
                and not member.inherited
                and name.isidentifier()
                and not keyword.iskeyword(name)
                and name not in _NOT_DECLARED
            ):
                yield member

    def text(self) -> str:
        body = (
            self.class_lines(self.target, self.target.__name__)
            if isinstance(self.target, type)
            else self.body(self.target)
        )
        opening = [] if isinstance(self.target, type) else docstring(self.target)
        return "\n".join([*opening, *self.names.header(), "", *body]).lstrip("\n") + "\n"

    def class_lines(self, cls: type, name: str) -> list[str]:
        scope = _scope_of(cls)
        declared = vars(cls).get("__orig_bases__", cls.__bases__)
        bases = [
            self.names.spell(base, scope) for base in declared if base is not object and not inspect.isfunction(base)
        ]
        if typing.NamedTuple in declared:
            bases = [self.names.outside("typing", "NamedTuple")]
        elif typing.is_typeddict(cls):
            bases = [self.names.outside("typing", "TypedDict"), f"total={cls.__total__}"]  # type: ignore[attr-defined]
        lines = [*docstring(cls), *self.body(cls)] or ["..."]
        marks = [self._dataclass_mark(cls)] if "__dataclass_fields__" in vars(cls) else []
        head = f"class {name}({', '.join(bases)}):" if bases else f"class {name}:"
        return [*marks, head, textwrap.indent("\n".join(lines), "    ")]

    def _dataclass_mark(self, cls: Any) -> str:
        options = [f"{name}=True" for name in ("frozen", "order") if getattr(cls.__dataclass_params__, name)]
        return f"@{self.names.outside('dataclasses', 'dataclass')}" + (f"({', '.join(options)})" if options else "")

    def body(self, target: Target, left_out: Collection[str] = ()) -> list[str]:
        """The declarations of a module's or class's members."""
        listed = [each for each in self._listed(target) if each.name not in left_out]
        outer = self.names.shadowed
        own = {
            name for name in (*left_out, *self._own_names(target), *_annotations_of(target)) if hasattr(builtins, name)
        }
        self.names.shadowed = outer | self._top | own
        try:
            lines = self._fields(target, {each.name: each for each in listed}, left_out)
            first_name: dict[int, str] = {}
            for member in listed:
                is_field = member.name in _annotations_of(target) and member.kind not in _CALLABLE
                if is_field or _is_generated(target, member):
                    continue
                may_be_alias = member.kind in (Kind.FUNCTION, Kind.CLASS) and not member.is_imported
                first = first_name.setdefault(id(member.value), member.name) if may_be_alias else member.name
                lines += self._lines(member) if first == member.name else [f"{member.name} = {first}"]
            if "__all__" in vars(target) and "__all__" not in left_out and not isinstance(target, type):
                lines.insert(0, f"__all__ = {[str(name) for name in target.__all__]!r}")
            return lines
        finally:
            self.names.shadowed = outer

    def _fields(self, target: Target, listed: dict[str, Member], left_out: Collection[str]) -> list[str]:
        lines = []
        fields = vars(target).get("__dataclass_fields__", {})
        for name, hint in _annotations_of(target).items():
            if name in left_out or not name.isidentifier() or (name.startswith("_") and name not in fields):
                continue
            if name not in listed or listed[name].kind not in _CALLABLE:
                spelt = self.names.spell(hint, _scope_of(target))
                spelt = self.names.any if spelt.endswith((".Final", ".TypeAlias")) else spelt
                lines.append(f"{name}: {self._key_type(target, name, spelt)}{self._default(target, name)}")
        return lines

    def _key_type(self, target: Any, name: str, spelt: str) -> str:
        """A TypedDict's bases are not known at run time, so each key that came from one states its own totality."""
        if not typing.is_typeddict(target) or "Required[" in spelt:
            return spelt
        required = name in target.__required_keys__
        if required == target.__total__:
            return spelt
        return f"{self.names.outside('typing_extensions', 'Required' if required else 'NotRequired')}[{spelt}]"

    def _default(self, target: Target, name: str) -> str:
        field = vars(target).get("__dataclass_fields__", {}).get(name)
        if field is None:
            return " = ..." if name in vars(target).get("_field_defaults", {}) else ""
        has_default = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
        options = [
            option
            for option, applies in (("init=False", not field.init), ("kw_only=True", field.kw_only is True))
            if applies
        ]
        if options:
            options += ["default=..."] if has_default else []
            return f" = {self.names.outside('dataclasses', 'field')}({', '.join(options)})"
        return " = ..." if has_default else ""

    def _lines(self, member: Member) -> list[str]:
        name, value, names = member.name, member.value, self.names
        if member.is_imported:
            return self._reexport(member)
        if member.kind is Kind.CLASS:
            spelt = names.of_class(value)
            outer = names.declared.get(id(member.owner))
            here = names.declared.get(id(value)) == (f"{outer}.{name}" if outer else name)
            return self.class_lines(value, name) if here else [f"{name} = {spelt}"]
        if member.kind is Kind.PROPERTY:
            return self._property(member)
        if member.kind in _CALLABLE:
            return self._function(member)
        if isinstance(member.owner, enum.EnumMeta) and isinstance(value, member.owner):
            return [f"{name} = {value._value_!r}" if is_literal(value._value_) else f"{name} = ..."]
        if typing.get_origin(value) is not None and not isinstance(member.owner, type):
            return [f"{name} = {names.spell(value, _scope_of(member.owner))}"]
        vague = value is None or hasattr(type(value), "__get__") or type(value).__module__ == "typing"
        return [f"{name}: {names.any if vague else names.of_class(type(value))}"]

    def _reexport(self, member: Member) -> list[str]:
        if member.name not in vars(member.owner).get("__all__", ()):
            return []
        if member.kind is Kind.VALUE:
            return [f"{member.name}: {self.names.any}"]
        if member.kind is Kind.MODULE:
            return [f"import {member.value.__name__} as {member.name}"]
        return (
            [f"{member.name} = {self.names.of_class(member.value)}"]
            if member.kind is Kind.CLASS
            else self._function(member)
        )

    def _function(self, member: Member) -> list[str]:
        in_class, function = isinstance(member.owner, type), member.function
        unbound = member.kind is Kind.STATIC or isinstance(member.value, types.BuiltinFunctionType)
        marks = []
        if in_class and member.name != "__new__":
            if member.kind is Kind.CLASS_METHOD or isinstance(member.value, types.ClassMethodDescriptorType):
                marks.append(f"@{self.names.outside('builtins', 'classmethod')}")
            elif unbound:
                marks.append(f"@{self.names.outside('builtins', 'staticmethod')}")
        if getattr(function, "__isabstractmethod__", False):
            marks.append(f"@{self.names.outside('abc', 'abstractmethod')}")
        takes_self = in_class and (not unbound or member.name == "__new__")
        overloads = _overloads_of(function)
        if len(overloads) < 2:
            return [*marks, *self._definition(member.name, function, takes_self, function)]
        marks.insert(0, f"@{self.names.outside('typing', 'overload')}")
        return [
            line for each in overloads for line in (*marks, *self._definition(member.name, each, takes_self, function))
        ]

    def _definition(self, name: str, function: Any, takes_self: bool, documented: object) -> list[str]:
        signature = signature_of(function)
        if signature is None or (takes_self and not signature.parameters):
            anything = self.names.any
            result = "None" if name == "__init__" else anything
            spelt = f"({'self, ' * takes_self}*args: {anything}, **kwargs: {anything}) -> {result}"
        else:
            if inspect.isgeneratorfunction(definition_of(function)) and not inspect.isgeneratorfunction(function):
                signature = signature.replace(return_annotation=Any)  # A context manager, not the iterator it declares.
            spelt = self.names.parameters(signature, _scope_of(definition_of(function)), bare_first=takes_self)
        head, lines = f"{'async ' * inspect.iscoroutinefunction(function)}def {name}{spelt}:", docstring(documented)
        return [head, textwrap.indent(lines[0], "    ")] if lines else [f"{head} ..."]

    def _property(self, member: Member) -> list[str]:
        if not inspect.isfunction(member.function):
            return [f"{member.name}: {self.names.any}"]
        plain = isinstance(member.value, property)
        mark = ("builtins", "property") if plain else ("functools", "cached_property")
        lines = [f"@{self.names.outside(*mark)}"]
        lines += self._definition(member.name, member.function, True, member.value)
        for role, accessor in (("setter", "fset"), ("deleter", "fdel")):
            if function := getattr(member.value, accessor, None):
                lines += [f"@{member.name}.{role}", *self._definition(member.name, function, True, None)]
        return lines


def docstring(documented: object) -> list[str]:
    """A literal that reads back as the text, whatever quotes, backslashes and control characters that holds."""
    own = vars(documented).get("__doc__") if isinstance(documented, type) else getattr(documented, "__doc__", None)
    if documented is None or not isinstance(own, str) or not own.strip():
        return []
    escaped = (
        each if each == "\n" or each.isprintable() else ascii(each)[1:-1]
        for each in inspect.cleandoc(own).replace("\\", "\\\\")
    )
    return ['"""' + "".join(escaped).replace('"', '\\"') + '"""']


def _is_generated(target: Target, member: Member) -> bool:
    """Members that a type checker derives from the class's own declaration."""
    if member.name.startswith("__") and isinstance(target, type):
        code = getattr(definition_of(member.function), "__code__", None)
        made = code is not None and (
            code.co_filename.startswith("<")
            or code.co_filename in (dataclasses.__file__, enum.__file__, typing.__file__)
        )
        return (
            made and any(mark in vars(target) for mark in ("__dataclass_fields__", "_member_map_", "_is_protocol"))
        ) or "_fields" in vars(target)
    return False


def _scope_of(definition: Any) -> dict[str, Any]:
    module = (
        definition
        if isinstance(definition, types.ModuleType)
        else sys.modules.get(getattr(definition, "__module__", ""))
    )
    return getattr(definition, "__globals__", None) or (vars(module) if module else {})


def _annotations_of(target: Target) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(target, format=annotationlib.Format.FORWARDREF)
    found = vars(target).get("__annotations__")
    return found if isinstance(found, dict) else {}


def _overloads_of(function: Any) -> list[Any]:
    function = definition_of(function)
    if not inspect.isfunction(function):
        return []
    if sys.version_info >= (3, 11):
        return [getattr(each, "__func__", each) for each in typing.get_overloads(function)]
    return _overloads_in_source(function)


def _overloads_in_source(function: types.FunctionType) -> list[Any]:
    """Python 3.10 keeps none at run time."""
    import __future__

    try:
        scope: Any = ast.parse("".join(inspect.findsource(function)[0]))
        for name in function.__qualname__.split(".")[:-1]:
            scope = next(node for node in scope.body if isinstance(node, ast.ClassDef) and node.name == name)
    except (OSError, SyntaxError, StopIteration):
        return []
    found = []
    for node in scope.body:
        named = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == function.__name__
        if named and any(ast.unparse(mark).endswith("overload") for mark in node.decorator_list):
            node.decorator_list, names = [], dict(function.__globals__)
            exec(compile(ast.Module([node], []), "<overload>", "exec", __future__.annotations.compiler_flag), names)
            found.append(names[node.name])
    return found
