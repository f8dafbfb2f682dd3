"""The line and the module of the user's model from which a node or a failure comes."""

from __future__ import annotations

from collections.abc import Sequence

from .._codec import Struct
from .locations import Frame, blame, location_of, owner_of, text_of


class Origin(Struct, frozen=True, omit_defaults=True):
    """Where in the model something comes from. The lines are `file:line`. Journals store these fields."""

    module: str | None = None
    source: str | None = None
    source_text: str | None = None
    caller: str | None = None
    caller_text: str | None = None
    helper: str | None = None  # The line that made the op, if `source` has called a helper that models share.
    helper_text: str | None = None


def origin_in(frames: Sequence[Frame], module: str | None = None) -> Origin:
    """The model's line in a stack whose outermost frame comes first."""
    source, users, _ = blame(frames)
    if source is None:
        return Origin(module)
    caller = (None, None) if users is None or users == source else (location_of(users), text_of(users))
    innermost = next(frame for frame in reversed(frames) if frame == source or owner_of(frame[0]) == "library")
    helper = (None, None) if innermost == source else (location_of(innermost), text_of(innermost))
    return Origin(module, location_of(source), text_of(source), *caller, *helper)
