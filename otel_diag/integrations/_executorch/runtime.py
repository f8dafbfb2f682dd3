"""Explains a failure of ExecuTorch's runtime, whose exception has only a number. Its native log has the rest."""

from __future__ import annotations

import os
import re
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .. import Integration, toolkit
from ..toolkit import Blocker, Function, ModelNode

SUPPORTED = "executorch 1.4"
_MAX_PROGRAMS = 8
_MAX_WRITES_KEPT = 2000
_LOG_LINE = re.compile(r"^\[\w+\.\w+:\d+\] (.*)", re.MULTILINE)
_SAYS_NOTHING = re.compile(r"arg \d+ with type id")
_FAILED_KERNEL = re.compile(r"KernelCall failed at instruction \d+:(\d+) in operator (\w+::[\w.]+)")
_MISSING_KERNEL = re.compile(r"Missing operator: \[\d+\] (\w+::[\w.]+)")
_INFERRED = "the node is inferred from a program of the same size that this process has made"


class _Instruction(NamedTuple):
    """A node that has been emitted."""

    program_size: int  # In bytes. It is how a program is known again when the runtime loads it.
    number: object
    node: ModelNode


_recent_programs: deque[list[_Instruction]] = deque(maxlen=_MAX_PROGRAMS)
# By the runtime's programs, and by their methods.
_program_sizes: WeakKeyDictionary[Any, int | None] = WeakKeyDictionary()


def remember_instructions(manager: Any) -> None:
    """For a program that has been emitted. By then a node's debug handle is the number of its instruction."""
    size = len(getattr(manager, "_pte_data", ()))  # The public `buffer` would make a copy of the weights.
    instructions = [
        _Instruction(size, fx_node.meta.get("debug_handle"), toolkit.describe_fx_node(fx_node, index).detached())
        for method in manager.methods
        for fx_node, index in toolkit.fx_calls(manager.exported_program(method).graph).items()
        if hasattr(fx_node.target, "_schema")
    ]
    _recent_programs.appendleft(instructions)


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
        lines = _LOG_LINE.findall("".join(self._writes))
        return "\n".join(line for line in lines if not _SAYS_NOTHING.match(line))


class RuntimeHooks(Integration):
    """Records each loading or run of a method that fails. Those that succeed leave no span."""

    supported = SUPPORTED

    def install(self) -> None:
        self.wrap(f"{self.imported}:Runtime.load_program", _load_program)
        self.wrap(f"{self.imported}:Program.load_method", _load_method)
        self.wrap(f"{self.imported}:Method.execute", _call_with_log)


def _load_program(load: Function, runtime: Any, /, *args: Any, **kwargs: Any) -> Any:
    program = load(runtime, *args, **kwargs)
    source = args[0] if args else kwargs["data"]
    if isinstance(source, str | os.PathLike):
        _program_sizes[program] = os.path.getsize(source)
    elif (content := getattr(program, "_data", None)) is not None:
        _program_sizes[program] = len(content)
    return program


def _load_method(load: Function, program: Any, /, *args: Any, **kwargs: Any) -> Any:
    method = _call_with_log(load, program, *args, **kwargs)
    if method is not None:
        _program_sizes[method] = _program_sizes.get(program)
    return method


def _call_with_log(call: Function, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    log = _LogCopy()
    try:
        with log:
            return call(owner, *args, **kwargs)
    except RuntimeError:
        size = _program_sizes.get(owner)
        with (
            toolkit.tool_span(f"{type(owner).__name__}.{call.__name__}", "call") as span,
            span.explaining(lambda error: _explain(error, log.runtimes_lines(), size)),
        ):
            raise


def _explain(error: Exception, log: str, program_size: int | None) -> None:
    instructions = [each for program in _recent_programs for each in program if each.program_size == program_size]
    if toolkit.fail_at_blockers(error, _without_kernel(log, instructions)):
        return
    if kernel := _FAILED_KERNEL.search(log):
        number = int(kernel[1])
        nodes = _nodes_with(kernel[2], [each for each in instructions if each.number == number])
        # Several methods or programs may have such an instruction, each from another line.
        node = nodes[0] if len({each.origin.source for each in nodes}) == 1 else ModelNode(number, kernel[2])
        toolkit.fail_at_blockers(error, [Blocker(node, f"{log}\n{error}", None)])
    elif log:
        toolkit.current_span().fail(f"{log}\n{error}", exception=error)


def _nodes_with(op: str, instructions: list[_Instruction]) -> list[ModelNode]:
    """The runtime writes `aten::add.out` for the node's `aten.add.out`."""
    name = op.replace("::", ".")
    return [each.node._replace(remarks=[_INFERRED]) for each in instructions if each.node.op == name]


def _without_kernel(log: str, instructions: list[_Instruction]) -> Iterator[Blocker]:
    for op in dict.fromkeys(_MISSING_KERNEL.findall(log)):
        nodes = _nodes_with(op, instructions) or [ModelNode(op, op)]
        yield from (Blocker(node, f"Missing operator: this runtime has no kernel for {op}") for node in nodes)
