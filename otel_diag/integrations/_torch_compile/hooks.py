"""Traces `torch.compile`: each compile and its phases, recompiles, graph breaks, and the nodes that Inductor lowers."""

from __future__ import annotations

import copy
import os
import re
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

from ..._conversion.original import Example, Original
from ..._conversion.replay import current_replay
from ..._graph import fx
from ..._source.headline import one_line
from ..._source.locations import frames_in
from ..._source.origin import origin_in
from ..._source.tracebacks import frames_raised_through
from ..._values.printing import printed
from .. import Integration, toolkit
from .._torch_export.capture import ModelCapture
from .._torch_export.stacks import Modules, frames_of, origin_of_error, simulated_frames
from ..toolkit import Conversion, Function, Origin, ToolSpan
from .driver import BACKEND, WHOLE_CALL, Driver
from .verification import verified_at_first_calls

_DYNAMO = "torch._dynamo"
_COMPILE_PARAMETERS = ("code", "globals", "locals", "builtins", "closure", "compiler_fn", "one_graph", "export")
_GUARD = re.compile(r"\S+: (.*?)(?:  |\n|$).*", re.DOTALL)
_RESUMED = re.compile(r"torch_dynamo_resume_in_(?P<function>.+)_at_\d+")


class _Compile(Conversion):
    """The compile of one function."""

    span: ToolSpan
    is_inductor = False

    def __init__(self, code: CodeType, must_be_whole: bool) -> None:
        super().__init__()
        self.name = _function_name(code)
        # This is the function's own line, until the line of a guard that failed is known.
        self.origin = origin_in([(code.co_filename, code.co_firstlineno, code.co_name)])
        self.must_be_whole = must_be_whole
        self.has_said_why_it_ends = False
        self.phases: list[tuple[str, ToolSpan]] = []

    def end_phases_from(self, position: int) -> None:
        while len(self.phases) > position:
            self.phases.pop()[1].end()


def _function_name(code: CodeType) -> str:
    if code.co_filename.endswith(os.path.join("_dynamo", "external_utils.py")):
        return "the model"  # Dynamo compiles one of torch's own modules, such as a Sequential, through a wrapper.
    resumed = _RESUMED.fullmatch(code.co_name)
    return f"{resumed['function']} (resumed)" if resumed else code.co_name


class DynamoHooks(Integration):
    """Records each compile as a span, and each recompile and graph break as a warning."""

    def install(self) -> None:
        # Dynamo meets a break again in each function between the compiled one and the line, and at each recompile.
        self._reported_breaks: set[tuple[str | None, str]] = set()
        self.wrap(f"{_DYNAMO}.convert_frame:_compile", _compile_frame)
        self.wrap(f"{_DYNAMO}.convert_frame:get_and_maybe_log_recompilation_reasons", _explain_recompile)
        self.wrap(f"{_DYNAMO}.convert_frame:exceeds_recompile_limit", _check_limit)
        self.wrap(f"{_DYNAMO}.utils:ChromiumEventLogger.log_event_start", _start_phase)
        self.wrap(f"{_DYNAMO}.utils:ChromiumEventLogger.log_event_end", _end_phase)
        if toolkit.is_verifying():
            with self.part("the verdict on each graph"):
                self.wrap(f"{_DYNAMO}.output_graph:OutputGraph.call_user_compiler", _call_backend)
        translator = f"{_DYNAMO}.symbolic_convert"
        is_function = hasattr(self.require(translator), "log_graph_break")
        owner = f"{translator}:" if is_function else f"{translator}:InstructionTranslatorBase."
        self.wrap(f"{owner}log_graph_break", self._log_graph_break)

    def _log_graph_break(self, log: Function, /, *args: Any, **kwargs: Any) -> Any:
        compile_ = _Compile.current()
        error = kwargs.get("exc")
        if compile_ and not compile_.must_be_whole:
            stack = getattr(error, "real_stack", None) or kwargs.get("user_stack")
            origin = origin_in(frames_of(stack) or simulated_frames())
            reason = _condensed(printed(error) if error is not None else kwargs.get("reason", ""))
            compile_.has_said_why_it_ends = True
            if (origin.source, reason) not in self._reported_breaks:
                self._reported_breaks.add((origin.source, reason))
                with toolkit.line_span("graph break", origin, reason=reason.partition("\n")[0]) as span:
                    _warn_at(span, origin, f"graph break: {reason}")
        return log(*args, **kwargs)


def _warn_at(span: ToolSpan, origin: Origin, message: str) -> None:
    """What happens wholly inside torch, as in an optimiser's step, is nothing that the user could change."""
    if origin.source:
        span.warn(message)
    else:
        span.log("info", message)


