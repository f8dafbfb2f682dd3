"""Traces torchao's quantisation of an exported graph, which ExecuTorch, LiteRT and others build on."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..._conversion.original import example_of, note_example
from .. import Integration, toolkit
from ..toolkit import Function


class QuantizationHooks(Integration):
    """Records each step as a part of the model's conversion, and so too the patterns that a quantiser exports."""

    def install(self) -> None:
        for name in ("prepare_pt2e", "prepare_qat_pt2e", "convert_pt2e"):
            with self.part(name):
                self.wrap(f"{self.imported}:{name}", _step_hook(name))


def _step_hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        example = example_of(model)
        span = toolkit.conversion_span(name, toolkit.model_name(model), model)
        with span, span.explaining(toolkit.fail_at_fx_node):
            result = original(*args, **kwargs)
        span.leads_to(result)
        if example is not None:
            note_example(result, replace(example, changed_by=name))
        return result

    return around
