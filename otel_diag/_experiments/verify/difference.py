"""Measures how far a tensor is from the one that was expected, and says whether that is more than rounding."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .results import Mismatch

Array = Any
QUANTIZED = "quantised"
# Each is a share of the expected tensor's largest value. For quantised values it is that of the root mean square,
# since clipping a few outliers is what quantisation is meant to do.
_DEFAULT_TOLERANCES = {"float64": 1e-6, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, QUANTIZED: 0.25}
# One node's error is diluted on its way, so an output counts as changed at this share of the tolerance.
_SHARE_AT_OUTPUT = 0.1
# An error smaller than this share of the tolerance, as a plain number, may be the rounding of a term of about 1.
_SHARE_AS_FLOOR = 0.01
# Masks use numbers beyond this for "minus infinity". They would dwarf the errors in all other elements.
_HUGE = 1e30
# Others use -1e4 or -1e9. Elements below this, and far from all the rest, are measured apart from the rest.
_HIGHEST_MASKED = -9e3
_GAP_TO_MASKED = 100


class Tolerance(NamedTuple):
    """How much a value of one precision may differ."""

    precision: str
    share: float


class Tolerances:
    """The tolerance for each precision. `given` has the user's, where the key "" stands for all."""

    def __init__(self, given: Mapping[str, float]) -> None:
        self._shares = {name: given.get(name, given.get("", share)) for name, share in _DEFAULT_TOLERANCES.items()}

    def times(self, factor: float) -> Tolerances:
        return Tolerances({name: share * factor for name, share in self._shares.items()})

    def of(self, precisions: Iterable[str]) -> Tolerance:
        """That of the coarsest among these dtypes. Integers and booleans have no say, as they must be equal."""
        precision = coarsest(precisions) or "float32"
        return Tolerance(precision, self._shares[precision])


def coarsest(precisions: Iterable[str | None]) -> str | None:
    known = set(precisions)
    return next((name for name in reversed(_DEFAULT_TOLERANCES) if name in known), None)


class Difference(NamedTuple):
    """How one tensor differs from another."""

    largest: float = 0.0  # Among the elements that are finite in both.
    share: float = 0.0  # Relative to the expected tensor. For integers, it is the share of unequal elements.
    specials: str = ""  # What has become of NaN and infinity, in words.
    is_exact_type: bool = False
    shapes: str = ""  # Both, if they differ.

    @property
    def size(self) -> float:
        """A number to rank by."""
        return float("inf") if self.specials or self.shapes else self.share

    @property
    def is_not_finite(self) -> bool:
        return bool(self.specials)

    def exceeds(self, tolerance: Tolerance) -> bool:
        # Rounding to a low precision moves a few values across any threshold.
        must_be_equal = self.is_exact_type and tolerance.precision in ("float32", "float64")
        return self.size > (0 if must_be_equal else tolerance.share)

    def changes_output(self, tolerance: Tolerance) -> bool:
        if self.specials or self.shapes or self.is_exact_type:
            return self.size > 0
        return self.share > tolerance.share * _SHARE_AT_OUTPUT

    def is_tiny(self, tolerance: Tolerance) -> bool:
        """Whether rounding could explain it, however large a share of the value it is."""
        if self.specials or self.shapes or self.is_exact_type or tolerance.precision == QUANTIZED:
            return False
        return self.largest <= tolerance.share * _SHARE_AS_FLOOR

    def text(self, tolerance: Tolerance | None = None) -> str:
        if self.shapes:
            return self.shapes
        if self.is_exact_type:
            return f"{_percent(self.share)} of the elements differ, by up to {self.largest:g}"
        parts = [self.specials] if self.specials else []
        if self.largest or not parts:
            whole = "root mean square" if tolerance and tolerance.precision == QUANTIZED else "largest value"
            allowed = f"; {tolerance.precision} allows {_percent(tolerance.share)}" if tolerance else ""
            parts.append(f"an error of up to {self.largest:.3g} ({_percent(self.share)} of the {whole}{allowed})")
        if tolerance and not self.specials:
            parts.append("with no new NaN or infinity")
        return ", ".join(parts)


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def measure(expected: Array, actual: Array, *, is_quantized: bool = False) -> Difference:
    if expected.shape != actual.shape:
        return Difference(shapes=f"the shape is {list(actual.shape)} where {list(expected.shape)} is expected")
    is_exact_type = expected.dtype.kind != "f" and actual.dtype.kind != "f"
    if not expected.size or np.array_equal(expected, actual):
        return Difference(is_exact_type=is_exact_type)
    wide = np.float64 if is_exact_type or np.float64 in (expected.dtype, actual.dtype) else np.float32
    is_unequal = expected != actual
    expected = expected.astype(wide, copy=False)
    actual = actual.astype(wide, copy=False)
    with np.errstate(all="ignore"):
        errors = np.abs(expected - actual)
        if is_exact_type:
            return Difference(float(errors.max()), float(is_unequal.mean()), is_exact_type=True)
        sizes = np.abs(expected)
        specials = ""
        is_masked = None if is_quantized else _masked_elements(expected)
        if not (np.isfinite(errors.max()) and sizes.max() < _HUGE):
            specials = _describe_specials(expected, actual)
            are_both_huge = (sizes >= _HUGE) & (np.abs(actual) >= _HUGE) & ((expected > 0) == (actual > 0))
            errors = np.where(np.isfinite(errors) & ~are_both_huge, errors, 0)
            sizes = np.where(sizes < _HUGE, sizes, 0)
        if is_masked is not None:
            parts = (_relative(errors[part], sizes[part], specials) for part in (is_masked, ~is_masked))
            return max(parts, key=lambda part: part.share)
        if not is_quantized:
            return _relative(errors, sizes, specials)
        scale = _root_mean_square(sizes)
        return Difference(float(errors.max()), _root_mean_square(errors) / scale if scale else 1.0, specials)


