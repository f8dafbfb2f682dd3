"""Rules about the source that import-linter cannot check."""

import ast
import re
import sys

import otel_diag
from otel_diag._source.tracebacks import is_ours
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


def test_only_the_platform_package_asks_which_platform_this_is():
    def is_question(node):
        return isinstance(node, ast.Attribute) and ast.unparse(node) in ("sys.platform", "os.name")

    asking = places(is_question)
    # The files for Windows assert it, by which mypy knows to pass over them on another platform.
    assert asking and [each for each in asking if not re.search("/_platform/|/_supervisor/windows/", each)] == []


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


COMMAND_LINE_ONLY = ("_bootstrap", "_cli", "_doctor", "_jaeger", "_report", "repro", "_stubs", "_supervisor")


def in_traced_programs(*, besides=()):
    for path, tree in SOURCES.items():
        if {*COMMAND_LINE_ONLY, *besides}.isdisjoint(path.relative_to(ROOT / "otel_diag").parts):
            yield path, tree


def swallows_any_exception(node):
    if not isinstance(node, ast.ExceptHandler) or "Exception" not in re.findall(r"\w+", ast.unparse(node.type)):
        return False
    return not re.search("raise|log_internal_error", ast.unparse(node.body))


def test_no_handler_swallows_the_exception_of_the_programs_signal_handler():
    assert swallows_any_exception(ast.parse("try: 1\nexcept Exception: pass").body[0].handlers[0])
    found = [
        path.name for path, tree in in_traced_programs() for node in ast.walk(tree) if swallows_any_exception(node)
    ]
    # Those handlers run in a helper process of our own, or in `otel-diag verify`.
    assert set(found) == {
        "command.py",
        "copies.py",
        "judge.py",
        "spawned.py",
        "splice.py",
        "torch_graphs.py",
        "worker.py",
    }


def unguarded_standard_imports(node, is_late=False):
    if isinstance(node, ast.With) and "own_imports" in ast.unparse(node.items):
        return
    if is_late and isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
        package = (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
        if package in sys.stdlib_module_names and package[0] != "_" and package not in ("faulthandler", "importlib"):
            yield package
    for child in ast.iter_child_nodes(node):
        yield from unguarded_standard_imports(child, is_late or isinstance(node, ast.FunctionDef))


def test_no_late_import_can_run_a_users_file():
    assert list(unguarded_standard_imports(ast.parse("def f():\n import signal"))) == ["signal"]
    trees = in_traced_programs(besides=["verify"])
    assert [(path.name, name) for path, tree in trees for name in unguarded_standard_imports(tree)] == []
