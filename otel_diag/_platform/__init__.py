"""All that differs between Linux, macOS and Windows. `system` has the interface of `base.py`.

The rest of the package asks `system`, and never which platform it is on. The two ways in which `run` holds its command
are too large for this package, and are in `_supervisor/posix` and `_supervisor/windows`.
"""

import sys

from .base import System

system: System
if sys.platform == "win32":
    from .windows import Windows

    system = Windows()
elif sys.platform == "linux":
    from .linux import Linux

    system = Linux()
elif sys.platform == "darwin":
    from .macos import MacOS

    system = MacOS()
else:
    from .posix import Posix

    system = Posix()
