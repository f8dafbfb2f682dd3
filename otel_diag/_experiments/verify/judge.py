"""Runs an artifact and the original on the same inputs, and gives the verdict."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ... import _schema as schema
from ..._journal.verdicts import OutputError, Verification
from .inputs import SCRIPTS_INPUT, Case, Variations, is_constant, with_sizes, within
from .measure import Array, Scale, Tolerance, measure
from .reference import Reference, Rejected, reason_in
from .results import APPROXIMATE, FULL_PRECISIONS, QUANTIZED, CannotCompare, Ports, Subject, coarsest
from .runnable import Runnable

CALIBRATION_DATA = "calibration data"
# An error is put down to rounding if noise of this many roundings at each op moves the output by a share of it.
_ROUNDINGS = 8
_SHARE_BY_NOISE = 0.25
_NOISY_RUNS = 4
_NOISY_RUNS_FOR_A_CHOICE = 16  # A run breaks a near tie the other way in at most half of the cases.
_LEAST_WRONG_ELEMENTS = 3
_MAX_SHARE_BEYOND_CALIBRATION = 0.5  # Of an input's values.
_EPSILONS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7, QUANTIZED: 2.0**-4}


class Expectation(NamedTuple):
    case: Case
    outputs: list[Array]


class Outcome(NamedTuple):
    """A verdict, with what it takes to look for its cause."""

    verification: Verification
    tolerance: Tolerance
    failed: Expectation | None = None
    error: BaseException | None = None
    has_lost_state: bool = False


class Judge:
    """Judges the artifacts of one original. `tolerances` are the user's."""

    def __init__(self, reference: Reference, tolerances: Mapping[str, float]) -> None:
        self.reference = reference
        self._tolerances = tolerances
        self._expectations: dict[object, list[Expectation]] = {}
        self.has_state = False
        self._usual: list[Scale] = []

    @cached_property
    def _example(self) -> Expectation:
        example = self.reference.example
        try:
            return Expectation(example, self.reference.run(example))
        except Rejected as reason:
            advice = "; give real ones with --inputs" if example.is_made_up else ""
            raise CannotCompare(f"the original model fails on {example.label}: {reason}{advice}") from None

    def prepare(self) -> None:
        """Runs the example, after which the original's outputs are known."""
        _ = self._example

    def _first_accepted(self, cases: Iterable[Case | None]) -> list[Expectation]:
        """A made-up input that the original rejects, or for which it gives a NaN, proves nothing."""
        has_nan = any(map(_has_nan, self._example.outputs))
        for case in filter(None, cases):
            try:
                outputs = self._example.outputs if case is self._example.case else self.reference.run(case)
            except Rejected:
                continue
            if not case.is_made_up or has_nan or not any(map(_has_nan, outputs)):
                return [Expectation(case, outputs)]
        return []

    def accepted(self, cases: Iterable[Case | None]) -> list[Expectation]:
        return [each for case in cases for each in self._first_accepted([case])]

    def expectations(
        self, subject: Subject, runnable: Runnable, batches: Sequence[Case | None] = ()
    ) -> list[Expectation]:
        """`batches` are calibration data that is not in the subject's files."""
        ranges = self.reference.calibrated_ranges() | runnable.calibrated_ranges()
        fixed = runnable.fixed_sizes(self.reference)
        key = (*subject.calibration, len(batches), *ranges.items(), *fixed.items())
        if key not in self._expectations:
            calibration = [self._case_in(path, CALIBRATION_DATA, subject.ports)[0] for path in subject.calibration]
            found = self.accepted([*calibration, *batches])
            self._expectations[key] = found or self._like_example(ranges, fixed, subject.is_varied)
        found = self._expectations[key]
        by_output = zip(*(each.outputs for each in found), strict=False)
        self._usual = [Scale.usual_among([each for each in outputs if each is not None]) for outputs in by_output]
        return found

    def _like_example(
        self, ranges: Mapping[int, tuple[float, float]], fixed: Mapping[tuple[int, int], int], is_varied: bool
    ) -> list[Expectation]:
        reference = self.reference
        example = with_sizes(self._example.case, fixed)
        axes = [each for each in reference.axes if (each.input, each.axis) not in fixed]
        variations = Variations(example.values, reference.input_names, axes)

        def accepted(choices: Iterable[Iterable[Case]]) -> list[Expectation]:
            return [each for cases in choices for each in self._first_accepted(within(case, ranges) for case in cases)]

        found = accepted([[example]]) or [self._example]
        found += [
            each
            for each in accepted(
                variations.of_data(may_have_baked_branches=reference.may_have_baked_branches) if is_varied else ()
            )
            if not _is_same(each.case, example)
        ]
        if reference.has_changed_state and (in_sequence := self._in_sequence([*found, found[0]])):
            self.has_state = True
            return in_sequence
        return found + accepted(variations.of_sizes() if is_varied else ())

    def _in_sequence(self, separate: list[Expectation]) -> list[Expectation]:
        """The same calls one after another, if the model's state makes that differ."""
        found = []
        try:
            for number, (case, _) in enumerate(separate, 1):
                case = (
                    case._replace(label=f"call {number} of a model with state", is_later_call=True)
                    if number > 1
                    else case
                )
                found.append(Expectation(case, self.reference.run(case, keeps_state=True)))
        except Rejected:
            pass
        self.reference.reset()
        pairs = zip(separate, found, strict=False)
        has_state = any(self.differ(alone.outputs, later.outputs) for alone, later in pairs)
        return found if has_state and not self.differ(separate[0].outputs, self.reference.run(separate[0].case)) else []

    def differ(self, expected: list[Array], actual: list[Array]) -> bool:
        """Whether two runs of the original differ."""
        tolerance = Tolerance.of(self.reference.precision, self._tolerances)
        pairs = [pair for pair in zip(expected, actual, strict=False) if pair[0] is not None and pair[1] is not None]
        errors = (measure("", *pair, tolerance.precision) for pair in pairs)
        return len(expected) != len(actual) or any(map(tolerance.is_exceeded_by, errors))

    def _case_in(self, path: str, label: str, ports: Ports | None) -> tuple[Case | None, object]:
        with open(path, "rb") as file:
            inputs, outputs = pickle.load(file)  # The program has written this, into a folder of our own.
        return self.reference.case_from(label, inputs, ports), outputs

    def judge(self, subject: Subject, runnable: Runnable, note_start: Callable[[], None]) -> Outcome:
        """`note_start` is called before the artifact is loaded."""
        expectations = self.expectations(subject, runnable)
        if subject.has_crashed:
            tolerance = Tolerance.of(self.reference.precision, self._tolerances)
            return Outcome(
                Verification(subject.name, schema.CANNOT_RUN), tolerance, expectations[0], ChildProcessError()
            )
        if subject.run:
            case, outputs = self._case_in(subject.run, SCRIPTS_INPUT, runnable.ports)
            is_left_out = self.has_state or (outputs is None and not (case and self._is_declared(case)))
            expectations = [] if is_left_out else self._first_accepted([case])
            if not expectations:
                raise CannotCompare("the original model does not take these inputs")
        if subject.run and not subject.is_rerun:
            actual = [runnable.aligned(outputs, self.reference)]
            return self.compare(subject, runnable, expectations, actual)
        return self.run_and_compare(subject, runnable, expectations, note_start)

    def beyond_calibration(self, subject: Subject, runnable: Runnable, case: Case) -> str:
        """Says which input lies far outside the calibration data, if one does. No node is then at fault."""
        batches = [each.case for each in self.expectations(subject, runnable) if each.case.label == CALIBRATION_DATA]
        for position, value in enumerate(case.values if batches else ()):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
                seen = np.concatenate([each.values[position].ravel() for each in batches])
                if np.mean((value < seen.min()) | (value > seen.max())) > _MAX_SHARE_BEYOND_CALIBRATION:
                    own, known = (f"{each.min():.3g} to {each.max():.3g}" for each in (value, seen))
                    name = self.reference.input_names[position]
                    return f"`{name}` has values from {own}, but the first calibration batches have only {known}"
        return ""

    def _is_declared(self, case: Case) -> bool:
        """Whether a case differs from the example only in the sizes that the program has declared dynamic."""
        limits = {(each.input, each.axis): (each.least, each.most or math.inf) for each in self.reference.axes}
        for position, (value, example) in enumerate(zip(case.values, self._example.case.values, strict=True)):
            if np.ndim(value) != np.ndim(example):
                return False
            for axis, (size, own) in enumerate(zip(np.shape(value), np.shape(example), strict=True)):
                least, most = limits.get((position, axis), (own, own))
                if not least <= size <= most:
                    return False
        return True

    def run_and_compare(
        self, subject: Subject, runnable: Runnable, expectations: list[Expectation], note_start: Callable[[], None]
    ) -> Outcome:
        self.reference.reset()
        note_start()
        actual: list[list[Array]] = []
        failure = None
        try:
            # The artifact is freed after this, and so is never in memory together with the original.
            actual.extend(map(runnable.load(self.reference), (each.case for each in expectations)))
            is_stateless = self.has_state and not self.differ(actual[0], actual[-1])
        except (CannotCompare, MemoryError):
            raise
        except Exception as error:
            runnable.check_is_fault(error)
            failure, is_stateless = error, False
        self.reference.reset()
        outcome = self.compare(subject, runnable, expectations[: len(actual)], actual)
        if failure is None or outcome.failed:
            return outcome._replace(has_lost_state=is_stateless and outcome.failed is not None)
        failed = expectations[len(actual)]
        outcome.verification.verdict = schema.CANNOT_RUN
        when = f"it fails on {failed.case.label}, which the original takes: " if actual or subject.run else ""
        outcome.verification.reason = when + reason_in(failure)
        return outcome._replace(failed=failed, error=failure)

    def compare(
        self, subject: Subject, runnable: Runnable, expectations: list[Expectation], actual: list[list[Array]]
    ) -> Outcome:
        precision = coarsest(self.reference.precision, runnable.precision(), subject.precision)
        tolerance = Tolerance.of(precision, self._tolerances)
        result = Verification(subject.name, schema.MATCHES, runtime=runnable.runtime, precision=precision)
        result.tolerance = tolerance.share
        # A constant lies outside any range that a model was quantised for.
        pairs = list(zip(expectations, actual, strict=True))
        varying = [pair for pair in pairs if not all(map(_is_flat, pair[0].case.values))]
        worst: dict[int, OutputError] = {}
        random: set[int] = set()
        excused: list[OutputError] = []
        failed = None
        names = runnable.output_names(self.reference)
        for expectation, outputs in (varying or pairs) if precision == QUANTIZED else pairs:
            errors = self._errors(expectation, outputs, names, tolerance)
            if any(each.is_mismatch for each in errors.values()):
                random |= self._excuse(expectation, outputs, errors, tolerance)
                excused += [each for each in errors.values() if each.is_within_noise]
            failed = expectation if any(each.is_mismatch for each in errors.values()) else None
            result.inputs.append(expectation.case.label)
            for position, error in errors.items():
                worst[position] = max(worst.get(position, error), error, key=_rank)
            if failed:
                break
        result.errors = [error for position, error in worst.items() if position not in random or error.is_mismatch]
        shown = {each.output for each in worst.values() if each.is_within_noise}
        result.notes = list(
            dict.fromkeys(f"{each.text}, on {each.input}" for each in excused if each.output not in shown)
        )
        result.outputs = bool(result.errors)
        left_out = [] if subject.run or not pairs else [name for at, name in enumerate(names) if at not in worst]
        if failed:
            result.verdict = schema.DIFFERS
        elif random or not worst:
            result.verdict = schema.UNCHECKED
            drawn = ", ".join(f"`{names[each]}`" for each in sorted(random))
            result.reason = (
                f"the original gives other values for {drawn} at each call"
                if random
                else "no output has numbers to compare"
            )
        elif left_out := [name for name in left_out if name]:
            result.notes.append(
                f"these outputs are no tensors or have only NaN, and were not compared: {', '.join(left_out[:8])}"
            )
        return Outcome(result, tolerance, failed)

    def largest_share(self, runnable: Runnable, expectations: list[Expectation]) -> float:
        """The largest error on any input, as a share of the tolerance. No error is excused, which would take time."""
        run, names = runnable.load(self.reference), runnable.output_names(self.reference)
        tolerance = Tolerance.of(coarsest(self.reference.precision, runnable.precision()), self._tolerances)
        errors = [self._errors(each, run(each.case), names, tolerance).values() for each in expectations]
        # Integers, such as an argmax, change at near ties. The other outputs guide a search better.
        sizes = [each.size for of_input in errors for each in of_input if not each.is_exact_type]
        return max(sizes or [each.size for of_input in errors for each in of_input]) / (tolerance.share or 1e-30)

    def _errors(
        self, expectation: Expectation, actual: list[Array], names: list[str], tolerance: Tolerance
    ) -> dict[int, OutputError]:
        errors = {}
        for position, (expected, given) in enumerate(zip(expectation.outputs, actual, strict=False)):
            if expected is not None and given is not None and not (_is_all_nan(expected) and _is_all_nan(given)):
                error = errors[position] = self._measure(position, names[position], expected, given, tolerance)
                error.is_mismatch = tolerance.is_exceeded_by(error)
                error.input = expectation.case.label
        return errors

    def _measure(self, position: int, name: str, expected: Array, actual: Array, tolerance: Tolerance) -> OutputError:
        usual = self._usual[position] if position < len(self._usual) else Scale()
        return measure(name, expected, actual, tolerance.precision, usual)

    def _excuse(
        self, expectation: Expectation, actual: list[Array], errors: dict[int, OutputError], tolerance: Tolerance
    ) -> set[int]:
        """Clears the errors that the original would make itself, by rounding or chance. Returns the random outputs."""
        reference, (case, expected) = self.reference, expectation
        if case.is_later_call:
            return set()

        wrong = [(expected[at], actual[at]) for at, each in errors.items() if each.is_mismatch]
        least = _ROUNDINGS * _EPSILONS.get(tolerance.precision, 0)
        is_tiny = all(own.shape == other.shape and np.allclose(own, other, 0, least) for own, other in wrong)

        @cache
        def noisy_runs(precision: str, count: int) -> list[list[Array]]:
            runs = noisy_runs(precision, _NOISY_RUNS).copy() if count > _NOISY_RUNS else []
            share = _ROUNDINGS if precision in FULL_PRECISIONS else 0.5 if runs and precision != QUANTIZED else 0.25
            for seed in range(len(runs), count):
                with suppress(Rejected):
                    runs.append(reference.run_with_noise(case, _EPSILONS[precision] * share, seed, is_tiny))
            return runs

        def spread(position: int, outputs: list[Array]) -> float:
            return self._measure(position, "", expected[position], outputs[position], tolerance).size

        reference.reset()
        again = reference.run(case)
        random = {position for position in errors if spread(position, again) > tolerance.share / 10}
        own = "float32" if reference.precision == QUANTIZED else reference.precision
        for position, error in errors.items():
            # A low precision may choose another of two nearly equal elements, but it may not ruin a float.
            precision = tolerance.precision if error.is_exact_type and tolerance.precision != APPROXIMATE else own
            is_few = error.is_exact_type and _has_few_wrong(expected[position], actual[position])
            precision = own if precision == QUANTIZED and not is_few else precision
            count = _NOISY_RUNS_FOR_A_CHOICE if is_few else _NOISY_RUNS
            runs = noisy_runs(precision, count) if error.is_mismatch else []
            if any(spread(position, each) >= error.size * _SHARE_BY_NOISE for each in runs):
                noisy = [each[position] for each in runs]
                error.is_mismatch = position not in random and _is_elsewhere(
                    expected[position], actual[position], noisy, tolerance
                )
                error.is_within_noise = not error.is_mismatch
        reference.reset()
        return random


