"""Paddle's SOT: each compile, why it was needed, where its graph broke, and the fall to eager."""

from __future__ import annotations

import re
import threading
from itertools import accumulate
from types import CodeType
from typing import Any

from .. import _schema as schema
from .._guard import log_internal_error
from .._hooks.wrappers import Function
from .._native import current, span
from . import Integration
from ._paddle_guards import failed_guards

_EXECUTOR = "paddle.jit.sot.opcode_translator.executor"
_ERRORS = "paddle.jit.sot.utils.exceptions"


class Sot(Integration):
    supported = "paddlepaddle 3.3"

    def install(self) -> None:
        self._lines: dict[tuple[str, int], list[int]] = {}
        self._executors = self.require(f"{_EXECUTOR}.opcode_executor:OpcodeExecutorBase")
        self.require(f"{_EXECUTOR}.opcode_executor:OpcodeExecutorBase.call_stack")
        self._thread = threading.local()
        self._lookups: dict[CodeType, int] = {}
        self._eager: set[CodeType] = set()
        self.wrap(f"{_EXECUTOR}.executor_cache:OpcodeExecutorCache.translate", self._translate)
        self.wrap(f"{_EXECUTOR}.executor_cache:OpcodeExecutorCache.lookup", self._lookup)
        self.wrap(f"{_EXECUTOR}.opcode_executor:OpcodeExecutor._break_graph_when_if", self._break_at_branch)
        self.wrap(f"{_EXECUTOR}.opcode_executor:OpcodeExecutor._break_graph_when_call", self._break_at_call)
        self.wrap(f"{_ERRORS}:BreakGraphError.__init__", self._note_reason)
        self.wrap(f"{_ERRORS}:FallbackError.__init__", self._note_fallback)

    def _translate(self, translate: Function, cache: Any, frame: Any, /, **kwargs: Any) -> Any:
        code = frame.f_code
        earlier = cache.cache.get(code, ((),))[0]
        self._thread.reason = self._thread.fallback = None
        with span(f"{'recompile' if earlier else 'compile'} {_name(code)}", kind="compile") as handle:
            handle.set(**{schema.SOURCE: f"{code.co_filename}:{code.co_firstlineno}"})
            if handle and earlier:
                self._explain(earlier, frame)
            result = translate(cache, frame, **kwargs)
            if self._thread.fallback and getattr(result[0], "code", True) is None:
                handle.log("warning", "{} runs eagerly: {} at {}".format(_name(code), *self._thread.fallback))
            return result

    def _explain(self, earlier: Any, frame: Any) -> None:
        try:
            paths = failed_guards([guard for _, guard in earlier], frame)
            hits = self._lookups.get(frame.f_code, 0) - len(earlier)
            current().set(failed_guard=", ".join(paths), earlier_compiles=len(earlier), cache_hits=max(hits, 0))
            current().log(
                "warning", f"{_name(frame.f_code)} is compiled again, because of {', '.join(paths) or 'a guard'}"
            )
        except Exception:
            log_internal_error("reading Paddle's guards")

    def _lookup(self, lookup: Function, cache: Any, frame: Any, guarded: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Runs at every call of a compiled function, so it only counts."""
        code = frame.f_code
        self._lookups[code] = self._lookups.get(code, 0) + 1
        if len(guarded) >= getattr(cache, "MAX_CACHE_SIZE", 20) and code not in self._eager:
            self._eager.add(code)
            with span(f"fall to eager {_name(code)}", kind="compile") as handle:
                handle.set(**{schema.SOURCE: f"{code.co_filename}:{code.co_firstlineno}"})
                handle.log("warning", f"{_name(code)} runs eagerly from now on, after {len(guarded)} compiles")
        return lookup(cache, frame, guarded, *args, **kwargs)

    def _line(self) -> str:
        try:
            return [self._line_of(executor) for executor in self._executors.call_stack][-1]
        except (LookupError, AttributeError):
            return "an unknown line"

    def _line_of(self, executor: Any) -> str:
        """The code that resumes after a break has wrong line numbers, but ends in the original's instructions."""
        code, instructions = executor.vframe.code, executor._instructions
        key = code.co_filename, code.co_firstlineno
        if not code.co_name.startswith("$resume"):
            starts = (each.starts_line for each in instructions)
            self._lines[key] = list(accumulate(starts, lambda line, start: start or line, initial=code.co_firstlineno))
        return f"{code.co_filename}:{self._lines[key][executor.vframe.lasti - 1 - len(instructions)]}"

    def _note_reason(self, initialise: Function, error: Exception, /, *args: Any, **kwargs: Any) -> None:
        initialise(error, *args, **kwargs)
        # An inlined callee's break is raised again by its caller; the first one has the cause and the line.
        self._thread.reason = getattr(self._thread, "reason", None) or (str(error), self._line())

    def _note_fallback(self, initialise: Function, error: Exception, /, *args: Any, **kwargs: Any) -> None:
        initialise(error, *args, **kwargs)
        self._thread.fallback = str(error), self._line()

    def _break_at_branch(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._thread.reason = "the branch depends on a tensor's value", self._line()  # Paddle raises nothing here.
        return self._break_at_call(original, *args, **kwargs)

    def _break_at_call(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        reason, line = getattr(self._thread, "reason", None) or ("the call cannot be simulated", self._line())
        self._thread.reason = None
        with span("graph break", kind="pass", reason=reason, **{schema.SOURCE: line}) as handle:
            handle.log("warning", f"graph break at {line}: {reason}")
        return original(*args, **kwargs)


def _name(code: CodeType) -> str:
    """Paddle names the code after a break `$resume_2@$resume_1@function_8b59f`."""
    resumed = re.fullmatch(r"\$resume.*@(.+)_[0-9a-f]+", code.co_name)
    return f"{resumed[1]} (resumed)" if resumed else code.co_name
