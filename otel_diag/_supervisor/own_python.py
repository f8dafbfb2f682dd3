"""Starts a module of ours in a new Python, which the variables of an enclosing run do not trace."""

from __future__ import annotations

import json
import sys


def command_for(module: str, *arguments: object) -> list[str]:
    """It calls the module's `main`, whose arguments are `sys.argv[2:]`."""
    # Python does not hand the way in which it found this package down to a child, so the whole path goes along.
    program = f"import json, sys; sys.path[:] = json.loads(sys.argv[1]); import {module} as module; module.main()"
    return [sys.executable, "-I", "-c", program, json.dumps(sys.path), *map(str, arguments)]
