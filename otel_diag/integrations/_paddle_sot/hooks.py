"""Traces Paddle's symbolic opcode translator (SOT), which compiles a function by simulating its bytecode.

The trace shows each compile, why it was needed, where its graph broke, and when a function fell back to eager mode.
"""

from __future__ import annotations

import re
import threading
from types import CodeType
from typing import Any, NamedTuple

from .. import Integration, toolkit
from ..toolkit import Function, Origin
from .guards import failed_guards

_EXECUTOR = "paddle.jit.sot.opcode_translator.executor"
_ERRORS = "paddle.jit.sot.utils.exceptions"

# Paddle stops compiling a function that it has compiled this often. This is for a release that does not state it.
_DEFAULT_CACHE_SIZE = 20

# Paddle gives the code that resumes after a break a name such as `$resume_2@$resume_1@function_8b59f`.
_RESUMED_PREFIX = "$resume"
_RESUMED_NAME = re.compile(r"\$resume.*@(?P<function>.+)_[0-9a-f]+")


class _Interruption(NamedTuple):
    """Why Paddle broke a graph or gave up a compile, and at which line of the user's code."""

    reason: str
    source: str


class _Causes(threading.local):
    """The causes that this thread's compile has met. Paddle catches its errors, so they are noted as they are made."""

    graph_break: _Interruption | None = None
    fallback: _Interruption | None = None


