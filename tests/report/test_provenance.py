import collections
import contextlib
import gc
import types
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

import otel_diag
from otel_diag import node, origins, paths_of, span, traced
from otel_diag._record.context import get_current_span
from otel_diag._values.access_paths import search

TARGET = np.zeros(2)
ran = []


def producers(spans):
    ids = {each.context.span_id: each.attributes.get("diag.node.id") for each in spans}
    return {
        ids[each.context.span_id]: [ids[link.context.span_id] for link in each.links] for each in spans if each.links
    }


def work(node_id, inputs, outputs):
    with node(node_id, inputs=list(inputs), outputs=list(outputs)):
        pass


def test_names_link_within_their_conversion_and_subgraphs_see_outer_names(diag_spans):
    with span("main"):
        with span("first model", kind="compile"):
            conversion = get_current_span()
            work(0, "x", "ab")
            traced(work)(1, ["a", "b", "", "w"], ["c", ""])
            with node(2, op="If", inputs=["c"], outputs=["d"]):
                work(20, ["a", ""], "t")
                work(21, "td", "c")
            work(3, "tcd", "y")
        with span("second model", kind="compile"):
            work(4, "ay", "z")
    assert producers(diag_spans) == {1: [0], 2: [1], 20: [0], 21: [20], 3: [1, 2]}
    assert next(each for each in diag_spans if each.name == "node_3").attributes["diag.node.producers"] == (
        "c <- 1",
        "d <- 2",
    )
    assert conversion.producers is None


def note(*_):
    ran.append(True)
    return TARGET


class Plain:
    pass


class Slotted:
    __slots__ = ("a", "b", "unset")


class Hostile:
    __getattr__ = __eq__ = __iter__ = __len__ = __getitem__ = __bool__ = note
    __hash__ = object.__hash__
    a = __class__ = property(note)


class Intercepting:
    __getattribute__ = note


class OwnItems(dict):
    __getitem__ = __iter__ = items = note


def closure():
    held = None
    return lambda: held


MAKERS = [
    list,
    dict,
    Plain,
    Slotted,
    Hostile,
    Intercepting,
    OwnItems,
    closure,
    collections.deque,
    collections.OrderedDict,
    types.SimpleNamespace,
]
KEYS = ["a", "b", "class", "x y", "{}", "'", 0, -1, (1, "k"), None, float("nan"), Hostile()]


def attach(holder, key, item):
    """Says whether the edge is one that a search must follow."""
    cls = type(holder)
    if cls in (list, collections.deque):
        holder.append(item)
    elif cls in (dict, collections.OrderedDict, OwnItems):
        (dict if cls is OwnItems else cls).__setitem__(holder, key, item)
    elif cls is types.FunctionType:
        holder.__closure__[0].cell_contents = item
    elif cls is Slotted:
        setattr(holder, "a" if type(key) is str else "b", item)
    elif type(key) is str:
        object.__getattribute__(holder, "__dict__")[key] = item


@given(st.lists(st.sampled_from(MAKERS), min_size=1, max_size=7), st.data())
def test_every_path_evaluates_to_the_value_and_no_user_code_runs(makers, data):
    objects = [make() for make in makers] + [TARGET]
    holders, anything = st.integers(0, len(makers) - 1), st.integers(0, len(makers))
    for holder, key, item in data.draw(
        st.lists(st.tuples(holders, st.integers(0, len(KEYS) - 1), anything), max_size=20)
    ):
        attach(objects[holder], KEYS[key], objects[item])
    ran.clear()
    roots = {f"r{at}": each for at, each in enumerate(objects[:2])}
    with origins(**roots):
        found = [paths_of(each) for each in objects]
    assert all(eval(path, roots) is each for each, listed in zip(objects, found, strict=True) for path in listed)
    assert ran == [] and "r0" in found[0]
    if type(objects[0]) is list and any(each is TARGET for each in objects[0]):
        assert found[-1]


def uses_a_global():
    return TARGET


def test_every_kind_of_reference_and_tied_weights():
    model, cell = Plain(), closure()
    cell.__closure__[0].cell_contents = TARGET
    model.layers, model.cell, model.function, model.itself = [Plain()], cell, uses_a_global, model
    model.layers[0].weight, model.tied = TARGET, {"head": model.layers[0]}
    with origins(model=model):
        assert sorted(paths_of(TARGET)) == [
            "model.cell.__closure__[0].cell_contents",
            "model.function.__globals__['TARGET']",
            "model.layers[0].weight",
            "model.tied['head'].weight",
        ]
        assert (paths_of(np.zeros(2)), paths_of(TARGET).stopped_early) == ([], None)
    assert paths_of(TARGET) == []


def test_the_search_says_when_it_stopped_early():
    deep, wide = [TARGET], [TARGET]
    for _ in range(30):
        deep = [deep]
    for _ in range(12):
        wide = [wide] * 4
    results = [
        search.search([("root", root)], [TARGET], seconds)[0]
        for root, seconds in ((deep, 60), (wide, 60), ([0] * 10**6, 60), ([0] * 1000, 0))
    ]
    assert [(len(each), each.stopped_early) for each in results] == [
        (0, "depth"),
        (search.MAX_PATHS, "count"),
        (0, "count"),
        (0, "time"),
    ]


def test_nothing_stays_alive_after_the_block():
    model = Plain()
    reference = weakref.ref(model)
    with origins(model=model):
        import contextvars

        copied = contextvars.copy_context()
        assert paths_of(model) == ["model"]
    del model
    gc.collect()
    assert (reference(), copied.run(paths_of, 1)) == (None, [])


@pytest.mark.parametrize("named", [True, False])
def test_a_failed_calls_tensors_get_their_paths(named, diag_spans):
    @traced
    def lower(weight, fresh, n):
        raise ValueError

    @traced
    def convert(graph):
        lower(graph["layers"][1], np.ones(1), 1)

    model = {"layers": [None, np.ones(3)]}
    with contextlib.suppress(ValueError), origins(model=model) if named else otel_diag.span("none"):
        convert(model)
    found = {key: sorted(value) for key, value in diag_spans[0].attributes.items() if key.startswith("diag.path")}
    assert found == {"diag.path.weight": ["graph['layers'][1]", "model['layers'][1]"][: 1 + named]}


def test_a_tensor_given_as_a_name_leaves_no_data_and_an_iterator_is_not_consumed(diag_spans, caplog):
    data, names = np.array([1.25, 2.5]), iter(["x"])
    weight = helper.make_tensor("w (0)", TensorProto.FLOAT, [1], [0.5])
    for inputs in ([data, "w", 3], data, [[data]], names, np.array(["a", "b"]), np.array([4, 7]), [weight]):
        with otel_diag.node(1, inputs=inputs):
            pass
    found = [each.attributes.get("diag.node.inputs") for each in diag_spans]
    assert found == [("w", "3"), None, ("[[2]:float64]",), None, ("a", "b"), ("4", "7"), ("w (0)",)]
    assert list(names) == ["x"] and len(caplog.records) == 2
