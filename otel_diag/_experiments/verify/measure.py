"""Measures how far an output is from the one that was expected.

No single number suffices: logits have a large offset, and channels have different scales. So the error is the largest
of several views of the output.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._journal.verdicts import OutputError
from .results import APPROXIMATE, DEFAULT_TOLERANCES, FULL_PRECISIONS, QUANTIZED

Array = Any

# The spread around an offset counts as at least this share of the values, since rounding is relative to the offset.
_LEAST_SPREAD = {"float64": 1e-6, "float32": 0.02, APPROXIMATE: 0.1, "float16": 0.1, "bfloat16": 0.1, QUANTIZED: 0.03}
_LEAST_ROW_LENGTH = 8
_LEAST_FOREGROUND = 32
# Channels are on a scale of their own if all others are this many times larger, and if that is unlikely by chance.
_GAP_BETWEEN_SCALES = 8
_ODDS_AGAINST_CHANCE = 1000
# So few values may still be small by chance, and must be small on the other inputs too.
_FEW_VALUES = 8
_MAX_PEAKS = 1 << 16
# Scores between 0 and 1 are measured against at least this much. An error of 0.001 in a score of 0.0001 is harmless.
_LEAST_SCORE = {True: 0.01, False: 0.1}
_LEAST_CHANNEL = {True: 1e-5, False: 1e-4}
_LEAST_SHARE_OF_CHANNELS = 0.05
# Masks push elements to -10,000 or below. Those would dwarf the errors in all other elements.
_HIGHEST_MASKED = -9e3
_GAP_TO_MASKED = 100
_HUGE = 1e30
_SCORES = re.compile(r"logit|score|prob|class|pred", re.IGNORECASE)
_FEATURES = re.compile(r"embed|hidden|feature|present|past|pool|box", re.IGNORECASE)
_LEAST_CLASSES = {2: 10, 3: 5000}  # By the rank of an output whose name does not say what it is.


class Tolerance(NamedTuple):
    """How much the outputs of an artifact of one precision may differ."""

    precision: str
    share: float

    @classmethod
    def of(cls, precision: str, given: Mapping[str, float]) -> Tolerance:
        """`given` has the user's tolerances, where the key "" stands for all."""
        own = given.get("float32") if precision == APPROXIMATE else None
        return cls(
            precision, given.get(precision, given.get("", DEFAULT_TOLERANCES[precision]) if own is None else own)
        )

    @property
    def is_full_precision(self) -> bool:
        return self.precision in FULL_PRECISIONS

    def is_exceeded_by(self, error: OutputError) -> bool:
        # Rounding to a low precision moves a few values across any threshold.
        return error.size > (0 if error.is_exact_type and self.is_full_precision else self.share)


class Scale(NamedTuple):
    """The size of an output's values, and of their spread around the offset."""

    size: float = 0.0
    spread: float = 0.0
    peaks: Array = None  # The largest size that each element has on any input of the first one's shape.

    @classmethod
    def usual_among(cls, outputs: list[Array]) -> Scale:
        """An output that is small by chance on one input is measured against its usual size."""
        floats = [each for each in outputs if each.size and each.dtype.kind == "f"]
        finite = (each.astype(np.float64) for each in floats if np.abs(each).max() < -_HIGHEST_MASKED)
        scales = [(_rms(each), _rms(_centred(each))) for each in finite]
        if not scales:
            return cls()
        size, spread = map(float, np.median(scales, axis=0))
        alike = [np.abs(each) for each in floats if each.shape == floats[0].shape and each.size <= _MAX_PEAKS]
        return cls(size, spread, np.max(alike, axis=0) if alike else None)


