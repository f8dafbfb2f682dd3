"""Makes up inputs that are like the example: other data, and other sizes of the dynamic dimensions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._conversion.original import DynamicAxis
from .measure import Array

EXAMPLE = "the example"
SCRIPTS_INPUT = "an input from the script"
VARIED = "varied data"

_MAX_DIMENSIONS = 6
_MAX_KINDS_IN_A_MASK = 2
_ENOUGH_FOR_ONE_SET = 100_000
_GROWTH = 3
_FACTORS = (8, 4)
_MAX_SIZE_TO_MULTIPLY = 4096
_TERM = re.compile(r"(?:(-?\d+)\*)?([A-Za-z_][\w.]*)(?:\*(\d+))?|(-?\d+)")
# Quantised inputs may have this share of their values outside the range that they were calibrated for.
_MOST_CLIPPED = 0.01


class Case(NamedTuple):
    """One call of a model. Its values are arrays, and plain numbers that never vary."""

    label: str
    values: list[Any]
    is_made_up: bool = False
    is_later_call: bool = False  # Its outputs depend on the state that the cases before it have left.


def is_constant(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 1 and value.min() == value.max()


class Variations:
    """The made-up cases for one example. Of each list of cases, the first that the original takes is to be used."""

    def __init__(self, example: Sequence[Any], names: Sequence[str], axes: Sequence[DynamicAxis]) -> None:
        self._example = example
        self._names = names
        self._axes = axes
        self._random = np.random.default_rng(0)
        self._terms = [terms_of(each.name or f"axis {each.axis} of {names[each.input]}") for each in axes]

    def of_data(self, *, may_have_baked_branches: bool = True) -> Iterator[Iterable[Case]]:
        styles = [{"is_positive": False}, {"is_positive": True}, {"is_positive": True, "varies_integers": False}]
        is_large = sum(np.size(each) for each in self._example) > _ENOUGH_FOR_ONE_SET
        for is_mirrored in (False, True)[: 1 if is_large and not may_have_baked_branches else 2]:
            yield (self._case(VARIED, self._example, is_mirrored=is_mirrored, **each) for each in styles)

    def of_sizes(self) -> Iterator[Iterable[Case]]:
        sizes: dict[str, int] = {}
        for axis, terms in sorted(zip(self._axes, self._terms, strict=True), key=lambda each: len(each[1])):
            for symbol, factor in terms.items():
                sizes.setdefault(symbol, self._example[axis.input].shape[axis.axis] // abs(factor))
        for symbol, size in list(sizes.items())[:_MAX_DIMENSIONS]:
            # Two dimensions may have to be equal, though the program has not said so.
            alike = [each for each, other in sizes.items() if other == size]
            groups = [[symbol], alike] if len(alike) > 1 else [[symbol]]
            is_first_axis = any(
                not at.axis and symbol in terms for at, terms in zip(self._axes, self._terms, strict=True)
            )
            smaller = [1] * is_first_axis + [size // 2, size - 1]
            # A branch on a size often waits for a much larger one than the example's.
            is_small = sum(np.size(each) for each in self._example) <= _MAX_SIZE_TO_MULTIPLY
            much_larger = [size * factor for factor in _FACTORS] if is_small else []
            larger = [size + _GROWTH, size * 2, size + 1]
            for targets in (larger, [each for each in smaller if 0 < each < size], much_larger):
                yield self._resized([dict.fromkeys(group, each - size) for each in targets for group in groups])

    def _resized(self, choices: list[dict[str, int]]) -> Iterator[Case]:
        for changes in choices:
            values = list(self._example)
            labels = {}
            for axis, terms in zip(self._axes, self._terms, strict=True):
                old = values[axis.input].shape[axis.axis]
                new = old + sum(factor * changes.get(symbol, 0) for symbol, factor in terms.items())
                if new != old and not (old and max(axis.least, 1) <= new <= (axis.most or new)):
                    break
                if new != old:
                    values[axis.input] = _stretched(values[axis.input], axis.axis, new)
                    labels[axis.input] = f"{self._names[axis.input]} of shape {list(values[axis.input].shape)}"
            else:
                if labels:
                    yield self._case(next(iter(labels.values())), values, is_positive=False)
                    yield Case(next(iter(labels.values())), values, is_made_up=True)

    def _case(self, label: str, values: Sequence[Any], **style: bool) -> Case:
        return Case(label, [self._like(value, position, **style) for position, value in enumerate(values)], True)

    def _like(
        self, value: Any, position: int, *, is_positive: bool, is_mirrored: bool = False, varies_integers: bool = True
    ) -> Any:
        """Masks, positions, lengths and other values with a structure stay as they are."""
        if not isinstance(value, np.ndarray) or not value.size:
            return value
        if value.size == 1:
            is_varied = value.dtype.kind == "f" and varies_integers
            return np.asarray(value * 0.5 if is_mirrored else value * 0.9 + 0.03, value.dtype) if is_varied else value
        if "mask" in self._names[position].lower() and (value.dtype.kind != "f" or is_constant(value)):
            return value
        if value.dtype.kind == "f":
            return self._like_floats(value, is_positive, is_mirrored).astype(value.dtype)
        if value.dtype.kind not in "iu" or not varies_integers:
            return value
        if is_constant(value):
            highest = 256 if value.dtype == np.uint8 and value.ndim > 2 else 2 if is_positive else 10
            is_data = position == 0 or highest == 256
            return self._random.integers(0, highest, value.shape).astype(value.dtype) if is_data else value
        is_ordered = (np.diff(value.astype(np.int64)) >= 0).all() or (np.diff(value.astype(np.int64)) <= 0).all()
        is_mask = 0 <= value.min() <= value.max() <= 1
        return value if is_ordered or is_mask else self._random.permuted(value, axis=-1)

    def _like_floats(self, value: Array, is_positive: bool, is_mirrored: bool) -> Array:
        noise = self._random.standard_normal(value.shape)
        if is_constant(value):
            noise = np.abs(noise).clip(0.05, 4) / 4 if is_positive else noise
            return noise * (abs(float(value.flat[0])) or 1) if np.isfinite(value.flat[0]) else value
        is_mask = value.size > _MAX_KINDS_IN_A_MASK and np.isin(value, [value.min(), value.max()]).all()
        if is_mask or not np.isfinite(value).all():
            return value
        if (value == value.round()).all():
            return self._random.permuted(value, axis=-1)
        lowest, highest = float(value.min()), float(value.max())
        if is_mirrored:  # This takes the other side of a branch on the mean or the sum.
            return (0 if lowest < 0 < highest and not is_positive else lowest + highest) - value.astype(np.float64)
        shuffled = self._random.permutation(value.ravel()).reshape(value.shape)
        return (shuffled + noise * value.std(dtype=np.float64) / 4).clip(lowest, highest)


def _stretched(value: Array, axis: int, size: int) -> Array:
    """Padding stays at the end that it was at, and positions go on counting."""
    old = value.shape[axis]
    if value.dtype.kind == "i" and old > 1 and (np.diff(value, axis=axis) == 1).all():
        steps = np.arange(size, dtype=value.dtype).reshape(-1, *[1] * (value.ndim - 1 - axis % value.ndim))
        return np.take(value, [0], axis) + steps
    return np.take(value, np.arange(size) * old // size, axis)


def terms_of(name: str) -> dict[str, int]:
    """The factor of each symbol in a size such as `2*past + length + 1`. Any other formula is a symbol itself."""
    matches = [_TERM.fullmatch(term) for term in name.replace(" - ", "+-").replace(" ", "").split("+")]
    if " " in name.replace(" + ", "").replace(" - ", "").replace(" * ", "") or not all(matches):
        return {name: 1}
    return {each[2]: int(each[1] or each[3] or 1) for each in matches if each and each[2]} or {name: 1}


def with_sizes(case: Case, sizes: Mapping[tuple[int, int], int]) -> Case:
    """`sizes` are by the position of an input and an axis of that."""
    values = list(case.values)
    changes = {place: size for place, size in sizes.items() if values[place[0]].shape[place[1]] != size}
    for (position, axis), size in changes.items():
        values[position] = _stretched(values[position], axis, size)
    return Case(f"{case.label} at the sizes that are now fixed", values, is_made_up=True) if changes else case


def within(case: Case, ranges: Mapping[int, tuple[float, float]]) -> Case:
    """The case, with any input that a quantised model would clip scaled into that model's range."""
    values = list(case.values)
    for position, (lowest, highest) in ranges.items():
        value = values[position]
        if value.size and np.mean((value < lowest) | (value > highest)) > _MOST_CLIPPED:
            shares = (value - value.min()) / (np.ptp(value) or 1)
            values[position] = (lowest + shares * (highest - lowest)).astype(value.dtype)
    if all(new is old for new, old in zip(values, case.values, strict=True)):
        return case
    return Case(f"{case.label} within the calibrated range", values, is_made_up=True)
