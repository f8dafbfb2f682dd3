import ast
import shutil
import sys
from pathlib import Path

import pytest

from tests.instrument import sample
from tests.support.programs import python_of

TEMPLATE = '''"""Slots in a docstring are text:
# otel-diag: members
"""
# otel-diag: imports

class Tensor:
    def resize(self, size: str) -> None: ...
    # otel-diag: members
'''


@pytest.fixture(autouse=True)
def module(shell):
    shutil.copy(sample.__file__, shell.folder)


def mypy_errors(shell, source, python=sys.executable):
    out = shell.run(
        python,
        "-m",
        "mypy",
        "--no-site-packages",
        "--follow-imports=silent",
        "--ignore-missing-imports",
        shell.write(source, "use.py"),
        code=None,
    ).stdout
    return [int(line.split(":")[1]) for line in out.splitlines() if line.startswith("use.py") and "error:" in line], out


@pytest.mark.full
def test_stubtest_passes_on_every_kind_of_member_and_docstrings_stay_text(shell):
    shell.cli("stubs", "sample", "-o", "sample.pyi")
    shell.run(
        sys.executable, "-m", "mypy.stubtest", "sample", env={"MYPYPATH": shell.folder, "PYTHONPATH": shell.folder}
    )
    tree = ast.parse((shell.folder / "sample.pyi").read_text())
    (parse,) = [node for node in tree.body if getattr(node, "name", "") == "parse"]
    assert (ast.get_docstring(tree), ast.get_docstring(parse)) == (sample.__doc__, sample.parse.__doc__)
    source = """
        from sample import *
        text: str = double("a") + apply(str.upper, "b") + Tensor().inherited("c") + Tensor().property
        number: int = Tensor.ones(1).resize(2).to_int() + Tensor.empty().size + len(read("a")) + Shape(1).rank
        Tensor().scale(Options(1).level)
        double(b"a")
        Tensor().resize("2")
        Tensor().scale("2")
        read("a", mode="c")
    """
    errors, out = mypy_errors(shell, source)
    assert errors == [5, 6, 7, 8], out


def test_the_template_wins_and_the_rest_fills_its_slots(shell):
    for content in (TEMPLATE.encode(), TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"), TEMPLATE.encode("utf-16")):
        (shell.folder / "t.pyi").write_bytes(content)
        out = shell.cli("stubs", "sample:Tensor", "--template", "t.pyi").stdout
        assert (
            out.count("def resize") == out.count("size: str") == out.count("def ones") == out.count("otel-diag:") == 1
        )
        assert "import builtins as _builtins" in out and ast.parse(out)


def test_a_modules_template(shell):
    shell.write(
        "# otel-diag: imports\ndef parse() -> None: ...\nclass Tensor:\n    # otel-diag: members\n# otel-diag: members\n",
        "t.pyi",
    )
    out = shell.cli("stubs", "sample", "--template", "t.pyi").stdout
    assert [out.count(each) for each in ("def parse", "class Tensor", "def ones", "def fetch")] == [
        1
    ] * 4 and ast.parse(out)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (TEMPLATE.replace("# otel-diag: imports", ""), "`# otel-diag: imports` is missing"),
        (TEMPLATE.replace("    # otel-diag: members", ""), "is missing in class Tensor"),
        (TEMPLATE + "    # otel-diag: members\n", "repeated in class Tensor, on lines 8 and 9"),
        (TEMPLATE + "# otel-diag: methods\n", "no slot 'methods'"),
        (TEMPLATE + "def (", "line 9"),
    ],
)
@pytest.mark.quick("template0-`# otel-diag: imports` is missing")
def test_a_bad_template_is_a_clear_error_and_writes_nothing(template, message, shell):
    done = shell.cli("stubs", "sample.Tensor", "--template", shell.write(template, "t.pyi"), "-o", "out.pyi", code=1)
    assert message in done.stderr and not (shell.folder / "out.pyi").exists()


def test_bad_targets_and_existing_files(shell):
    shell.write("raise RuntimeError('no GPU')", "broken.py")
    for target, message in (
        ("absent.x", "No module named 'absent'"),
        ("broken", "no GPU"),
        ("sample:LIMIT", "neither"),
        ("sample:X", "no attribute"),
    ):
        assert message in shell.cli("stubs", target, code=1).stderr
    assert "not overwritten" in shell.cli("stubs", "sample", "-o", "sample.py", code=1).stderr
    assert (shell.folder / "sample.py").read_text() == Path(sample.__file__).read_text()


def test_list(shell):
    rows = dict(line.split(None, 1) for line in shell.cli("stubs", "sample", "--list").stdout.splitlines())
    assert [rows[name] for name in ("parse", "Tensor.scale", "Tensor.size")] == ["wrap", "wrap", "skip: a property"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "use"),
    [
        ("onnx.helper", "from stub import make_node\nmake_node('Relu', ['x'], ['y'])\nmake_node(1, ['x'], ['y'])"),
        (
            "paddle.Tensor",
            "from stub import Tensor\ndef f(x: Tensor) -> None: x.clip(0.0, 1.0).astype('int32')\ndef g(x: Tensor) -> None: x.clip(low=0)",
        ),
    ],
)
def test_real_libraries(target, use, shell):
    shell.run(python_of("paddle"), "-m", "otel_diag", "stubs", target, "-o", "stub.pyi")
    assert ast.parse((shell.folder / "stub.pyi").read_text())
    errors, out = mypy_errors(shell, use, python_of("paddle"))
    assert errors == [3] and "stub.pyi" not in [
        line.partition(":")[0] for line in out.splitlines() if "error:" in line
    ], out


def test_options_of_dataclasses_keys_of_typed_dicts_and_aliases_of_nested_classes(shell):
    module = """
        import dataclasses, typing
        @dataclasses.dataclass(frozen=True, kw_only=True)
        class Options:
            level: int = 1
            name: str
        class Named(typing.TypedDict):
            name: str
        class Shaped(Named, total=False):
            rank: int
        class Outer:
            class Inner: pass
        class Other:
            Inner = Outer.Inner
    """
    shell.write(module, "shapes.py")
    shell.cli("stubs", "shapes", "-o", "shapes.pyi")
    use = """
        from shapes import *
        options = Options(name="a")
        inner: Outer.Inner = Other.Inner()
        Shaped(name="a")
        options.level = 2
        Options(1, "a")
        Shaped(rank=1)
    """
    lines, out = mypy_errors(shell, use)
    assert sorted(set(lines)) == [5, 6, 7], out


def test_a_stub_on_stdout_is_utf_8_in_any_locale(shell):
    (shell.folder / "greek.py").write_text("def λ(): pass", encoding="utf-8")
    assert "def λ()" in shell.cli("stubs", "greek", env={"PYTHONIOENCODING": "ascii"}, encoding="utf-8").stdout


def test_list_says_that_it_writes_no_file(shell):
    assert "do nothing" in shell.cli("stubs", "sample", "--list", "-o", "out.pyi").stderr
    assert not (shell.folder / "out.pyi").exists()