def measure(name: str, expected: Array, actual: Array, precision: str, usual: Scale = Scale()) -> OutputError:  # noqa: B008
    if expected.shape != actual.shape and not expected.size == actual.size == 1:
        shapes = f"has the shape {list(actual.shape)}, where the original's is {list(expected.shape)}"
        return OutputError(name, None, problem=shapes, has_other_shape=True)
    expected, actual = np.atleast_1d(expected, actual.reshape(expected.shape))
    is_image = expected.dtype == np.uint8 and expected.ndim > 2 and precision not in FULL_PRECISIONS
    if expected.dtype.kind != "f" and actual.dtype.kind != "f" and not is_image:
        return _unequal(name, expected, actual, precision)
    if np.array_equal(expected, actual, equal_nan=True):
        return OutputError(name)
    wide = np.float32 if expected.size > 1 << 22 and expected.dtype.itemsize <= 4 else np.float64
    expected, actual = expected.astype(wide), actual.astype(wide)
    with np.errstate(all="ignore"):
        if not (np.abs(expected).max() < _HUGE and np.abs(actual).max() < _HUGE):
            is_same_huge = (np.minimum(expected, actual) > _HUGE) | (np.maximum(expected, actual) < -_HUGE)
            if problem := _not_finite(expected[~is_same_huge], actual[~is_same_huge], expected.size):
                return OutputError(name, None, problem=problem)
            expected, actual = (np.where(is_same_huge | np.isnan(each), 0, each) for each in (expected, actual))
        error, how = max(_views(expected, actual, precision, usual), key=lambda view: view[0])
        return OutputError(name, min(error, _HUGE), _cosine(expected, actual), _top1(name, expected, actual), how)


def _unequal(name: str, expected: Array, actual: Array, precision: str) -> OutputError:
    """Where some elements may differ, a mask's background must not hide that its small foreground is gone."""
    count = int(np.count_nonzero(expected != actual))
    if count and precision not in FULL_PRECISIONS:
        values, counts = np.unique(expected, return_counts=True)
        background = values[counts.argmax()]
        foreground = max(int(np.count_nonzero((expected != background) | (actual != background))), _LEAST_FOREGROUND)
        if foreground < expected.size / 2:
            return OutputError(name, count / foreground, measure="outside the background", is_exact_type=True)
    return OutputError(name, count / max(expected.size, 1), is_exact_type=True)


def _views(expected: Array, actual: Array, precision: str, usual: Scale) -> Iterator[tuple[float, str]]:
    is_full = precision in FULL_PRECISIONS
    if (is_masked := _masked_elements(expected)) is not None:
        yield _ratio(_rms((actual - expected)[is_masked]), _rms(expected[is_masked])), "in its masked elements"
        expected, actual = (np.where(is_masked, 0, each) for each in (expected, actual))
    least = Scale(usual.size / 100, usual.spread / 100) if is_full else usual
    yield from _views_of_part(expected, actual, precision, least)
    unit = min(1, np.abs(expected).max())
    for axis, channels in _small_channels(expected):
        length = expected.shape[axis]
        # A wide layer has a few channels that training has switched off. A joined output has its parts side by side.
        if (
            not is_full
            and len(channels) < length * _LEAST_SHARE_OF_CHANNELS
            and channels[0]
            and channels[-1] < length - 1
        ):
            continue
        part, actual_part = (np.take(each, channels, axis) for each in (expected, actual))
        if not is_full and part.size <= _FEW_VALUES and np.shape(usual.peaks) == expected.shape:
            others = np.delete(usual.peaks, channels, axis)
            if np.take(usual.peaks, channels, axis).max() * _GAP_BETWEEN_SCALES > np.median(others):
                continue
        least_size = unit * _LEAST_SCORE[is_full]
        least_size = least_size if 0 <= part.min() <= part.max() <= least_size else unit * _LEAST_CHANNEL[is_full]
        error, _ = max(_views_of_part(part, actual_part, precision, Scale(least_size, least_size)))
        yield error, f"in channel{'s' * (len(channels) > 1)} {_listed(channels)} of axis {axis}"


