"""The data that a diagnostic is made of: rules, levels, locations, stacks, steps and graphs.

Each part converts itself to SARIF with `sarif()`, and prints itself with `pretty_print()`.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base.own_imports import own_imports
from .._values.sarif import Sarif, text, uri
from . import formatter

_UNKNOWN = "<unknown>"


class Level(enum.Enum):
    """SARIF's four levels, in rising order."""

    NONE = 1
    NOTE = 2
    WARNING = 3
    ERROR = 4


levels = Level


def rank(level: Any) -> int:
    """A number by which levels can be ordered. It goes by the name, so that torch's own levels compare with ours."""
    return Level[level.name].value


class Tag(enum.Enum):
    """The base class for a program's own enum of labels, which it attaches to diagnostics."""


def print_heading(title: str) -> None:
    formatter.pretty_print_title(title, fill_char="-")


@dataclass(frozen=True)
class Rule:
    """A kind of finding. Each diagnostic belongs to one rule, and falls back on its template for a message."""

    id: str
    name: str
    message_default_template: str
    short_description: str | None = None
    full_description: str | None = None
    full_description_markdown: str | None = None
    help_uri: str | None = None

    @classmethod
    def from_sarif(cls, **kwargs: Any) -> Rule:
        """Builds a rule from a SARIF reporting descriptor whose keys are in snake case."""
        short = kwargs.get("short_description", {})
        full = kwargs.get("full_description", {})
        return cls(
            id=kwargs["id"],
            name=kwargs["name"],
            message_default_template=kwargs["message_strings"]["default"]["text"],
            short_description=short.get("text"),
            full_description=full.get("text"),
            full_description_markdown=full.get("markdown"),
            help_uri=kwargs.get("help_uri"),
        )

    def sarif(self) -> Sarif:
        return Sarif(
            id=self.id,
            name=self.name,
            short_description=text(self.short_description),
            full_description=text(self.full_description, markdown=self.full_description_markdown),
            help_uri=self.help_uri,
        )

    def format(self, level: Level, *args: Any, **kwargs: Any) -> tuple[Rule, Level, str]:
        """The first three arguments of `DiagnosticContext.diagnose`."""
        return self, level, self.format_message(*args, **kwargs)

    def format_message(self, *args: Any, **kwargs: Any) -> str:
        return self.message_default_template.format(*args, **kwargs)

    def pretty_print(self) -> None:
        """Prints nothing, because a rule appears only in the titles of its diagnostics."""


@dataclass
class Location:
    """A place in a source file. Any of its parts may be unknown."""

    uri: str | None = None
    line: int | None = None
    message: str | None = None
    start_column: int | None = None
    end_column: int | None = None
    snippet: str | None = None
    function: str | None = None

    def sarif(self) -> Sarif:
        region = None
        if _position(self.line):  # SARIF allows no region without a line.
            region = Sarif(
                start_line=self.line,
                start_column=_position(self.start_column),
                end_column=_position(self.end_column),
                snippet=text(self.snippet),
            )
        place = Sarif(artifact_location=Sarif(uri=self.uri and uri(self.uri)), region=region)
        return Sarif(physical_location=place, message=text(self.message))

    def pretty_print(self) -> None:
        """Prints two lines, as for a frame of a traceback."""
        line = _UNKNOWN if self.line is None else self.line
        comment = "" if self.message is None else f"  # {self.message}"
        print(f'  File "{self.uri or _UNKNOWN}", line {line}, in {self.function or _UNKNOWN}')
        print(f"    {self.snippet or _UNKNOWN}{comment}")


def _position(number: int | None) -> int | None:
    """A line or column if it is valid in SARIF, which counts from 1. Otherwise None."""
    return number if number and number > 0 else None


@dataclass
class StackFrame:
    """One entry of a `Stack`."""

    location: Location

    def sarif(self) -> Sarif:
        return Sarif(location=self.location.sarif())

    def pretty_print(self) -> None:
        self.location.pretty_print()


@dataclass
class Stack:
    """A call stack, with its innermost frame first."""

    frames: list[StackFrame] = field(default_factory=list)
    message: str | None = None

    def sarif(self) -> Sarif:
        return Sarif(frames=[each.sarif() for each in self.frames], message=text(self.message))

    def pretty_print(self) -> None:
        print_heading(f"Stack: {self.message}")
        for each in reversed(self.frames):
            each.pretty_print()


@dataclass
class ThreadFlowLocation:
    """One step of a diagnostic, under SARIF's name for it. `state` holds its arguments and result as text."""

    location: Location
    state: Mapping[str, str]
    index: int
    stack: Stack | None = None

    def sarif(self) -> Sarif:
        state = {name: text(value) for name, value in self.state.items()}
        return Sarif(location=self.location.sarif(), state=state, stack=self.stack and self.stack.sarif())

    def pretty_print(self, verbose: bool = False) -> None:
        with own_imports:
            import pprint

        print_heading(f"Step {self.index}")
        self.location.pretty_print()
        if not verbose:
            return
        print("State:", pprint.pformat(self.state))
        if self.stack:
            self.stack.pretty_print()


@dataclass
class Graph:
    """A model's graph in printed form, for attaching to a diagnostic."""

    graph: str
    name: str
    description: str | None = None

    def sarif(self) -> Sarif:
        return Sarif(description=text(self.graph), properties=Sarif(name=self.name, description=self.description))

    def pretty_print(self, verbose: bool = False) -> None:
        print_heading(f"Graph: {self.name}")
        print(self.description)
        if verbose:
            print(self.graph)


@dataclass
class RuleCollection:
    """A set of rules that are reached as attributes. A subclass is a dataclass whose fields default to its rules."""

    _rule_id_name_set: frozenset[tuple[str, str]] = field(init=False)

    def __post_init__(self) -> None:
        defaults: list[Any] = [each.default for each in dataclasses.fields(self)]
        # A rule is recognised by an attribute and not by its class, so that torch's own rules count too.
        rules = [each for each in defaults if hasattr(each, "message_default_template")]
        self._rule_id_name_set = frozenset((rule.id, rule.name) for rule in rules)

    def __contains__(self, rule: Rule) -> bool:
        return (rule.id, rule.name) in self._rule_id_name_set

    @classmethod
    def custom_collection_from_list(cls, new_collection_class_name: str, rules: Sequence[Rule]) -> Any:
        """A collection with an attribute for each rule: `my_rule` for the one named `my-rule`."""
        members = [(formatter.kebab_case_to_snake_case(rule.name), type(rule), field(default=rule)) for rule in rules]
        collection = dataclasses.make_dataclass(new_collection_class_name, members, bases=(cls,))
        return collection()


class Invocation:
    """A placeholder that keeps imports of this name working. As in torch, it cannot be instantiated."""

    def __init__(self) -> None:
        raise NotImplementedError


@dataclass
class DiagnosticOptions:
    """The defaults for a context's `pretty_print`."""

    log_verbose: bool = False
    log_level: Level = Level.ERROR
