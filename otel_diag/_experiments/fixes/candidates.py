"""Finds the rewrites that hold for a model's calls, and the remedies for its set-up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import torch

from ..verify.torch_reference import TorchReference
from .applying import source_with_helpers
from .calls import Call, results_of
from .remedy import Remedy
from .rewrites.table import Form, rewrites_for
from .setup import attention, dtype, example, outputs
from .setup.entry import Entry

# This only sorts out what is plainly wrong. The converted model's outputs decide.
_MAX_ERRORS = {torch.float16: 2e-2, torch.bfloat16: 1e-1}
_MAX_ERROR = 1e-3


def holds_for(form: Form, calls: Sequence[Call]) -> bool:
    """Whether a rewrite applies to one of these calls, and gives the original's result wherever it does."""
    has_applied = False
    for call in calls:
        own_args, own_kwargs = call.arguments()
        args, kwargs = call.arguments()
        with suppress(Exception):
            if (result := form(call.function, *args, **kwargs)) is NotImplemented:
                continue
            expected = results_of(call.site.name, own_args, call.function(*own_args, **own_kwargs))
            # The call may have written to its first argument.
            pairs = zip([*expected, *own_args[:1]], [*results_of(call.site.name, args, result), *args[:1]], strict=True)
            for first, second in (pair for pair in pairs if torch.is_tensor(pair[0])):
                share = _MAX_ERRORS.get(first.dtype, _MAX_ERROR) * (first.is_floating_point() or first.is_complex())
                size = float(first.abs().double().nan_to_num(0, 0, 0).max()) if share and first.numel() else 0
                torch.testing.assert_close(second, first, rtol=0, atol=share * size, equal_nan=True)
            has_applied = True
            continue
        return False
    return has_applied


def rewrites_of(calls: Sequence[Call], line: str) -> Iterator[Remedy]:
    """`calls` are those of one site. They are rewritten where a line has this text, or everywhere if it is empty."""
    site = calls[0].site
    for form, names, invasiveness in rewrites_for(site.name):
        if holds_for(form, calls):
            place = f", at={line!r}" if line else ""
            code = f"{source_with_helpers(form)}\n\nrewrite({site.name!r}, {form.__name__}{place})\n"
            name, how = site.name.removeprefix("__").removesuffix("__"), str(form.__doc__)
            description = f"Replace `{name}` with a form that {how[0].lower()}{how[1:]}"
            yield Remedy(
                description,
                code,
                invasiveness,
                function=site.name,
                is_for_any_op=not names,
                source=site.source,
                source_text=line or None,
            )


def changes_of_setup(entry: Entry, reference: TorchReference) -> Iterator[Remedy]:
    if isinstance(reference.model, torch.nn.Module) and not isinstance(reference.model, torch.fx.GraphModule):
        for module in (example, outputs, dtype, attention):
            yield from module.remedies(entry, reference)