def _condensed(reason: str) -> str:
    """Dynamo's name for a break and its explanation on one line, and then its hints."""
    title, *lines = (line.strip() for line in reason.strip().split("\n"))
    explanation = next((line.removeprefix("Explanation:") for line in lines if line.startswith("Explanation:")), "")
    hints = [line for line in lines if line.startswith("Hint:")]
    return "\n".join([f"{title}.{explanation}" if explanation else title, *hints])


def _compile_frame(compile_frame: Function, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(_COMPILE_PARAMETERS, args, strict=False)) | kwargs
    # An export runs Dynamo too, as for `torch.cond`, and reports on that itself.
    if given["export"] or ModelCapture.current() is not None:
        return compile_frame(*args, **kwargs)
    backend = getattr(given["compiler_fn"], "_torchdynamo_orig_backend", given["compiler_fn"])
    options: dict[str, Any] = {
        "options": dict(getattr(backend, "config", None) or {}) or None,
        "grad": sys.modules["torch"].is_grad_enabled(),
        BACKEND: backend,
    }
    with toolkit.repeatable(Driver(), "compile", None, options, is_captured_by_tool=True).without_standby():
        replay = current_replay.get()
        if replay and replay.job and not _RESUMED.fullmatch(given["code"].co_name):
            with toolkit.logging_own_errors("noting a compile for a fix"):
                from .frames import original_of

                is_dynamic = not sys.modules[_DYNAMO].config.assume_static_by_default
                call = {"fullgraph": given["one_graph"], "dynamic": is_dynamic or None}
                replay.job.stages = [toolkit.Stage("compile", {**options, WHOLE_CALL: call})]
                replay.job.original = original_of(given)
        return _record_compile(given, lambda: compile_frame(*args, **kwargs))


def _record_compile(given: dict[str, Any], compile_frame: Callable[[], Any]) -> Any:
    code = given["code"]
    verb = "recompile" if given["compile_id"].frame_compile_id else "compile"
    owner = given["locals"].get("self")
    model = _function_name(code) if owner is None else type(owner).__name__
    compile_ = _Compile(code, must_be_whole=given["one_graph"])
    name = f"{verb} {compile_.name}"
    span = compile_.span = toolkit.conversion_span(name, model, None, compile_, compile_id=str(given["compile_id"]))
    span.set_origin(compile_.origin)
    failure: BaseException | None = None
    try:
        with toolkit.attempt():
            return compile_frame()
    except BaseException as error:
        compile_.end_phases_from(0)
        with toolkit.logging_own_errors("explaining a failed compile"):
            if _reaches_the_program(compile_, error):
                failure = error
                _record_failure(error, owner)
            else:
                _record_fallback(compile_, error)
        raise
    finally:
        compile_.end_phases_from(0)
        span.end(failure)
        del failure  # It would hold this frame, which holds it.


def _reaches_the_program(compile_: _Compile, error: BaseException) -> bool:
    """Dynamo recovers from its other exceptions by running the function as it is."""
    dynamo = sys.modules[_DYNAMO]
    if compile_.must_be_whole or not isinstance(error, Exception):
        return True
    if isinstance(error, dynamo.exc.Unsupported):
        return bool(getattr(dynamo.utils, "_get_error_on_graph_break", bool)())
    if type(error).__name__ == "UserError" and compile_.has_said_why_it_ends:
        return False
    return not dynamo.config.suppress_errors


def _record_failure(error: BaseException, model: Any) -> None:
    if not toolkit.current_span() or not isinstance(error, Exception):
        return
    is_in_backend = hasattr(error, "inner_exception")
    if not (is_in_backend and toolkit.fail_at_fx_node(error)):
        with toolkit.line_span("trace", origin_of_error(error, Modules(model))) as span:
            span.fail(error, exception=error)


def _record_fallback(compile_: _Compile, error: BaseException) -> None:
    compile_.span.give_up(error)
    if not compile_.has_said_why_it_ends:
        origin = origin_of_error(error, Modules(None))
        origin = origin if origin.source else compile_.origin
        with toolkit.line_span("fall to eager", origin) as span:
            _warn_at(span, origin, f"{compile_.name} runs eagerly: {one_line(_condensed(printed(error)))}")


def _explain_recompile(get_reasons: Function, /, *args: Any, **kwargs: Any) -> Any:
    reasons = get_reasons(*args, **kwargs)
    compile_ = _Compile.current()
    if compile_ is None or not reasons or kwargs.get("skip_logging"):
        return reasons
    # Dynamo gives a reason only as text: a compile's id, the guard, comments, and the stack that read the value.
    guard = _GUARD.sub(r"\1", reasons[0]).strip()
    read_at = origin_in(frames_in(reasons[0]))
    origin = compile_.origin = read_at if read_at.source else compile_.origin
    compile_.span.set(failed_guard=guard, earlier_compiles=len(reasons))
    # torch first assumes that shapes are fixed, and means to compile once more when it sees that one is not.
    makes_shapes_dynamic = sys.modules[_DYNAMO].config.automatic_dynamic_shapes and "size mismatch" in guard
    with toolkit.line_span("failed guard", origin) as span:
        if makes_shapes_dynamic and len(reasons) == 1:
            span.log("info", f"{compile_.name} is compiled again with a dynamic shape, because {guard}")
        else:
            _warn_at(span, origin, f"{compile_.name} is recompiled, because this guard failed: {guard}")
    return reasons


