"""Imports the otel_diag that this file belongs to, unless this Python has one of its own.

It is run as a script. No folder is added to the path, so nothing else of the lender's becomes importable.
"""

import os
import sys
from importlib.util import find_spec, module_from_spec, spec_from_file_location

own = find_spec("otel_diag")
# Any folder of that name would count as a namespace package, which has no origin.
if own is None or own.origin is None:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    spec = spec_from_file_location("otel_diag", os.path.join(package, "__init__.py"))
    assert spec is not None and spec.loader is not None
    spec.loader_state = "lent"
    module = sys.modules["otel_diag"] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules["otel_diag"]
        raise
