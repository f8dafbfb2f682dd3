"""A change that may mend a conversion, and what is known of the fault that it is for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._codec import Struct, replace
from ..._conversion.original import Place
from ..._conversion.replay import Stage

PARTS = "PARTS"  # In a remedy's code and description, it stands for the chosen `parts`.
_MAX_NAMED_PARTS = 4


class Invasiveness:
    """The numbers of the built-in remedies, which give the order in which remedies are tried."""

    SETUP = 5
    LAYOUT = 10
    ARGUMENTS = 15
    CAST = 20
    PASS = 30
    EQUIVALENT = 40
    DECOMPOSITION = 45
    OPTION = 50
    WORKAROUND = 60
    OTHER_TOOL = 70


class Remedy(Struct, omit_defaults=True):
    """One change, as a sentence for the report and as the code that goes into `fix.py`.

    A lower `invasiveness` is tried first. `PARTS` in the code and in the description stands for the fewest of
    `parts` that suffice.
    """

    description: str
    code: str
    invasiveness: int = Invasiveness.OPTION
    # The passes or nodes that it can leave out, in groups of like ones. The search finds the few that it must.
    parts: list[list[str]] = []

    is_setup: bool = False  # It changes the model or its example before the capture.
    is_for_precision: bool = False  # It lowers the error of a low precision, and may need others beside it.
    job: int | None = None  # The conversion whose options it changes.
    is_for_every_call: bool = False  # It does no harm to other models, and later calls are likely to need it.
    places: list[Place] = []  # The program's call that it changes. It changes all calls if there are none.
    function: str = ""  # The torch function that a rewrite replaces.
    is_for_any_op: bool = False
    source: str | None = None  # The line at which a rewrite applies.
    source_text: str | None = None

    @property
    def is_rewrite(self) -> bool:
        return self.job is None and not self.is_setup

    @property
    def text_as_tried(self) -> str:
        return self.description.replace(PARTS, f"any of {sum(map(len, self.parts))} candidates")

    def with_parts(self, names: Sequence[str]) -> Remedy:
        more = f" and {len(names) - _MAX_NAMED_PARTS} more" if len(names) > _MAX_NAMED_PARTS else ""
        listed = (
            repr(list(names))
            if len(names) <= 2
            else "[\n" + "".join(f"        {each!r},\n" for each in names) + "    ]"
        )
        return replace(
            self,
            description=self.description.replace(PARTS, ", ".join(names[:_MAX_NAMED_PARTS]) + more),
            code=self.code.replace(PARTS, listed),
            parts=[],
        )


class Fault(NamedTuple):
    """What `Converter.remedies` is told."""

    stages: Sequence[Stage]  # The program's calls of this converter.
    message: str
    is_mismatch: bool  # The converted model runs, and gives wrong numbers.
    onnx_file: str = ""  # The model that was given to a tool which makes one ONNX model of another.


def change_of(function: str, name: str, *lines: str) -> str:
    """The code that runs these lines on the dictionary `arguments` before each call of a function."""
    return f'@before("{function}")\ndef {name}(arguments):\n' + "".join(f"    {line}\n" for line in lines)


def with_options(
    function: str, options: Mapping[str, str], invasiveness: int = Invasiveness.OPTION, why: str = ""
) -> Remedy:
    """Each value of `options` is code."""
    shown = ", ".join(f"{name}={value}" for name, value in options.items())
    lines = [f'arguments["{name}"] = {value}' for name, value in options.items()]
    code = change_of(function, f"set_{next(iter(options))}", *lines)
    return Remedy(f"Pass {shown} to {function.removesuffix('.__init__')}{why and ', '}{why}.", code, invasiveness)
