"""Fills the slots of a hand-written stub, called a template, with what it does not declare itself.

A slot is a comment on a line of its own. `# otel-diag: imports` stands at the top level. `# otel-diag: members` stands
at the top level of a module's template, and in a class.
"""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from .._api.instrument.members import MemberKind, Target, members
from .stub import Stub

_SLOT = re.compile(r"^(?P<indent>[ \t]*)#\s*otel-diag:\s*(?P<kind>.*?)\s*$")
# Comments are matched too, so that quotes inside one are not taken for the start of a string.
_COMMENT_OR_LONG_STRING = re.compile(r'#[^\n]*|(?P<quotes>"""|\'\'\')(?:\\.|(?!(?P=quotes)).)*(?P=quotes)', re.DOTALL)


class BadTemplate(Exception):
    """The template cannot be filled. The message tells the user why."""


class _Slot(NamedTuple):
    """A line of the template that is to be replaced."""

    line_number: int
    indent: str
    kind: str  # This is "imports" or "members".


class _Template:
    """The lines of a template, its syntax tree, and the slots that have not been claimed yet."""

    def __init__(self, text: str) -> None:
        self.lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self.unclaimed_slots = _find_slots(self.lines)
        # Each slot is parsed as a statement. It then has a place in the tree, and a class with nothing else is valid.
        source = list(self.lines)
        for slot in self.unclaimed_slots.values():
            source[slot.line_number - 1] = f"{slot.indent}__slot__()"
        try:
            self.tree = ast.parse("\n".join(source))
        except SyntaxError as error:
            raise BadTemplate(f"line {error.lineno}: {error.msg}") from None

    def claim_optional_slot(self, body: list[ast.stmt], kind: str, place: str) -> _Slot | None:
        """The slot of this kind among the statements, if there is one. `place` says where that is, for messages."""
        candidates = [self.unclaimed_slots.get(node.lineno) for node in body if isinstance(node, ast.Expr)]
        slots = [slot for slot in candidates if slot is not None and slot.kind == kind]
        if len(slots) > 1:
            lines = f"{slots[0].line_number} and {slots[1].line_number}"
            raise BadTemplate(f"the slot `# otel-diag: {kind}` is repeated {place}, on lines {lines}")
        return self.unclaimed_slots.pop(slots[0].line_number) if slots else None

    def claim_slot(self, body: list[ast.stmt], kind: str, place: str) -> _Slot:
        slot = self.claim_optional_slot(body, kind, place)
        if slot is None:
            raise BadTemplate(f"the slot `# otel-diag: {kind}` is missing {place}")
        return slot

    def fill_slot(self, slot: _Slot, lines: list[str]) -> None:
        self.lines[slot.line_number - 1] = textwrap.indent("\n".join(lines), slot.indent)


def fill(stub: Stub, template_text: str) -> str:
    """The text of the template with its slots filled from the stub."""
    template = _Template(template_text)
    top_level = template.tree.body
    target = stub.target
    imports_slot = template.claim_slot(top_level, "imports", "at the top level")

    classes: dict[str, Target]
    if isinstance(target, type):
        classes = {target.__name__: target}
        if not any(isinstance(node, ast.ClassDef) and node.name in classes for node in top_level):
            raise BadTemplate(f"it declares no class {target.__name__} to hold the slot `# otel-diag: members`")
    else:
        classes = {member.name: member.value for member in members(target) if member.kind is MemberKind.CLASS}
        members_slot = template.claim_slot(top_level, "members", "at the top level")
        template.fill_slot(members_slot, stub.body(target, left_out=set(_declared_names(top_level))))

    # In a module's template, a class without a slot is taken to be complete as it is written.
    claim_class_slot = template.claim_slot if isinstance(target, type) else template.claim_optional_slot
    for node in top_level:
        if isinstance(node, ast.ClassDef) and node.name in classes:
            slot = claim_class_slot(node.body, "members", f"in class {node.name}")
            if slot is not None:
                body = stub.body(classes[node.name], left_out=set(_declared_names(node.body)))
                template.fill_slot(slot, body or ["..."])

    if template.unclaimed_slots:
        raise BadTemplate(f"line {min(template.unclaimed_slots)}: nothing of the target's belongs in this slot")
    # The imports come last, because they are known only once every member has been spelt.
    template.fill_slot(imports_slot, stub.speller.header())
    return "\n".join(template.lines)


def _find_slots(lines: list[str]) -> dict[int, _Slot]:
    """The slots by their line numbers. A line inside a string is only text, whatever it looks like."""
    lines_in_strings = _lines_in_strings("\n".join(lines))
    slots = {}
    for line_number, line in enumerate(lines, start=1):
        match = _SLOT.match(line)
        if match is None or line_number in lines_in_strings:
            continue
        kind = match["kind"].lower()
        if kind not in ("imports", "members"):
            raise BadTemplate(f"line {line_number}: there is no slot {kind!r}; expected imports or members")
        slots[line_number] = _Slot(line_number, match["indent"], kind)
    return slots


def _lines_in_strings(text: str) -> set[int]:
    """The numbers of the lines that begin inside a triple-quoted string."""
    line_numbers: set[int] = set()
    for match in _COMMENT_OR_LONG_STRING.finditer(text):
        if match["quotes"]:
            opening_line = text.count("\n", 0, match.start()) + 1
            closing_line = opening_line + match.group().count("\n")
            line_numbers.update(range(opening_line + 1, closing_line + 1))
    return line_numbers


def _declared_names(body: list[ast.stmt]) -> Iterator[str]:
    """The names that these statements of the template define, import or assign."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (each.asname or each.name for each in node.names)
        elif isinstance(node, ast.If):
            yield from _declared_names(node.body + node.orelse)
        else:
            for inner in ast.walk(node):
                if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                    yield inner.id
