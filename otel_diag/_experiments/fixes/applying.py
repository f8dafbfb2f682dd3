"""Turns functions into a remedy's code, and runs the code of remedies for the length of one trial."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

from . import script
from .remedy import Remedy


def source_with_helpers(function: Callable[..., Any]) -> str:
    """The function's source without its decorator, after that of the functions of ours that it uses."""
    sources: dict[str, str] = {}

    def add(each: Any) -> None:
        source = "def " + re.split(r"^def ", inspect.getsource(each), maxsplit=1, flags=re.MULTILINE)[1]
        for name in sorted(script.names_in(source) - {each.__name__, *sources}):
            used = each.__globals__.get(name)
            if inspect.isfunction(used) and used.__module__.startswith("otel_diag."):
                add(used)
        sources[each.__name__] = script.without_lint_comments(source)

    add(function)
    return "\n\n".join(sources.values())


class Applied(NamedTuple):
    rewriting: Callable[[], AbstractContextManager[Any]]  # Gives the block inside which the rewrites apply.
    changes: list[Callable[[dict[str, Any]], None]]  # The functions that were given to `before`.


@contextmanager
def applied(remedies: Sequence[Remedy], *, is_everywhere: bool = False) -> Iterator[Applied]:
    """With `is_everywhere` a rewrite applies at any line, as it must in a part of the model."""
    imports, machinery, changes = script.sections_of(remedies)
    with ExitStack() as patches:
        space: dict[str, Any] = {}
        space["setattr"] = lambda *target: patches.enter_context(mock.patch.object(*target))
        exec(compile("\n".join([*imports, *machinery]), "<fix.py>", "exec"), space)
        given: list[Any] = []
        if before := space.get("before"):

            def note(path: str, change: Any) -> None:
                given.append(change)
                before(path)(change)

            space["before"] = lambda path: partial(note, path)
            space["atexit"] = mock.Mock()  # A trial leaves no warning for the exit.
        if is_everywhere and (rewrite := space.get("rewrite")):
            space["rewrite"] = lambda name, form, at="": rewrite(name, form)
        exec(compile("\n".join(changes), "<fix.py>", "exec"), space)
        yield Applied(space.get("rewriting", nullcontext), given)
