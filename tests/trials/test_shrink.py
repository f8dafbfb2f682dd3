"""The shrinker, and the definition of the same failure."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_diag._experiments.shrink import Shrinker
from otel_diag._source.signature import signature_from, signature_of, signatures_along


def shrunk(count, holds):
    asked = []
    shrinker = Shrinker(range(count), lambda items: asked.append(items) or holds(set(items)))
    return shrinker.shrink(range(count)), asked


@given(st.data(), st.integers(1, 3000))
def test_one_guilty_item_is_found_by_halving(data, count):
    guilty = data.draw(st.integers(0, count - 1))
    found, asked = shrunk(count, lambda items: guilty in items)
    assert list(found) == [guilty]
    assert len(asked) <= math.ceil(math.log2(count)) + 1 and sum(map(len, asked)) <= count


@given(st.sets(st.integers(0, 199), min_size=2, max_size=4))
def test_items_that_are_needed_together_are_all_found_and_nothing_is_asked_twice(needed):
    found, asked = shrunk(200, lambda items: needed <= items)
    assert sorted(found) == sorted(needed) and found[0] == max(needed)
    assert len(asked) == len(set(asked))


@given(st.integers(1, 40), st.randoms(use_true_random=False))
def test_whatever_the_predicate_it_holds_for_the_result(count, random):
    answers = {frozenset(range(count)): True}
    found, _ = shrunk(count, lambda items: answers.setdefault(frozenset(items), random.random() < 0.3))
    assert answers[frozenset(found)]


def test_a_search_that_is_stopped_has_its_best_result_so_far():
    def holds(items):
        if len(items) < 20:
            raise TimeoutError
        return 3 in items

    shrinker = Shrinker(range(100), holds)
    with pytest.raises(TimeoutError):
        shrinker.shrink(range(100))
    assert list(shrinker.smallest) == list(range(25))


NO_KERNEL = "Could not find an implementation for {}(7) node with name '{}'"


@pytest.mark.parametrize(
    ("first", "later", "is_same"),
    [
        (NO_KERNEL.format("Tan", "/layers.3/Tan"), NO_KERNEL.format("Tan", "/Tan_1"), True),
        (NO_KERNEL.format("Tan", "/a"), NO_KERNEL.format("Atan", "/a"), False),
        ("shape [1,16,36] of relu_3 at 0x7f12ab34", "shape [2] of relu at 0x55aa00ff", True),
        ("Unsupported ops: erfinv, cummax", "Unsupported ops: cummax", True),
        ("add is not supported", "padding is not supported", False),
        ("no kernel for float64", "no kernel for float16", False),
        ("failed with error 0x10", "failed with error 0x12", False),
        ("index out of range", "", False),
        ("", "index out of range", False),
        (
            'bad op\n  File "a.py", line 3, in one\n    pool(x)',
            'bad op\n  File "b.py", line 9, in two\n    other(y)',
            True,
        ),
    ],
)
def test_a_failure_is_the_same_if_it_brings_no_new_word(first, later, is_same):
    assert signature_from("E", first).is_repeated_by(signature_from("E", later)) == is_same


def test_the_type_and_the_stage_must_be_the_same_too():
    first = signature_from("E", "bad op", stage="run")
    assert not first.is_repeated_by(signature_from("F", "bad op", stage="run"))
    assert not first.is_repeated_by(signature_from("E", "bad op", stage="convert"))


def raised_by(function):
    with pytest.raises(Exception) as caught:
        function()
    return caught.value


def test_errors_without_words_are_told_apart_by_where_they_were_raised():
    def lower():
        raise AssertionError

    def fuse():
        raise AssertionError

    first = signature_of(raised_by(lower))
    assert first.is_repeated_by(signature_of(raised_by(lower)))
    assert not signature_of(raised_by(lambda: {}[1])).is_repeated_by(first)
    assert not first.is_repeated_by(signature_of(raised_by(fuse)))


def test_the_root_cause_counts_and_not_the_tools_wrapper():
    def wrapped(cause):
        def convert():
            raise RuntimeError("Conversion failed. See above.") from ValueError(cause)

        return raised_by(convert)

    first = signature_of(wrapped("rank too high"))
    assert any(map(first.is_repeated_by, signatures_along(wrapped("rank too high"))))
    assert not any(map(first.is_repeated_by, signatures_along(wrapped("dtype unknown"))))
