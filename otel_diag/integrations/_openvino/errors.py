"""Reads OpenVINO's messages, which list the types of the ops that failed, or name a node in dozens of wordings."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..toolkit import Clue

_WITHOUT_RULE = re.compile(r"^-- No conversion rule found for operations: (.*)", re.MULTILINE)
_WITH_MESSAGE = re.compile(r"^-- (\S+) with a message:\n(.*?)(?=^-- |^Summary:|\Z)", re.MULTILINE | re.DOTALL)
# These lines say where in OpenVINO's source the error passed, and repeat the op's whole signature.
_SAYS_NOTHING = re.compile(r"FrontEnd API failed with|Exception happened during conversion|Exception from src")
_FRIENDLY_NAME = re.compile(
    r"friendly_name '(.+?)'|[Ww]hile validating node '\S+ (\S+)|(?:Consumer|[Nn]ode): \S+::\S+ (\S+)"
    r"|(?:[Nn]ode|[Oo]peration|with) (?:with )?name:? '?([^\s',]+)|of type: \S+ name: (\S+)"
    # The plugins have dozens of other wordings. In those, only a word with a slash is surely a name.
    r"|\b(?:[Nn]ode|name):? '?([^\s',]*/[^\s',]+)"
)
_ABOUT_AN_UNKNOWN_INPUT = re.compile(r"rank.*(is_static|has to be known|must be static)|dynamic (rank|type)", re.I)
_FAILED_PASS = re.compile(
    r"^-- normalize step failed with.*?(?P<name>\w+)\] END: node: \S+ (?P<node>\S+)[^\n]*\n(?P<why>.*?)(?=^-- |\Z)",
    re.MULTILINE | re.DOTALL,
)
_ONNX_NODE = re.compile(r"<Node\(\w+\): (.*?)>")


def listed_ops(text: str) -> tuple[list[str], dict[str, str]]:
    """The ops that have no rule, and those whose rule has failed, each with its message."""
    without_rule = [op for listed in _WITHOUT_RULE.findall(text) for op in listed.strip().split(", ")]
    failed = {}
    for op, message in _WITH_MESSAGE.findall(text):
        failed[op] = "\n".join(line for line in message.strip().splitlines() if not _SAYS_NOTHING.match(line))
    return without_rule, failed


def why_its_pass_failed(text: str, op: str) -> str:
    """Some ops are left for a later pass to convert. If that fails, they are listed as having no rule."""
    failure = _FAILED_PASS.search(text)
    if failure is None or op not in failure["node"]:
        return ""
    return f", since {failure['name']} failed:\n{failure['why'].strip()}"


def is_about_an_unknown_input(text: str) -> bool:
    return _ABOUT_AN_UNKNOWN_INPUT.search(text) is not None


def onnx_names_in(text: str) -> list[str]:
    return _ONNX_NODE.findall(text)


def friendly_names_in(text: str) -> list[str]:
    return [next(filter(None, groups)) for groups in _FRIENDLY_NAME.findall(text)]


def clues_in(text: str) -> Iterator[Clue]:
    """OpenVINO numbers a name that repeats, and adds a suffix to the name of a node that a pass has rebuilt."""
    for name in friendly_names_in(text):
        for cut in reversed(list(re.finditer(r"_\d+|[/.]|$", name))):
            yield Clue(f"the name {name} in the error", [name[: cut.start()]])
