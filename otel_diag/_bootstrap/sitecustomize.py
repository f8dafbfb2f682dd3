"""Starts tracing in each Python below `otel-diag run`, which puts this folder on PYTHONPATH.

That Python may be of any version and may lack otel_diag. So this file keeps to syntax that every version can parse,
and repeats the names of variables and files that `_settings/handover.py` defines.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
_modules_at_start = set(sys.modules)
# Take this folder off the path again, so that the program sees the path that it would have had without `run`.
# An installed otel_diag's `.pth` file may have added its own.
_ending = os.path.join("otel_diag", "_bootstrap")
sys.path[:] = [_entry for _entry in sys.path if not os.path.abspath(_entry).endswith(_ending)]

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


def _dump_threads_at_deadline():  # type: () -> None
    """Windows has no signal to ask with, so faulthandler's timer writes the stacks when `--timeout` runs out."""
    try:
        import faulthandler
        import time

        path = os.path.join(_report_folder, "threads-" + str(os.getpid()))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        faulthandler.dump_traceback_later(float(os.environ["_OTEL_DIAG_DEADLINE"]) - time.time(), file=descriptor)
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
        _forget_shadowed_modules()


def _forget_shadowed_modules():  # type: () -> None
    """The script's folder is not on the path yet. A `json.py` there must still be what the script's import finds."""
    from importlib.machinery import FrozenImporter, PathFinder

    if sys.flags.isolated or getattr(sys.flags, "safe_path", False):
        return
    script = sys.argv[0] if sys.argv else ""
    folder = os.getcwd() if script in ("", "-", "-c", "-m") else os.path.dirname(os.path.realpath(script))
    names = {name.partition(".")[0] for name in os.listdir(folder)} if os.access(folder, os.R_OK) else set()
    shadowed = (names & sys.stdlib_module_names) - set(sys.builtin_module_names) - _modules_at_start
    for name in list(sys.modules):
        package = name.partition(".")[0]
        is_candidate = package in shadowed and not FrozenImporter.find_spec(package)
        if is_candidate and getattr(PathFinder.find_spec(package, [folder]), "origin", None):
            del sys.modules[name]


def _run_hidden_sitecustomize():  # type: () -> None
    """This file hides the environment's own sitecustomize, if there is one."""
    this_module = sys.modules.pop("sitecustomize")
    before = set(sys.modules)
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)
        _modules_at_start.update(set(sys.modules) - before)


def _start():  # type: () -> None
    if os.environ.get("_OTEL_DIAG_DUMP_SIGNAL"):
        _dump_threads_on_request()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_dump_threads_on_request)
    elif os.environ.get("_OTEL_DIAG_DEADLINE"):
        _dump_threads_at_deadline()
    try:
        _start_tracing()
    except Exception as error:
        # The program runs untraced. Leave the reason in a file, from which `run` tells the user.
        try:
            report = sys.executable + "\n" + str(error)
            path = os.path.join(_report_folder, "untraced-" + str(os.getpid()))
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.write(descriptor, report.encode("utf-8", "replace"))
            os.close(descriptor)
        except Exception:
            pass


try:
    if __name__ == "sitecustomize":
        _run_hidden_sitecustomize()  # It comes first, because it may be what puts otel_diag on the path.
finally:
    # `launch.py` runs this file itself, once it has put the command line right.
    if not "".join(getattr(sys, "argv", ())[:1]).endswith(os.path.join(_ending, "launch.py")):
        _start()
