"""The options of `torch.onnx.export` that may mend an export.

For example, `aten::triu` needs opset 14, so the remedy for an export with opset 13 is `opset_version=14`.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib.util import find_spec

from ..._experiments.fixes.remedy import Fault, Invasiveness, Remedy, with_options

EXPORT = "torch.onnx.export"
# These stage options are ours.
IS_RESULT_UNUSED = "is result unused"
INPUT_NAMES = "names in the file"
DYNAMIC_AXES = "declared axes"
_OPSETS = {True: (18, 20, 23), False: (11, 14, 17, 20)}


def remedies(fault: Fault) -> Iterator[Remedy]:
    options = fault.stages[0].options
    is_dynamo = bool(options["dynamo"])
    optimizer = "optimize" if is_dynamo else "do_constant_folding"
    if options.get(optimizer, True):
        yield with_options(EXPORT, {optimizer: "False"}, Invasiveness.PASS + 5)
    own = options.get("opset_version") or 20
    for opset in (each for each in _OPSETS[is_dynamo] if each > own or (is_dynamo and each < own)):
        yield with_options(
            EXPORT, {"opset_version": str(opset)}, Invasiveness.OPTION if is_dynamo else Invasiveness.PASS
        )
    # The exporters name the inputs differently, and the script may feed them by name.
    names = (
        {}
        if options.get("input_names") or not options.get(INPUT_NAMES)
        else {"input_names": repr(options[INPUT_NAMES])}
    )
    if not is_dynamo and find_spec("onnxscript"):
        changed = {"dynamo": "True", "opset_version": str(max(own, 18)), "external_data": "False"} | names
        yield with_options(EXPORT, changed, Invasiveness.OTHER_TOOL, "for the default exporter")
    elif is_dynamo and options.get("f") and options.get(IS_RESULT_UNUSED):
        if not options.get("dynamic_shapes"):
            yield with_options(
                EXPORT, {"dynamo": "False"} | names, Invasiveness.OTHER_TOOL, "for the TorchScript exporter"
            )
        elif axes := options.get(DYNAMIC_AXES):
            changed = {"dynamo": "False", "dynamic_shapes": "None", "dynamic_axes": repr(axes)} | names
            yield with_options(EXPORT, changed, Invasiveness.OTHER_TOOL, "for the TorchScript exporter")
