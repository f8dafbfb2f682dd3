"""The program's side of a verification: asks for each artifact's verdict, looks for the cause, and records both."""

from __future__ import annotations

import itertools
import os
import pickle
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ... import _schema as schema
from ..._base.progress import status_line
from ..._codec import from_json, replace, to_json
from ..._conversion import original as originals
from ..._conversion.jobs import Job
from ..._conversion.original import Original
from ..._conversion.replay import Replay, latest_suspects
from ..._conversion.spans import CANNOT_RUN, INVALID_ONNX_MODEL, NUMERIC_MISMATCH, ToolSpan, logging_own_errors
from ..._journal.verdicts import Verification
from ..._record.conversions import span_with_conversion
from ..._tracing.api import open_block
from ..._tracing.state import tracing
from ..._values import Attributes
from ..._values.conversion_names import ConversionStart
from ..trials import messages
from ..trials.link import Gone
from ..trials.messages import Reply, Request
from ..trials.search import Search
from . import recording
from .helper import Helper
from .results import COPY_IN_DOUBT, CannotCompare, Judgement, Subject
from .runs import NamedArrays, Runs, as_arrays
from .search import Explanation, MismatchSearch

_numbers = itertools.count()


def verify(replay: Replay, artifact: Any, span: ToolSpan, name: str | None, **details: Any) -> Artifact:
    """Gives the result of a conversion its verdict. `details` are fields of its `Subject`."""
    holder = span_with_conversion(span._span)
    start = holder.conversion_start if holder else None
    original = replay.source.original()
    name = name or f"the {replay.converter._runtime or 'converted'} model of {start.name if start else 'the program'}"
    reason = replay.converter._reason_not_to_run(artifact, replay.stages)
    if original is None:
        reason = reason or "the original model is not known, or no longer there"
    helper = None if reason or original is None else Helper(replay, original, artifact)
    result = Artifact(helper, Subject(name, **details), span.name, start)
    result.job = replay.job
    result.rewrites = dict(original.rewrites) if original else {}
    if original is not None:
        result.subject.has_tracer_warnings = original.has_tracer_warnings
        if not replay.converter._has_later_stages:
            originals.forget(original)
    result.judge(reason)
    return result


