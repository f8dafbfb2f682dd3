"""Shortens a message without losing its cause, and words the one line of `diag.error.summary`."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from .tracebacks import GROUP_MEMBER

# This stands for the type of a failure that has neither an exception nor a code.
STATED_FAILURE = "failure"
_MAX_CAUSE_LENGTH = 300
_MAX_LEADING_FILE_NAME = 28
_GAP = " … "
# A C++ library puts its own file and the whole signature of a function in front of what went wrong.
_CPP_FILE = r"(?<!\S)/\S+\.(?:h|cc|cpp|cu):\d+ "
_CPP_SIGNATURE = r"[\w:<>,*& ]+?::~?\w+\((?:[^()]|\([^()]*\))*\)(?: const)? (?:\[with .*?\] )?"
_CPP_ORIGIN = f"{_CPP_FILE}(?:{_CPP_SIGNATURE})?"

_file_name = lru_cache(maxsize=256)(os.path.basename)


@lru_cache(maxsize=256)
def short_type(error_type: str) -> str:
    """An exception's class without its module. A name that says nothing by itself keeps the module's last part."""
    parts = error_type.split(".")
    return ".".join(parts[-2:]) if parts[-1] in ("Error", "error") else parts[-1]


def without_cpp_origin(line: str, searched: int = 4000) -> str:
    """Only so many characters are searched, since the pattern is slow."""
    return re.sub(_CPP_ORIGIN, "", line[:searched]) + line[searched:]


def shortened(line: str, limit: int) -> str:
    """One line in at most `limit` characters. The middle goes, because tools tend to put the cause last."""
    if len(line) > limit:
        line = without_cpp_origin(line, 8 * limit)
    if len(line) <= limit:
        return line
    head = (limit - len(_GAP)) * 2 // 5
    tail = limit - len(_GAP) - head
    return line[:head] + _GAP + line[-tail:]


def one_line(message: str, limit: int = _MAX_CAUSE_LENGTH) -> str:
    """A message's first line, and with it the last if the first only leads up to what follows."""
    first, _, rest = message.strip().partition("\n")
    if rest and (first.endswith(":") or "Traceback (most recent call last)" in rest):
        first += _GAP + rest.rpartition("\n")[2].strip()
    return shortened(first, limit)


def cause_line(error_type: str, message: str, code: object, causes: object = None) -> str:
    """A failure as `Type: message`, on one line. A code says more than the type, which is then left out."""
    name = "" if code or error_type == STATED_FAILURE else short_type(error_type)
    text = one_line(message)
    line = f"{name}: {text}" if name and text else name or text
    if not isinstance(causes, list):
        return line
    # The message of a group only counts its members, so the first of them is added.
    members = [cause for cause in map(str, causes) if cause.startswith(GROUP_MEMBER)]
    return f"{line}, {one_line(members[0])}" if members else line


def error_summary(node_id: object, op: object, source: object, cause: str, code: object = None) -> str:
    """The node and its op, the model's line, the cause and the code, as far as each is known."""
    where = []
    if node_id is not None:
        where.append(f"node {node_id} {op}" if op else f"node {node_id}")
    if source:
        file = _file_name(str(source))
        # Jaeger shows only the beginning of this line, so a long name of a file goes behind the cause.
        if len(file) > _MAX_LEADING_FILE_NAME:
            cause = f"{cause}, at {file}"
        else:
            where.append(file)
    line = f"{' at '.join(where)}: {cause}" if where else cause
    return f"{line} ({code})" if code else line
