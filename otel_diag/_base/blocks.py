"""A `contextmanager` for the blocks that the program's exceptions pass through."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _Block(Generic[T]):
    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make

    def __enter__(self) -> T:
        self._generator = self._make()
        return next(self._generator)  # type: ignore[no-any-return]

    def __exit__(self, *_: object) -> None:
        next(self._generator, None)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A block is a decorator too, as those of `contextlib` are."""

        @functools.wraps(function)
        def inside_block(*args: Any, **kwargs: Any) -> Any:
            with _Block(self._make):
                return function(*args, **kwargs)

        return inside_block


def own_block(generator: Callable[P, Iterator[T]]) -> Callable[P, _Block[T]]:
    """Makes a context manager of a generator, which goes on after its `yield` however the block ends.

    `contextlib` would throw the exception into the generator and then assign its `__traceback__`, which raises a new
    error if its class is a frozen dataclass.
    """

    @functools.wraps(generator)
    def make_block(*args: P.args, **kwargs: P.kwargs) -> _Block[T]:
        return _Block(lambda: generator(*args, **kwargs))

    return make_block


# CO_GENERATOR and CO_ASYNC_GENERATOR, spelt out so that `inspect` need not be imported.
GENERATOR_FLAGS = 0x20 | 0x200
