"""Writes a reproducer's files into a folder."""

from __future__ import annotations

import os
import shutil
import zipfile
from pathlib import Path

from ..._journal.recipes import Recipe
from . import CannotReproduce
from .scripts import FIRST_WORDS, INPUTS_FILE, MODEL_FILE
from .trial import run_python


def write(folder: Path, recipe: Recipe, text: str, inputs: Path | None, python: str | None) -> Path:
    """Returns the script's path. `python` is needed only if `inputs` are those of the whole model."""
    script = folder / "repro.py"
    _check_nothing_is_lost(script)
    folder.mkdir(parents=True, exist_ok=True)
    if inputs:
        _write_inputs(inputs, folder / INPUTS_FILE, recipe, python)
    if recipe.model:
        (folder / MODEL_FILE).write_bytes(recipe.model)
    script.write_text(text, encoding="ascii")
    return script


def _check_nothing_is_lost(script: Path) -> None:
    """The files of an earlier reproducer are replaced. Others with these names are the user's."""
    if script.exists() and script.read_bytes().startswith(FIRST_WORDS.encode()):
        return
    for path in (script, script.with_name(MODEL_FILE), script.with_name(INPUTS_FILE)):
        if path.exists():
            raise CannotReproduce(f"{path} exists, and was not written by otel-diag; choose another folder with -o")


def _write_inputs(given: Path, result: Path, recipe: Recipe, python: str | None) -> None:
    try:
        with zipfile.ZipFile(given) as archive:
            names = {name.removesuffix(".npy") for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise CannotReproduce(f"{given} is not an .npz file; write one with numpy.savez(path, NAME=array)") from None
    wanted = [tensor.name for tensor in recipe.tensors]
    if names and names <= set(wanted):
        if not result.exists() or not given.samefile(result):
            shutil.copyfile(given, result)
        return

    problem = f"{given} has {', '.join(sorted(names)) or 'no arrays'}, and the node's inputs are {', '.join(wanted)}"
    if not os.path.isfile(recipe.file):
        raise CannotReproduce(f"{problem}; the model's own inputs would do too, but its ONNX file is not here")
    if python is None:
        raise CannotReproduce(f"{problem}; to compute those from the model's inputs, give --python")
    # With a `-c`, the script's own folder does not come first on the path, where our files would hide packages.
    source = Path(__file__).with_name("node_inputs.py").read_text()
    code, output = run_python(python, ["-c", source, recipe.file, str(given.resolve()), str(result.resolve()), *wanted])
    if code != 0:
        raise CannotReproduce(f"cannot compute the node's inputs from {given}: {output.strip().splitlines()[-1]}")
