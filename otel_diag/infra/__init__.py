"""A drop-in for `torch.onnx._internal.diagnostics.infra` of torch 2.0, whose diagnostics also appear in the trace.

A diagnostic is *in flight* while the work that it describes is still running. Steps are added to it meanwhile, and it
has a span. Afterwards it is *stored* in its context, from which it is printed or written as SARIF.
"""

from . import decorator, engine, formatter, utils
from ._model import (
    DiagnosticOptions,
    Graph,
    Invocation,
    Level,
    Location,
    Rule,
    RuleCollection,
    Stack,
    StackFrame,
    Tag,
    ThreadFlowLocation,
    levels,
)
from .engine import Diagnostic, DiagnosticContext, DiagnosticEngine

__all__ = [
    "Diagnostic",
    "DiagnosticContext",
    "DiagnosticEngine",
    "DiagnosticOptions",
    "Graph",
    "Invocation",
    "Level",
    "Location",
    "Rule",
    "RuleCollection",
    "Stack",
    "StackFrame",
    "Tag",
    "ThreadFlowLocation",
    "decorator",
    "engine",
    "formatter",
    "levels",
    "utils",
]
