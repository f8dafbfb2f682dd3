"""Records what each of ExecuTorch's partitioners gave to its backend, and why it kept the other nodes off."""

from __future__ import annotations

from typing import Any

from .. import Integration, toolkit
from ..toolkit import Function

# These only pass values on, or stand for what an earlier partitioner has taken.
_NO_WORK = ("getitem", "executorch_call_delegate")
_LACKS_OP = "no reason given; the backend probably does not support this op"
_IS_IN_BRANCH = "no reason given; the node is inside a branch or a loop"


class _Partitioning(toolkit.Conversion):
    """One call of a partitioner."""

    def __init__(self) -> None:
        super().__init__()
        self.reasons: dict[str, dict[str, None]] = {}  # Why each node was kept off the backend, by the node's name.


class PartitionHooks(Integration):
    """Records each partitioning, with a span for each node."""

    def install(self) -> None:
        self.wrap(f"{self.imported}:Partitioner.__call__", _partition)


def _partition(call: Function, partitioner: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _is_recorded_by_nxp_integration(partitioner):
        return call(partitioner, *args, **kwargs)
    name = type(partitioner).__name__
    with toolkit.tool_span(name) as span, span.explaining(toolkit.fail_at_fx_node), _Partitioning() as partitioning:
        result = call(partitioner, *args, **kwargs)
        if span:
            _record_nodes(result.tagged_exported_program.graph, name, partitioning.reasons)
        return result


def _is_recorded_by_nxp_integration(partitioner: Any) -> bool:
    method = partitioner.partition
    return hasattr(method, "__wrapped__") and method.__module__.startswith("executorch.backends.nxp.")


def _record_nodes(graph: Any, partitioner: str, reasons: dict[str, dict[str, None]]) -> None:
    for fx_node, index in toolkit.fx_calls(graph).items():
        is_delegated = "delegation_tag" in fx_node.meta
        node = toolkit.describe_fx_node(fx_node, index)
        unexplained = _LACKS_OP if fx_node.graph is graph else _IS_IN_BRANCH
        with toolkit.node_span(node) as span:
            span.set(delegated=is_delegated)
            if not is_delegated and node.op not in _NO_WORK:
                reason = "; ".join(reasons.get(fx_node.name, ())) or unexplained
                span.note(f"is not delegated by {partitioner}: {reason}")


class ReasonHooks(Integration):
    """Collects the partitioners' reasons, which are otherwise only debug messages."""

    def install(self) -> None:
        self.wrap(f"{self.imported}:WhyNoPartition.__call__", _keep_reason)


def _keep_reason(call: Function, why: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = call(why, *args, **kwargs)
    if (partitioning := _Partitioning.current()) is not None:
        partitioning.reasons.setdefault(getattr(why.node, "name", ""), {})[str(why.reason)] = None
    return result
