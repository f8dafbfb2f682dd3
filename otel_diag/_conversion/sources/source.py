"""What every source model offers to trials."""

from __future__ import annotations

from typing import Any

from ..._graph.cuts import CuttableGraph


class NoGraph(Exception):
    """The source model cannot be cut. The message says why."""


class Source:
    """A model of a kind that cannot be cut, or of which nothing is kept since trials are off."""

    form = "module"  # How the program gave the model to the converter.
    file = ""  # The ONNX file of the whole model.
    is_ready = False  # False while the graph is still to be captured by the tool.

    def loosen(self) -> None:
        """Lets go of what only the running call may hold."""

    def note_failure(self) -> None:
        """Keeps what may be gone by the time the exception has ended the program."""

    def graph(self, run_inputs: Any) -> CuttableGraph:
        raise NoGraph("trials need a torch model or an ONNX model")
