"""What a torch model keeps from one call to the next, and the lines that write it."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from ..._source.origin import Origin, origin_in
from .lines import following_lines

_OWN_OF_MODULES = frozenset(vars(torch.nn.Module())) - {"_buffers", "_parameters"}
_MAX_DEPTH = 2  # Of containers in containers.


class _Slot(NamedTuple):
    """One attribute, buffer or weight, with what it held."""

    name: str
    holder: Any
    key: Any
    value: Any
    mark: object
    content: Any  # A copy, for a value that can change in place. Weights are too large for that.

    @property
    def held(self) -> Any:
        with suppress(LookupError):
            return self.holder[self.key]

    @property
    def has_changed(self) -> bool:
        return self.held is not self.value or _mark_of(self.value) != self.mark


class ModelState:
    """A snapshot of a model's buffers and attributes."""

    def __init__(self, model: Any) -> None:
        named = list(model.named_modules()) if isinstance(model, torch.nn.Module) else []
        self.modules = [module for _, module in named]
        self._slots = [slot for path, module in named for slot in _slots_of(path, module)]
        self._attributes = [set(vars(module)) for module in self.modules]

    def changes(self) -> list[_Slot]:
        return [slot for slot in self._slots if slot.has_changed]

    def restore(self) -> None:
        for module, names in zip(self.modules, self._attributes, strict=True):
            for name in set(vars(module)) - names:
                del vars(module)[name]
        for position, slot in enumerate(self._slots):
            if slot.has_changed:
                slot.holder[slot.key] = slot.value
                if torch.is_tensor(slot.content):
                    with torch.inference_mode(slot.value.is_inference()), torch.no_grad():
                        slot.value.copy_(slot.content)
                elif slot.content is not None:
                    slot.value.clear()
                    (slot.value.update if isinstance(slot.value, dict) else slot.value.extend)(slot.content)
                self._slots[position] = slot._replace(mark=_mark_of(slot.value))

    def writers(self, run: Callable[[], object]) -> Iterator[tuple[str, Origin, Callable[[], None]]]:
        """Each part of the state that `run` changes, with the first line to do so, and a way to set it as `run` did."""
        self.restore()
        run()
        pending = self.changes()
        after = {slot.name: copy.deepcopy(slot.held) for slot in pending}
        self.restore()
        pending = [slot for slot in self._slots if slot.name in after]
        found: list[tuple[_Slot, Origin]] = []

        def after_line(frames: Any) -> None:
            for slot in [each for each in pending if each.has_changed]:
                pending[:] = [each for each in pending if each is not slot]
                found.append((slot, origin_in(frames)))

        with following_lines(after_line):
            run()
        self.restore()
        for slot, origin in found:
            yield slot.name, origin, lambda slot=slot: slot.holder.__setitem__(slot.key, after[slot.name])  # type: ignore[misc]


def _slots_of(path: str, module: Any) -> Iterator[_Slot]:
    attributes = {} if isinstance(module, torch.jit.ScriptModule) else vars(module)
    for holder in (attributes, module._buffers, module._parameters):
        holder = holder if isinstance(holder, dict) else dict(holder.items())
        for key, value in holder.items():
            if key not in _OWN_OF_MODULES and key not in ("_buffers", "_parameters"):
                yield from _slots_for(f"{path}.{key}".lstrip("."), holder, key, value)


def _slots_for(name: str, holder: Any, key: Any, value: Any, depth: int = 0) -> Iterator[_Slot]:
    is_weight = isinstance(value, torch.nn.Parameter)
    content = value.clone() if torch.is_tensor(value) and not is_weight else None
    yield _Slot(name, holder, key, value, _mark_of(value), copy.copy(value) if _is_container(value) else content)
    if _is_container(value) and depth < _MAX_DEPTH:
        for inner, each in value.items() if isinstance(value, dict) else enumerate(value):
            if torch.is_tensor(each) or _is_container(each):
                yield from _slots_for(f"{name}[{inner!r}]", value, inner, each, depth + 1)


def _is_container(value: Any) -> bool:
    return type(value).__name__ in ("list", "dict", "deque", "OrderedDict")


def _mark_of(value: Any) -> object:
    """Something that changes when the value changes in place."""
    if isinstance(value, torch.nn.Parameter):
        return value.data_ptr(), 0 if value.is_inference() else value._version
    if torch.is_tensor(value):
        # A write through `.data` leaves the version as it was.
        is_plain = value.layout == torch.strided and not value.is_quantized
        content = value.detach().contiguous().view(-1).view(torch.uint8).numpy() if is_plain else b""
        return zlib.crc32(content), 0 if value.is_inference() else value._version
    return list(map(id, value.values() if isinstance(value, dict) else value)) if _is_container(value) else None
