"""Decides which members the stub of a module or class declares, and puts their declarations together."""

from __future__ import annotations

import builtins
import dataclasses
import enum
import inspect
import keyword
import textwrap
import typing
from collections.abc import Collection, Iterator
from typing import Any

from .._api.instrument.members import Member, MemberKind, Target, members
from .._hooks.signatures import definition_of
from .annotations import Speller
from .functions import INDENT, docstring_lines, function_lines, property_lines
from .introspection import annotations_of, scope_of
from .variables import annotated_line, dataclass_fields_of, unannotated_line

_FUNCTION_KINDS = (MemberKind.FUNCTION, MemberKind.STATIC_METHOD, MemberKind.CLASS_METHOD, MemberKind.COMPILED)

# These are hooks of the interpreter, or have the signature of `object`'s, so declaring them would tell a user nothing.
_NEVER_DECLARED = frozenset(
    (
        "__init_subclass__",
        "__subclasshook__",
        "__class_getitem__",
        "__annotate__",
        "__annotate_func__",
        "__replace__",
        "__getattribute__",
        "__repr__",
        "__str__",
    )
)

# A class with one of these attributes is a dataclass, an enum or a protocol. The files are those that add its methods.
_MARKS_OF_GENERATED_CLASSES = ("__dataclass_fields__", "_member_map_", "_is_protocol")
_GENERATING_FILES = (dataclasses.__file__, enum.__file__, typing.__file__)


