"""What a snapshot holds in place of an object that cannot be copied."""

from __future__ import annotations

from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any, NoReturn


class InHelper:
    """In a snapshot, this becomes the result of a call that the helper makes."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


# By the full name of a native class that pickle refuses, a function that gives a stand-in for one of its objects.
copiers: dict[str, Callable[[Any], InHelper]] = {}


class NotCopied(Exception):
    """The work needs an object that a snapshot cannot hold."""

    def __init__(self, name: str) -> None:
        super().__init__(f"an object of the class {name} cannot be copied to a helper without fork")


class Missing:
    """Stands for an object that cannot be copied, such as a socket. That matters only if the object is used."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, name: str) -> Missing:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise NotCopied(self.__name)

    __bool__ = __iter__ = __len__ = __getitem__ = __enter__ = __float__ = __index__ = __call__


def itself(value: Any) -> Any:
    return value


def reduce_by_attributes(value: object, attributes: Any) -> tuple[Any, ...]:
    """For an object whose own way of being pickled is of no use."""
    return object.__new__, (type(value),), dict(attributes), None, None, _set_attributes


def _set_attributes(value: object, attributes: dict[str, Any]) -> None:
    for name, each in attributes.items():
        if type(getattr(type(value), name, None)) is MemberDescriptorType:
            object.__setattr__(value, name, each)
        else:
            vars(value)[name] = each
