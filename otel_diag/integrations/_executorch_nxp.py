"""ExecuTorch's NXP backend: each node with its logger's messages, and the nodes kept off the NPU."""

from __future__ import annotations

from typing import Any

from .._hooks.wrappers import Function
from .._native import current, span
from . import Integration
from ._fx import fx_node_span

_NXP = "executorch.backends.nxp"


class _Nxp(Integration):
    supported = "executorch 0.7"


class Logger(_Nxp):
    """Patched in place, with its own `Code` and `Error`: releases differ in their codes."""

    def install(self) -> None:
        for name, level in (("d", "debug"), ("i", "info"), ("w", "warning")):
            self.wrap(f"{_NXP}.backend.ir.logger:{name}", _message(level))
        self.wrap(f"{_NXP}.backend.ir.logger:e", _error)


def _message(level: str) -> Function:
    def around(log: Function, /, *args: Any, **kwargs: Any) -> Any:
        current().log(level, args[0] if args else kwargs.get("msg"))
        return log(*args, **kwargs)

    return around


def _error(log: Function, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return log(*args, **kwargs)
    except Exception as error:
        message, code = getattr(error, "msg", error), getattr(error, "error_code", None)
        current().log("error", message, code)
        current().fail(message, code, exception=error)
        raise


class Converter(_Nxp):
    def install(self) -> None:
        converter = f"{_NXP}.backend.edge_program_converter:EdgeProgramToIRConverter"
        self.wrap(f"{converter}.convert_program", _convert)
        self.wrap(f"{converter}._process_nodes", _process_nodes)


def _convert(convert: Function, /, *args: Any, **kwargs: Any) -> Any:
    with span("convert_program", kind="compile"):
        return convert(*args, **kwargs)


def _process_nodes(process: Function, converter: Any, nodes: Any, /, *args: Any, **kwargs: Any) -> None:
    """One node at a time, which also covers the ops that have no converter to hook."""
    with span("convert_nodes", kind="pass"):
        for index, fx_node in enumerate(nodes):
            if getattr(fx_node, "op", None) == "call_function":
                with fx_node_span(fx_node, index):
                    process(converter, [fx_node], *args, **kwargs)
            else:
                process(converter, [fx_node], *args, **kwargs)


class Partitioner(_Nxp):
    def install(self) -> None:
        self._positions: dict[str, int] = {}
        self.wrap(f"{_NXP}.neutron_partitioner:NeutronPartitioner.partition", self._partition)
        self.wrap(f"{_NXP}.neutron_partitioner:NeutronSupportedOperators.is_node_supported", self._judge)

    def _partition(self, partition: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._positions = {}
        with span("partition", kind="compile"):
            return partition(*args, **kwargs)

    def _judge(self, is_supported: Function, /, *args: Any, **kwargs: Any) -> Any:
        supported, fx_node = is_supported(*args, **kwargs), kwargs.get("node", args[-1])
        if not supported and getattr(fx_node, "op", None) == "call_function":
            self._positions = self._positions or {each.name: at for at, each in enumerate(fx_node.graph.nodes)}
            with fx_node_span(fx_node, self._positions.get(fx_node.name, fx_node.name)) as handle:
                handle.set(delegated=False)
                handle.log("warning", f"kept off the NPU: {getattr(fx_node.target, '__name__', fx_node.target)}")
        return supported
