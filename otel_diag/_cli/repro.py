"""`otel-diag repro`.

`repro.py` fails as your conversion did, and needs neither your model nor otel-diag. It calls the failed ops
with their real constant arguments, on made-up inputs and weights of the right shapes, strides and dtypes. It
converts them with your own calls and options, and runs the converted model if it failed at inference. ONNX nodes
are in `repro.onnx` beside it. For a mismatch of `torch.onnx.export`, it compares torch with onnxruntime.

For a run of this machine, `repro` then tries the script with the same Python, and exits 1 if the failure does
not come back. Some faults need real data, such as an index out of range. Give `--inputs` with the node's inputs,
or with the whole model's if its ONNX file is still there. They are saved as `repro_inputs.npz`, so share that
file only if you may. `--inputs` also helps where an ONNX input's shape could not be inferred.

The script is safe to share, and it is safe to use `repro` on a run that someone has sent you:

- It holds no weights, inputs, paths or secret options. An ONNX node keeps its names and loses its metadata, and
  its weights and lists of floats become ones. A text argument with a slash becomes `PATH`.
- Small constants stay: torch's scalars and lists of up to 64, and in ONNX up to 16 integers, or 16 floats that
  are 0, 1 or settings, as for `Resize` and `Clip`.
- Nothing in a run becomes code or names a program to start. An option may name only an enum or a configuration
  class of a converter. Each run's Python is remembered in your state folder, outside the run.
- An op of your own is only declared, with the shapes of its results. An option that is your own code, such as a
  `custom_translation_table`, is named and left out. A partitioner gets its default arguments.

There is no script for a failure without a node; a node with subgraphs, large constants or, in TorchScript,
unknown input shapes; a mismatch between two files; a quantiser or a converter of your own; or a run whose
`OTEL_DIAG_CAPTURE` was not `values`. `repro` says which of these applies.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from .._base.progress import status_line
from .._experiments.repro import CannotReproduce, choice, files
from .._experiments.repro.choice import FailedNode
from .._experiments.repro.scripts import INPUTS_FILE, MODEL_FILE, Script, heading
from .._experiments.repro.trial import ReproResult, try_script
from .._settings.pythons import python_of
from .._source.headline import one_line
from ..integrations._loading import registry
from ..integrations._loading.driver import BuiltInConverter
from .options import add_run, chosen, scan_and_warn, settings_from
from .terminal import CommandError, print_lines, print_message

_MAX_OTHERS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--node", metavar="ID", help="the failed node's id or name, or CONVERSION:ID (default: the foremost failure's)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(), metavar="FOLDER", help="where to write (default: here)"
    )
    parser.add_argument("--inputs", type=Path, metavar="FILE.npz", help="real inputs of the model, or of the node")
    parser.add_argument("--python", metavar="PATH", help="try the script with this Python; needed for a copied run")


def main(arguments: argparse.Namespace) -> int:
    scan = scan_and_warn(chosen(arguments.run, settings_from(arguments)))
    try:
        failed = choice.choose(scan, arguments.node)
        python = arguments.python or python_of(scan.run.choice.path, failed.recipe.python)
        writer = Script(failed.recipe)
        title = f"{failed.node.op} ({failed.failure.kind.rpartition('.')[2]})"
        comments = heading(title, scan.run.describe().versions)
        text = writer.text(_driver_of(failed).script, comments, has_inputs=bool(arguments.inputs))
        script = files.write(arguments.output, failed.recipe, text, arguments.inputs, python)
        print_lines([str(script)])
        print_message(f"wrote {script}{f' and {MODEL_FILE}' if failed.recipe.model else ''} for {failed.node.label}")
        if arguments.inputs:
            print_message(f"{INPUTS_FILE} beside it holds real data; share it only if you may")
        elif script.with_name(INPUTS_FILE).exists():
            print_message(f"{INPUTS_FILE} beside it is from an earlier reproducer, and holds real data")
        others = choice.ids_of_others(scan, failed.failure)
        if others and arguments.node is None:
            more = f" and {len(others) - _MAX_OTHERS:,} more" if len(others) > _MAX_OTHERS else ""
            print_message(f"other nodes failed too; choose one with --node: {', '.join(others[:_MAX_OTHERS])}{more}")
        if python is None:
            print_message(
                "this run was not recorded here, so nothing was run; read the script, or try it with --python PATH"
            )
            return 0
        with status_line() as show:
            show(f"otel-diag: trying it with {python}")
            outcome = try_script(python, script, failed)
    except CannotReproduce as reason:
        raise CommandError(reason) from None
    print_message(_verdict(outcome, failed, writer.left_out, has_inputs=bool(arguments.inputs)))
    return 0 if outcome.is_same else 1


def _driver_of(failed: FailedNode) -> BuiltInConverter:
    name = failed.recipe.converter
    if name not in registry.BUILT_IN or (driver := registry.driver_of(name)) is None:
        raise CannotReproduce(f"the record names a converter for which this release has no script: {name}")
    return driver


def _verdict(outcome: ReproResult, failed: FailedNode, left_out: list[str], *, has_inputs: bool) -> str:
    recipe = failed.recipe
    tensors = [each for each in recipe.tensors if not each.is_weight]
    if outcome.is_same:
        verdict = f"the same failure came back: {one_line(outcome.error or '')}"
        integers = ", ".join(each.name for each in tensors if each.dtype == "int64")
        # A made-up shape or index can fail by itself, with the same words as the real one.
        if integers and recipe.runs and not has_inputs and failed.failure.kind != "UNSUPPORTED_OPERATOR":
            return f"{verdict}\nbut the numbers in {integers} are made up; to be sure, give --inputs FILE.npz"
        return verdict
    what = f"it failed in another way: {one_line(outcome.error)}" if outcome.error else "the script succeeded"
    verdict = f"the failure did not come back; {what}"
    if left_out:
        return f"{verdict}\nthe script lacks these options of your own; add your {' and '.join(left_out)} to it"
    if not has_inputs and (recipe.runs or recipe.tolerance is not None):
        names = ", ".join(tensor.name for tensor in tensors)
        advice = f"give --inputs FILE.npz, with the model's inputs or the node's ({names})"
        return f"{verdict}\nit may show only with real data: {advice}"
    return verdict
