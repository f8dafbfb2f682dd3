"""Tells a wrong artifact from a helper whose copy of the model is not the program's, as can happen without fork.

A snapshot cannot hold all of a process's state, such as a cache, or the order of a set. If the copy computes something
else for that reason, then the mismatch goes away when the copy itself is captured and converted.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..._conversion.replay import Replay
from .cut_trial import CutTrials
from .judge import Outcome
from .torch_graphs import CapturedGraph
from .torch_reference import TorchReference


def is_copy_in_doubt(reference: TorchReference, outcome: Outcome, replay: Replay) -> bool:
    """For an artifact that differs on the example. If the check itself fails, the verdict stands."""
    assert outcome.failed is not None
    original = reference.original
    if reference.has_changed_state:
        return False  # The capture itself has moved the state on, as it has for a fork.
    try:
        if original.program is not None:
            if original.program is original.model and (
                not original.example or original.example.model is original.model
            ):
                return False  # The graph is all the model that there is, and it is copied whole.
            again = CapturedGraph(reference, replace(original, program=None, is_traced=False))
            return _differs(CapturedGraph(reference), outcome) and not again.differs(outcome)
        captured = CapturedGraph(reference)
        if captured.differs(outcome):
            return False
        graph = captured.cuttable(outcome.failed.case, replay.source.form)
        trials = CutTrials(graph, replay.converter, outcome.tolerance)
        return trials.error_of(graph.plan(graph.ops), replay.stages, lambda: None) <= outcome.tolerance.share / 4
    except Exception:
        return False
    finally:
        reference.reset()


def _differs(captured: Any, outcome: Outcome) -> bool:
    try:
        return bool(captured.differs(outcome))
    except ValueError:
        return True  # It has other outputs.
