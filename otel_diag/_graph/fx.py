"""Describes the nodes of torch's FX graphs, for the integrations that convert them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from .._base.guard import reraise_signal_exception
from .._journal.surroundings import NearbyNode
from .._source.locations import Frame, frames_in, owner_of
from .._source.origin import Origin, origin_in
from .._values.conversion_names import file_name
from .._values.tensors import describer_for
from .fx_recipes import fx_recipe
from .graph import Graph
from .node import Node
from .surroundings import nearby_node, nodes_around

# Dynamo begins the path of a submodule with the variable that holds the model, as in `L['self'].encoder`.
_DYNAMO_PREFIX = re.compile(r"^[LG]\['\w+'\]\.?")
# torch gives this module to the nodes that its own passes add.
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"
_MAX_HELPER_CALLS = 50_000


# The user's names for the symbols of each ShapeEnv, as "batch" for "s72".
dimension_names: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
# torch keeps only the `forward` methods in a node's stack. These are the frames below the last, for each call.
helper_frames: dict[object, list[Frame]] = {}


def call_of(fx_node: Any) -> object:
    """Identifies the call in the model that a node comes from. A decomposition's nodes all have the same."""
    return fx_node.meta.get("stack_trace"), fx_node.meta.get("torch_fn")


def note_helper_frames(fx_node: Any) -> None:
    """For a node that is being traced now. Remembers the functions that `forward` called in order to make it."""
    frames: list[Frame] = []
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        code = frame.f_code
        if owner_of(code.co_filename) == "tool":
            continue
        if code.co_name == "forward":
            if frames and fx_node.meta.get("torch_fn"):
                if len(helper_frames) > _MAX_HELPER_CALLS:
                    helper_frames.clear()
                helper_frames[call_of(fx_node)] = frames[::-1]
            return
        frames.append((code.co_filename, frame.f_lineno, code.co_name))


@lru_cache(maxsize=1024)  # The layers of a model share their stacks.
def _frames_in(stack_trace: str) -> list[Frame]:
    return frames_in(stack_trace)


def origin_of(fx_node: Any) -> Origin:
    frames = _frames_in(fx_node.meta.get("stack_trace") or "") + helper_frames.get(call_of(fx_node), [])
    return origin_in(frames, module_path(fx_node.meta.get("nn_module_stack")))


def module_path(nn_module_stack: Any) -> str | None:
    """The path of the innermost submodule. It is None for the model itself."""
    if not nn_module_stack:
        return None
    innermost_path, _class = list(nn_module_stack.values())[-1]
    return None if innermost_path == _NO_MODULE else _DYNAMO_PREFIX.sub("", innermost_path) or None


def op_name(target: Any) -> str:
    """The full name of one of torch's operators, or the plain name of any other function."""
    # ExecuTorch wraps each operator in one of its own, which keeps torch's in `_op`.
    for operator in (getattr(target, "_op", None), target):
        if hasattr(operator, "_schema"):
            return str(operator)
    return str(getattr(target, "__name__", target))


def _with_named_dimensions(value: Any) -> object:
    """A value as it is, or as text if it has a dimension that the user has named."""
    if isinstance(value, list | tuple):
        return type(value)(map(_with_named_dimensions, value)) if type(value) in (list, tuple) else value
    shape_env = getattr(getattr(value, "fake_mode", None), "shape_env", None)
    names = dimension_names.get(shape_env) if shape_env is not None else None
    describe = describer_for(type(value))
    if not names or describe is None:
        return value
    return re.sub(r"\bs\d+\b", lambda symbol: names.get(symbol[0], symbol[0]), describe(value))


