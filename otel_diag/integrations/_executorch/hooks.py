"""Traces ExecuTorch's way from an ExportedProgram to a `.pte`: the stages, their passes and the ops that it refuses."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Blocker, Function
from . import errors
from .driver import Driver
from .runtime import instructions_of

_EXIR = "executorch.exir"
_MANAGER = f"{_EXIR}.program._program:EdgeProgramManager"
# ExecuTorch's decorator hides each stage's parameters. These follow the first.
_PARAMETERS = {
    "to_edge": ("constant_methods", "compile_config", "generate_etrecord"),
    "to_edge_transform_and_lower": ("transform_passes", "partitioner", "constant_methods", "compile_config"),
    "transform": ("passes", "compile_config"),
    "to_backend": ("partitioner",),
    "to_executorch": ("config",),
}


class _Stage(toolkit.Conversion):
    """One of the calls that lead from an ExportedProgram to a `.pte`."""

    lasting = ("is_partitioned",)
    is_partitioned = False  # A partitioner has recorded the nodes of the stage's result.


class ProgramHooks(Integration):
    """Records each stage as a part of one conversion, with the passes in it."""

    def install(self) -> None:
        for module in (_EXIR, f"{_EXIR}.program", f"{_EXIR}.program._program"):
            self.wrap(f"{module}:to_edge", _stage_hook("to_edge"))
            self.wrap(f"{module}:to_edge_transform_and_lower", _stage_hook("to_edge_transform_and_lower"))
        for method in ("transform", "to_backend", "to_executorch"):
            with self.part(method):
                self.wrap(f"{_MANAGER}.{method}", _stage_hook(method))
        with self.part("the passes"):
            self.wrap("torch.fx.passes.infra.pass_base:PassBase.__call__", _run_pass)
            # Before release 1.0, all passes are torch's.
            if hasattr(self.require(f"{_EXIR}.pass_base"), "ExportedProgramPassBase"):
                self.wrap(f"{_EXIR}.pass_base:ExportedProgramPassBase.__call__", _run_pass)
        with self.part("the emitter"):
            self.wrap(f"{_EXIR}.program._program:emit_program", toolkit.stage("emit", _explain))


def _stage_hook(name: str) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        # This is a program, the programs of several methods, or the manager that an earlier stage gave.
        options = toolkit.arguments(original, args, kwargs, "programs", *_PARAMETERS[name])
        given = options.pop("programs", None)
        source = next(iter(given.values()), None) if isinstance(given, dict) else given
        stage = _Stage()
        with (
            toolkit.repeatable(Driver(), name, source, options) as call,
            toolkit.conversion_span(name, toolkit.model_name(_programs_of(source)[0]), source, stage) as span,
            span.explaining(_explain),
        ):
            is_last = bool(span) and name == "to_executorch"
            if is_last and not _is_partitioned(source):
                _record_nodes(source)
            result = original(*args, **kwargs)
        # A stage may return the result of another stage that it has called.
        stage.is_partitioned = name == "to_backend" or _is_partitioned(source) or _is_partitioned(result)
        span.leads_to(result)
        if is_last:
            stage.nodes = instructions_of(result)
            result.write_to_file(content := toolkit.Content())
            span.leads_to(content)
            if (artifact := call.verify(result, span)) and (others := sorted(result.methods)[1:]):
                artifact.add_note(f"only the first of its {len(others) + 1} methods was checked")
        return result

    return around


def _is_partitioned(manager: object) -> bool:
    stage = _Stage.of(manager)
    return stage is not None and stage.is_partitioned


def _programs_of(source: Any) -> list[Any]:
    is_manager = hasattr(source, "methods")
    return [source.exported_program(method) for method in sorted(source.methods)] if is_manager else [source]


def _record_nodes(manager: Any) -> None:
    for program in _programs_of(manager):
        with toolkit.tool_span("edge graph"):
            for node in toolkit.fx_graph(program.graph).nodes:
                toolkit.node_span(node).end()


def _run_pass(call: Function, graph_pass: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _Stage.current() is None:
        return call(graph_pass, *args, **kwargs)
    with toolkit.tool_span(type(graph_pass).__name__) as span, span.explaining(_explain):
        return call(graph_pass, *args, **kwargs)


def _explain(error: Exception) -> None:
    """These checks raise once they have seen all nodes, or name an op without its node. Any other is at its node."""
    for find_blockers in (_lacking_out_variants, _outside_core_aten, _with_wrong_dtypes):
        if toolkit.fail_at_blockers(error, find_blockers(error)):
            return
    toolkit.fail_at_fx_node(error)


def _lacking_out_variants(error: Exception) -> Iterator[Blocker]:
    if not errors.lacks_out_variants(str(error)):
        return
    missing = next(toolkit.variables_in(error, "missing_out_vars"))
    graph = next(toolkit.variables_in(error, "graph_module")).graph

    def reason_for(fx_node: Any) -> str | None:
        name = getattr(getattr(fx_node.target, "_schema", None), "name", None)
        return f"Missing out variant: {name} has none, and the runtime needs one" if name in missing else None

    yield from toolkit.fx_blockers(graph, reason_for)


def _outside_core_aten(error: Exception) -> Iterator[Blocker]:
    """The verifier stops at the first such op, so it is asked about each of the others."""
    if not errors.is_outside_core_aten(str(error)):
        return
    verifier = next(each for each in toolkit.variables_in(error, "self") if hasattr(each, "check_valid_op"))
    graph = next(each.graph for each in toolkit.variables_in(error, "gm", "mod") if hasattr(each, "graph"))

    def reason_for(fx_node: Any) -> str | None:
        operator = getattr(fx_node.target, "_op", None)
        operator = operator if hasattr(operator, "_schema") else fx_node.target
        try:
            verifier.check_valid_op(operator)
        except type(error):
            return (
                f"{operator} is not in the Core ATen opset. If a backend or a kernel of yours handles it, add it to "
                "EdgeCompileConfig(_core_aten_ops_exception_list=...)"
            )
        return None

    yield from toolkit.fx_blockers(graph, reason_for)


def _with_wrong_dtypes(error: Exception) -> Iterator[Blocker]:
    validator = next(
        (each for each in toolkit.variables_in(error, "validator") if hasattr(each, "violating_ops")), None
    )
    if validator is None or not isinstance(error, sys.modules["torch._export.verifier"].SpecViolationError):
        return
    # The validator keeps only the last node of each op.
    for dtypes, last in validator.violating_ops.values():
        listed = ", ".join(f"{name}: {dtype}" for name, dtype in dtypes.items())
        for fx_node, index in toolkit.fx_calls(last.graph).items():
            if fx_node.target is last.target and _dtypes_of(fx_node) == _dtypes_of(last):
                node = toolkit.describe_fx_node(fx_node, index)
                reason = f"The Edge dialect does not allow these mismatched dtypes for {node.op}: {listed}"
                yield Blocker(node, reason, None)


def _dtypes_of(fx_node: Any) -> list[object]:
    return [getattr(each.meta.get("val"), "dtype", None) for each in (*fx_node.all_input_nodes, fx_node)]
