"""Makes a model of the function that Dynamo compiles, so that the search for a fix can compile it again."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import torch

from ..._conversion.original import Example, Original


class _Frame(torch.nn.Module):  # type: ignore[misc]
    """`owner` is the function's first argument, if that is a module."""

    def __init__(self, function: FunctionType, owner: list[Any]) -> None:
        super().__init__()
        self.function, self.owner = function, torch.nn.ModuleList(owner)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*self.owner, *args, **kwargs)


def original_of(given: Mapping[str, Any]) -> Original:
    """`given` has the arguments of Dynamo's `_compile`."""
    function = FunctionType(given["code"], given["globals"], closure=given["closure"])
    signature = inspect.signature(function)
    call = inspect.BoundArguments(signature, {name: given["locals"][name] for name in signature.parameters})
    owner = [each for each in call.args[:1] if isinstance(each, torch.nn.Module)]
    model = _Frame(function, owner)
    return Original(model, Example(model, call.args[len(owner) :], call.kwargs))
