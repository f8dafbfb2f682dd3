"""Puts remedies together as the text of `fix.py`, and writes that file."""

from __future__ import annotations

import ast
import hashlib
import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ..._codec import replace
from ..._report.text.wording import inert
from .remedy import Remedy

_HEAD = '''"""Runs a script with the changes that make its conversion work: python fix.py SCRIPT [ARGUMENT...]"""'''
_START = """if len(sys.argv) < 2 + (sys.argv[1:2] == ["-m"]):
    sys.exit("usage: python fix.py SCRIPT [ARGUMENT...], or python fix.py -m MODULE [ARGUMENT...]")
sys.path[0] = os.getcwd() if sys.argv[1] == "-m" else os.path.dirname(os.path.realpath(sys.argv[1]))"""
_WITHOUT_NAME = "del __name__  # Dynamo would otherwise look for the functions above in the script's `__main__`.\n"
_END = """del sys.argv[0]
if sys.argv[0] == "-m":
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
else:
    runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")"""
_MARK = "# Written by otel-diag run --fix, which replaces this file unless it was edited. "
# A remedy's code may use these names without importing them.
_IMPORTS = {name: f"import {name}" for name in ("copy", "functools", "itertools", "math", "torch")} | {
    "Any": "from typing import Any",
    "Callable": "from collections.abc import Callable",
    "Sequence": "from collections.abc import Sequence",
    "ThreadPoolExecutor": "from concurrent.futures import ThreadPoolExecutor",
    "Tensor": "from torch import Tensor",
    "F": "from torch.nn import functional as F",
    "pytree": "from torch.utils import _pytree as pytree",
}


def without_lint_comments(source: str) -> str:
    """For our own source only, since a text of the user's may have such a comment too."""
    return re.sub(r"  # (type: ignore|noqa).*", "", source)


def _statements(code: str) -> list[str]:
    """Those at the top level, with their decorators, and without the docstring and the imports of our own files."""
    lines, found = code.split("\n"), []
    for node in ast.parse(code).body:
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)) and not getattr(node, "level", 0):
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            found.append("\n".join(lines[first - 1 : node.end_lineno]))
    return found


def names_in(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


def sections_of(remedies: Sequence[Remedy]) -> tuple[list[str], list[str], list[str]]:
    """The imports, the code that applies changes, and the changes. Each statement comes once."""
    used = {name for each in remedies for name in names_in(each.code)}
    names = [name for name in ("before", "rewrite") if name in used]
    files = [Path(__file__).with_name("parts") / f"{name}.py" for name in ["wrap"] * bool(names) + names]
    machinery = [each for file in files for each in _statements(without_lint_comments(file.read_text("utf-8")))]
    changes, seen = [], set(machinery)
    for remedy in remedies:
        if own := [each for each in _statements(remedy.code) if each not in seen]:
            seen.update(own)
            changes.append((f"# {inert(remedy.description)}\n", own))

    def is_import(statement: str) -> bool:
        return statement.startswith(("import ", "from "))

    imports = {*filter(is_import, seen), *(line for name, line in _IMPORTS.items() if name in used)}
    bodies = [comment + "\n\n\n".join(itertools.filterfalse(is_import, own)) for comment, own in changes]
    return sorted(imports, key=_place_of_import), list(itertools.filterfalse(is_import, machinery)), bodies


def _place_of_import(line: str) -> tuple[bool, bool, bool, str]:
    """torch comes before the other tools, so that its C++ runtime is the one that is loaded."""
    package = re.split(r"[ .]", line)[1]
    return package not in sys.stdlib_module_names, package != "torch", line.startswith("from"), line


def _for_its_call(remedy: Remedy) -> Remedy:
    """A trial repeats one call, and so changes it wherever it comes from. A script may make others."""
    at = repr(list(dict.fromkeys((each.line, each.number) for each in remedy.places)))
    code = re.sub(r'^(@before\("[\w.]+")\)$', lambda call: f"{call[1]}, at={at})", remedy.code, flags=re.MULTILINE)
    return replace(remedy, code=code) if remedy.places else remedy


def text_of(remedies: Sequence[Remedy], captures: Sequence[str], *, imports_torch: bool) -> str:
    """`captures` are the functions in which the model's code is captured. An empty one stands for `torch.compile`."""
    imports, machinery, changes = sections_of(list(map(_for_its_call, remedies)))
    own = ["import os", "import runpy", "import sys", *["import torch"] * imports_torch]
    imports = sorted({*imports, *own}, key=_place_of_import)
    standard = [each for each in imports if not _place_of_import(each)[0]]
    start = "\n\n".join(filter(None, [_HEAD, "\n".join(standard), _START, "\n".join(imports[len(standard) :])]))
    starts = [f'rewrite_during("{each}")\n' if each else "rewriting(only_compiled=True)\n" for each in captures]
    end = "".join([*starts, _WITHOUT_NAME] if any(each.function for each in remedies) else []) + _END
    text = "\n\n\n".join([start, *machinery, *changes, end]) + "\n\n"
    return f"{text}{_MARK}{_digest(text)}\n"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    text, _, digest = path.read_text("utf-8", "replace").rpartition(_MARK)
    return digest.strip() == _digest(text)


def write(folder: str, text: str, script: str) -> Path:
    """Writes `fix.py`. If that name belongs to a file of the user's, it is `fix_2.py`, and so on.

    The `script` that was run may be an earlier fix, which the new one then needs. Raises OSError.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)

    def is_replaceable(path: Path) -> bool:
        return _is_ours(path) and path.resolve() != Path(script).resolve()

    paths = (Path(folder, f"fix_{number}.py" if number > 1 else "fix.py") for number in itertools.count(1))
    path = next(each for each in paths if not (each.is_symlink() or each.exists()) or is_replaceable(each))
    path.unlink(missing_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return path