def _has_few_wrong(expected: Array, actual: Array) -> bool:
    return bool(np.count_nonzero(expected != actual.reshape(expected.shape)) <= _LEAST_WRONG_ELEMENTS)


def _is_elsewhere(expected: Array, actual: Array, noisy: list[Array], tolerance: Tolerance) -> bool:
    """Whether most of the wrong elements are ones that no noise moves, as when ties are in only a few rows."""
    if actual.shape != expected.shape:
        return bool(
            abs(actual.size - expected.size) * _SHARE_BY_NOISE > max(abs(each.size - expected.size) for each in noisy)
        )
    noisy = [each for each in noisy if each.shape == expected.shape] or [expected]
    expected = expected.astype(np.float64)
    errors = np.abs(actual - expected)
    is_wrong = ~(errors <= tolerance.share * np.nanmax(np.abs(expected))) & ~np.isnan(expected)
    is_steady = np.max([np.abs(each - expected) for each in noisy], 0) < np.nan_to_num(errors, nan=np.inf) / 100
    return bool((is_wrong & is_steady).sum() > max(is_wrong.sum() * 0.75, _LEAST_WRONG_ELEMENTS))


def _rank(error: OutputError) -> tuple[bool, bool, float]:
    """An error that the original makes too is shown only if there is no other."""
    return error.is_mismatch, not error.is_within_noise, error.size


def _has_nan(output: Array) -> bool:
    return output is not None and output.dtype.kind == "f" and bool((np.isnan(output) | (output == np.inf)).any())


def _is_all_nan(output: Array) -> bool:
    return bool(output.size) and output.dtype.kind == "f" and bool(np.isnan(output).all())


def _is_flat(value: object) -> bool:
    return not isinstance(value, np.ndarray) or value.size < 2 or is_constant(value)


def _is_same(case: Case, other: Case) -> bool:
    return all(np.array_equal(*pair) for pair in zip(case.values, other.values, strict=True))
