"""Starts tracing in each Python below `otel-diag run`, which puts this folder on PYTHONPATH.

That Python may be of any version and may lack otel_diag. So this file keeps to syntax that every version can parse,
and repeats the names of variables and files that `_settings/handover.py` defines.
"""

import os
import sys

# Take this folder off the path again, so that the program sees the path that it would have had without `run`.
_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]

_report_folder = os.environ.get("_OTEL_DIAG_REPORTS", "")


def _dump_threads_on_request():  # type: () -> None
    """`run` sends a signal at a timeout, and `show --follow --stacks` at any time, to learn where each thread is."""
    try:
        import faulthandler
        import fcntl

        path = os.path.join(_report_folder, "threads-" + str(os.getpid()))
        opened = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            # A high number leaves the program's own descriptors as they would have been.
            descriptor = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, max(min(900, os.sysconf("SC_OPEN_MAX") - 64), 3))
        finally:
            os.close(opened)
        faulthandler.register(int(os.environ["_OTEL_DIAG_DUMP_SIGNAL"]), descriptor)
    except Exception:
        pass


def _start_tracing():  # type: () -> None
    if sys.version_info < (3, 10):  # noqa: UP036
        raise RuntimeError("it is Python " + sys.version.split()[0] + ", and otel_diag needs 3.10 or later")
    import gc
    from importlib.machinery import SourceFileLoader

    # Imports leave no garbage, so looking for it during them would only delay the program.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        script = os.path.join(_folder, "borrow.py")
        exec(SourceFileLoader("borrow", script).get_code("borrow") or "", {"__file__": script})
        __import__("otel_diag._startup")._startup.boot()
    finally:
        if was_collecting:
            gc.enable()


if os.environ.get("_OTEL_DIAG_DUMP_SIGNAL"):
    _dump_threads_on_request()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_dump_threads_on_request)

# This file hides the environment's own sitecustomize, if there is one. Run that first, because it may be what puts
# otel_diag on the path.
_this_module = sys.modules.pop("sitecustomize")
try:
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        if "sitecustomize" not in str(_error):
            raise
finally:
    sys.modules.setdefault("sitecustomize", _this_module)
    try:
        _start_tracing()
    except Exception as _error:
        # The program runs untraced. Leave the reason in a file, from which `run` tells the user.
        try:
            _report = sys.executable + "\n" + str(_error)
            _path = os.path.join(_report_folder, "untraced-" + str(os.getpid()))
            _descriptor = os.open(_path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.write(_descriptor, _report.encode("utf-8", "replace"))
            os.close(_descriptor)
        except Exception:
            pass
