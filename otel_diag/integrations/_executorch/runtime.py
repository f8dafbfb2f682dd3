"""Explains a failure of ExecuTorch's runtime, whose exception has only a number. Its native log has the rest."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Blocker, Function, ModelNode
from . import errors

_MAX_WRITES_KEPT = 2000


def instructions_of(manager: Any) -> list[ModelNode]:
    """The nodes of a program that has been emitted. By then a node's debug handle is the number of its instruction."""
    nodes = []
    for method in manager.methods:
        for fx_node, index in toolkit.fx_calls(manager.exported_program(method).graph).items():
            if hasattr(fx_node.target, "_schema"):
                node = toolkit.describe_fx_node(fx_node, index).detached()
                op = str(node.op).replace(".", "::", 1)  # The runtime writes `aten::add.out` for `aten.add.out`.
                name = errors.instruction_name(op, fx_node.meta.get("debug_handle"))
                nodes.append(node._replace(aliases=[name], op_aliases=[op]))
    return nodes


class _LogCopy:
    """Stands in for `sys.stderr`, to which the runtime logs, in a `with` block. It passes everything on."""

    def __init__(self) -> None:
        self._stream: Any = sys.stderr
        self._writes: deque[str] = deque(maxlen=_MAX_WRITES_KEPT)
        self._has_ended = False

    def __enter__(self) -> _LogCopy:
        if self._stream is not None:
            sys.stderr = self
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended = True
        # The blocks of several threads need not end in the order in which they began.
        while isinstance(latest := sys.stderr, _LogCopy) and latest._has_ended:
            sys.stderr = latest._stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> Any:
        self._writes.append(text)
        return self._stream.write(text)

    def runtimes_lines(self) -> str:
        return errors.runtime_log_in("".join(self._writes))


class RuntimeHooks(Integration):
    """Records each loading or run of a method that fails. Those that succeed leave no span."""

    def install(self) -> None:
        self.wrap(f"{self.imported}:Runtime.load_program", _load_program)
        self.wrap(f"{self.imported}:Program.load_method", _load_method)
        self.wrap(f"{self.imported}:Method.execute", _call_with_log)


def _load_program(load: Function, runtime: Any, /, *args: Any, **kwargs: Any) -> Any:
    program = load(runtime, *args, **kwargs)
    source = args[0] if args else kwargs["data"]
    toolkit.pass_on(source if isinstance(source, str | os.PathLike) else getattr(program, "_data", None), program)
    return program


def _load_method(load: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    method = _call_with_log(load, program, *args, **kwargs)
    toolkit.pass_on(program, method)
    return method


def _call_with_log(call: Function, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    log = _LogCopy()

    def explain(error: Exception) -> None:
        conversion = toolkit.Conversion.of(owner)
        _explain(error, log.runtimes_lines(), conversion.nodes if conversion else [])

    inputs = (args[0] if args else kwargs.get("inputs")) if call.__name__ == "execute" else None
    with toolkit.repeatable_run(owner, inputs) as run:
        is_checked = run.verified and inputs is not None and owner.metadata.name() == "forward"
        copies = run.verified.copy_of_inputs(inputs) if is_checked else None
        try:
            with log:
                result = call(owner, *args, **kwargs)
        except RuntimeError:
            with toolkit.tool_span(f"{type(owner).__name__}.{call.__name__}", "call") as span, span.explaining(explain):
                raise
    if copies:
        run.verified.check_run(copies, result)
    return result


def _explain(error: Exception, log: str, instructions: list[ModelNode]) -> None:
    if toolkit.fail_at_blockers(error, _without_kernel(log, instructions)):
        return
    if clue := errors.failed_kernel_in(log):
        _, nodes = toolkit.resolve([clue], instructions)
        # Several methods may have such an instruction, each from another line.
        node = (
            nodes[0]
            if len({each.origin.source for each in nodes}) == 1
            else ModelNode(clue.names[0].rpartition(" ")[2], clue.op)
        )
        toolkit.fail_at_blockers(error, [Blocker(node, f"{log}\n{error}", None)])
    elif log:
        toolkit.current_span().fail(f"{log}\n{error}", exception=error)


def _without_kernel(log: str, instructions: list[ModelNode]) -> Iterator[Blocker]:
    for clue in errors.missing_kernels_in(log):
        for node in toolkit.resolve([clue], instructions)[1] or [ModelNode(clue.op, clue.op)]:
            yield Blocker(node, f"Missing operator: this runtime has no kernel for {clue.op}")
