"""Rewrites that replace a call with the simpler ops that torch itself has for it.

For example, `F.hardswish(x)` becomes `x * (x + 3).clamp(0, 6) / 6`.
"""

from __future__ import annotations

from typing import Any

import torch

from ..remedy import Invasiveness
from .table import form


@form("", Invasiveness.LAYOUT)
def as_its_python_body(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls the Python function behind the custom op, so that the converter sees the ops inside."""
    from torch._library.custom_ops import OPDEFS

    definition = OPDEFS.get(getattr(op, "_qualified_op_name", None) or getattr(op, "_name", ""))
    return definition._init_fn(*args, **kwargs) if definition else NotImplemented


@form("", Invasiveness.DECOMPOSITION)
def as_torch_decomposes_it(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Uses torch's own decomposition of the op."""
    from torch._decomp import decomposition_table

    kwargs.pop("inplace", None)
    packet = getattr(torch.ops.aten, op.__name__, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return NotImplemented
    for name in packet.overloads():
        overload = getattr(packet, name)
        try:
            torch._C._check_schema_allow_fake_script_object(overload._schema, *args, **kwargs)
        except RuntimeError:
            continue
        return decomposition_table.get(overload, overload.decompose)(*args, **kwargs)
    return NotImplemented
