"""Copies the settings of torch, and the ops that the program has registered with it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from ..._source.locations import owner_of
from ..stand_ins import InHelper

_CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch.fx.experimental._config")
_SYMBOLICS = ("torch.onnx._internal.torchscript_exporter.registration", "torch.onnx._internal.registration")
_PLAIN = (bool, int, float, str, type(None))


def torch_state() -> Iterator[object]:
    yield InHelper(torch.set_default_dtype, torch.get_default_dtype())
    yield InHelper(_set_modes, torch.is_grad_enabled(), torch.get_rng_state())
    yield InHelper(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    if attention := getattr(torch.backends, "mha", None):
        yield InHelper(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
    if (engine := torch.backends.quantized.engine) != "none":
        yield InHelper(setattr, InHelper(getattr, torch.backends, "quantized"), "engine", engine)
    for library in sorted(torch.ops.loaded_libraries):
        yield InHelper(_load_library, library)
    for config in filter(None, map(sys.modules.get, _CONFIGS)):
        values = config.get_config_copy() if hasattr(config, "get_config_copy") else {}
        yield InHelper(_configure, config, {name: each for name, each in values.items() if type(each) in _PLAIN})
    custom_ops = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    yield [each for each in list(custom_ops.values()) if is_users_op(each)]
    for registration in filter(None, map(sys.modules.get, _SYMBOLICS)):
        for name, group in list(registration.registry._registry.items()):
            for opset, function in group._functions._overrides.items():
                yield InHelper(_register_symbolic, registration, name, opset, function)


def is_users_op(definition: Any) -> bool:
    code = getattr(definition._init_fn, "__code__", None)
    return code is not None and owner_of(code.co_filename) == "user"


def _set_modes(has_gradients: bool, random_state: Any) -> None:
    torch.set_grad_enabled(has_gradients)
    torch.set_rng_state(random_state)


def _load_library(path: str) -> None:
    with suppress(OSError):
        torch.ops.load_library(path)


def _configure(config: Any, values: dict[str, Any]) -> None:
    own = config.get_config_copy()
    config.load_config({name: each for name, each in values.items() if name in own and own[name] != each})


def _register_symbolic(registration: Any, name: str, opset: int, function: Any) -> None:
    registration.registry.register(name, opset, function, custom=True)
