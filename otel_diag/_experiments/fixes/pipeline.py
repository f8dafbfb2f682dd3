"""Repeats a program's way from its original model to one artifact with some remedies, and judges the result."""

from __future__ import annotations

import copy
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ... import _schema as schema
from ..._conversion.jobs import Job
from ..._conversion.original import DynamicAxis, Example, Original
from ..._conversion.replay import Stage
from ..._conversion.sources.onnx_source import ONNX_FORMS
from ..._source.signature import Signature
from ..._values.leaves import tensors_of
from ..verify.inputs import SCRIPTS_INPUT, Case
from ..verify.judge import CALIBRATION_DATA, Expectation, Judge, Outcome
from ..verify.measure import Tolerance
from ..verify.reference import OnnxReference
from ..verify.results import CALIBRATION_BATCHES, CannotCompare, Subject
from ..verify.runnable import OnnxRunnable, Runnable
from ..verify.worker import as_file
from .applying import Applied, applied
from .messages import MISMATCH, Question, Trial
from .remedy import Remedy

if TYPE_CHECKING:
    from .calls import Call

_MAX_CALIBRATION_BATCHES = 2 * CALIBRATION_BATCHES
_MAX_SHARE = 1e9


class Pipeline:
    """For all the jobs that begin with one original."""

    def __init__(self, root: Job, tolerances: Mapping[str, float]) -> None:
        if root.original is None:
            raise CannotCompare("the program's model is not known")
        self._root, self._original = root, root.original
        self._tolerances = tolerances
        self.is_onnx = root.form in ONNX_FORMS
        self._files: dict[int, tuple[object, OnnxRunnable]] = {}  # What the latest whole trial of each job has written.
        self._failed_case: Case | None = None
        self._calls: tuple[object, list[Call]] = None, []

    @cached_property
    def example(self) -> Example:
        from ..verify.torch_reference import example_to_compare

        example = example_to_compare(self._original)
        if example.changed_by:
            raise CannotCompare(f"{example.changed_by} has changed the graph, and trials cannot repeat that")
        declared = zip(tensors_of(example.args), self._root.details.get("dynamic_axes") or (), strict=False)
        return replace(
            example, axes=example.axes or [DynamicAxis(tensor, axis) for tensor, axes in declared for axis in axes]
        )

    @cached_property
    def judge(self) -> Judge:
        if self.is_onnx:
            with _own_folder():
                return Judge(OnnxReference(as_file(self._original.model, "original")), self._tolerances)
        return self._judge_of(replace(self._original, example=self.example))

    def _judge_of(self, original: Original) -> Judge:
        from ..verify.torch_reference import TorchReference

        return Judge(TorchReference(original, sees_writes=self._root.converter._runs_in_torch), self._tolerances)

    def calls(self, remedies: Sequence[Remedy]) -> list[Call]:
        """Those of the model with these remedies, on the input on which the latest trial has failed."""
        from .calls import Recorder, as_if_captured
        from .torch_model import entry_of

        setup, rewrites = [each for each in remedies if each.is_setup], [each for each in remedies if each.is_rewrite]
        case = self._failed_case or self.judge.reference.example
        if self._calls[0] != (key := (setup, rewrites, id(case))):
            reference: Any = self.judge.reference
            model, (args, kwargs) = reference.model, reference.call(lambda *inputs: inputs, case, with_writes=False)
            if setup and (entry := entry_of(self._root, self.example)):
                arguments = {entry.model: model}
                with applied(setup) as made:
                    for change in made.changes:
                        change(arguments)
                model = arguments[entry.model]
            with applied(rewrites) as made, Recorder((args, kwargs)) as recorder, made.rewriting():
                model(*args, **kwargs)
                with suppress(Exception), as_if_captured():
                    model(*args, **kwargs)
            reference.reset()
            self._calls = key, recorder.calls
        return self._calls[1]

    def source_of(self, job: Job, remedies: Sequence[Remedy]) -> OnnxRunnable | None:
        """The ONNX model that a job is given."""
        with applied(remedies) as made:
            return self._source(job, Question(remedies=list(remedies)), made, self.judge, None)

    def trial(self, job: Job, question: Question, note_start: Callable[[], None]) -> Trial:
        """An exception of the conversion or of a run is the trial's failure."""
        judge, part, remedies = self.judge, None, question.remedies
        if question.sites:
            from .calls import part_of

            recorded, later = remedies[: question.recorded_with], remedies[question.recorded_with :]
            part = part_of(self.calls(recorded), question.sites)
            judge = self._judge_of(Original(part.model, part))
            remedies = [*(each for each in recorded if each.job is not None), *later]
        judge.prepare()
        note_start()
        with _own_folder() as folder, applied(remedies, is_everywhere=part is not None) as made:
            try:
                source = self._source(job, question, made, judge, part)
                runnable, unchecked = self._convert(job, source, made, judge, part)
                expectations = self._expectations(job, question, judge, runnable)
                if question.is_search:
                    return Trial(share=min(judge.largest_share(runnable, expectations), _MAX_SHARE))
                outcome = judge.run_and_compare(Subject(""), runnable, expectations, lambda: None)
                if outcome.failed and part is None:
                    self._failed_case = outcome.failed.case
                if outcome.error is not None:
                    raise outcome.error
                trial = self._trial_from(job, outcome, unchecked)
                if question.wants_costs and source and isinstance(runnable, OnnxRunnable):
                    from .onnx_model import costs_of

                    trial.costs = costs_of(runnable, source, expectations[0].case)
                return trial
            finally:
                judge.reference.reset()
                shutil.rmtree(folder, ignore_errors=True)

    def _source(
        self, job: Job, question: Question, made: Applied, judge: Judge, part: Example | None
    ) -> OnnxRunnable | None:
        if job.parent is None:
            reference = judge.reference
            return (
                OnnxRunnable(reference.file, reference.ports, {}, reference)
                if isinstance(reference, OnnxReference)
                else None
            )
        parent = job.parent
        key = [each.code for each in question.remedies if each.job is None or each.job <= parent.number]
        if part is None and parent.number in self._files and self._files[parent.number][0] == key:
            return self._files[parent.number][1]
        source = self._source(parent, question, made, judge, part)
        with _own_folder(os.getcwd() if part else None):
            result, _ = self._convert(parent, source, made, judge, part)
        assert isinstance(result, OnnxRunnable)
        if part is None:
            if (earlier := self._files.get(parent.number)) and result is not source:
                shutil.rmtree(os.path.dirname(earlier[1].file.path), ignore_errors=True)
            self._files[parent.number] = key, result
        return result

    def _convert(
        self, job: Job, source: OnnxRunnable | None, made: Applied, judge: Judge, part: Example | None
    ) -> tuple[Runnable, str]:
        """The artifact, with the reason if only a stand-in for it can run here."""
        converter, reference = job.converter, judge.reference
        stages = converter._completed(
            [Stage(name, {key: _copy_of(each) for key, each in options.items()}) for name, options in job.stages]
        )
        if source is not None:
            from ..verify.onnx_files import onnx_file
            from .onnx_model import Converted, WholeFile

            artifact = converter.convert(whole := WholeFile(source, job.form, reference.example), whole.inputs, stages)
            if converter._gives_onnx:
                is_new = isinstance(artifact, str) or hasattr(artifact, "graph")
                return OnnxRunnable(
                    onnx_file(as_file(artifact, "result")), source.ports, {}, reference
                ) if is_new else source, ""
            reason = converter._reason_not_to_run(artifact, stages)
            return source if reason else Converted(source, converter, artifact, stages), reason

        from .torch_model import Captured, TorchModel

        model = TorchModel(job, self.example, part)
        with made.rewriting():
            artifact = converter.convert(model, model.inputs, stages)
        reference.reset()
        if converter._runtime == OnnxRunnable.runtime:
            from ..verify.onnx_files import onnx_file

            file = onnx_file(os.path.abspath(artifact[0]))
            return OnnxRunnable(
                file, None, converter._positions_of_inputs(file, model, reference, stages), reference
            ), ""
        if reason := converter._reason_not_to_run(artifact, stages):
            return Captured(model), reason
        if converter._runs_in_torch and callable(artifact):
            artifact = partial(_run_rewritten, made, artifact)
        return Runnable(converter, artifact, stages), ""

    def _expectations(self, job: Job, question: Question, judge: Judge, runnable: Runnable) -> list[Expectation]:
        if question.sites:
            return judge.expectations(Subject("", is_varied=False), runnable)
        batches = [each for link in job.chain for each in link.details.get("calibration", ())]
        cases = [
            judge.reference.case_from(CALIBRATION_DATA, list(each.items()), runnable.ports)
            for each in batches[:_MAX_CALIBRATION_BATCHES]
        ]
        # The first ones set the outputs' usual scales, as they do for a verdict.
        found = judge.expectations(Subject(""), runnable, cases[:CALIBRATION_BATCHES])
        found = [*found, *judge.accepted(cases[CALIBRATION_BATCHES:])]
        if not judge.has_state:
            found = [
                *found,
                *judge.accepted(judge.reference.case_from(SCRIPTS_INPUT, each, runnable.ports) for each in job.runs),
            ]
        return found[::2] if question.is_search and not judge.has_state else found

    def _trial_from(self, job: Job, outcome: Outcome, unchecked: str) -> Trial:
        result = outcome.verification
        errors = [each.text for each in sorted(result.errors, key=lambda each: (each.is_within_noise, -each.size))]
        trial = Trial(share=_share_of(outcome), errors=errors[:2], inputs=len(result.inputs), runtime=result.runtime)
        trial.unchecked, trial.has_lost_state = unchecked or result.reason, outcome.has_lost_state
        if result.verdict == schema.DIFFERS:
            trial.failure, trial.message = Signature(MISMATCH), errors[0]
        elif own := job.precision or (job.parent.precision if job.parent and not job.converter._gives_onnx else ""):
            # A remedy that lowers the precision is still held to the tolerance of the program's own result.
            allowed = Tolerance.of(own, self._tolerances)
            if any(allowed.is_exceeded_by(each) for each in result.errors if not each.is_within_noise):
                trial.failure, trial.message = Signature(MISMATCH), errors[0]
        return trial


def _share_of(outcome: Outcome) -> float:
    sizes = [each.size for each in outcome.verification.errors if not each.is_within_noise]
    share = min(max(sizes, default=0) / (outcome.tolerance.share or 1e-30), _MAX_SHARE)
    return max(share, 1.01) if outcome.failed else share


def _run_rewritten(made: Applied, model: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled function that is called without the rewrites would be compiled again without them."""
    with made.rewriting():
        return model(*args, **kwargs)


def _copy_of(option: Any) -> Any:
    """A remedy or the tool may change an option in place."""
    with suppress(Exception):
        if isinstance(option, list | dict | set) or type(option).__name__.endswith(("Partitioner", "PassPipeline")):
            return copy.deepcopy(option)
    return option


@contextmanager
def _own_folder(parent: str | None = None) -> Iterator[str]:
    earlier, folder = os.getcwd(), tempfile.mkdtemp(dir=parent)
    os.chdir(folder)
    try:
        yield folder
    finally:
        os.chdir(earlier)