class SotHooks(Integration):
    """Records each compile, graph break and fall to eager mode as a span."""

    def install(self) -> None:
        self._executor_class = self.require(f"{_EXECUTOR}.opcode_executor:OpcodeExecutorBase")
        self.require(f"{_EXECUTOR}.opcode_executor:OpcodeExecutorBase.call_stack")
        self._causes = _Causes()
        # The line of each instruction of a function, by the function's file and first line.
        self._instruction_lines: dict[tuple[str, int], list[int]] = {}
        self._lookup_counts: dict[CodeType, int] = {}
        self._reported_as_eager: set[CodeType] = set()
        self.wrap(f"{_EXECUTOR}.executor_cache:OpcodeExecutorCache.translate", self._translate)
        self.wrap(f"{_EXECUTOR}.executor_cache:OpcodeExecutorCache.lookup", self._lookup)
        self.wrap(f"{_EXECUTOR}.opcode_executor:OpcodeExecutor._break_graph_when_if", self._break_at_branch)
        self.wrap(f"{_EXECUTOR}.opcode_executor:OpcodeExecutor._break_graph_when_call", self._break_graph)
        self.wrap(f"{_ERRORS}:BreakGraphError.__init__", self._note_graph_break)
        self.wrap(f"{_ERRORS}:FallbackError.__init__", self._note_fallback)

    def _translate(self, translate: Function, cache: Any, frame: Any, /, **kwargs: Any) -> Any:
        code = frame.f_code
        # An entry of the cache begins with the function's compiles, each a pair of the new code and its guard.
        earlier_compiles = cache.cache[code][0] if code in cache.cache else ()
        self._causes.graph_break = None
        self._causes.fallback = None
        verb = "recompile" if earlier_compiles else "compile"
        with toolkit.tool_span(f"{verb} {_function_name(code)}", "compile") as handle:
            handle.set_origin(_origin_of(code))
            if handle and earlier_compiles:
                with toolkit.logging_own_errors("reading Paddle's guards"):
                    _explain_recompile(earlier_compiles, frame, self._lookup_counts.get(code, 0))
            result = translate(cache, frame, **kwargs)
            fallback = self._causes.fallback
            # The result is such a pair too. If it holds no new code, Paddle runs the function as it is.
            if fallback and getattr(result[0], "code", True) is None:
                handle.log("warning", f"{_function_name(code)} runs eagerly: {fallback.reason} at {fallback.source}")
            return result

    def _lookup(self, lookup: Function, cache: Any, frame: Any, compiles: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Counts the lookups, and reports a full cache once. It runs at every call, so it must stay cheap."""
        code = frame.f_code
        self._lookup_counts[code] = self._lookup_counts.get(code, 0) + 1
        is_cache_full = len(compiles) >= getattr(cache, "MAX_CACHE_SIZE", _DEFAULT_CACHE_SIZE)
        if is_cache_full and code not in self._reported_as_eager:
            self._reported_as_eager.add(code)
            name = _function_name(code)
            with toolkit.tool_span(f"fall to eager {name}", "compile") as handle:
                handle.set_origin(_origin_of(code))
                handle.log("warning", f"{name} runs eagerly from now on, after {len(compiles)} compiles")
        return lookup(cache, frame, compiles, *args, **kwargs)

    def _current_source(self) -> str:
        """The file and line that Paddle is simulating now."""
        try:
            # The outer executors are asked too, so that their lines are known when their code is resumed.
            sources = [self._source_of(executor) for executor in self._executor_class.call_stack]
            return sources[-1]
        except (LookupError, AttributeError):
            return "an unknown line"

    def _source_of(self, executor: Any) -> str:
        """The file and line of the instruction that an executor is simulating.

        Code that resumes after a break has wrong line numbers. But it ends in the instructions of the original
        function, so the line is taken from that function's, counting from the end.
        """
        code = executor.vframe.code
        instructions = executor._instructions
        key = (code.co_filename, code.co_firstlineno)
        if not code.co_name.startswith(_RESUMED_PREFIX):
            self._instruction_lines[key] = _lines_of(instructions, code.co_firstlineno)
        index = executor.vframe.lasti - 1  # `lasti` already points to the next instruction.
        return f"{code.co_filename}:{self._instruction_lines[key][index - len(instructions)]}"

    def _note_graph_break(self, initialize: Function, error: Exception, /, *args: Any, **kwargs: Any) -> None:
        initialize(error, *args, **kwargs)
        # A break in an inlined function is raised again by its caller. The first error has the reason and the line.
        if self._causes.graph_break is None:
            self._causes.graph_break = _Interruption(str(error), self._current_source())

    def _note_fallback(self, initialize: Function, error: Exception, /, *args: Any, **kwargs: Any) -> None:
        initialize(error, *args, **kwargs)
        self._causes.fallback = _Interruption(str(error), self._current_source())

    def _break_at_branch(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # Paddle raises no error for this kind of break, so we supply the reason.
        self._causes.graph_break = _Interruption("the branch depends on a tensor's value", self._current_source())
        return self._break_graph(original, *args, **kwargs)

    def _break_graph(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        cause = self._causes.graph_break or _Interruption("the call cannot be simulated", self._current_source())
        self._causes.graph_break = None
        with toolkit.tool_span("graph break", reason=cause.reason) as handle:
            handle.set_origin(Origin(source=cause.source))
            handle.log("warning", f"graph break at {cause.source}: {cause.reason}")
        return original(*args, **kwargs)


def _explain_recompile(earlier_compiles: Any, frame: Any, lookups: int) -> None:
    paths = ", ".join(failed_guards([guard for _, guard in earlier_compiles], frame))
    # The first compile needed no lookup. Each later one, including this, followed a lookup that missed.
    hits = max(lookups - len(earlier_compiles), 0)
    span = toolkit.current_span()
    span.set(failed_guard=paths, earlier_compiles=len(earlier_compiles), cache_hits=hits)
    span.log("warning", f"{_function_name(frame.f_code)} is compiled again, because of {paths or 'a guard'}")


def _origin_of(code: CodeType) -> Origin:
    return Origin(source=f"{code.co_filename}:{code.co_firstlineno}")


def _lines_of(instructions: Any, first_line: int) -> list[int]:
    """The function's first line, followed by the line of each instruction. Only one that starts a line states it."""
    lines = [first_line]
    for instruction in instructions:
        lines.append(instruction.starts_line or lines[-1])
    return lines


def _function_name(code: CodeType) -> str:
    """The name by which the user knows the function."""
    resumed = _RESUMED_NAME.fullmatch(code.co_name)
    return f"{resumed['function']} (resumed)" if resumed else code.co_name
