"""Starts tracing and then runs a script, in a Python whose -E or -I makes it ignore PYTHONPATH.

`run` puts this file before the script in that Python's command. It keeps to syntax that every version can parse.
"""


def _prepare():  # type: () -> object
    """Makes the process look as if the script had been started directly, and returns the script's code."""
    import os
    import sys

    namespace = globals()
    launcher = sys.argv.pop(0)
    if hasattr(sys, "orig_argv"):
        sys.orig_argv.remove(launcher)
    folder = os.path.dirname(launcher)
    if sys.path[0] == os.path.realpath(folder):
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
    script = os.path.join(os.getcwd(), sys.argv[0])
    namespace.update(__file__=script, __doc__=None, __loader__=type(namespace["__loader__"])("__main__", script))
    del namespace["_prepare"]

    def code_of(path):  # type: (str) -> object
        with open(path, "rb") as file:
            return compile(file.read(), path, "exec")

    bootstrap = os.path.join(folder, "sitecustomize.py")
    exec(code_of(bootstrap), {"__name__": "launch", "__file__": bootstrap})  # type: ignore[arg-type]
    return code_of(script)


try:
    exec(_prepare())  # type: ignore[arg-type]
except BaseException as _error:
    _entry = _error.__traceback__
    _own_file = _entry and _entry.tb_frame.f_code.co_filename
    while _entry and _entry.tb_frame.f_code.co_filename == _own_file:
        _entry = _entry.tb_next
    _error.__traceback__ = _entry
    raise
