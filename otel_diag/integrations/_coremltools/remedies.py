"""The options of `coremltools.convert` that may mend a conversion.

For example, a fusion that makes an invalid op is taken out with `pass_pipeline.remove_passes`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..toolkit import PARTS, Fault, Invasiveness, Remedy, change_of

_CONVERT = "coremltools.convert"
# A model is valid without these passes.
_OPTIONAL = re.compile(r"common::(fuse|merge|replace|reduce_|divide_to|use_|select_|noop|prelu|remove_redundant)")
_TARGETS = ("iOS16", "iOS17", "iOS18")


def remedies(fault: Fault) -> Iterator[Remedy]:
    import coremltools

    options = fault.stages[0].options
    passes = (options.get("pass_pipeline") or coremltools.PassPipeline.DEFAULT).passes
    lines = [
        'pipeline = arguments["pass_pipeline"] = arguments.get("pass_pipeline") or coremltools.PassPipeline.DEFAULT',
        f"pipeline.remove_passes({PARTS})",
    ]
    yield Remedy(
        f"Remove {PARTS} from the `pass_pipeline` of {_CONVERT}.",
        f"import coremltools\n\n{change_of(_CONVERT, 'remove_passes', *lines)}",
        Invasiveness.EQUIVALENT + 2,
        [[each] for each in dict.fromkeys(passes) if _OPTIONAL.match(each)],
    )
    own = options.get("minimum_deployment_target") or coremltools.target.iOS15
    for name in (
        each for each in _TARGETS if coremltools.target[each] > own and options.get("convert_to") != "neuralnetwork"
    ):
        code = change_of(
            _CONVERT, "raise_the_target", f'arguments["minimum_deployment_target"] = coremltools.target.{name}'
        )
        description = f"Pass minimum_deployment_target={name} to {_CONVERT}; older devices then cannot load the model."
        yield Remedy(description, f"import coremltools\n\n{code}", Invasiveness.WORKAROUND + 1)
