"""Rules, levels and the parts of a diagnostic."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._values.sarif import Sarif, text, uri
from . import formatter


class Level(enum.Enum):
    """SARIF's four levels, in rising order."""

    NONE = 1
    NOTE = 2
    WARNING = 3
    ERROR = 4


levels = Level


def rank(level: Any) -> int:
    """By name, so that torch's own levels compare with ours."""
    return Level[level.name].value


class Tag(enum.Enum):
    """The base of an enum of tags."""


def heading(title: str) -> None:
    formatter.pretty_print_title(title, fill_char="-")


@dataclass(frozen=True)
class Rule:
    id: str
    name: str
    message_default_template: str
    short_description: str | None = None
    full_description: str | None = None
    full_description_markdown: str | None = None
    help_uri: str | None = None

    @classmethod
    def from_sarif(cls, **kwargs: Any) -> Rule:
        """Takes a reporting descriptor whose keys are in snake case."""
        short, full = kwargs.get("short_description", {}), kwargs.get("full_description", {})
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
        """A rule has no printed form of its own."""


@dataclass
class Location:
    uri: str | None = None
    line: int | None = None
    message: str | None = None
    start_column: int | None = None
    end_column: int | None = None
    snippet: str | None = None
    function: str | None = None

    def sarif(self) -> Sarif:
        region = None
        if self.line and self.line > 0:  # SARIF counts from 1, and a region must have a line.
            start, end = (column if column and column > 0 else None for column in (self.start_column, self.end_column))
            region = Sarif(start_line=self.line, start_column=start, end_column=end, snippet=text(self.snippet))
        place = Sarif(artifact_location=Sarif(uri=self.uri and uri(self.uri)), region=region)
        return Sarif(physical_location=place, message=text(self.message))

    def pretty_print(self) -> None:
        """Two lines, as in a traceback."""
        file, function, snippet = (part or "<unknown>" for part in (self.uri, self.function, self.snippet))
        print(f'  File "{file}", line {"<unknown>" if self.line is None else self.line}, in {function}')
        print(f"    {snippet}" + ("" if self.message is None else f"  # {self.message}"))


@dataclass
class StackFrame:
    location: Location

    def sarif(self) -> Sarif:
        return Sarif(location=self.location.sarif())

    def pretty_print(self) -> None:
        self.location.pretty_print()


@dataclass
class Stack:
    """Frames, innermost first."""

    frames: list[StackFrame] = field(default_factory=list)
    message: str | None = None

    def sarif(self) -> Sarif:
        return Sarif(frames=[each.sarif() for each in self.frames], message=text(self.message))

    def pretty_print(self) -> None:
        heading(f"Stack: {self.message}")
        for each in self.frames[::-1]:
            each.pretty_print()


@dataclass
class ThreadFlowLocation:
    """A step: where it is, and its arguments as text."""

    location: Location
    state: Mapping[str, str]
    index: int
    stack: Stack | None = None

    def sarif(self) -> Sarif:
        state = {name: text(value) for name, value in self.state.items()}
        return Sarif(location=self.location.sarif(), state=state, stack=self.stack and self.stack.sarif())

    def pretty_print(self, verbose: bool = False) -> None:
        import pprint

        heading(f"Step {self.index}")
        self.location.pretty_print()
        if not verbose:
            return
        print("State:", pprint.pformat(self.state))
        if self.stack:
            self.stack.pretty_print()


@dataclass
class Graph:
    """A model's graph, as text."""

    graph: str
    name: str
    description: str | None = None

    def sarif(self) -> Sarif:
        return Sarif(description=text(self.graph), properties=Sarif(name=self.name, description=self.description))

    def pretty_print(self, verbose: bool = False) -> None:
        heading(f"Graph: {self.name}")
        print(*([self.description, self.graph] if verbose else [self.description]), sep="\n")


@dataclass
class RuleCollection:
    """The base of a dataclass whose fields default to rules."""

    _rule_id_name_set: frozenset[tuple[str, str]] = field(init=False)

    def __post_init__(self) -> None:
        defaults: list[Any] = [each.default for each in dataclasses.fields(self)]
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
    """A name that the original reserves; there too it cannot be instantiated."""

    def __init__(self) -> None:
        raise NotImplementedError


@dataclass
class DiagnosticOptions:
    log_verbose: bool = False
    log_level: Level = Level.ERROR
