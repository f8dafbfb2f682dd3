"""Reads Dynamo's account of a guard that failed, which it gives only as text."""

from __future__ import annotations

import os
import re
import sys
from types import CodeType
from typing import Any

from .._journal.exports import Origin
from .._values.places import frames_in
from ._spans import origin_in

_PLACE_IN_COMMENT = re.compile(r"# (\S+):(\d+) in (\S+)")
_TENSOR = re.compile(r"tensor '(\w+)(.*?)' ")


def failed_guard(reason: str) -> str:
    """The guard alone, without the id of its compile and its comments."""
    return re.sub(r"^\S+: ", "", reason).partition("\n")[0].partition("  #")[0].strip()


def origin_of_guard(reason: str, cache_entry: Any, code: CodeType) -> Origin:
    """The line that read the guarded value. `cache_entry` is the compile whose guard it is."""
    if frames := frames_in(reason):
        return origin_in(frames)
    # The complaint about a tensor has no comment, but the guard itself has one.
    if tensor := _TENSOR.search(reason):
        guards = str(cache_entry.guard_manager).split("\n")
        reason = next((line for line in guards if f"check_tensor(L['{tensor[1]}']{tensor[2]}," in line), reason)
    places = _PLACE_IN_COMMENT.findall(reason)
    return origin_in([(_whole_path(file, code), int(line), function) for file, line, function in places[::-1]])


def _whole_path(shortened: str, code: CodeType) -> str:
    """Dynamo cuts from a path what it has in common with torch's own, which may be no more than the first slash."""
    if code.co_filename.endswith(shortened):
        return code.co_filename
    folder = os.path.dirname(sys.modules["torch"].__file__ or "")
    while not os.path.exists(os.path.join(folder, shortened)) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return os.path.join(folder, shortened)