def _relative(errors: Array, sizes: Array, specials: str) -> Difference:
    largest = float(errors.max())
    scale = float(sizes.max())
    # Where nothing but zeros is expected, any error is the whole of the value.
    return Difference(largest, largest / scale if scale else float(bool(largest)), specials)


def _masked_elements(values: Array) -> Array:
    """Where a mask has been added to these values, or None if none has."""
    if not values.min() <= _HIGHEST_MASKED:
        return None
    is_masked = values <= _HIGHEST_MASKED
    if is_masked.all() or np.abs(values[~is_masked]).max() * _GAP_TO_MASKED > -values[is_masked].max():
        return None
    return is_masked


def remarks_on_outputs(expected: Mapping[str, Array], actual: Mapping[str, Array]) -> list[str]:
    """What a comparison of these outputs' values cannot show."""
    remarks = []
    for name, value in expected.items():
        if not value.size or (value.dtype.kind == "f" and np.isnan(value).all()):
            what = "all NaN" if value.size else "empty"
            remarks.append(f"the output {name} is {what} for these inputs, so it shows little")
        if name in actual and (value.dtype.kind == "f") != (actual[name].dtype.kind == "f"):
            remarks.append(f"the output {name} is {actual[name].dtype} where {value.dtype} is expected")
    return remarks


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def _describe_specials(expected: Array, actual: Array) -> str:
    is_other_infinity = expected != actual
    counts = {
        "NaN appears": np.isnan(actual) & ~np.isnan(expected),
        "infinity appears": np.isinf(actual) & is_other_infinity,
        "an expected NaN or infinity is missing": ~np.isfinite(expected) & np.isfinite(actual),
    }
    parts = [
        f"{what} in {int(mask.sum()):,} of {expected.size:,} elements" for what, mask in counts.items() if mask.any()
    ]
    return ", ".join(parts)


class OutputChange(NamedTuple):
    """A change of one of the model's outputs."""

    output: str
    difference: Difference

    def text(self) -> str:
        return f"the output {self.output} changes: {self.difference.text()}"

    def as_mismatch(self, message: str, stage: str | None = None) -> Mismatch:
        """For a change that no node can be named for. The message goes behind the size of the error."""
        difference = self.difference
        return Mismatch(f"{self.text()}; {message}", None, stage, difference.share, difference.is_not_finite)


def worst_change(
    expected: Mapping[str, Array],
    actual: Mapping[str, Array],
    tolerances: Tolerances,
    precision: str | None = None,
    *,
    however_tiny: bool = False,
) -> OutputChange | None:
    """The output that has changed most, if any has. `precision` is the coarsest in which they were computed."""
    changes = []
    for name in expected.keys() & actual.keys():
        tolerance = tolerances.of([expected[name].dtype.name, actual[name].dtype.name, precision or ""])
        difference = measure(expected[name], actual[name], is_quantized=tolerance.precision == QUANTIZED)
        if difference.changes_output(tolerance) and (however_tiny or not difference.is_tiny(tolerance)):
            changes.append(OutputChange(name, difference))
    return max(changes, key=lambda change: (change.difference.size, change.output), default=None)
