"""What every source model offers to trials."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ..._graph.cuts import CuttableGraph
from ..original import Original


class NoGraph(Exception):
    """The source model cannot be cut. The message says why."""


class Source:
    """A model of a kind that cannot be cut, or of which nothing is kept since trials are off."""

    form = "module"  # How the program gave the model to the converter.
    file = ""  # The ONNX file of the whole model.
    is_ready = False  # False while the graph is still to be captured by the tool.

    has_dynamic_trace = False  # The program has declared dynamic axes, of which a trace says nothing.
    has_made_up_weights = False  # This is known once the graph has been made.

    original: Callable[[], Original | None] = staticmethod(lambda: None)  # A weak reference, for a verification.

    def loosen(self) -> None:
        """Lets go of what only the running call may hold."""

    def note_failure(self) -> None:
        """Lets go of the model, and keeps what may be gone by the time the exception has ended the program."""

    def recover(self, held: Mapping[int, object]) -> None:
        """`held` has the objects in the frames of the exception that ends the program, by their ids."""

    def graph(self, run_inputs: Any) -> CuttableGraph:
        raise NoGraph("trials need a torch model or an ONNX model")


def array_of(value: Any) -> Any:
    """Any tool's tensor as a NumPy array."""
    import numpy

    value = value.detach() if hasattr(value, "detach") else value
    return numpy.asarray(value.numpy() if hasattr(value, "numpy") else value)