def describe(fx_node: Any, index: int | str) -> Node:
    """A node of an FX graph. `index` is its id in the trace."""
    try:
        inputs = [each.name for each in fx_node.all_input_nodes]
        output = _with_named_dimensions(fx_node.meta.get("val"))
        op = op_name(fx_node.target)
        in_detail = partial(_describe_in_detail, fx_node, index)
        origin = origin_of(fx_node)
        return Node(index, op, fx_node.name, origin, inputs, [fx_node.name], output, in_detail=in_detail)
    except Exception:  # Metadata of a shape that we do not know must not stop the conversion.
        reraise_signal_exception()
        return Node(index, None, None, Origin())


def _describe_in_detail(fx_node: Any, index: int | str) -> Node:
    """Adds the types of the inputs, the recipe, and the name of the call if that differs from the op's."""
    node = describe(fx_node, index)
    # A decomposition may leave an op whose name the user has never seen.
    _, function = fx_node.meta.get("torch_fn") or ("", "")
    called = re.sub(r"\.(default|Tensor|Scalar)$", "", function).rpartition(".")[2]
    is_renamed = called.strip("_") not in (node.op or "")
    remarks = [f"this op comes from a call of {called}"] if is_renamed else []
    return node._replace(
        input_types=[f"{name}:{text}" for name, text in _types_of(fx_node.all_input_nodes).items() if text],
        remarks=remarks,
        recipe=fx_recipe(_with_complex_producers(fx_node)),
        in_detail=None,
        surroundings=partial(_surroundings, fx_node),
    )


def _surroundings(fx_node: Any) -> list[NearbyNode]:
    def calls(nodes: Iterable[Any]) -> list[Any]:
        return [each for each in nodes if each.op.startswith("call_")]

    return [
        nearby_node(
            op_name(each.target), each.name, origin_of(each), _types_of(each.all_input_nodes), _types_of([each])
        )
        for each in nodes_around(fx_node, lambda node: calls(node.all_input_nodes), lambda node: calls(node.users))
    ]


def _with_complex_producers(fx_node: Any) -> list[Any]:
    """Few converters take a model with a complex input, so a reproducer has to compute such a value."""
    inputs = [each for each in fx_node.all_input_nodes if "complex" in str(getattr(each.meta.get("val"), "dtype", ""))]
    producers = [node for each in inputs if each.op == "call_function" for node in _with_complex_producers(each)]
    return [*dict.fromkeys(producers), fx_node]


def _types_of(fx_nodes: Iterable[Any]) -> dict[str, str]:
    """The shape and dtype of each node's result, by name. It is empty for a result that is no tensor."""
    types = {}
    for each in fx_nodes:
        value = each.meta.get("val", each.meta.get("example_value"))
        describer = describer_for(type(value))
        named = _with_named_dimensions(value) if describer else ""
        types[each.name] = describer(value) if describer and not isinstance(named, str) else str(named)
    return types


def calls_in(graph: Any) -> dict[Any, int]:
    """The nodes of a graph and of its subgraphs that call something, each with its id in the trace."""
    modules = graph.owning_module.modules() if graph.owning_module is not None else ()
    subgraphs = [module.graph for module in modules if hasattr(getattr(module, "graph", None), "nodes")]
    nodes = (node for each in dict.fromkeys([graph, *subgraphs]) for node in each.nodes if node.op.startswith("call_"))
    return {node: index for index, node in enumerate(nodes)}


def graph_of(graph: Any) -> Graph:
    """Describes an FX graph with its subgraphs. The result has their `nodes`."""
    return Graph(calls_in(graph), describe)


def model_name(model: Any) -> str:
    """The name of a model's file, or else of its class, also if the model has been traced, scripted or exported."""
    if isinstance(model, str | os.PathLike):
        return file_name(os.fsdecode(model)) or ""
    if name := getattr(model, "original_name", None):
        return str(name)
    for fx_node in getattr(getattr(model, "graph", None), "nodes", ()):
        for path, cls in list((fx_node.meta.get("nn_module_stack") or {}).values())[:1]:
            if not _DYNAMO_PREFIX.sub("", path):
                return str(getattr(cls, "__name__", cls)).rpartition(".")[2]
    return type(model).__name__
