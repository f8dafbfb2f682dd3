"""The options of `litert_torch.convert` that may mend a conversion.

For example, a model that computes in int64 or float64 may convert only with `enable_x64=True`.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..toolkit import Fault, Invasiveness, Remedy, change_of

# `convert` and a chain of `signature` calls both end in this function.
_CONVERT = "litert_torch._convert.core.convert_signatures"


def remedies(fault: Fault) -> Iterator[Remedy]:
    if not fault.stages[0].options.get("enable_x64"):
        code = change_of(_CONVERT, "enable_x64", 'arguments["enable_x64"] = True')
        description = "Pass enable_x64=True to litert_torch.convert; 64-bit inputs then stay 64-bit."
        yield Remedy(description, code, Invasiveness.OTHER_TOOL)
