"""Fills the slots of a hand-written stub with what it does not declare itself."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator

from .._instrument.members import Kind, Target, members
from .stub import Stub

_SLOT = re.compile(r"^([ \t]*)#\s*otel-diag:\s*(.*?)\s*$")


class BadTemplate(Exception):
    pass


def fill(stub: Stub, template: str) -> str:
    """`# otel-diag: imports` and, at the top level and in each class of the target's, `# otel-diag: members`."""
    lines = template.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    slots = _slots(lines)
    # As statements, the slots take their place in the tree, and a class that holds nothing else still parses.
    marked = [f"{slots[at][0]}__slot__({at})" if at in slots else line for at, line in enumerate(lines)]
    try:
        tree = ast.parse("\n".join(marked))
    except SyntaxError as error:
        raise BadTemplate(f"line {error.lineno}: {error.msg}") from None
    target, unused = stub.target, set(slots)

    def take(body: list[ast.stmt], kind: str, place: str, *, required: bool = True) -> int | None:
        statements = (node.lineno - 1 for node in body if isinstance(node, ast.Expr))
        found = [at for at in statements if at in slots and slots[at][1] == kind]
        if len(found) > 1:
            raise BadTemplate(
                f"the slot `# otel-diag: {kind}` is repeated {place}, on lines {found[0] + 1} and {found[1] + 1}"
            )
        if not found and required:
            raise BadTemplate(f"the slot `# otel-diag: {kind}` is missing {place}")
        unused.difference_update(found)
        return found[0] if found else None

    def put(at: int | None, filling: list[str], otherwise: str = "") -> None:
        if at is not None:
            lines[at] = textwrap.indent("\n".join(filling) or otherwise, slots[at][0])

    imports = take(tree.body, "imports", "at the top level")
    classes: dict[str, Target] = {target.__name__: target}
    if not isinstance(target, type):
        classes = {each.name: each.value for each in members(target) if each.kind is Kind.CLASS}
        put(take(tree.body, "members", "at the top level"), stub.body(target, set(_declared(tree.body))))
    elif not any(isinstance(node, ast.ClassDef) and node.name in classes for node in tree.body):
        raise BadTemplate(f"it declares no class {target.__name__} to hold the slot `# otel-diag: members`")
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name in classes:
            at = take(node.body, "members", f"in class {node.name}", required=isinstance(target, type))
            put(at, stub.body(classes[node.name], set(_declared(node.body))) if at is not None else [], "...")
    if unused:
        raise BadTemplate(f"line {min(unused) + 1}: nothing of the target's belongs in this slot")
    put(imports, stub.names.header())
    return "\n".join(lines)


def _slots(lines: list[str]) -> dict[int, tuple[str, str]]:
    """The indent and kind of each slot, by line. One inside a string is only text."""
    in_strings = {
        line
        for match in re.finditer(r'#[^\n]*|("""|\'\'\')(?:\\.|(?!\1).)*\1', "\n".join(lines), re.DOTALL)
        if match[1]
        for first in [match.string.count("\n", 0, match.start())]
        for line in range(first + 1, first + 1 + match[0].count("\n"))
    }
    found = {
        at: (match[1], match[2].lower())
        for at, line in enumerate(lines)
        if at not in in_strings and (match := _SLOT.match(line))
    }
    for at, (_, kind) in found.items():
        if kind not in ("imports", "members"):
            raise BadTemplate(f"line {at + 1}: there is no slot {kind!r}; expected imports or members")
    return found


def _declared(body: list[ast.stmt]) -> Iterator[str]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (each.asname or each.name for each in node.names)
        elif isinstance(node, ast.If):
            yield from _declared(node.body + node.orelse)
        else:
            yield from (
                each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
            )
