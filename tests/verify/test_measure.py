"""The measure of an output's error, and the inputs that are made up."""

from itertools import islice

import numpy as np
import pytest

from otel_diag._conversion.original import DynamicAxis
from otel_diag._experiments.verify.inputs import Variations
from otel_diag._experiments.verify.measure import Tolerance, measure


@pytest.fixture(params=range(5))
def random(request):
    return np.random.default_rng(request.param)


def differs(expected, actual, precision="float32"):
    error = measure("y", expected.astype(np.float32), actual.astype(np.float32), precision)
    return Tolerance.of(precision, {}).is_exceeded_by(error)


def quantized(values):
    step = (max(values.max(), 0) - min(values.min(), 0)) / 255
    return (values / step).round() * step


def test_a_large_offset_hides_no_error_and_raises_no_alarm(random):
    logits = random.normal(-100, 5, (16, 5000))
    assert differs(logits, logits + random.normal(0, 3, logits.shape), "quantised")
    assert not differs(logits, logits + random.normal(0, 0.3, logits.shape) + 2, "quantised")
    assert not differs(logits, logits.astype(np.float16), "float16")
    heights = random.normal(1000, 1, 100)
    assert differs(heights, heights + 0.05)
    assert not differs(heights, heights * (1 + random.normal(0, 2e-7, 100)))


@pytest.mark.parametrize("shape", [(1, 7, 50), (50, 7), (1, 7)])
def test_small_channels_are_measured_on_their_own_scale(shape, random):
    joined = random.uniform(0.3, 1, shape)
    joined[:, :4] *= 1280
    assert differs(joined, quantized(joined), "quantised")
    assert not differs(joined, joined * random.normal(1, 0.02, shape), "quantised")
    joined[:, :4] *= 100
    wrong = joined.copy()
    wrong[:, 4:] *= 1.01
    assert differs(joined, wrong)


def test_values_that_are_small_by_chance_or_by_training_raise_no_alarm(random):
    logits = random.normal(0, 3, (1, 1000))
    probabilities = np.exp(logits * 4) / np.exp(logits * 4).sum()
    features = random.normal(0, 1, (2, 16, 384))
    features[..., [127, 223]] *= 1e-3
    for output in (logits, probabilities, features):
        assert not differs(output, quantized(output), "quantised")
        assert not differs(output, output + random.normal(0, 1e-9, output.shape))


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_a_mask_hides_no_error_in_the_other_elements(mask, random):
    scores = random.normal(0, 1, (6, 6))
    masked = np.triu(np.full((6, 6), mask), 1)
    assert differs(scores + masked, scores * 1.01 + masked)
    assert not differs(scores + masked, scores * (1 + 1e-6) + masked)
    assert differs(scores + masked, scores)


def test_an_error_is_given_in_terms_that_its_user_knows():
    expected = np.eye(4, dtype=np.float32)
    error = measure("logits", expected, expected[[0, 1, 2, 2]], "quantised")
    assert error.text == "`logits` is 71% off (cosine 0.75, top-1 agreement 75%)"
    assert measure("y", expected, expected * np.float32(1 + 1e-6), "float32").text.startswith(
        "`y` has a relative error of 1e-6"
    )
    assert (
        measure("y", expected, np.where(expected, np.inf, np.nan), "float32").text
        == "`y` has a new NaN in 12 of 16 elements, and has a new infinity in 4 of 16 elements"
    )


def test_made_up_inputs_keep_the_examples_range_structure_and_limits(random):
    image = random.uniform(0, 1, (2, 8)).astype(np.float32)
    padding = np.array([[1] * 8, [1] * 5 + [0] * 3])
    positions = np.arange(8)[None]
    axes = [DynamicAxis(each, 1, "length", 6, 10) for each in range(3)]
    variations = Variations([image, padding, positions], ["image", "valid", "positions"], axes)
    cases = [case for each in (*variations.of_data(), *variations.of_sizes()) for case in islice(each, 1)]
    assert [each.values[0].shape[1] for each in cases] == [8, 8, 9, 7]
    for other_image, other_padding, other_positions in (each.values for each in cases):
        assert image.min() <= other_image.min() <= other_image.max() <= image.max() + 1e-6
        assert not np.array_equal(other_image, image) and (np.diff(other_padding) <= 0).all()
        assert other_positions.tolist() == [list(range(other_image.shape[1]))]


def test_a_masks_background_does_not_hide_that_its_foreground_is_gone(random):
    mask = random.random((20, 20)) < 0.1
    blurred = mask ^ (random.random(mask.shape) < 0.01)
    errors = [measure("mask", mask, each, "quantised") for each in (np.zeros_like(mask), blurred)]
    assert list(map(Tolerance.of("quantised", {}).is_exceeded_by, errors)) == [True, False]
