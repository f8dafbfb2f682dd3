"""Traces onnxruntime: the creation of a session and the runs that fail."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from ... import _schema as schema
from ..._base import lifecycle, register_at_fork
from ..._base.hidden_frames import hide_from_warnings
from ..._conversion.onnx_model import load_without_weights, path_of
from ..._experiments.repeatable import is_verifying
from ..._experiments.trials.offers import covers_every_failure
from ..._experiments.verify.results import APPROXIMATE
from ..._hooks.compilers import is_under_dynamo
from ..._hooks.patches import Patch
from ..._values.tensors import describer_for
from .. import Integration, toolkit
from .._onnx import derived
from .._onnx.explaining import ErrorExplainer, explain
from ..toolkit import Function
from .driver import Driver

_SESSIONS = "onnxruntime.capi.onnxruntime_inference_collection"
_RUN_METHODS = ("run", "run_with_ort_values", "run_with_iobinding", "run_with_ortvaluevector", "run_async")
# A server may load models without end. The runs of any further ones are counted together.
_MAX_COUNTED_MODELS = 1000

# The successful runs, by the path of the model. It is None for a model that was given as bytes.
_runs: Counter[str | None] = Counter()
_explainers: WeakKeyDictionary[Any, ErrorExplainer] = WeakKeyDictionary()  # For the sessions in which a run has failed.
# The sessions whose runs a verification wants, each with its model's artifact. A quantiser's own sessions have True.
_artifacts: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
register_at_fork(after_in_child=_runs.clear)


class SessionHooks(Integration):
    """Records each session's creation and each run that fails as a span. Runs that succeed are only counted."""

    def install(self) -> None:
        self.wrap(f"{_SESSIONS}:InferenceSession.__init__", _create_session)
        session_class = self.require(f"{_SESSIONS}:Session")
        for name in _RUN_METHODS:
            if hasattr(session_class, name):
                self._count_runs(session_class, name)

    def _count_runs(self, session_class: type, name: str) -> None:
        original = getattr(session_class, name)
        watches_crashes = covers_every_failure()

        # A run may take only microseconds, which is too little for the layers of `wrap`.
        @functools.wraps(original)
        @hide_from_warnings
        def run(session: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_under_dynamo():
                return original(session, *args, **kwargs)
            artifact = _artifacts.get(session) if _artifacts and name == "run" else None
            try:
                if watches_crashes and name == "run":
                    with _repeatable_run(session, args[1] if len(args) > 1 else kwargs.get("input_feed")):
                        result = original(session, *args, **kwargs)
                else:
                    result = original(session, *args, **kwargs)
            except Exception as error:
                if patch.is_active:
                    _record_failed_run(name, session, error, args[1] if len(args) > 1 else kwargs.get("input_feed"))
                if artifact not in (None, True):
                    _check_run(artifact, session, None, *args, **kwargs)
                raise
            if artifact is not None:
                _check_run(artifact, session, result, *args, **kwargs)
            path = getattr(session, "_model_path", None)
            if path in _runs:
                _runs[path] += 1
            elif patch.is_active:
                _count_first_run(path)
            return result

        patch = Patch(session_class, name, run)
        self._patches.apply(patch)


def path_attribute(source: object) -> dict[str, str]:
    path = path_of(source)
    return {} if path is None else {"path": path}


def _create_session(create: Function, session: Any, /, *args: Any, **kwargs: Any) -> None:
    options = toolkit.arguments(create, (session, *args), kwargs)
    del options["self"]
    source = options.pop("path_or_bytes", None)
    optimized = getattr(options.get("sess_options"), "optimized_model_filepath", "")
    with (
        derived.step("onnxruntime's optimiser", [source, optimized] if optimized.endswith(".onnx") else []),
        toolkit.repeatable(Driver(), "InferenceSession", source, options) as call,
        toolkit.tool_span("InferenceSession", **path_attribute(source)) as span,
        span.explaining(lambda error: explain(error, source)),
    ):
        create(session, *args, **kwargs)
    call.gives(session)
    if is_verifying():
        names = [each.name for each in session.get_inputs()], [each.name for each in session.get_outputs()]
        if artifact := derived.is_in_step() or derived.artifact_behind(source, names):
            _artifacts[session] = artifact


def _check_run(
    artifact: Any, session: Any, result: Any, output_names: Any = None, input_feed: Any = None, *_: Any, **__: Any
) -> None:
    with toolkit.logging_own_errors("verifying a run"):
        if artifact is True:
            derived.note_calibration(input_feed)
        elif inputs := artifact.copy_of_inputs(input_feed):
            names = output_names or [each.name for each in session.get_outputs()]
            is_on_cpu = session.get_providers() == ["CPUExecutionProvider"]
            artifact.check_run(
                inputs, result and dict(zip(names, result, strict=True)), "" if is_on_cpu else APPROXIMATE
            )


def _count_first_run(path: str | None) -> None:
    _runs[path if len(_runs) < _MAX_COUNTED_MODELS else None] += 1
    lifecycle.call_at_exit(_record_counts)


def _record_counts() -> None:
    for path, count in list(_runs.items()):
        toolkit.tool_span("InferenceSession runs", schema.KIND_CONTEXT, runs=count, **path_attribute(path)).end()
    _runs.clear()


def _record_failed_run(method: str, session: Any, error: Exception, feeds: object) -> None:
    with toolkit.logging_own_errors("recording a failed run"):
        path = getattr(session, "_model_path", None)
        call = _repeatable_run(session, feeds if method == "run" else None)
        span = toolkit.tool_span(
            f"InferenceSession.{method}", schema.KIND_CALL, earlier_runs=_runs[path], **path_attribute(path)
        )
        try:
            with call.without_standby():
                if span and not span.is_attempt:
                    remarks = _describe_feeds(feeds)
                    span.set_list(schema.REMARKS, remarks)  # These still hold if trials find another node.
                    if not _explainer_of(session).explain(error, remarks, feeds):
                        span.set_list(schema.REMARKS, [*remarks, *_describe_inputs(session)])
        finally:
            span.end(error)
        call.failed(error)


def _repeatable_run(session: Any, feeds: object) -> Any:
    return toolkit.repeatable_run(session, feeds, model=getattr(session, "_model_bytes", None))


def _describe_feeds(feeds: object) -> list[str]:
    if not isinstance(feeds, Mapping) or not feeds:
        return []
    described = (
        f"{name}:{describe(value) if (describe := describer_for(type(value))) else type(value).__name__}"
        for name, value in feeds.items()
    )
    return [f"the run was fed {', '.join(described)}"]


def _explainer_of(session: Any) -> ErrorExplainer:
    if session not in _explainers:
        source = getattr(session, "_model_path", None) or getattr(session, "_model_bytes", None)
        _explainers[session] = ErrorExplainer(lambda: load_without_weights(source))
    return _explainers[session]


def _describe_inputs(session: Any) -> list[str]:
    inputs = [f"{each.name}:[{','.join(map(str, each.shape))}]:{each.type}" for each in session.get_inputs()]
    return [f"the model takes {', '.join(inputs)}"]
