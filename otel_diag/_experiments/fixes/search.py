"""Removes one blocker after another: finds the calls that fail by themselves, and a remedy with which they do not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from ..._source.signature import words_in
from ..shrink import Items, Shrinker
from ..trials.messages import INVALID
from .messages import Site, Trial
from .remedy import Invasiveness, Remedy
from .trials import Trials

_MAX_REMEDIES = 24
_MAX_SITES = 3  # The calls that fail only together.
_MAX_SUSPECTS = 4
_NEIGHBOURS = 4
_MAX_SECOND_CHANCES = 2  # For one blocker.
_MAX_DETOURS = 6  # The second chances after which the search goes on, for all blockers.


def fewest_parts(
    remedy: Remedy, is_enough: Callable[[Remedy], bool], may_go_on: Callable[[], bool] = lambda: True
) -> Remedy | None:
    """The remedy with few of its parts, the earlier ones preferred. None if even all of them are not enough."""

    def smallest(groups: Sequence[Sequence[str]]) -> list[str]:
        def names_in(chosen: Items) -> list[str]:
            return [name for each in sorted(chosen) for name in groups[each]]

        everything = range(len(groups))
        shrinker = Shrinker(everything, lambda chosen: may_go_on() and is_enough(remedy.with_parts(names_in(chosen))))
        return names_in(shrinker.shrink(everything))

    if not is_enough(remedy.with_parts([name for group in remedy.parts for name in group])):
        return None
    names = smallest(remedy.parts)
    is_of_groups = any(len(group) > 1 for group in remedy.parts)
    return remedy.with_parts(smallest([[name] for name in names]) if is_of_groups else names)


def _is_same(first: Trial, later: Trial, names: Sequence[str] = ()) -> bool:
    return bool(first.failure and later.failure and first.failure.is_repeated_by(later.failure, names))


def _is_progress(first: Trial, later: Trial) -> bool:
    if later.failure is None or later.failure.kind == INVALID:
        return False
    if first.is_mismatch:
        return later.is_mismatch and later.share < first.share / 2
    return not (_is_same(first, later) and _is_same(later, first))


class Search:
    """`lines` are those that the report blames, and `ops` are the names of the ops there."""

    def __init__(
        self, trials: Trials, lines: Collection[str], ops: Collection[str], tell: Callable[[str], None]
    ) -> None:
        self._trials = trials
        self._lines = lines
        self._ops = ops
        self._tell = tell
        self._idle: list[Remedy] = []  # The changes of the set-up that have made no difference before.
        self._detours_left = _MAX_DETOURS
        self._is_stuck = False  # A call fails by itself whatever is tried, so other rewrites elsewhere cannot help.
        self.furthest: tuple[Sequence[Remedy], Trial] | None = None  # The most remedies that each removed a blocker.

    def solve(self, applied: Sequence[Remedy], failure: Trial) -> Sequence[Remedy] | None:
        """The remedies with which the whole model passes. `failure` is its trial with those that are applied."""
        trials = self._trials
        if len(applied) >= _MAX_REMEDIES or failure.has_lost_state:
            return None
        sites = trials.sites(applied)
        suspects = self._suspects(sites, applied, failure)
        part = self._smallest_part(sites, suspects, applied, failure)
        blamed = sorted(part, key=lambda each: each not in suspects) or suspects[:_MAX_SUSPECTS]
        second_chances: list[tuple[list[Remedy], Trial | None]] = []
        dead_ends: list[Trial] = []
        is_stuck, has_mended_part = False, False
        remedies = trials.remedies(applied, blamed, failure)
        # Without a part, each guess costs a trial of the whole model.
        for offered in sorted(remedies, key=lambda each: (each.is_for_any_op and not part) or each in self._idle):
            if offered.is_for_precision or (is_stuck and offered.is_rewrite):
                continue
            trials.tried[offered.text_as_tried] = None
            own_part = () if offered.is_setup else part
            remedy = self._with_fewest_parts(offered, applied, own_part) if offered.parts else offered
            if remedy is None:
                continue
            changed = [*applied, remedy]
            if own_part and not (alone := trials.run(changed, own_part, recorded_with=len(applied))).has_passed:
                # An op inside the new form may fail now, or an input or an output that only the part has.
                is_other_form = remedy.invasiveness >= Invasiveness.EQUIVALENT and not remedy.is_for_any_op
                if remedy.is_rewrite and (is_other_form or _is_progress(failure, alone)):
                    second_chances.append((changed, None))
                continue
            whole = trials.run(changed)
            if whole.has_passed:
                return changed
            has_progressed = _is_progress(failure, whole)
            if remedy.is_setup and not has_progressed:
                self._idle.append(remedy)
            has_mended_part |= bool(own_part)
            if (own_part and whole.failure and whole.failure.kind != INVALID) or (remedy.is_setup and has_progressed):
                if has_progressed and len(changed) > len(self.furthest[0] if self.furthest else ()):
                    self._tell(f"one blocker is gone: {remedy.description}")
                    self.furthest = changed, whole
                if remedy.is_rewrite and any(_is_same(each, whole) for each in dead_ends if not each.is_mismatch):
                    continue
                if found := self.solve(changed, whole):
                    return found
                if has_progressed:
                    dead_ends.append(whole)
                is_stuck |= self._is_stuck and remedy.is_rewrite
            elif has_progressed:
                second_chances.append((changed, whole))
        second_chances.sort(key=lambda each: each[0][-1].is_for_any_op)
        found = None if is_stuck else self._second_chance(second_chances[:_MAX_SECOND_CHANCES], failure)
        self._is_stuck = is_stuck or (bool(part) and not has_mended_part)
        return found

    def _second_chance(
        self, chances: list[tuple[list[Remedy], Trial | None]], failure: Trial
    ) -> Sequence[Remedy] | None:
        """For the remedies that have changed the failure, perhaps into one of their own."""
        for changed, known in chances:
            whole = known or self._trials.run(changed)
            if whole.has_passed:
                return changed
            # A workaround leaves the op as it is, so another on top of it leads nowhere.
            is_workaround = changed[-1].is_for_any_op and changed[-1].invasiveness >= Invasiveness.WORKAROUND
            if (
                self._detours_left
                and not is_workaround
                and (_is_progress(failure, whole) or (whole.is_mismatch and not known))
            ):
                self._detours_left -= 1
                if found := self.solve(changed, whole):
                    return found
        return None

    def _with_fewest_parts(self, remedy: Remedy, applied: Sequence[Remedy], part: Sequence[Site]) -> Remedy | None:
        return fewest_parts(
            remedy, lambda each: self._trials.run([*applied, each], part, recorded_with=len(applied)).has_passed
        )

    def _suspects(self, sites: Sequence[Site], applied: Sequence[Remedy], failure: Trial) -> list[Site]:
        """The calls at the blamed lines that are not yet rewritten, else those that the error names."""
        words = failure.failure.words if failure.failure else ()

        def is_named(site: Site, words: Collection[str] = (*words, *words_in(" ".join(self._ops)))) -> bool:
            own = words_in(site.name)
            return bool(own) and all(each in words for each in own)

        rewritten = {(each.source, each.function) for each in applied}
        left = [each for each in sites if (each.source, each.name) not in rewritten]
        raised, blamed = (
            [each for each in left if each.source in lines or each.blamed in lines]
            for lines in (failure.lines, self._lines)
        )
        # The report's lines are those of the first failure, and may not include a later one's.
        named = [each for each in left if is_named(each, words)] if applied else []
        found = raised or (blamed if not named or not set(named).isdisjoint(blamed) else named)
        return sorted(found, key=lambda each: (is_named(each, words), is_named(each)))[::-1] or list(
            filter(is_named, left or sites)
        )

    def _smallest_part(
        self, sites: Sequence[Site], suspects: Sequence[Site], applied: Sequence[Remedy], failure: Trial
    ) -> list[Site]:
        """Nothing, if the fault needs more than its calls, as it does with a dynamic shape."""
        names = [each.name for each in sites]

        def fails(chosen: Items) -> bool:
            trial = self._trials.run(applied, [sites[each] for each in chosen], recorded_with=len(applied))
            return _is_same(failure, trial, names)

        own = [sites.index(each) for each in suspects]
        near = sorted({*own, *range(max(own[0] - _NEIGHBOURS, 0), own[0])}) if own else []
        # The model's own calls do not count as a part that is known to fail.
        shrinker = Shrinker(range(len(sites) + 1), fails, _MAX_SITES)
        start = next(filter(shrinker.holds, (own[:1], sorted(own), near, range(len(sites)))), ())
        found = shrinker.shrink(start) if start else ()
        return [sites[each] for each in sorted(found)] if len(found) <= _MAX_SITES else []
