"""Rules about the source that import-linter cannot check."""

import ast
import sys

import otel_diag
from otel_diag._values.stacks import is_ours
from tests.support.environments import ROOT

SOURCES = {path: ast.parse(path.read_text()) for path in (ROOT / "otel_diag").rglob("*.py")}


def places(is_wanted, *, except_in=""):
    trees = ((path, tree) for path, tree in SOURCES.items() if path.name != except_in)
    return [f"{path}:{node.lineno}" for path, tree in trees for node in ast.walk(tree) if is_wanted(node)]


def is_key(node):
    return isinstance(node, ast.Constant) and str(node.value).startswith("diag.")


def test_only_the_schema_spells_a_key():
    assert places(is_key)
    assert places(is_key, except_in="_schema.py") == []


def test_nobody_assigns_a_field_of_the_process_state():
    def is_assignment(node):
        is_field = isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "tracing"
        return is_field and not isinstance(node.ctx, ast.Load)

    assert is_assignment(ast.parse("tracing.is_off = True").body[0].targets[0])
    assert places(is_assignment) == []


def test_a_nested_call_takes_at_most_eleven_of_our_frames():
    otel_diag.configure()
    convert = otel_diag.traced(lambda index, scale, op: 1)
    frames = []

    def count(frame, event, _):
        if event == "call" and is_ours(frame.f_code.co_filename):
            frames.append(frame.f_code.co_name)

    with otel_diag.span("root"):
        convert(0, 2.5, "Conv")  # The first call also writes the function's site.
        sys.setprofile(count)
        convert(1, 2.5, "Conv")
        sys.setprofile(None)
    assert 0 < len(frames) <= 11, frames
