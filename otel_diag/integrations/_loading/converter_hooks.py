"""The hooks behind `Converter.wrap_conversion` and `Converter.wrap_run`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..._conversion.fx_findings import fail_at_fx_node
from ..._conversion.spans import conversion_span, tool_span
from ..._experiments.repeatable import repeatable, repeatable_run
from ..._experiments.trials.offers import covers_every_failure
from ..._graph.fx import model_name
from ..._hooks.wrappers import Function
from .guarding import arguments


def conversion_hook(converter: Any, name: str, inputs_parameter: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        options = arguments(original, args, kwargs)
        model = options.pop(next(iter(options)))
        inputs = options.pop(inputs_parameter, None)
        inputs = (inputs,) if hasattr(inputs, "shape") else inputs
        with (
            repeatable(converter, original.__name__, model, options, inputs) as call,
            conversion_span(name, model_name(model), model) as span,
            span.explaining(fail_at_fx_node),
        ):
            result = original(*args, **kwargs)
        for artifact in result if type(result) is tuple else [result]:
            span.leads_to(artifact)
            call.gives(artifact)
            if isinstance(artifact, converter._runnable_classes):
                is_file = isinstance(artifact, str)
                call.verify(
                    os.path.abspath(artifact) if is_file else artifact,
                    span,
                    os.path.basename(artifact) if is_file else None,
                )
        return result

    return around


def run_hook(explain: Callable[[Exception], object], name: str, is_compared: bool = True) -> Function:
    """A run that succeeds leaves no span. Nor does one whose failure the program may catch, unless trials want that."""

    def around(original: Function, artifact: Any, /, *args: Any, **kwargs: Any) -> Any:
        inputs = args[0] if len(args) == 1 and isinstance(args[0], dict) else args or kwargs
        with repeatable_run(artifact, inputs) as call:
            before = is_compared and call.verified and call.verified.copy_of_inputs((args, kwargs))
            try:
                outputs = original(artifact, *args, **kwargs)
            except Exception:
                if not (call and covers_every_failure()):
                    raise
                with tool_span(name, "call") as span, span.explaining(explain):
                    raise
        if before:
            call.verified.check_run(before, outputs)
        return outputs

    return around