class Stub:
    """The `.pyi` file of one module or class. `text` gives all of it, and `body` the part for a template's slot."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.speller = Speller()
        self._register_classes(target, target.__name__ if isinstance(target, type) else "")
        # At the top level of a module, a member named `int` hides that builtin from the whole file.
        self._shadowed_everywhere: set[str] = set()
        if not isinstance(target, type):
            self._shadowed_everywhere = set(_own_names(target)) & set(vars(builtins))

    def text(self) -> str:
        if isinstance(self.target, type):
            body = self._class_lines(self.target, self.target.__name__)
            docstring = []
        else:
            body = self.body(self.target)
            docstring = docstring_lines(self.target)
        # The header is known only now that the body has been spelt.
        lines = [*docstring, *self.speller.header(), "", *body]
        return "\n".join(lines).lstrip("\n") + "\n"

    def body(self, target: Target, left_out: Collection[str] = ()) -> list[str]:
        """The declarations of a module's or class's members, except those that are named in `left_out`."""
        declared = [member for member in _public_members(target) if member.name not in left_out]
        names_here = (*left_out, *_own_names(target), *annotations_of(target))
        shadowed_here = {name for name in names_here if hasattr(builtins, name)}
        shadowed_outside = self.speller.shadowed_builtins
        self.speller.shadowed_builtins = shadowed_outside | self._shadowed_everywhere | shadowed_here
        try:
            lines = []
            if not isinstance(target, type) and "__all__" in vars(target) and "__all__" not in left_out:
                lines.append(f"__all__ = {[str(name) for name in target.__all__]!r}")
            lines += self._annotated_lines(target, declared, left_out)
            lines += self._unannotated_lines(target, declared)
            return lines
        finally:
            self.speller.shadowed_builtins = shadowed_outside

    def _register_classes(self, target: Target, path: str) -> None:
        """Tells the speller which classes the stub declares, so that an annotation can name one that comes later."""
        declared_classes = self.speller.declared_classes
        if isinstance(target, type):
            declared_classes[id(target)] = path
        for member in _public_members(target):
            if member.kind is not MemberKind.CLASS or member.is_imported or id(member.value) in declared_classes:
                continue
            # A class's attribute may only refer to a class that is defined elsewhere.
            if not isinstance(target, type) or member.value.__qualname__.startswith(target.__qualname__ + "."):
                self._register_classes(member.value, _dotted(path, member.name))

    def _annotated_lines(self, target: Target, declared: list[Member], left_out: Collection[str]) -> list[str]:
        """Declares the variables that have an annotation, whether or not they have a value."""
        function_names = {member.name for member in declared if member.kind in _FUNCTION_KINDS}
        lines = []
        for name, hint in annotations_of(target).items():
            if name in left_out or name in function_names or not name.isidentifier():
                continue
            # A dataclass's private field is declared too, because it is a parameter of the constructor.
            if not name.startswith("_") or name in dataclass_fields_of(target):
                lines.append(annotated_line(self.speller, target, name, hint))
        return lines

    def _unannotated_lines(self, target: Target, declared: list[Member]) -> list[str]:
        """Declares all other members. A second name for a function or class is declared as an alias of the first."""
        annotations = annotations_of(target)
        first_names: dict[int, str] = {}
        lines = []
        for member in declared:
            is_annotated_variable = member.name in annotations and member.kind not in _FUNCTION_KINDS
            if is_annotated_variable or _is_generated(member):
                continue
            first_name = member.name
            if member.kind in (MemberKind.FUNCTION, MemberKind.CLASS) and not member.is_imported:
                first_name = first_names.setdefault(id(member.value), member.name)
            if first_name == member.name:
                lines += self._member_lines(member)
            else:
                lines.append(f"{member.name} = {first_name}")
        return lines

    def _member_lines(self, member: Member) -> list[str]:
        if member.is_imported:
            return self._reexport_lines(member)
        if member.kind is MemberKind.CLASS:
            declared_classes = self.speller.declared_classes
            path_here = _dotted(declared_classes.get(id(member.owner), ""), member.name)
            if declared_classes.get(id(member.value)) == path_here:
                return self._class_lines(member.value, member.name)
            return [f"{member.name} = {self.speller.spell_class(member.value)}"]
        if member.kind is MemberKind.PROPERTY:
            return property_lines(self.speller, member)
        if member.kind in _FUNCTION_KINDS:
            return function_lines(self.speller, member)
        return [unannotated_line(self.speller, member)]

    def _reexport_lines(self, member: Member) -> list[str]:
        """Declares a name that the module has imported, but only if `__all__` lists it."""
        if member.name not in vars(member.owner).get("__all__", ()):
            return []
        if member.kind is MemberKind.VALUE:
            return [f"{member.name}: {self.speller.any}"]
        if member.kind is MemberKind.MODULE:
            return [f"import {member.value.__name__} as {member.name}"]
        if member.kind is MemberKind.CLASS:
            return [f"{member.name} = {self.speller.spell_class(member.value)}"]
        return function_lines(self.speller, member)

    def _class_lines(self, cls: type, name: str) -> list[str]:
        bases = self._spell_bases(cls)
        body = [*docstring_lines(cls), *self.body(cls)] or ["..."]
        decorators = [self._dataclass_decorator(cls)] if "__dataclass_fields__" in vars(cls) else []
        head = f"class {name}({', '.join(bases)}):" if bases else f"class {name}:"
        return [*decorators, head, textwrap.indent("\n".join(body), INDENT)]

    def _spell_bases(self, cls: Any) -> list[str]:
        """What stands between the parentheses of the `class` statement."""
        bases_as_written = vars(cls).get("__orig_bases__", cls.__bases__)
        # NamedTuple and TypedDict are functions at run time, and are dealt with below.
        classes = [base for base in bases_as_written if base is not object and not inspect.isfunction(base)]
        bases = [self.speller.spell(base, scope_of(cls)) for base in classes]
        if typing.NamedTuple in bases_as_written:
            return [self.speller.imported("typing", "NamedTuple")]
        if typing.is_typeddict(cls):
            return [self.speller.imported("typing", "TypedDict"), f"total={cls.__total__}"]
        return bases

    def _dataclass_decorator(self, cls: Any) -> str:
        decorator = f"@{self.speller.imported('dataclasses', 'dataclass')}"
        options = [f"{name}=True" for name in ("frozen", "order") if getattr(cls.__dataclass_params__, name)]
        return f"{decorator}({', '.join(options)})" if options else decorator


def _dotted(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _public_members(target: Target) -> Iterator[Member]:
    """The members that belong in a stub: public ones, those that `__all__` lists, and a class's special methods."""
    exported = vars(target).get("__all__", ())
    for member in members(target):
        name = member.name
        if member.is_inherited or name in _NEVER_DECLARED or not name.isidentifier() or keyword.iskeyword(name):
            continue
        if name.startswith("__") and name.endswith("__"):
            if isinstance(target, type) and member.kind in _FUNCTION_KINDS:
                yield member
        elif not name.startswith("_") or name in exported:
            yield member


def _own_names(target: Target) -> list[str]:
    return [member.name for member in _public_members(target) if not member.is_imported]


def _is_generated(member: Member) -> bool:
    """Whether it is a special method that a type checker derives by itself, such as a dataclass's `__init__`."""
    if not member.name.startswith("__") or not isinstance(member.owner, type):
        return False
    namespace = vars(member.owner)
    is_named_tuple = "_fields" in namespace
    if is_named_tuple:
        return True
    code = getattr(definition_of(member.function), "__code__", None)
    if code is None or not any(mark in namespace for mark in _MARKS_OF_GENERATED_CLASSES):
        return False
    # Code that was compiled from a string has a file name such as `<string>`.
    return bool(code.co_filename.startswith("<") or code.co_filename in _GENERATING_FILES)