def _views_of_part(expected: Array, actual: Array, precision: str, least: Scale) -> Iterator[tuple[float, str]]:
    errors = actual - expected
    size = max(_rms(expected), least.size)
    yield _ratio(_rms(errors), size), ""
    if precision != QUANTIZED:  # Clipping a few outliers is what quantisation is meant to do.
        yield _ratio(np.abs(errors).max(), max(np.abs(expected).max(), size)), "at its worst element"
    spread = max(_rms(_centred(expected)), least.spread, size * _LEAST_SPREAD[precision])
    if expected.size >= _LEAST_ROW_LENGTH and spread < size / 2:
        # At a low precision the offset itself may move, which changes no softmax.
        remaining = errors if precision in FULL_PRECISIONS else _centred(errors)
        yield _ratio(_rms(remaining), spread), "after its mean is subtracted"


def _small_channels(expected: Array) -> Iterator[tuple[int, Array]]:
    """Each group of channels, along any axis, whose values are much smaller than all larger channels'."""
    sizes = np.abs(expected)
    for axis in (axis for axis, length in enumerate(expected.shape) if length > 1):
        others = tuple(each for each in range(expected.ndim) if each != axis)
        scales = sizes.max(others)
        order = np.argsort(scales)
        order = order[scales[order] > 0]
        gaps = scales[order[1:]] / scales[order[:-1]]
        for last in np.flatnonzero(gaps >= _GAP_BETWEEN_SCALES)[-4:]:
            channels = np.sort(order[: last + 1])
            count = np.count_nonzero(np.take(sizes, channels, axis))
            if count * math.log(gaps[last]) >= math.log(_ODDS_AGAINST_CHANCE):
                yield axis, channels


def _listed(channels: Array) -> str:
    if len(channels) > 2 and channels[-1] - channels[0] == len(channels) - 1:
        return f"{channels[0]} to {channels[-1]}"
    return ", ".join(map(str, channels[:3])) + (", …" if len(channels) > 3 else "")


def _centred(values: Array) -> Array:
    has_rows = values.ndim and values.shape[-1] >= _LEAST_ROW_LENGTH
    return values - values.mean(-1 if has_rows else None, keepdims=True)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


def _ratio(error: float, scale: float) -> float:
    # Where nothing but zeros is expected, any error is the whole of the value.
    return float(error / scale) if scale else float(bool(error))


def _masked_elements(values: Array) -> Array:
    """Where a mask has been added to these values, or None if none has."""
    is_masked = values <= _HIGHEST_MASKED
    if not is_masked.any() or is_masked.all():
        return None
    return is_masked if np.abs(values[~is_masked]).max() * _GAP_TO_MASKED <= -values[is_masked].max() else None


def _not_finite(expected: Array, actual: Array, size: int) -> str:
    counts = {
        "has a new NaN in": np.isnan(actual) & ~np.isnan(expected),
        "has a new infinity in": np.isinf(actual),
        "lacks the original's NaN or infinity in": ~np.isfinite(expected) & np.isfinite(actual),
    }
    parts = (f"{what} {int(mask.sum()):,} of {size:,} elements" for what, mask in counts.items() if mask.any())
    return ", and ".join(parts)


def _cosine(expected: Array, actual: Array) -> float | None:
    norms = _rms(expected) * _rms(actual)
    if expected.size < 2 or not 0 < norms < math.inf:
        return None
    return min(float(np.mean(np.multiply(expected, actual, dtype=np.float64))) / norms, 1.0)


def _top1(name: str, expected: Array, actual: Array) -> float | None:
    """Only for an output that is named or shaped like the scores of classes."""
    has_shape = expected.shape[-1] >= _LEAST_CLASSES.get(expected.ndim, math.inf)
    is_scores = _SCORES.search(name) or (has_shape and not _FEATURES.search(name))
    axis = 1 if expected.ndim == 4 else -1
    if not is_scores or expected.shape[axis] < 2:
        return None
    return float(np.mean(expected.argmax(axis) == actual.argmax(axis)))
