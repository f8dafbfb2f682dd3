"""Judges the artifacts of one original model, and does the trials that find why one differs."""

from __future__ import annotations

import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ... import _schema as schema
from ..._codec import from_json, replace, to_json
from ..._conversion.onnx_model import OnnxModel, own_runs, path_of
from ..._conversion.original import Original
from ..._conversion.replay import Replay, Stage
from ..._conversion.sources.onnx_source import ONNX_FORMS, OnnxSource
from ..._graph.cuts import CuttableGraph
from ..._journal.recipes import Recipe
from ..._journal.verdicts import GraphError, Verification
from ..._source.tracebacks import with_causes
from ..._tracing.state import tracing
from ..trials import messages
from ..trials.messages import Reply, Request
from ..trials.worker import Worker
from .results import COPY_IN_DOUBT, CannotCompare, CaptureCheck, Judgement, Subject

# The program imports this file too, and must not get NumPy from it.
if TYPE_CHECKING:
    from .inputs import Case
    from .judge import Judge, Outcome
    from .runnable import Runnable

_MAX_RANKED = 64
_MAX_TEXT_LENGTH = 1000


class _Judged(NamedTuple):
    key: str
    subject: Subject
    runnable: Any
    outcome: Outcome


class VerifyWorker(Worker):
    """Each request names its artifact, so that a new worker can take over after a crash.

    `artifact` is the first. A converter to ONNX gives a path, bytes or an ONNXProgram. It is None if the original is
    an ONNX model whose artifacts are other files.
    """

    _is_copy = False  # It has come through a snapshot.

    def __init__(self, replay: Replay, original: Original, artifact: Any) -> None:
        super().__init__(replay, None)
        self._first_replay = replay._replace(runs=True)
        own_runs()
        self._original = original
        self._artifact = artifact
        self._tolerances = dict(tracing.ensure_config().settings.tolerance)
        self._judged: _Judged | None = None
        self._trials: Any = None
        self._export: Any = None  # Its record has the lines of every model that is made from the export.

    def hold_files(self) -> None:
        """A fork does not copy the tensors that are in shared memory, and either side may write to those."""
        model = self._original.example and self._original.example.model
        torch = sys.modules.get("torch")
        if torch and isinstance(model, torch.nn.Module):
            torch.set_num_threads(1)
            for tensor in (*model.parameters(), *model.buffers()):
                if tensor.device.type == "cpu" and tensor.layout == torch.strided and tensor.is_shared():
                    tensor.data = tensor.data.clone()

    def portable(self) -> Worker:
        worker: Any = super().portable()
        worker._is_copy = True
        replay = worker._first_replay = self._first_replay._replace(verified=[], job=None)
        if self._artifact is not None and not isinstance(self._artifact, str | bytes):
            worker._artifact = replay.converter._portable(self._artifact, replay.stages, self._original)
        return cast("Worker", worker)

    def indispensable(self) -> object:
        """A stand-in would pass for an artifact that cannot run."""
        return self._artifact

    def _load_in_own_folder(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        if torch := sys.modules.get("torch"):
            torch.set_grad_enabled(False)

    @cached_property
    def _judge(self) -> Judge:
        from .judge import Judge

        original = self._original
        if self._first_replay.source.form in ONNX_FORMS:
            from .reference import OnnxReference

            _require_onnx()
            return Judge(OnnxReference(as_file(original.model, "original"), original.inputs_file), self._tolerances)
        if "torch" not in sys.modules or (original.example is None and original.program is None):
            raise CannotCompare("it takes an ONNX model, or a torch model with example inputs, to compare it with")
        from .torch_reference import TorchReference

        return Judge(
            TorchReference(original, sees_writes=self._first_replay.converter._runs_in_torch), self._tolerances
        )

    def answer_here(self, request: Request, note_start: Callable[[], None]) -> Reply:
        subject = from_json(request.subject.encode(), type=Subject)
        try:
            if request.action == "folder":
                return Reply(text=tempfile.gettempdir())
            if request.action == "holds files":
                files = sys.modules.get(f"{__package__}.onnx_files")
                return Reply(text="yes" * bool(files and files.has_open_data()))
            if request.action == "keep":
                return Reply(text=self._keep(subject.path))
            if request.action == "example":
                return Reply(text=self._save_example(subject))
            if request.action == "judge":
                return Reply(text=to_json(self._judgement(request.subject, subject, note_start)).decode())
        except CannotCompare as reason:
            return Reply(messages.UNCHECKED, self._capture.text(str(reason), _MAX_TEXT_LENGTH))
        if self._judged is None or self._judged.key != request.subject:
            self._judgement(request.subject, subject, lambda: None)
        if request.action == "capture":
            return Reply(text=to_json(self._check_capture()).decode())
        if request.action == "rank":
            return Reply(text=to_json(self._rank()).decode())
        if request.action == "alike":
            return Reply(nodes=self._alike(request.nodes[0]))
        return super().answer_here(request, note_start)

    def _keep(self, path: str) -> str:
        """Copies a file that the program is about to replace. With no path, it is the original."""
        from .onnx_files import onnx_file

        path = path or as_file(self._original.model, "original")
        copy = onnx_file(path).copy_into(tempfile.mkdtemp())
        if path == path_of(self._original.model):
            Path("original.kept").write_bytes(os.fsencode(copy))  # A later worker must find it too.
            vars(self).pop("_judge", None)
        return copy

    def _save_example(self, subject: Subject) -> str:
        import numpy

        runnable: Any = self._runnable(subject)
        path = os.path.join(tempfile.mkdtemp(), "example.npz")
        numpy.savez(path, **runnable.feeds(self._judge.reference.example))
        return path

    def _runnable(self, subject: Subject) -> Runnable:
        from .runnable import OnnxRunnable, Runnable

        converter, reference = self._first_replay.converter, self._judge.reference
        self._judge.prepare()
        if converter._runtime != OnnxRunnable.runtime:
            return Runnable(converter, subject.path or self._artifact, self._first_replay.stages)
        _require_onnx()
        from .onnx_files import onnx_file

        file = onnx_file(subject.path or as_file(self._artifact, "artifact"))
        ports = subject.ports or (reference.ports if subject.parent else None)
        return OnnxRunnable(file, ports, self._original.onnx_inputs or {}, reference)

    def _judgement(self, key: str, subject: Subject, note_start: Callable[[], None]) -> Judgement:
        judge = self._judge
        runnable = self._runnable(subject)
        if not subject.parent and self._original.onnx_inputs is not None:
            self._export = self._export or OnnxModel(runnable.file.proto, runnable.file.path).export  # type: ignore[attr-defined]
        outcome = judge.judge(subject, runnable, note_start)
        if self._is_copy and not subject.parent:
            self._check_copy(outcome)
        result = Judgement(outcome.verification, runnable.ports, getattr(getattr(runnable, "file", None), "path", ""))
        if failed := outcome.failed:
            if subject.run and not (subject.is_rerun or subject.has_crashed):
                own = judge.run_and_compare(replace(subject, precision=""), runnable, [failed], lambda: None)
                result.has_only_run_failed = own.failed is None
            result.is_beyond_search = not subject.has_trials or (bool(subject.path) and runnable.ports is None)
            if subject.run and (note := judge.beyond_calibration(subject, runnable, failed.case)):
                outcome.verification.notes.append(note)
                result.is_beyond_search = True
            outcome.verification.notes += self._sizes_of_one(failed.case) if not subject.parent else []
            result.is_invalid_model = "INVALID_GRAPH" in outcome.verification.reason
            result.is_inherited = self._fails_in_parent(subject, outcome)
            has_other_shape = any(each.has_other_shape for each in outcome.verification.errors)
            has_other_names = subject.ports and runnable.ports and subject.ports.outputs != runnable.ports.outputs
            if subject.is_own_edit and (has_other_shape or has_other_names) and not result.is_inherited:
                raise CannotCompare("the program has given it other outputs than the original has")
        if subject.has_tracer_warnings and outcome.verification.verdict != schema.UNCHECKED:
            from .capture_faults import doubtful_lines

            with suppress(Exception):
                result.doubtful_lines = doubtful_lines(judge.reference, judge.differ)  # type: ignore[arg-type]
        self._judged = _Judged(key, subject, runnable, outcome)
        self._begin(self._first_replay, outcome.error)
        if self._failure is not None:
            self._failure.stage = ""  # One runtime refuses a model as it loads it, and another at the first run.
        for error in with_causes(outcome.error) if outcome.error else ():
            traceback.clear_frames(error.__traceback__)  # They hold the runtime, which holds the user's files open.
        self._trials = None
        result.verification = self._redacted_verification(outcome.verification)
        return result

    def _check_copy(self, outcome: Outcome) -> None:
        reference: Any = self._judge.reference
        is_on_example = outcome.failed is not None and outcome.failed.case is reference.example
        is_remade = self._first_replay.converter._runs_in_torch  # Both sides come from the copy.
        if is_on_example and outcome.error is None and hasattr(reference, "original") and not is_remade:
            from . import copies

            if copies.is_copy_in_doubt(reference, outcome, self._first_replay):
                raise CannotCompare(COPY_IN_DOUBT)

    def _sizes_of_one(self, case: Case) -> list[str]:
        """`torch.export` takes a size of 1 for a constant, and may leave the dimension declared as dynamic."""
        reference = self._judge.reference
        return [
            f"not tried: axis {each.axis} of {reference.input_names[each.input]} has size 1 in the example, "
            "which torch may take for a constant; export with a larger example"
            for each in (reference.axes if self._original.program is not None else ())
            if reference.example.values[each.input].shape[each.axis] == 1 != case.values[each.input].shape[each.axis]
        ]

    def _fails_in_parent(self, subject: Subject, outcome: Outcome) -> bool:
        """The parent is held to this artifact's tolerance, so that only an error of the same size counts."""
        is_original = self._first_replay.source.form in ONNX_FORMS and subject.parent == as_file(
            self._original.model, "original"
        )
        if not subject.parent or is_original or subject.has_crashed or outcome.failed is None:
            return False
        with suppress(CannotCompare):
            parent = replace(subject, path=subject.parent, run="", precision=outcome.tolerance.precision)
            runnable = self._runnable(parent)
            cases = self._judge.expectations(subject, runnable) if outcome.has_lost_state else [outcome.failed]
            return self._judge.run_and_compare(parent, runnable, cases, lambda: None).failed is not None
        return False

    def _redacted_verification(self, verification: Verification) -> Verification:
        errors = [replace(each, output=self._capture.name(each.output)) for each in verification.errors]
        return replace(verification, errors=errors, reason=self._capture.text(verification.reason, _MAX_TEXT_LENGTH))

    @cached_property
    def _captured(self) -> Any:
        from .torch_graphs import CapturedGraph

        return CapturedGraph(self._judge.reference)  # type: ignore[arg-type]

    def _check_capture(self) -> CaptureCheck:
        assert self._judged is not None
        if self._judged.subject.parent or self._first_replay.source.form in ONNX_FORMS:
            return CaptureCheck()
        check: CaptureCheck = self._captured.check(self._judge, self._judged.outcome)
        check.lines = [replace(each, origin=self._redacted(each.origin)) for each in check.lines]
        return check

    def load(self) -> CuttableGraph | Exception:
        if self._graph is None:
            try:
                self._graph = self._graph_to_search()
            except Exception as error:
                self._graph = error
        return self._graph

    def _graph_to_search(self) -> CuttableGraph:
        assert self._judged is not None
        _, subject, runnable, outcome = self._judged
        assert outcome.failed is not None
        case, replay = outcome.failed.case, self._first_replay
        if not subject.parent and replay.source.form not in ONNX_FORMS:
            graph: CuttableGraph = self._captured.cuttable(case, replay.source.form)
            return graph
        if not subject.parent:
            source = OnnxSource(as_file(self._original.model, "original"), is_kept=True)
            source.form = replay.source.form
            return source.graph(self._judge.reference.call(lambda _, feeds: feeds, case))
        if outcome.error is None and (splice := self._splice(subject, runnable, outcome)):
            return splice
        # The file is right as it is written, or does not run at all. So its trials are those of its runtime.
        source = OnnxSource(runnable.file.path, is_kept=True)
        source.form = "bytes"  # `otel-diag verify` runs in the user's folder, where no cut may be written.
        self._replay = Replay(replay.converter._of_files(), source, [Stage("InferenceSession", {})], [], runs=True)
        return source.graph(runnable.feeds(case))

    def _splice(self, subject: Subject, runnable: Any, outcome: Outcome) -> CuttableGraph | None:
        from .cut_trial import error_between
        from .splice import Splice

        assert outcome.failed is not None
        parent: Any = self._runnable(replace(subject, path=subject.parent))
        names = {position: name for name, position in runnable.ports.inputs.items()}
        inputs = {name: names[position] for name, position in parent.ports.inputs.items() if position in names}
        outputs = {
            first: second
            for first, second in zip(parent.ports.outputs, runnable.ports.outputs, strict=True)
            if first and second
        }
        splice = Splice([parent.file, runnable.file], inputs, outputs, parent.feeds(outcome.failed.case))
        splice.described.export = splice.described.export or self._export
        expected = list(splice.spliced_outputs(()).values())
        self._trials = cache(
            lambda nodes: error_between(expected, splice.spliced_outputs(nodes).values(), outcome.tolerance)
        )
        is_as_written = self._trials(tuple(splice.ops)) > outcome.tolerance.share / 2
        self._trials = self._trials if is_as_written else None
        return splice if is_as_written else None

    def _rank(self) -> list[GraphError]:
        """The steps of a splice by the error that each adds to its own result."""
        from .measure import measure

        graph = self.load()
        assert self._judged is not None
        errors: dict[int, float] = {}
        for position, expected, actual in getattr(graph, "side_by_side", tuple)():
            error = measure("", expected, actual, self._judged.outcome.tolerance.precision).size
            errors[position] = max(error, errors.get(position, 0))
        largest = sorted(filter(errors.get, errors), key=lambda position: -errors[position])[:_MAX_RANKED]
        assert isinstance(graph, CuttableGraph)
        ranked = [GraphError(each, each, errors[each] if errors[each] < float("inf") else None) for each in largest]
        for each in ranked:
            for node in self._nodes_at(graph, each.first)[:1]:
                origin = self._redacted(node.origin)
                each.id, each.op, each.name = node.id, node.op, node.name and self._capture.name(node.name)
                each.module, each.source = origin.module, origin.source
        return ranked

    def _alike(self, position: int) -> list[int]:
        """The nodes with the same op from the same line, as in the other layers of a model."""
        graph = self.load()
        assert isinstance(graph, CuttableGraph)

        def place_of(position: int) -> object:
            return [(each.op, each.origin.source or position) for each in self._nodes_at(graph, position)]

        return [each for each in graph.ops if place_of(each) == place_of(position)]

    def _try(self, graph: CuttableGraph, request: Request, note_start: Callable[[], None]) -> Reply:
        from .cut_trial import CutTrials

        assert self._judged is not None
        if self._judged.outcome.error is not None:
            return super()._try(graph, request, note_start)
        if request.uses_outputs:
            return Reply(messages.INVALID)
        if hasattr(graph, "side_by_side"):
            error = 0.0 if request.without_nodes else self._trials(tuple(request.nodes))
        else:
            plan = (graph.plan_without_nodes if request.without_nodes else graph.plan)(request.nodes)
            if self._trials is None:  # The first trial is that of the whole graph.
                self._trials = CutTrials(graph, self._replay.converter, self._judged.outcome.tolerance)
                if quicker := self._replay.converter._quicker(self._replay.stages):
                    with suppress(Exception):
                        if (error := self._trials.error_of(plan, quicker, note_start)) > request.least_error:
                            self._replay = self._replay._replace(stages=quicker)
                            return Reply(messages.SAME_FAILURE, error=error)
            error = self._trials.error_of(plan, self._stages_for(request), note_start)
        return Reply(messages.SAME_FAILURE if error > request.least_error else messages.PASSED, error=error)

    def _description(self, graph: CuttableGraph, blamed: list[int], helpers: list[int]) -> Reply:
        reply = super()._description(graph, blamed, helpers)
        if reply.facts and any(graph.steps[each].is_in_place for each in blamed):
            reply.facts[0][0].remarks.insert(0, "it is an in-place write")
        return reply

    def _completed(self, recipe: Recipe) -> Recipe | None:
        assert self._judged is not None
        completed = super()._completed(recipe)
        if completed is None or self._judged.outcome.error is not None:
            return completed
        is_supported = self._replay.converter._reproduces_mismatches
        return replace(completed, tolerance=self._judged.outcome.tolerance.share) if is_supported else None


def _require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxruntime") if name not in sys.modules and find_spec(name) is None]:
        raise CannotCompare(f"this Python lacks {' and '.join(missing)}: pip install {' '.join(missing)}")


def as_file(model: Any, role: str) -> str:
    """The path of an ONNX model. One that is in memory is written to the working folder, which is a temporary one."""
    if os.path.exists(kept := f"{role}.kept"):
        return os.fsdecode(Path(kept).read_bytes())
    if path := path_of(model):
        return path
    path = os.path.abspath(f"{role}.onnx")
    if not os.path.exists(path):
        if hasattr(model, "exported_program"):
            model.save(path)
        else:
            with open(path, "wb") as file:
                file.write(model if isinstance(model, bytes) else model.SerializeToString())
    return path