class Artifact:
    """One result of a conversion, with its verdict so far."""

    def __init__(self, helper: Helper | None, subject: Subject, step: str, start: ConversionStart | None) -> None:
        self.helper = helper
        self.subject = subject
        self.start = start
        self.result = Verification(subject.name, schema.UNCHECKED, step=step)
        self.judgement = Judgement(self.result)
        self.parent: Artifact | None = None
        self.parents_name = ""
        self.hints: list[str] = []  # What may help, if the outputs differ and no node is named.
        self.rewrites: dict[str, list[str]] = {}
        self.job: Job | None = None
        self.is_surely_derived = True
        self.runs = Runs()
        self.explanation = Explanation()
        self._key = ""
        self._facts: Attributes = {}

    @property
    def is_copy_in_doubt(self) -> bool:
        """Whether the helper's copy of the original may be what differs."""
        return self.result.reason == COPY_IN_DOUBT

    def derived(self, name: str, step: str, **details: Any) -> Artifact:
        """Another artifact of the same original, which is still to be judged."""
        result = Artifact(self.helper, Subject(name, ports=self.judgement.ports, **details), step, self.start)
        result.parent, result.parents_name = self, self.subject.name
        return result

    def ask(self, request: Request, subject: Subject | None = None) -> Reply:
        if self.helper is None:
            raise Gone
        request.subject = to_json(subject or self.subject).decode()
        return self.helper.ask(request)

    def _judgement(self, subject: Subject) -> Judgement:
        """Raises CannotCompare."""
        try:
            with status_line() as show:
                show(f"otel-diag: verifying {subject.name}")
                reply = self.ask(Request("judge"), subject)
        except Gone:
            problem = self.helper and self.helper.problem
            raise CannotCompare(problem or "no process could be started for the comparison") from None
        if reply.text:
            judgement: Judgement = from_json(reply.text.encode(), type=Judgement)
            return judgement
        if reply.outcome == messages.CRASHED and reply.detail != "SIGKILL":
            return Judgement(
                Verification(subject.name, schema.CANNOT_RUN, f"its runtime died of {reply.detail}"), crash=reply.detail
            )
        if reply.outcome == messages.TIMED_OUT:
            raise CannotCompare("the comparison hung")
        if reply.detail == "SIGKILL":
            raise CannotCompare("the comparison was killed, probably for lack of memory")
        if reply.outcome == messages.UNCHECKED:
            raise CannotCompare(reply.detail)
        raise CannotCompare(
            f"the comparison {'died of' if reply.detail.startswith('SIG') else 'failed with'} {reply.detail}"
        )

    def judge(self, reason: str = "", *, raises: bool = False) -> None:
        """With a reason, the artifact is unchecked."""
        judgement = None
        try:
            judgement = None if reason else self._judgement(self.subject)
        except CannotCompare as problem:
            if raises:
                raise
            reason = str(problem)
        if judgement and judgement.is_inherited and self.parent and self.parent.is_copy_in_doubt:
            reason, judgement = self.parent.result.reason, None
        if judgement and judgement.verification.is_failure and not self.is_surely_derived:
            reason = f"its source is not known, and its outputs are not those of the earlier {self.parents_name}"
            judgement = None
        self.judgement = judgement or Judgement(Verification(self.subject.name, schema.UNCHECKED, reason))
        own, parent = self.judgement.verification, self.parent
        # A file that is written again, or a model that is saved for the first time, needs only one verdict.
        if parent and (parent.subject.name == self.subject.name or not parent.subject.path):
            is_alike = (parent.result.verdict, parent.result.precision) == (own.verdict, own.precision)
            self._key = parent._key if is_alike else ""
        if not self.is_surely_derived and own.verdict == schema.MATCHES:
            own.notes.append(f"it is taken to be a form of {self.parents_name}")
        if self.helper and self.helper.onnx_original and own.verdict != schema.UNCHECKED:
            own.notes.append(f"the original is {self.helper.onnx_original}")
        if self.helper and self.helper.note and own.verdict != schema.UNCHECKED:
            own.notes.append(self.helper.note)
        if self.judgement.doubtful_lines is not None:
            self._facts["doubtful_lines"] = list(self.judgement.doubtful_lines)
        self._facts = (parent._facts if parent and self._key else {}) | self._facts
        self._record(self.judgement, self.subject)

    @contextmanager
    def _span(self) -> Iterator[ToolSpan]:
        """It continues the artifact's conversion, so that a failure becomes that conversion's outcome."""
        keywords = {"output_path": self.subject.path} if self.subject.path else {}
        opened = open_block(
            "verify numbers",
            schema.KIND_PASS,
            keywords,
            is_conversion=True,
            model=self.subject.name,
            earlier=self.start,
        )
        holder = span_with_conversion(opened)
        self.start = self.start or (holder.conversion_start if holder else None)
        span = ToolSpan(opened)
        try:
            yield span
        finally:
            span.end()

    def _record(self, judgement: Judgement, subject: Subject) -> None:
        result = judgement.verification
        result.step = self.result.step
        self.result = result
        parent = self.parent
        if (
            judgement.is_inherited
            and subject.run
            and parent
            and parent.result.verdict == schema.MATCHES
            and parent._key != self._key
        ):
            # The script's input has shown a fault that began earlier, and that artifact's verdict must say so.
            parent._check_file(replace(parent.subject, path=subject.parent, run=subject.run, is_rerun=True))
        with self._span() as span:
            started = time.monotonic()
            failures = self._explain(judgement, subject) if result.is_failure else []
            if job := self.job:
                job.has_verdict, job.has_bad_verdict = True, result.is_failure
                job.precision, job.seconds_spent = job.precision or result.precision, time.monotonic() - started
                job.failures += failures
                if result.is_failure:
                    job.on_change()
            self._key = recording.store(span, result, self._key, self._facts)
        if self.helper is not None:
            self.helper.release_files()
        if self.explanation.was_interrupted:
            raise KeyboardInterrupt

    def _step_to_blame(self, judgement: Judgement) -> str:
        result = judgement.verification
        if judgement.has_only_run_failed:
            return f"the error comes from the options or the device that the program gives {result.runtime}"
        if judgement.is_inherited:
            return f"the error was already in {self.parents_name}"
        has_other_parent = self.parents_name not in ("", self.subject.name)
        return (
            result.step
            and f"{result.step} introduced the error" + f"; {self.parents_name} did not have it" * has_other_parent
        )

    def _explain(self, judgement: Judgement, subject: Subject) -> list[str]:
        """Returns the ids of the failures that it has recorded."""
        result, parent = judgement.verification, self.parent
        differs = result.verdict == schema.DIFFERS
        code = NUMERIC_MISMATCH if differs else INVALID_ONNX_MODEL if judgement.is_invalid_model else CANNOT_RUN
        failures = recording.Failures(
            result, code, "check" if not differs else "step" if self.parents_name else "lowering"
        )
        blame, is_inherited = self._step_to_blame(judgement), judgement.is_inherited
        if differs:
            result.reason = blame
        elif is_inherited:
            result.notes.append(blame)
        if is_inherited and parent is not None and parent.result.is_failure and parent._key == self._key:
            result.mismatches = parent.result.mismatches
            return []
        seconds = tracing.ensure_config().settings.trial_time
        if not seconds or judgement.has_only_run_failed or is_inherited or judgement.is_beyond_search:
            return [failures.without_node()]
        ask = partial(self.ask, subject=replace(subject, has_crashed=bool(judgement.crash)))
        search = MismatchSearch(ask, seconds, result)
        suspects = list(latest_suspects)
        if (capture := search.check_capture()).is_at_fault:
            result.reason = f"{capture.step} introduced the error" if capture.step else result.reason
            failures.of_capture(capture)
        elif differs:
            self.explanation = search.explain()
            failures.of_search(self.explanation, self.rewrites)
            result.notes += self.hints * (not self.explanation.causes or _blames_weights(self.explanation))
        else:
            self.explanation.was_interrupted = Search(ask, seconds, crash=judgement.crash).run(failures.without_node())
        latest_suspects.clear()
        latest_suspects.extend(suspects)
        return failures.ids

    def add_note(self, text: str) -> None:
        if text not in self.result.notes:
            self.result.notes.append(text)
            recording.store_again(self.result, self._key, self._facts)

    def copy_of_inputs(self, inputs: Any) -> NamedArrays | None:
        """A run's inputs, before the run can change them. None if this run is not to be compared."""
        if self.helper is not None and self.helper.is_alive and self.result.verdict == schema.MATCHES:
            with logging_own_errors("copying a run's inputs"):
                return self.runs.copy_of_inputs(inputs)
        return None

    def judge_anew(self, replay: Replay, original: Original, artifact: Any) -> None:
        """For a later call whose inputs include the weights. A new helper takes that call as its example."""
        self.helper = Helper(replay, original, artifact)
        self._check_file(replace(self.subject, is_varied=False))

    def check_run(self, inputs: object, outputs: Any, precision: str = "") -> None:
        """`inputs` are from `copy_of_inputs`. `precision` is that of the run, if it is a lower one.

        `outputs` are None if the run has failed.
        """
        if inputs is not None:
            with logging_own_errors("verifying a run"), suppress(Gone):
                if self.job:
                    self.job.add_run(inputs)
                path = self.write(pickle.dumps((inputs, as_arrays(outputs))))
                precision = precision or self.subject.precision
                self._check_file(replace(self.subject, run=path, precision=precision, is_rerun=outputs is None))
                os.unlink(path)

    def write(self, data: bytes) -> str:
        """Puts data into the helper's temporary folder, which goes with the helper. Raises Gone."""
        path = os.path.join(self.ask(Request("folder")).text, f"{os.getpid()}-{next(_numbers)}")
        with open(path, "xb") as file:
            file.write(data)
        return path

    def keep(self, path: str) -> str:
        """Has the helper copy an ONNX file, or write the original if there is no path. Returns the path to use."""
        with suppress(Gone):
            copy = self.ask(Request("keep"), Subject("", path)).text or path
            self.subject.path = copy if self.subject.path == path and path else self.subject.path
            return copy
        return path

    def example_file(self) -> str:
        """An `.npz` file with the example inputs, by this ONNX model's names for them."""
        with suppress(Gone):
            return self.ask(Request("example")).text
        return ""

    def _check_file(self, subject: Subject) -> None:
        try:
            judgement = self._judgement(replace(subject, has_tracer_warnings=False))
        except CannotCompare:
            return  # An input that the original rejects proves nothing.
        self._add(judgement, replace(subject, has_tracer_warnings=False))
        if self.helper is not None:
            self.helper.release_files()

    def _add(self, judgement: Judgement, subject: Subject) -> None:
        """Takes a verdict on further inputs into this artifact's."""
        later, result = judgement.verification, self.result
        if later.is_failure and not result.is_failure:
            later.inputs = [*result.inputs, *later.inputs]
            self._record(judgement, subject)
        elif later.verdict == schema.MATCHES == result.verdict:
            result.inputs = [*result.inputs, *later.inputs]
            result.notes = list(dict.fromkeys([*result.notes, *later.notes]))
            if later.precision == result.precision:
                errors = sorted([*result.errors, *later.errors], key=lambda each: (not each.is_within_noise, each.size))
                result.errors = list({each.output: each for each in errors}.values())
            recording.store_again(result, self._key, self._facts)


def _blames_weights(found: Explanation) -> bool:
    ops = {node.op for cause in found.causes for nodes in cause.description.facts for node in nodes}
    return not ops.isdisjoint(("Conv", "Gemm", "MatMul"))
