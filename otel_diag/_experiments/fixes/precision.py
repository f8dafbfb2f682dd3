"""Finds the options and the nodes at full precision with which a quantised or float16 model meets its tolerance."""

from __future__ import annotations

from collections.abc import Sequence

from .messages import Costs, Trial
from .remedy import Invasiveness, Remedy
from .search import fewest_parts
from .trials import Trials

# The search aims at this share of the tolerance, so that other inputs meet the tolerance too.
_MARGINS = (0.7, 0.4, 0.95)
_LEAST_GAIN = 0.9  # An option is kept if it leaves at most this share of the error.
_LEAST_SHARE_OF_WEIGHTS = 0.1  # So many of the weights that the program has reduced must stay reduced.
_SECONDS_TO_CONFIRM = 0.25  # As a share of the time that is left.


class PrecisionSearch:
    """The trials of the search use every second input, and the confirmation uses all."""

    def __init__(self, trials: Trials, applied: Sequence[Remedy], remedies: Sequence[Remedy]) -> None:
        self._trials = trials
        self._applied = applied
        self._remedies = remedies
        self._reserve = trials.seconds_left * _SECONDS_TO_CONFIRM
        self._shares: dict[tuple[str, ...], float] = {}
        self.was_hurried = False  # The search for the fewest nodes was cut short.
        self.before = trials.run(applied, wants_costs=True)

    def _share(self, remedies: Sequence[Remedy]) -> float:
        if (key := tuple(each.code for each in remedies)) not in self._shares:
            trial = self._trials.run([*self._applied, *remedies], is_search=True)
            self._shares[key] = trial.share if trial.has_passed else float("inf")
        return self._shares[key]

    def solve(self) -> Sequence[Remedy] | None:
        """The options that widen the numbers, and so cost most, are used only if the others are not enough."""
        for limit in dict.fromkeys([Invasiveness.OPTION, max(each.invasiveness for each in self._remedies)]):
            for margin in _MARGINS:
                found = self._solve([each for each in self._remedies if each.invasiveness <= limit], margin)
                if found and self._is_a_fix(self._trials.run([*self._applied, *found], wants_costs=True)):
                    return [*self._applied, *found]
        return None

    def _solve(self, remedies: Sequence[Remedy], margin: float) -> list[Remedy] | None:
        self._trials.tried |= dict.fromkeys(each.text_as_tried for each in remedies)
        options = [each for each in remedies if not each.parts]
        kept: list[Remedy] = []
        for option in options:
            if self._share(kept) > margin and self._share([*kept, option]) < self._share(kept) * _LEAST_GAIN:
                kept.append(option)
        for option in list(kept) if self._share(kept) <= margin else ():
            if self._share(others := [each for each in kept if each is not option]) <= margin and others:
                kept = others
        if kept and self._share(kept) <= margin:
            return kept
        for exclusion in (each for each in remedies if each.parts):
            found = fewest_parts(
                exclusion,
                lambda each: self._share([*kept, each]) <= margin,
                lambda: self._trials.seconds_left > self._reserve,
            )
            if found:
                self.was_hurried = self._trials.seconds_left <= self._reserve
                return [*kept, found]
        return None

    def _is_a_fix(self, trial: Trial) -> bool:
        least = self.before.costs.reduced_weights * _LEAST_SHARE_OF_WEIGHTS if self.before.costs else 0
        return bool(trial.has_passed and trial.costs and trial.costs.reduced_weights >= max(least, 1))


def compared(before: Trial, after: Trial) -> list[str]:
    """The error, the size and the latency, as lines for the report."""

    def text_of(trial: Trial, costs: Costs) -> str:
        size = f"{costs.bytes / 1e6:,.1f} MB" if costs.bytes >= 1e6 else f"{costs.bytes / 1e3:,.1f} kB"
        share = f"{costs.bytes / costs.source_bytes:.0%} of the size at full precision"
        return f"{trial.errors[0]}; {size}, {share}; {costs.seconds * 1000:.3g} ms for a run"

    return [
        f"{label}: {text_of(each, each.costs)}" for label, each in (("before", before), ("after", after)) if each.costs
    ]
