import functools
import sys
from types import SimpleNamespace

import pytest

from otel_diag.integrations import Integration
from otel_diag.integrations._loading import registry
from otel_diag.integrations._loading.tool import Package
from tests.support.programs import ON

PLUGIN = """
import otel_diag
from otel_diag.integrations import Integration
class Mine(Integration):
    target, supported = "tool", "tool 2"
    def install(self):
        self.wrap("tool:first", self.around)
        self.wrap("tool:Converter.second", self.around)
    def around(self, original, *args):
        with otel_diag.span(original.__name__, kind="pass"):
            return original(*args)
"""
TOOL = "def first(): pass\nclass Converter:\n    @staticmethod\n    def second(): pass\n"
PROGRAM = """
import sys, otel_diag
otel_diag.traced(abs)(1)
assert "tool" not in sys.modules
import tool
tool.first()
"""


@pytest.fixture(autouse=True)
def plugin(shell):
    shell.write(PLUGIN, "site/mine.py")
    shell.write(TOOL, "site/tool.py")
    shell.write("Name: mine\nVersion: 1", "site/mine-1.dist-info/METADATA")
    shell.write("[otel_diag.integrations]\nmine = mine:Mine", "site/mine-1.dist-info/entry_points.txt")
    usual = shell.environment
    shell.environment = lambda env=None: usual(env) | {"PYTHONPATH": f"{usual()['PYTHONPATH']}:{shell.folder / 'site'}"}


def names(shell):
    return [span.name for span in shell.latest().spans if span.get("diag.kind") == "pass"]


def test_they_are_automatic_under_run_and_otherwise_chosen(shell):
    shell.traced(PROGRAM)
    assert names(shell) == ["first"]
    shell.traced(PROGRAM, flags=["--integrations", "none"])
    assert names(shell) == []
    shell.python(PROGRAM, env=ON)
    assert names(shell) == []
    done = shell.python(PROGRAM, env=ON | {"OTEL_DIAG_INTEGRATIONS": "Mine, torch-onnx, tensorrt"})
    assert (
        names(shell) == ["first"] and "no integration 'tensorrt'" in done.stderr and len(done.stderr.splitlines()) == 1
    )


def test_configure_installs_and_uninstalls(shell):
    source = """
        import otel_diag, tool
        before = tool.first, vars(tool.Converter)["second"]
        otel_diag.configure(integrations=["mine"])
        otel_diag.configure(integrations=["mine"])
        tool.Converter().second()
        kept = tool.first
        otel_diag.configure()
        kept()
        assert before == (tool.first, vars(tool.Converter)["second"])
    """
    shell.python(source)
    assert names(shell) == ["second"]


def test_one_that_does_not_fit_is_noted_if_automatic_and_warns_if_requested(shell):
    shell.write("def first(): pass", "site/tool.py")
    assert "skipped" not in shell.traced(PROGRAM).stderr
    assert names(shell) == [] and "tool:Converter.second is missing" in shell.cli("summary").stdout
    assert "it supports tool 2" in shell.traced(PROGRAM, flags=["--integrations", "mine"]).stderr


def test_a_hook_that_breaks_never_reaches_the_program(shell, internal_errors):
    broken = "        if original.__name__ == 'first': 1 / 0\n        original(*args), 1 / 0\n"
    shell.write(PLUGIN.partition("        with otel_diag")[0] + broken, "site/mine.py")
    shell.write(TOOL.replace("pass", "return print('ran') or 7"), "site/tool.py")
    done = shell.traced(
        "import otel_diag, tool\nwith otel_diag.span('x'): print(tool.first(), tool.Converter.second())"
    )
    assert (done.stdout, done.stderr.count("the program goes on")) == ("ran\nran\n7 7\n", 2)
    assert "the hook on tool:first failed, perhaps because" in shell.cli("summary").stdout
    assert "the hook on tool:first failed" in internal_errors.take()


