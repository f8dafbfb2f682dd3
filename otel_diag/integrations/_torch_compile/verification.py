"""Has each graph that `torch.compile` compiles compared with that graph in eager mode, at its first calls."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from ..._conversion.original import Example, Original
from ..._conversion.replay import Replay
from ..._conversion.sources.torch_source import TorchSource
from .. import toolkit
from ..toolkit import Function, ToolSpan

# A compiled graph gets its weights as inputs, so each call that is compared needs a copy of the process.
_MAX_CALLS = 3
_MAX_CALLS_LOOKED_AT = 32


def verified_at_first_calls(
    compiled: Function, graph: Any, replay: Replay, span: ToolSpan, name: str, *, is_inductor: bool
) -> Function:
    calls = itertools.count()
    artifact: Any = None
    compared = 0

    def verify(args: tuple[Any, ...]) -> None:
        nonlocal artifact, compared
        from ..._experiments.verify import artifacts

        torch = sys.modules["torch"]
        data = [each for each in args if not isinstance(each, torch.nn.Parameter)]
        if artifact and (compared >= _MAX_CALLS or artifact.result.is_failure or not artifact.runs.is_new(data)):
            return
        compared += 1
        original = Original(graph, Example(graph, args), graph)
        source = TorchSource()
        source.original = lambda: original
        own = replay._replace(source=source)
        if artifact:
            artifact.judge_anew(own, original, compiled)
        else:
            span.name = "torch.compile"
            title = f"the compiled {name.removeprefix('the ')}"
            artifact = artifacts.verify(own, compiled, span, title, has_trials=is_inductor)
            artifact.runs.is_new(data)
        if artifact.helper:
            artifact.helper.close()

    def around(original: Function, /, *args: Any) -> Any:
        if next(calls) < _MAX_CALLS_LOOKED_AT and toolkit.is_verifying():
            with toolkit.logging_own_errors("verifying a compiled graph"):
                verify(args)
        return original(*args)

    return toolkit.hooked(compiled, around)
