"""The forms of a conversion's name."""

# Annotations are not postponed here: for a NamedTuple, compiling them would slow `import otel_diag` by a tenth.

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MAX_NAMES_COUNTED = 4096
_MODEL_SUFFIXES = (
    ".onnx", ".ort", ".pt", ".pt2", ".pth", ".pte", ".tflite", ".pb", ".h5", ".keras", ".pdmodel", ".safetensors",
    ".mlmodel", ".mlpackage",
)  # fmt: skip


def numbered(model: str, count: int) -> str:
    """The first keeps the plain name. There is no `#`, since OpenSearch reads a searched value as a pattern."""
    return model if count == 1 else f"{model} no. {count}"


def prefixed(run_name: str | None, name: str) -> str:
    return f"{run_name}/{name}" if run_name else name


class ConversionStart(NamedTuple):
    """A conversion that a later span may continue, as when a tool converts what `torch.export` has captured."""

    name: str
    model: str
    span_id: bytes
    recorder_id: int  # A span of another configuration or process may lie in another run.


class ConversionNames:
    """Names the conversions of one process after their models, by which users search for them in Jaeger.

    A report, which sees all processes and `run --name`, names them anew.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def name_for(self, model: str) -> str:
        if len(self._counts) >= _MAX_NAMES_COUNTED:
            self._counts.clear()  # A server that converts for ever must not grow.
        self._counts[model] += 1
        return numbered(model, self._counts[model])


def file_name(path: str | None) -> str | None:
    return os.path.basename(path.rstrip(os.sep)) if path else None


def file_named(model: str, candidates: Iterable[object]) -> str | None:
    """The absolute path of the file after which a conversion is named, if one of these is that."""
    for candidate in candidates:
        if type(candidate) is str or issubclass(type(candidate), os.PathLike):
            path = os.fsdecode(candidate).rpartition("=")[2]  # type: ignore[arg-type]
            if file_name(path) == model and "." in model:
                return os.path.abspath(path)
    return None


def model_in_command(command: Sequence[str]) -> str | None:
    """The one model file that a converter's command line names, not counting its output."""
    files = set()
    for previous, word in zip(("", *command), command, strict=False):
        option, _, value = word.rpartition("=")
        is_output = (option or previous).startswith(("-o", "--out"))
        if value.lower().endswith(_MODEL_SUFFIXES) and not is_output:
            files.add(value)
    return file_name(files.pop()) if len(files) == 1 else None
