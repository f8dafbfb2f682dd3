"""The nodes around a failed node, as the journal stores them for the picture in `summary --html`."""

from __future__ import annotations

from .._codec import Struct


class NearbyNode(Struct, omit_defaults=True):
    """`inputs` and `outputs` map the names of values to their shapes and dtypes, which are empty where unknown."""

    op: str | None = None
    id: int | str | None = None
    name: str | None = None
    module: str | None = None
    source: str | None = None
    source_text: str | None = None
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    has_more_values: bool = False  # Some inputs or outputs are left out.
    is_centre: bool = False  # The other nodes were chosen for being near this one.
