"""Describes the nodes of torch's FX graphs, for the integrations that convert them."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from .._journal.exports import Origin
from .._journal.recipes import Action
from .._values.places import Frame, frames_in, owner_of
from .._values.stacks import frames_raised_through
from .._values.tensors import describer_for
from ._spans import ModelNode, ToolSpan, finding_span, node_span, origin_in
from ._torch_recipes import export_options, fx_recipe

# Dynamo begins the path of a submodule with the variable that holds the model, as in `L['self'].encoder`.
_DYNAMO_PREFIX = re.compile(r"^[LG]\['\w+'\]\.?")
# torch gives this module to the nodes that its own passes add.
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"
_MOST_HELPER_CALLS = 50_000

# The user's names for the symbols of each ShapeEnv, as "batch" for "s72".
dimension_names: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
# torch keeps only the `forward` methods in a node's stack. These are the frames below the last, for each call.
_helper_frames: dict[object, list[Frame]] = {}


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
                if len(_helper_frames) > _MOST_HELPER_CALLS:
                    _helper_frames.clear()
                _helper_frames[call_of(fx_node)] = frames[::-1]
            return
        frames.append((code.co_filename, frame.f_lineno, code.co_name))


@lru_cache(maxsize=1024)  # The layers of a model share their stacks.
def _frames_in(stack_trace: str) -> list[Frame]:
    return frames_in(stack_trace)


def origin_of(fx_node: Any) -> Origin:
    frames = _frames_in(fx_node.meta.get("stack_trace") or "") + _helper_frames.get(call_of(fx_node), [])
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


def describe(fx_node: Any, index: int | str) -> ModelNode:
    """`index` is the node's id in the trace."""
    try:
        inputs = [each.name for each in fx_node.all_input_nodes]
        output = _with_named_dimensions(fx_node.meta.get("val"))
        op = op_name(fx_node.target)
        return ModelNode(index, op, fx_node.name, origin_of(fx_node), inputs, [fx_node.name], output)
    except Exception:  # Metadata of a shape that we do not know must not stop the conversion.
        return ModelNode(index, None, None, Origin())


def describe_in_detail(fx_node: Any, index: int | str) -> ModelNode:
    """For a node that has a failure."""
    node = describe(fx_node, index)
    # A decomposition may leave an op whose name the user has never seen.
    _, function = fx_node.meta.get("torch_fn") or ("", "")
    called = re.sub(r"\.(default|Tensor|Scalar)$", "", function).rpartition(".")[2]
    is_renamed = called.strip("_") not in (node.op or "")
    remarks = [f"it comes from the call of {called}"] if is_renamed else []
    recipe = fx_recipe(fx_node, "export") if export_options.get() else None
    return node._replace(input_types=list(_input_types(fx_node)), remarks=remarks, recipe=recipe)


def _input_types(fx_node: Any) -> Iterator[str]:
    for each in fx_node.all_input_nodes:
        value = each.meta.get("val")
        if describer := describer_for(type(value)):
            named = _with_named_dimensions(value)
            yield f"{each.name}:{named if isinstance(named, str) else describer(value)}"


def fx_node_span(fx_node: Any, index: int | str) -> ToolSpan:
    return node_span(describe(fx_node, index))


def fail_at_fx_node(error: BaseException, action: Action | None = None) -> bool:
    """Records an exception as the failure of the node that was being worked on, if its stack shows one.

    `action` is what a reproducer must do with the node, if that is known.
    """
    node_class = sys.modules["torch.fx"].Node
    # torch's interpreters and passes all give one of these two names to the node that they are at.
    held: list[Any] = [frame.f_locals.get(name) for frame in frames_raised_through(error) for name in ("n", "node")]
    nodes = [each for each in held if type(each) is node_class and each.op.startswith("call_")]
    fx_node = next((each for each in reversed(nodes) if each.meta.get("stack_trace")), None)
    if fx_node is None:
        return False
    calls = [each for each in fx_node.graph.nodes if each.op.startswith("call_")]
    index = calls.index(fx_node) if fx_node in calls else fx_node.name
    node = describe_in_detail(fx_node, index)
    if action:
        node = node._replace(recipe=fx_recipe(fx_node, action))
    with finding_span(node) as span:
        span.fail(error, exception=error)
    return True
