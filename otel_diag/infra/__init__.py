"""A drop-in for `torch.onnx._internal.diagnostics.infra` of torch 2.0."""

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
