"""Explains a failure of ExecuTorch's runtime, whose exception has only a number. Its native log has the rest."""

from __future__ import annotations

import os
import re
import signal
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from . import Integration, toolkit
from .toolkit import Blocker, ModelNode

SUPPORTED = "executorch 1.4"
_MOST_SECONDS = 20
_MOST_PROGRAMS = 4
_LOG_LINE = re.compile(r"^.*?\w+\.(?:cpp|h):\d+\] (.*)", re.MULTILINE)
_SAYS_NOTHING = re.compile(r"arg \d+ with type id")
_FAILED_KERNEL = re.compile(r"KernelCall failed at instruction \d+:(\d+) in operator (\w+::[\w.]+)")
_MISSING_KERNEL = re.compile(r"Missing operator: \[\d+\] (\w+::[\w.]+)")


class _Instruction(NamedTuple):
    """A node that has been emitted."""

    number: object
    node: ModelNode


_recent_programs: deque[list[_Instruction]] = deque(maxlen=_MOST_PROGRAMS)


def remember_instructions(programs: list[Any]) -> None:
    """For the methods of a program that has been emitted. By then a node's debug handle is its instruction's number."""
    instructions = [
        _Instruction(fx_node.meta.get("debug_handle"), toolkit.describe_fx_node(fx_node, index).detached())
        for program in programs
        for fx_node, index in toolkit.fx_calls(program.graph).items()
        if hasattr(fx_node.target, "_schema")
    ]
    _recent_programs.appendleft(instructions)


class RuntimeHooks(Integration):
    """Hooks nothing, so that a method which runs costs no more."""

    supported = SUPPORTED

    def install(self) -> None:
        self._method_class = self.require(f"{self.imported}:Method")
        self._program_class = self.require(f"{self.imported}:Program")

    def explain_uncaught(self, error: Exception) -> None:
        call = self._failed_call(error) if type(error) is RuntimeError and hasattr(os, "fork") else None
        if call is None:
            return
        lines = [line for line in _LOG_LINE.findall(_log_of(call)) if not _SAYS_NOTHING.match(line)]
        log = "\n".join(lines)
        if toolkit.fail_at_blockers(error, _without_kernel(log)):
            return
        if kernel := _FAILED_KERNEL.search(log):
            number, op = kernel.groups()
            _fail_at_kernel(error, int(number), op, log)
        elif log:
            toolkit.current_span().fail(f"{log}\n{error}", exception=error)

    def _failed_call(self, error: Exception) -> Callable[[], object] | None:
        owner = next(toolkit.variables_in(error, "self"), None)
        if isinstance(owner, self._method_class):
            return partial(owner.execute, next(toolkit.variables_in(error, "inputs")))
        if isinstance(owner, self._program_class):
            return partial(owner.load_method, next(toolkit.variables_in(error, "name"), ""))
        return None


def _log_of(call: Callable[[], object]) -> str:
    """Makes the call again in a copy of the process, where its log can be taken and its effects are thrown away."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 and later warn of torch's threads.
            pid = os.fork()
        if pid == 0:
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(_MOST_SECONDS)
                call()
            finally:
                os._exit(0)
        with suppress(ChildProcessError):  # The program's own handler of SIGCHLD has collected it.
            os.waitpid(pid, 0)
        log.seek(0)
        return log.read()


def _instructions_with(op: str) -> list[_Instruction]:
    """The runtime writes `aten::add.out` for the node's `aten.add.out`."""
    name = op.replace("::", ".")
    return [each for program in _recent_programs for each in program if each.node.op == name]


def _without_kernel(log: str) -> Iterator[Blocker]:
    for op in dict.fromkeys(_MISSING_KERNEL.findall(log)):
        nodes = [each.node for each in _instructions_with(op)] or [ModelNode(op, op)]
        yield from (Blocker(node, f"Missing operator: this runtime has no kernel for {op}") for node in nodes)


def _fail_at_kernel(error: Exception, number: int, op: str, log: str) -> None:
    with_op = _instructions_with(op)
    suspects = [each.node for each in with_op if each.number == number] or [each.node for each in with_op]
    if len({each.origin.source for each in suspects}) != 1:
        # The program was made by another process, or several that were made here have such an instruction.
        suspects = [ModelNode(number, op)]
    toolkit.fail_at_blockers(error, [Blocker(suspects[0], f"{log}\n{error}", None)])
