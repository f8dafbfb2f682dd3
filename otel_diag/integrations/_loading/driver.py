"""The base of the built-in converters, each in the `driver.py` of its folder. They add a script for `repro`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._conversion.replay import Stage
from ..._experiments.stand_ins import InHelper, Missing, copiers
from ..._values.leaves import tensors_of
from .. import Converter

__all__ = ["BuiltInConverter", "InHelper", "Missing", "Script", "copiers", "tensors_of"]

if TYPE_CHECKING:
    from ..._experiments.repro.scripts import Script


class BuiltInConverter(Converter):
    """`repro` loads a driver where its tool is not installed, so a driver imports the tool only inside its methods."""

    name: str  # That of its integration.

    def stages_for_script(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        """The stages without the options that are about the whole model or the user's files."""
        return stages

    def script(self, script: Script) -> list[str]:
        """The last lines of `repro.py`, which convert the model, and run it if the failure came in a run."""
        raise NotImplementedError
