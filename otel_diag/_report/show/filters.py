"""Which spans `otel-diag show` is asked for."""

from __future__ import annotations

from dataclasses import dataclass, field

from ... import _schema as schema
from ..._journal import records
from ..._journal.spans import SpanData
from ..._settings.grammar import TensorPattern
from ..._values import Attributes, Scalar
from ..._values.tensors import matches, tensors_in
from ..reading.find_node import NodeQuery

# A user may leave any of these out of an attribute's key.
_OPTIONAL_PREFIXES = ("", schema.PREFIX, schema.NODE_PREFIX, schema.ARGUMENT_PREFIX, schema.KEYWORD_PREFIX)


@dataclass
class Filter:
    """Conditions that a span must all meet. The filter is false if it has none."""

    errors: bool = False
    node: NodeQuery | None = None
    where: list[tuple[str, str]] = field(default_factory=list)
    tensor: TensorPattern | None = None

    def __bool__(self) -> bool:
        return self.errors or self.node is not None or bool(self.where) or self.tensor is not None

    def accepts(self, span: SpanData) -> bool:
        if self.errors and span.status != records.ERROR:
            return False
        if self.node is not None and not self.node.matches(span):
            return False
        if not self.where and self.tensor is None:
            return True
        holders = [span.attributes, *(event.attributes for event in span.events)]
        for key, value in self.where:
            if (key, value) != ("name", span.name) and not any(_has(each, key, value) for each in holders):
                return False
        return self.tensor is None or any(_mentions(each, self.tensor) for each in holders)


def _has(attributes: Attributes, key: str, wanted: str) -> bool:
    for prefix in _OPTIONAL_PREFIXES:
        value = attributes.get(prefix + key, [])
        items = value if isinstance(value, list) else [value]
        if any(_is_spelt(item, wanted) for item in items):
            return True
    return False


def _is_spelt(value: Scalar, text: str) -> bool:
    return str(value).lower() == text.lower() if type(value) is bool else str(value) == text


def _mentions(attributes: Attributes, pattern: TensorPattern) -> bool:
    is_only_a_name = pattern.shape is None and pattern.dtype is None
    for key, value in attributes.items():
        if isinstance(value, str):
            # The argument's name stands in for that of a tensor that has none.
            argument = key.removeprefix(schema.ARGUMENT_PREFIX)
            if any(matches(pattern, name or argument, sizes, dtype) for name, sizes, dtype in tensors_in(value)):
                return True
        elif isinstance(value, list) and is_only_a_name and pattern.name in value:
            return True
    return False
