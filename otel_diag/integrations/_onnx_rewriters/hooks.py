"""Hooks the functions that make one ONNX model of another."""

from __future__ import annotations

from .. import Integration
from .._onnx.derived import construction_hook, step_hook
from . import STEPS


class StepHooks(Integration):
    """They do nothing unless a verification was asked for."""

    def install(self) -> None:
        package = self.imported.partition(".")[0]
        for function in STEPS[self.imported]:
            name = function.removesuffix(".process").replace("Program.save", "Program.save, or an edit before it,")
            with self.part(name):
                self.wrap(
                    f"{self.imported}:{function}",
                    step_hook(
                        name if "_" in name or name[0].isupper() else f"{package}.{name}", f"{self.imported}.{function}"
                    ),
                )
                if function.endswith(".process"):
                    constructor = function.replace(".process", ".__init__")
                    self.wrap(f"{self.imported}:{constructor}", construction_hook(f"{self.imported}.{constructor}"))
