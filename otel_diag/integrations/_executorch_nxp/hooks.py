"""Traces ExecuTorch's NXP backend: each node with its logger's messages, and the nodes kept off the NPU."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Function

_NXP = "executorch.backends.nxp"


class NxpLoggerHooks(Integration):
    """Records the messages of the backend's logger.

    That logger is hooked, and not replaced by `otel_diag.logger`, because its error codes differ between releases.
    """

    def install(self) -> None:
        for name, level in (("d", "debug"), ("i", "info"), ("w", "warning")):
            self.wrap(f"{_NXP}.backend.ir.logger:{name}", _message_hook(level))
        self.wrap(f"{_NXP}.backend.ir.logger:e", _log_error)


def _message_hook(level: str) -> Function:
    def around(log: Function, /, *args: Any, **kwargs: Any) -> Any:
        toolkit.current_span().log(level, args[0] if args else kwargs.get("msg"))
        return log(*args, **kwargs)

    return around


def _log_error(log: Function, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return log(*args, **kwargs)
    except Exception as error:
        message = getattr(error, "msg", error)
        code = getattr(error, "error_code", None)
        toolkit.current_span().log("error", message, code)
        toolkit.current_span().fail(message, code, exception=error)
        raise


class ConverterHooks(Integration):
    """Records the conversion of a program as a span, with a span inside it for each node."""

    def install(self) -> None:
        converter = f"{_NXP}.backend.edge_program_converter:EdgeProgramToIRConverter"
        self.wrap(f"{converter}.convert_program", _convert)
        self.wrap(f"{converter}._process_nodes", _process_nodes)


def _convert(convert: Function, /, *args: Any, **kwargs: Any) -> Any:
    with toolkit.tool_span("convert_program", "compile"):
        return convert(*args, **kwargs)


def _process_nodes(process: Function, converter: Any, nodes: Any, /, *args: Any, **kwargs: Any) -> None:
    """Hands the nodes over one at a time. Hooks on the ops' converters would miss an op that has no converter."""
    with toolkit.tool_span("convert_nodes"):
        for index, fx_node in enumerate(nodes):
            with _span_for(fx_node, index):
                process(converter, [fx_node], *args, **kwargs)


def _span_for(fx_node: Any, index: int) -> AbstractContextManager[object]:
    """This never raises, since an error between two nodes would leave the later ones unconverted."""
    with toolkit.logging_own_errors("starting a node's span"):
        if getattr(fx_node, "op", None) == "call_function":
            return toolkit.node_span(toolkit.describe_fx_node(fx_node, index))
    return nullcontext()


class PartitionerHooks(Integration):
    """Records the partitioning as a span, with a span inside it for each node that the NPU does not support."""

    def install(self) -> None:
        self._positions: dict[str, int] = {}  # The position of each node in the graph being partitioned, by its name.
        self._reported: set[str] = set()  # Later releases partition again and again, until the result is valid.
        self.wrap(f"{_NXP}.neutron_partitioner:NeutronPartitioner.partition", self._partition)
        self.wrap(f"{_NXP}.neutron_partitioner:NeutronSupportedOperators.is_node_supported", self._check_node)

    def _partition(self, partition: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._positions = {}
        self._reported = set()
        with toolkit.tool_span("partition", "compile"):
            return partition(*args, **kwargs)

    def _check_node(self, is_supported: Function, /, *args: Any, **kwargs: Any) -> Any:
        supported = is_supported(*args, **kwargs)
        fx_node = kwargs.get("node", args[-1])
        if not supported and getattr(fx_node, "op", None) == "call_function" and fx_node.name not in self._reported:
            self._reported.add(fx_node.name)
            if not self._positions:
                self._positions = {each.name: position for position, each in enumerate(fx_node.graph.nodes)}
            with toolkit.node_span(
                toolkit.describe_fx_node(fx_node, self._positions.get(fx_node.name, fx_node.name))
            ) as handle:
                handle.set(delegated=False)
                handle.log("warning", f"kept off the NPU: {getattr(fx_node.target, '__name__', fx_node.target)}")
        return supported
