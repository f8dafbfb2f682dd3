"""Watches what becomes of the dimensions that were asked to be dynamic, and at which line of the model."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..._base.hidden_frames import HIDDEN_FILE_SUFFIX
from ..._graph.fx import dimension_names
from ..._hooks import patches
from .. import Integration
from ..toolkit import Function, Origin
from .dimension_specs import AskedAxis

_SHAPES = "torch.fx.experimental.symbolic_shapes"
_MAX_GUARDS = 10_000


class LostDimension(NamedTuple):
    """A dimension that came out fixed, or tied to another."""

    asked: AskedAxis
    message: str
    origin: Origin


class DimensionWatch(Integration):
    """Is installed for the time of one export. That may capture the model several times, and the last one counts."""

    def __init__(self, asked: list[AskedAxis], origin_now: Callable[[], Origin]) -> None:
        super().__init__()
        self._asked = asked
        self._origin_now = origin_now
        self._shape_env: Any = None
        # The keys of these three are positions in `asked`. A size is a SymInt, or an int if it was never dynamic.
        self._sizes: dict[int, Any] = {}
        self._last_values: dict[int, Any] = {}
        self._fixed_at: dict[int, Origin] = {}
        self._guards: list[tuple[Any, Origin]] = []

    def install(self) -> None:
        # torch names the nearest frame that is not in one of these files in its messages, which must not be ours.
        own_files = (__file__, patches.__file__, sys.modules[Integration.__module__].__file__)
        skipped_files = self.require(f"{_SHAPES}:uninteresting_files")()
        skipped_files.update(f"{file}{HIDDEN_FILE_SUFFIX}" for file in own_files)
        self.wrap("torch._subclasses.fake_tensor:FakeTensorMode.from_tensor", self._make_fake)
        self.wrap(f"{_SHAPES}:ShapeEnv._set_replacement", self._replace_symbol)
        self.wrap(f"{_SHAPES}:ShapeEnv._log_guard", self._log_guard)

    def _make_fake(self, from_tensor: Function, mode: Any, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        fake = from_tensor(mode, tensor, *args, **kwargs)
        for position, asked in enumerate(self._asked):
            if asked.tensor is tensor and mode.shape_env is not None and kwargs.get("symbolic_context") is not None:
                if mode.shape_env is not self._shape_env:
                    self._shape_env = mode.shape_env
                    self._sizes = {}
                    self._guards = []
                if position not in self._sizes:
                    self._sizes[position] = fake.shape[asked.axis]
                    self._last_values[position] = self._values()[position]
                self._name_symbols()
        return fake

    def _name_symbols(self) -> None:
        names = dimension_names.setdefault(self._shape_env, {})
        for position, size in self._sizes.items():
            if (name := self._asked[position].name) and not isinstance(size, int):
                names.setdefault(str(_symbol_of(size)), name)

    def _replace_symbol(self, replace: Function, shape_env: Any, symbol: Any, /, *args: Any, **kwargs: Any) -> Any:
        if shape_env is not self._shape_env:
            return replace(shape_env, symbol, *args, **kwargs)
        result = replace(shape_env, symbol, *args, **kwargs)
        for position, value in self._values().items():
            if value != self._last_values[position]:
                self._last_values[position] = value
                self._fixed_at[position] = self._origin_now()
        return result

    def _log_guard(self, log: Function, shape_env: Any, prefix: str, guard: Any, /, *args: Any, **kwargs: Any) -> Any:
        if shape_env is self._shape_env and len(self._guards) < _MAX_GUARDS:
            self._guards.append((guard, self._origin_now()))
        return log(shape_env, prefix, guard, *args, **kwargs)

    def _values(self) -> dict[int, Any]:
        """What each size stands for by now. torch's own way to ask would itself set replacements."""
        values = {}
        for position, size in self._sizes.items():
            value = size if isinstance(size, int) else _symbol_of(size)
            while not isinstance(value, int) and not value.free_symbols.isdisjoint(self._shape_env.replacements):
                value = value.xreplace(self._shape_env.replacements)
            # torch may leave a symbol in place, and only narrow its range to one number.
            bounds = self._shape_env.var_to_range.get(value)
            if bounds is not None and bounds.is_singleton():
                value = bounds.lower
            values[position] = int(value) if getattr(value, "is_Integer", False) else value
        return values

    def lost(self) -> Iterator[LostDimension]:
        values = self._values()
        for position, value in values.items():
            asked = self._asked[position]
            origin = self._fixed_at.get(position)
            if isinstance(value, int):
                reason = "" if origin or value > 1 else ", as torch does with an example of size 0 or 1"
                message = f"{asked.label} was asked to be dynamic, but was fixed at {value}{reason}"
                yield LostDimension(asked, message, origin or Origin())
            elif origin and (other := self._tied_to(position, values)):
                size = asked.tensor.shape[asked.axis]
                message = f"{asked.label} was tied to {other.label}: both are {size} in the example, and must be equal"
                yield LostDimension(asked, message, origin)

    def _tied_to(self, position: int, values: dict[int, Any]) -> AskedAxis | None:
        """Only dimensions to which the user gave different names were meant to be independent."""
        own_name = self._asked[position].root_name
        equal = [self._asked[other] for other, value in values.items() if value == values[position]]
        # Of several axes with one name, it is enough to report the first that was replaced.
        return next((each for each in equal if own_name and each.root_name not in (None, own_name)), None)

    def origin_of_guard_in(self, message: str) -> Origin | None:
        """The line that brought the guard which a constraint violation complains of, if it can be told."""
        complained_of = {
            _symbol_of(size)
            for position, size in self._sizes.items()
            if not isinstance(size, int) and (self._asked[position].root_name or "") in message.partition("\n")[0]
        }
        guards = [(guard, at) for guard, at in self._guards if at.source and guard.free_symbols & complained_of]
        # Most guards only rule out the sizes 0 and 1, which torch assumes anyway.
        guards.sort(key=lambda each: _is_about_zero_or_one(each[0]))
        return guards[0][1] if guards else None


def _symbol_of(size: Any) -> Any:
    """A SymInt's expression as it was made. Its public one changes with each replacement."""
    return size.node._expr


def _is_about_zero_or_one(guard: Any) -> bool:
    return guard.is_Relational and guard.rel_op != "==" and any(side in (0, 1, 2) for side in guard.args)