@pytest.mark.parametrize("name", ["my tools/own.py:Mine", "own:Mine"])
@pytest.mark.quick("my tools/own.py:Mine")
def test_a_class_is_named_by_its_script_or_its_module(name, shell):
    shell.write(PLUGIN, "my tools/own.py")
    program = shell.write(PROGRAM, "my tools/program.py")
    command = ["sh", "-c", 'cd site && exec "$@"', "sh", sys.executable, program]
    shell.cli("run", "--integrations", name.replace(" ", "%20"), "--", *command)
    assert names(shell) == ["first"]


def test_a_class_that_cannot_be_loaded_gets_a_clear_error(shell):
    assert "there is no file" in shell.cli("run", "--integrations=absent.py:Mine", "--", "true", code=2).stderr
    assert (
        "mine has no subclass of Integration that is called Other"
        in shell.traced(PROGRAM, flags=["--integrations=mine:Other"]).stderr
    )


def test_a_part_that_does_not_fit_costs_only_itself_and_each_target_is_hooked(shell):
    source = """
        from otel_diag.integrations import Integration, toolkit
        class Mine(Integration):
            target = ("tool", "other")
            def install(self):
                self.wrap(f"{self.imported}:first", toolkit.stage(self.imported))
                with self.part("the rest"):
                    self.wrap(f"{self.imported}:first", toolkit.stage("undone"))
                    self.wrap(f"{self.imported}:moved", toolkit.stage("moved"))
    """
    shell.write(source, "site/mine.py")
    shell.write(TOOL, "site/other.py")
    shell.traced("import tool, other\ntool.first(), other.first()")
    assert names(shell) == ["tool", "other"]
    assert "it does not record the rest, since tool:moved is missing" in shell.cli("summary").stdout


class Base:
    @staticmethod
    def static(n):
        return n

    @classmethod
    def named(cls):
        return cls.__name__

    partial = functools.partialmethod(lambda self, n: n, 3)


class Derived(Base):
    pass


def test_wrapping_keeps_inherited_static_and_class_methods(monkeypatch):
    monkeypatch.setitem(sys.modules, "family", SimpleNamespace(Derived=Derived))
    integration, seen = Integration(), []
    for name in ("static", "named"):
        integration.wrap(f"family:Derived.{name}", lambda original, *args: seen.append(args) or original(*args))
    integration.wrap("family:Derived.partial", lambda original, *args: original(*args))
    assert Derived().partial() == 3
    leaf = type("Leaf", (Derived,), {})
    assert (Derived().static(1), leaf().named(), seen) == (1, "Leaf", [(1,), (leaf,)])
    integration.uninstall()
    assert "static" not in vars(Derived)


EXPLAINER = """
from otel_diag.integrations import Integration, toolkit
class Mine(Integration):
    target = "tool"
    def install(self): pass
    def explain_uncaught(self, error):
        toolkit.fail_at_suspects(error, [toolkit.ModelNode(7, "Conv")], "a hunch")
"""


@pytest.mark.parametrize(
    ("ending", "fate"),
    [
        ("test_run()", "ended the run"),
        ("import threading; threading.Thread(target=test_run).start()", "ended its thread"),
        ("if __name__ == '__main__': import pytest; pytest.main([__file__])", "failed the test"),
    ],
)
@pytest.mark.quick("test_run()-ended the run")
def test_an_uncaught_exception_that_is_explained_is_one_failure_at_its_node(ending, fate, shell):
    shell.write(EXPLAINER, "site/mine.py")
    shell.traced(f"import tool\ndef test_run(): 1 / 0\n{ending}", code=None)
    assert [(each["op"], each["count"], each["fate"]) for each in shell.json("summary")["failures"]] == [
        ("Conv", 1, fate)
    ]


def test_each_built_in_integration_declares_its_packages_and_classes_that_exist():
    for name in registry.BUILT_IN:
        for part in registry.parts_of(name):
            assert part.make().supported == " and ".join(map(str, part.tool.packages))


@pytest.mark.parametrize(
    ("version", "expected"), [("2.7.1", False), ("2.8.0+cpu", True), ("2.14.1", True), ("2.15.0.dev1", False)]
)
def test_a_release_is_supported_only_inside_the_declared_range(version, expected):
    assert Package("torch", "2.8", "2.14").supports(version) == expected
