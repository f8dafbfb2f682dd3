"""A hook changes neither a tool's work, nor its warnings, nor more than a frame of its tracebacks."""

import sys
import traceback
import types
import warnings

import pytest

import otel_diag
from otel_diag._source.tracebacks import is_ours
from otel_diag.integrations import Integration, toolkit
from otel_diag.integrations._executorch_nxp.hooks import PartitionerHooks, _process_nodes

TOOL = """
import warnings
done = []
def outer(): inner()
def inner(): raise KeyError("Conv")
def deprecated(): warnings.warn("old", DeprecationWarning, stacklevel=2)
builtin = int
"""


@pytest.fixture
def tool(monkeypatch):
    module = types.ModuleType("tool")
    exec(TOOL, vars(module))
    monkeypatch.setitem(sys.modules, "tool", module)
    return module


def in_span(original, *args):
    with otel_diag.span("hook"):
        return original(*args)


def built_in_hook():
    """`in_span`, as if it were written in our package."""
    code = in_span.__code__.replace(co_filename=otel_diag.__file__)
    return types.FunctionType(code, globals())


@pytest.mark.parametrize(("hooked", "arguments"), [(["outer", "inner"], ()), (["builtin"], ("x",))])
def test_an_exception_gains_at_most_a_frame_for_each_hook_and_is_one_failure(hooked, arguments, tool, diag_spans):
    for name in hooked:
        Integration().wrap(f"tool:{name}", built_in_hook())
    with pytest.raises((KeyError, ValueError)) as caught, otel_diag.span("root"):
        getattr(tool, hooked[0])(*arguments)
    frames = traceback.extract_tb(caught.tb)
    # Python 3.10 puts back the frame that raises again, and a builtin leaves ours as the last.
    most = len(hooked) + (hooked == ["builtin"] and sys.version_info < (3, 11))
    assert sum(is_ours(frame.filename) for frame in frames) <= most
    assert [frame.name for frame in frames if frame.filename == "<string>"] == [
        each for each in hooked if each != "builtin"
    ]
    assert diag_spans[-1].attributes["diag.error.count"] == 1


def test_a_warning_names_the_line_that_called_the_tool(tool):
    Integration().wrap("tool:deprecated", built_in_hook())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tool.deprecated()
    assert [each.filename for each in caught] == [__file__]


def through_a_helper(original):
    return in_span(lambda: original())


def test_a_warning_names_that_line_below_another_packages_hook_too(tool):
    Integration().wrap("tool:deprecated", through_a_helper)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        line = sys._getframe().f_lineno + 1
        tool.deprecated()
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]


def test_a_hook_with_a_bug_in_its_handler_leaves_the_tools_exception_as_it_was(tool, internal_errors):
    def buggy(original):
        try:
            return original()
        except KeyError as error:
            error.no_such_field  # noqa: B018

    Integration().wrap("tool:inner", buggy)
    with pytest.raises(KeyError, match="Conv") as caught:
        tool.inner()
    assert caught.value.__context__ is None
    assert "AttributeError" in internal_errors.take()


def fx_nodes(count):
    graph = types.SimpleNamespace(nodes=[])
    for number in range(count):
        fields = {"op": "call_function", "name": f"n{number}", "target": "relu", "meta": {}, "all_input_nodes": []}
        graph.nodes.append(types.SimpleNamespace(**fields, args=(), kwargs={}, graph=graph))
    return graph.nodes


def test_nxps_converter_gets_all_its_nodes_though_one_gets_no_span(tool, monkeypatch, internal_errors):
    nodes = fx_nodes(6)
    monkeypatch.setattr(toolkit, "node_span", lambda node: otel_diag.node(node.id) if node.id < 3 else 1 / 0)
    tool.convert = lambda converter, nodes: tool.done.extend(nodes)
    Integration().wrap("tool:convert", _process_nodes)
    tool.convert(None, nodes)
    assert list(map(id, tool.done)) == list(map(id, nodes))
    assert "starting a node's span failed" in internal_errors.take()


def test_a_partitioner_that_checks_its_nodes_again_reports_each_once(diag_spans):
    hooks = PartitionerHooks()
    nodes = fx_nodes(3)

    def partition():
        for node in nodes * 4:
            hooks._check_node(lambda node: False, node)

    for _ in range(2):
        hooks._partition(partition)
    assert [span.attributes.get("diag.node.id") for span in diag_spans] == [0, 1, 2, None] * 2
