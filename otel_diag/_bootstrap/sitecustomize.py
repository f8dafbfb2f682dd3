"""Runs at the start of each Python below `otel-diag run`, so it keeps to what every version can parse."""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _folder]
_reports = os.environ.get("_OTEL_DIAG_REPORTS", "")

if os.environ.get("_OTEL_DIAG_DUMP_SIGNAL"):
    try:
        import faulthandler

        _path = os.path.join(_reports, "threads-" + str(os.getpid()))
        _descriptor = os.open(_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        faulthandler.register(int(os.environ["_OTEL_DIAG_DUMP_SIGNAL"]), _descriptor)
    except Exception:
        pass

# The sitecustomize that this one hides goes first: it may be what puts otel_diag on the path.
_ours = sys.modules.pop("sitecustomize")
try:
    try:
        __import__("sitecustomize")
    except ImportError as _error:
        if "sitecustomize" not in str(_error):
            raise
finally:
    sys.modules.setdefault("sitecustomize", _ours)
    try:
        __import__("otel_diag._startup")._startup.boot()
    except Exception as _error:
        try:
            _path = os.path.join(_reports, "untraced-" + str(os.getpid()))
            _descriptor = os.open(_path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.write(_descriptor, (sys.executable + "\n" + str(_error)).encode("utf-8", "replace"))
            os.close(_descriptor)
        except Exception:
            pass
