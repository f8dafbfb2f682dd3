"""Traces third-party tools with no change to their code. docs/how-to/integration.md shows how to add one."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._hooks.compilers import is_under_dynamo as _is_under_dynamo
from .._hooks.patches import Patches as _Patches
from .._hooks.patches import hide_hook as _hide_hook
from .._values.leaves import tensors_of as _tensors_of
from ._loading.guarding import guarded as _guarded

if TYPE_CHECKING:
    from .._conversion.replay import Stage
    from .._experiments.fixes.remedy import Fault, Remedy

__all__ = ["Converter", "Integration", "Unsupported"]


class Unsupported(Exception):
    """Raised by `install` when the installed tool lacks a hook that the integration needs."""


class Integration:
    """The base class of the hooks for one tool. A subclass names the tool's module in `target`, and defines `install`.

    `install` is called right after the program has imported that module, which is never imported on its behalf.
    For a tuple of modules, each gets an instance of its own, whose `imported` says which module that is.
    """

    target: str | tuple[str, ...]
    imported: str = ""
    supported: str = "not stated"  # The versions of the tool that it works with, in words for the user.

    def __init__(self) -> None:
        # Dynamo would compile a hook along with the program, and so make other graphs and other errors.
        self._patches = _Patches(steps_aside=_is_under_dynamo)
        self._misfits: list[str] = []  # Says of each part that was left out why.

    def install(self) -> None:
        """Puts the hooks in place, usually with `wrap`.

        If it raises `Unsupported`, its patches are undone, and the summary says so. An integration that was asked
        for by name also warns, with `supported`.
        """
        raise NotImplementedError

    def uninstall(self) -> None:
        """Undoes each `wrap`. Extend it if `install` does more."""
        self._patches.undo()

    def explain_uncaught(self, error: Exception) -> None:
        """May record an exception that ends a process, a thread, a test or a cell, and has left no span.

        That suits the failure of a converted model as it runs, where a hook would slow each run down.
        """

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """A block of `install` that the rest can do without. If it does not fit the tool, only it is left out."""
        earlier_count = len(self._patches)
        try:
            yield
        except Unsupported as problem:
            self._patches.undo(keeping=earlier_count)
            self._misfits.append(f"it does not record {name}, since {problem}")

    def require(self, path: str) -> Any:
        """The object at `module:attribute.attribute`. Raises `Unsupported` if there is none."""
        module, _, attributes = path.partition(":")
        try:
            found = sys.modules.get(module) or importlib.import_module(module)
            for name in filter(None, attributes.split(".")):
                found = getattr(found, name)
        except (ImportError, AttributeError):
            raise Unsupported(f"{path} is missing") from None
        return found

    def wrap(self, path: str, around: Callable[..., Any]) -> None:
        """Sends calls of the function at `path`, as `module:Class.method`, to `around(original, *args, **kwargs)`.

        It raises `Unsupported` if the function is missing. If `around` itself raises, that is logged once, and the
        program gets the result or the exception of the last call of `original`. `original` is called then if it has
        not been. The tool's warnings pass over `around`, and name the user's line.
        """
        self.require(path)
        last_separator = max(path.rfind("."), path.rfind(":"))
        owner = self.require(path[:last_separator])
        name = path[last_separator + 1 :]
        self._patches.wrap(owner, name, _guarded(path, _hide_hook(around)))


class Converter(Integration):
    """An integration whose failures are located by trials, and whose results are verified.

    A subclass defines `convert`, and `run` if it can. Both are called only in a process of their own, whose working
    folder is a temporary one.
    """

    _has_later_stages = True  # False if no later call continues a conversion, so that nothing need be kept of one.
    _runtime = ""  # Its name in a verdict.
    _runs_in_torch = False  # The converted model writes to its inputs as the original does.
    _gives_onnx = False  # It makes one ONNX model of another, or only checks one.
    _reproduces_mismatches = False  # Its script for `repro` can compare numbers.
    _note_on_copy = ""  # For a verdict, if `_portable` does not give the very artifact.
    _runnable_classes: tuple[type, ...] = ()  # Those of `wrap_run`.
    # The function that takes a torch module, with its parameters for the module, the inputs and the named inputs.
    _entry: tuple[str, ...] = ()
    _capturing_function = ""  # The function that runs that module, if it is another.

    def convert(self, graph: Any, inputs: Any, stages: Sequence[Stage]) -> Any:
        """Converts a part of the model as the program has converted the whole.

        `graph.model()` is that part, in the form in which the program gave its model. `inputs` are a tuple of
        tensors, or for ONNX arrays by name. Each stage has the `name` and the `options` of one of the program's
        calls. Leave out any option that names a file of the user's.
        """
        raise NotImplementedError

    def run(self, artifact: Any, inputs: Any) -> Any:
        """Runs what `convert` gave, and returns the outputs, in the model's order or by name."""
        raise NotImplementedError

    def precision(self, artifact: Any, stages: Sequence[Stage]) -> str | None:
        """`float16`, `bfloat16` or `quantised`, if the artifact computes in less than the model's own precision."""
        return None

    def remedies(self, finding: Fault) -> Iterable[Remedy]:
        """The changes of this converter's options that `run --fix` is to try."""
        return ()

    def _completed(self, stages: Sequence[Stage]) -> Sequence[Stage]:
        """With the usual later stages, which a program that has failed early did not reach."""
        return stages

    def _load(self, artifact: Any) -> Callable[[Any, Any], Any]:
        """A function of the positional and the named inputs. It keeps the artifact's state from call to call."""
        return lambda args, kwargs: self.run(artifact, _tensors_of((args, kwargs)) if args else kwargs)

    def _portable(self, artifact: Any, stages: Sequence[Stage], original: Any) -> Any:
        """What stands for the artifact in a snapshot, for a helper without fork. This is called in the program."""
        return artifact

    def _quicker(self, stages: Sequence[Stage]) -> Sequence[Stage] | None:
        """Other stages that take much less time, for the trials of wrong numbers that come back with them."""
        return None

    def _reason_not_to_run(self, artifact: Any, stages: Sequence[Stage]) -> str:
        """Why this machine cannot run the artifact, if it cannot. This is called in the program."""
        can_run = type(self).run is not Converter.run or type(self)._load is not Converter._load
        return "" if can_run else "its integration has no `run`"

    def _lack_behind(self, error: Exception) -> str:
        """What this machine's runtime lacks and the user's has, if an error in a run says so."""
        return ""

    def switches(self, stages: Sequence[Stage]) -> Sequence[str]:
        """The names of the passes and delegates that `switch_off` can do without."""
        return ()

    def switch_off(self, stages: Sequence[Stage], names: Sequence[str]) -> Sequence[Stage]:
        """Returns the stages without these passes or delegates, so that the report can name the one to blame."""
        raise NotImplementedError

    def after_fork(self) -> None:
        """Replaces whatever threads the tool relies on, since a trial's process does not have the program's."""

    def wrap_conversion(self, path: str, inputs: str = "") -> None:
        """Records the function at `path` as a conversion that can be repeated.

        Its first argument is an ONNX model or its path, an `ExportedProgram`, a TorchScript module, or the result of
        an earlier stage. For a torch module, `inputs` names the parameter that takes the example.
        """
        from ._loading.converter_hooks import conversion_hook

        if inputs:
            self._capturing_function = path.replace(":", ".")
        self.wrap(path, conversion_hook(self, path.replace(":", "."), inputs))

    def wrap_run(self, path: str) -> None:
        """Says that the method at `path` runs the converted model on its arguments.

        Each result of that class is then verified, and so are its first runs.
        """
        from ._loading.converter_hooks import run_hook

        self.wrap(path, run_hook(self.explain_uncaught, path.partition(":")[2]))
        self._runnable_classes += (self.require(path.rpartition(".")[0]),) * ("." in path.partition(":")[2])