def _check_limit(exceeds: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = is_exceeded, setting = exceeds(*args, **kwargs)
    if is_exceeded and (compile_ := _Compile.current()) and not compile_.must_be_whole:
        compile_.has_said_why_it_ends = True
        limit = getattr(sys.modules[_DYNAMO].config, setting)
        with toolkit.line_span("recompile limit", compile_.origin) as span:
            message = f"{compile_.name} has hit the recompile limit ({setting} = {limit}), and new cases run eagerly"
            _warn_at(span, compile_.origin, message)
    return result


def _start_phase(log: Function, logger: Any, /, *args: Any, **kwargs: Any) -> Any:
    if compile_ := _Compile.current():
        name = args[0] if args else kwargs["event_name"]
        compile_.phases.append((name, toolkit.tool_span(name)))
    return log(logger, *args, **kwargs)


def _end_phase(log: Function, logger: Any, /, *args: Any, **kwargs: Any) -> Any:
    if compile_ := _Compile.current():
        name = args[0] if args else kwargs["event_name"]
        positions = [position for position, (each, _) in enumerate(compile_.phases) if each == name]
        if positions:
            compile_.end_phases_from(positions[-1])
    return log(logger, *args, **kwargs)


class InductorHooks(Driver):
    """Records the lowering of each node as a span. A graph that comes from Inductor's cache is not lowered."""

    def install(self) -> None:
        self.wrap("torch._inductor.graph:GraphLowering.run_node", _lower_node)
        with self.part("the graph for trials"):
            self.wrap("torch:_TorchCompileInductorWrapper.__call__", _compile_graph)

    def explain_uncaught(self, error: Exception) -> None:
        """Dynamo calls each compiled graph through wrappers, whose frames have that graph."""
        held = (each for frame in frames_raised_through(error) for each in frame.f_locals.values() if callable(each))
        if compiled := next(filter(_Compile.of, held), None):
            toolkit.repeatable_run(compiled).failed(error)


class AheadOfTimeHooks(Driver):
    """Records each call of AOTInductor as a conversion."""

    _runtime = "AOTInductor"
    _runnable_classes = (str,)  # The result is the path of a package.

    def install(self) -> None:
        with self.part("AOTInductor"):
            self.wrap_conversion("torch._inductor:aoti_compile_and_package")
            self.wrap("torch._inductor:aoti_load_package", self._load_package)

    def _load_package(self, load: Function, /, *args: Any, **kwargs: Any) -> Any:
        path = args[0] if args else kwargs.get("path")
        with toolkit.repeatable_run(path):
            model = load(*args, **kwargs)
        toolkit.pass_on(path, model)
        if not hasattr(type(model).__call__, "__wrapped__"):
            self.wrap_run(f"{type(model).__module__}:{type(model).__name__}.__call__")
        return model


def _compile_graph(compile_graph: Function, backend: Any, graph: Any, inputs: Any, /, **kwargs: Any) -> Any:
    toolkit.note_captured(graph, inputs)
    compiled = compile_graph(backend, graph, inputs, **kwargs)
    if compile_ := _Compile.current():
        compile_.is_inductor = True
        compile_.span.leads_to(sys.modules[f"{_DYNAMO}.eval_frame"].innermost_fn(compiled))
    return compiled


def _call_backend(call: Function, output_graph: Any, graph: Any, /, *args: Any, **kwargs: Any) -> Any:
    compile_, replay = _Compile.current(), current_replay.get()
    if not (compile_ and replay and toolkit.is_verifying()):
        return call(output_graph, graph, *args, **kwargs)
    original = sys.modules["torch"].fx.GraphModule(graph, copy.deepcopy(graph.graph))  # A backend may change the graph.
    if replay.job is not None and WHOLE_CALL not in replay.job.stages[0].options:
        inputs = [each.node.hint if hasattr(each, "node") else each for each in output_graph.example_inputs()]
        replay.job.original = Original(original, Example(original, tuple(inputs)), original)
    compiled = call(output_graph, graph, *args, **kwargs)
    return verified_at_first_calls(
        compiled, original, replay, compile_.span, compile_.name, is_inductor=compile_.is_inductor
    )


def _lower_node(lower: Function, lowering: Any, fx_node: Any, /) -> Any:
    compile_ = _Compile.current()
    if compile_ is None or fx_node.op != "call_function":
        return lower(lowering, fx_node)
    with toolkit.node_span(fx.describe(fx_node, next(compile_.ids))):
        return lower(lowering, fx_node)
