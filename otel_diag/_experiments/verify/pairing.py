"""Works out which values of a second ONNX model stand for which of the first.

A name alone is not enough, since two exports may number their values differently. A pair must also be computed from
values that are pairs themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from ..._graph.onnx_graph import inputs_of

QUANTIZED_SUFFIX = "_quantized"
# onnxruntime's quantiser has these names for a value. Where it folds a ReLU away, the plain name is the value before.
_SUFFIXES = ("_DequantizeLinear_Output", "", QUANTIZED_SUFFIX)
_MAX_NODES_SEARCHED = 64


class Flow:
    """How the values of a graph lead to each other. `types` has the element type of each tensor."""

    def __init__(self, graph: Any, inputs: Collection[str], types: Mapping[str, int]) -> None:
        self.types = types
        self.constants = {each.name for each in graph.initializer}
        nodes = list(graph.node)
        reads = [list(inputs_of(node)) for node in nodes]
        positions = {name: position for position, node in enumerate(nodes) for name in node.output if name}
        earlier = {at: [positions[name] for name in names if name in positions] for at, names in enumerate(reads)}
        is_sorted = all(each < at for at, before in earlier.items() for each in before)
        # onnxruntime's converter to float16 leaves its casts at the end of the list.
        order = range(len(nodes)) if is_sorted else list(TopologicalSorter(earlier).static_order())
        self.nodes = [nodes[each] for each in order]
        self.producers = {name: position for position, node in enumerate(self.nodes) for name in node.output if name}
        self.variable = set(inputs)
        self.reads: list[list[str]] = []  # Each node's inputs that depend on the model's.
        self.readers: dict[str, list[int]] = defaultdict(list)
        for position, each in enumerate(order):
            self.reads.append([name for name in reads[each] if name in self.variable])
            for name in self.reads[-1]:
                self.readers[name].append(position)
            self.variable.update(filter(None, nodes[each].output) if self.reads[-1] else ())

    def behind(self, position: int, known: Collection[str]) -> tuple[list[int], set[str]]:
        """The nodes that compute a node's results from the `known` values, and the known values that they read."""
        positions, read = [position], set()
        seen = {position}
        for each in positions:
            for name in self.reads[each]:
                if name in known:
                    read.add(name)
                elif (producer := self.producers.get(name)) is not None and producer not in seen:
                    seen.add(producer)
                    positions.append(producer)
        return sorted(positions), read


class Pairing(NamedTuple):
    """The second model's name for each of the first's values that has a counterpart, inputs included."""

    names: dict[str, str]

    @classmethod
    def of(cls, first: Flow, second: Flow, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> Pairing:
        names = dict(inputs)
        firsts_names = {other: name for name, other in names.items()}
        reserved = set(outputs.values())

        def reads_of(position: int) -> set[str]:
            return {firsts_names[each] for each in second.behind(position, firsts_names)[1]}

        def has_reads(read: set[str], position: int) -> bool:
            return reads_of(position) == read

        for position, node in enumerate(first.nodes):
            if not first.reads[position]:
                continue
            _, read = first.behind(position, names)
            starts = [names[each] for each in read]
            twin = _twin(node, first, second, starts, firsts_names, partial(has_reads, read))
            for number, name in enumerate(node.output):
                base = twin.output[number] if twin is not None and number < len(twin.output) else name
                base = base.removesuffix(QUANTIZED_SUFFIX) if not name.endswith(QUANTIZED_SUFFIX) else base
                candidates = [outputs[name]] if name in outputs else [base + each for each in _SUFFIXES]
                for other in candidates:
                    is_free = other not in firsts_names and (name in outputs or other not in reserved)
                    if is_free and other in second.producers and _is_convertible(name, other, first, second):
                        fits = name in outputs or not read.isdisjoint(reads_of(second.producers[other]))
                        if fits and other in second.variable:
                            names[name], firsts_names[other] = other, name
                            break
        return cls(names)


def scale_and_zero_point(name: str) -> list[str]:
    return [f"{name.removesuffix(QUANTIZED_SUFFIX)}_{part}" for part in ("scale", "zero_point")]


def _is_convertible(name: str, other: str, first: Flow, second: Flow) -> bool:
    if name not in first.types or other not in second.types:
        return False
    is_stored_as_integers = other.endswith(QUANTIZED_SUFFIX) and first.types[name] != second.types[other]
    return not is_stored_as_integers or second.constants.issuperset(scale_and_zero_point(other))


def _twin(
    node: Any, first: Flow, second: Flow, starts: Iterable[str], taken: Collection[str], has_same_reads: Any
) -> Any:
    """The second model's node that does the same op on the same values, if there is clearly one."""
    namesake = second.producers.get(node.output[0])
    if namesake is not None and second.nodes[namesake].op_type == node.op_type and has_same_reads(namesake):
        return second.nodes[namesake]
    nearby = [each for name in sorted(starts) for each in second.readers[name][:_MAX_NODES_SEARCHED]]
    found: list[Any] = []
    for position in nearby:
        other = second.nodes[position]
        if other.output[0] in taken:
            continue
        if other.op_type == node.op_type and has_same_reads(position):
            # A node that has taken in the one behind it has that one's name, and gives another value than before.
            owner = first.producers.get(other.output[0])
            is_fused = owner is not None and first.nodes[owner].op_type != node.op_type
            found += [] if is_fused or other in found else [other]
        elif len(nearby) < _MAX_NODES_SEARCHED:
            nearby += second.readers[other.output[0]]
    weights = set(node.input) - first.variable
    found = [each for each in found if not weights.isdisjoint(each.input)] or found
    return found[0] if len(found) == 1 else None
