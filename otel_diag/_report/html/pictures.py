"""Makes a picture of the graph around each of the first few findings."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from ..._journal.surroundings import NearbyNode
from ..._source.context import numbered_lines
from ..._source.headline import one_line, short_type
from ..._source.locations import frame_at
from ..analysis.findings import Finding, ModelLine
from ..analysis.scan import Scan
from ..summary.answer_lines import lines_around, op_at
from ..summary.messages import telling_lines
from ..text.wording import shown_path
from .layout import Layout, Point, lay_out
from .surroundings import linked_surroundings, recorded_surroundings

_MAX_PICTURES = 5
_MAX_FINDINGS_MARKED = 40
_MAX_ENTERING_VALUES = 4
# These are in em.
_CHARACTER_WIDTH = 0.62
_BOX_PADDING = 1.3
_NARROWEST_BOX = 6
_WIDEST_BOX = 19


class Box(NamedTuple):
    """A node, or a value that enters the picture. `facts` and `code` are shown while it is selected."""

    title: str
    subtitle: str
    role: str  # "failed", "suspect", "warned", "running", "node" or "value".
    facts: list[tuple[str, str]]
    code: list[tuple[int, str, bool]]

    @property
    def width(self) -> float:
        longest = max(len(self.title) + 2 * (self.role not in ("node", "value")), len(self.subtitle))
        return min(max(longest * _CHARACTER_WIDTH + _BOX_PADDING, _NARROWEST_BOX), _WIDEST_BOX)


class Picture(NamedTuple):
    """The first box is the finding's own node, which is selected on arrival."""

    title: str
    boxes: list[Box]
    layout: Layout

    @property
    def in_reading_order(self) -> list[tuple[Box, Point, int]]:
        """Each box with its corner and its position in `boxes`. The arrow keys follow this order."""
        placed = zip(self.boxes, self.layout.corners, range(len(self.boxes)), strict=True)
        return sorted(placed, key=lambda each: each[1][::-1])


def pictures_of(scan: Scan) -> list[Picture]:
    findings = list(islice(_findings_to_draw(scan), _MAX_FINDINGS_MARKED))
    recorded = {finding: recorded_surroundings(finding) for finding in findings}
    marked: dict[Hashable, Finding] = {}
    for finding, nodes in recorded.items():
        for node in (each for each in nodes if each.is_centre):
            marked.setdefault(_identity(node, finding), finding)
    drawn: set[Hashable] = set()
    pictures: list[Picture] = []
    for finding, nodes in recorded.items():
        if len(pictures) == _MAX_PICTURES:
            break
        if not nodes and finding.node_span:
            nodes = linked_surroundings(scan.run.choice, finding.node_span)
        centres = {_identity(node, finding) for node in nodes if node.is_centre}
        if not centres <= drawn:
            pictures.append(_picture(finding, nodes, marked | dict.fromkeys(centres, finding)))
            drawn |= centres | marked.keys() & {_identity(node, finding) for node in nodes}
    return pictures


def _findings_to_draw(scan: Scan) -> Iterator[Finding]:
    """The answer comes first. Of findings that are alike, as in each layer of a model, one is enough."""
    seen = set()
    for finding in filter(None, [scan.answer, *scan.failures, *scan.open_work, *scan.warnings]):
        node = finding.node
        likeness = finding.conversion, node and node.op, finding.source
        if (node or finding.suspects) and likeness not in seen:
            seen.add(likeness)
            yield finding


def _identity(node: NearbyNode, finding: Finding) -> Hashable:
    return finding.conversion, node.op, tuple(node.outputs) or node.id


def _picture(finding: Finding, nodes: list[NearbyNode], marked: dict[Hashable, Finding]) -> Picture:
    unique: dict[Hashable, NearbyNode] = {}
    for node in sorted(nodes, key=lambda each: not each.is_centre):
        unique.setdefault(_identity(node, finding), node)
    nodes = list(unique.values())
    types = {name: text for node in nodes for name, text in (node.inputs | node.outputs).items() if text}
    boxes = [_node_box(node, types, marked.get(key), finding) for key, node in unique.items()]
    producers = {name: position for position, node in enumerate(nodes) for name in node.outputs}
    entering = [name for node in nodes if node.is_centre for name in node.inputs if name not in producers]
    for name in islice(dict.fromkeys(each for each in entering if each in types), _MAX_ENTERING_VALUES):
        producers[name] = len(boxes)
        boxes.append(Box(name, types[name], "value", [("value", name), ("type", types[name])], []))
    edges = {
        (producers[name], position): None
        for position, node in enumerate(nodes)
        for name in node.inputs
        if producers.get(name, position) != position
    }
    subject = op_at(finding.node.op, f"node {finding.node.id}") if finding.node else "the suspects"
    return Picture(f"The graph around {subject}", boxes, lay_out([box.width for box in boxes], edges))


def _node_box(node: NearbyNode, types: dict[str, str], own: Finding | None, drawn: Finding) -> Box:
    """`own` is the node's own finding, if it has one, and `drawn` is that of the picture."""

    def values(names: dict[str, str]) -> str:
        return "\n".join(f"{name}  {types.get(name, '')}".rstrip() for name in names)

    role = _role(own) if own else "node"
    facts = [
        ("op", node.op),
        (role, own and _reason(own)),
        ("certainty", own and own.node and own.certainty),
        ("node", ", ".join(str(each) for each in (node.id, node.name) if each is not None)),
        ("module", node.module),
        ("inputs", values(node.inputs)),
        ("outputs", values(node.outputs)),
        ("note", node.has_more_values and "it has more inputs or outputs than these"),
        ("line", shown_path(node.source) if node.source else "not known"),
    ]
    title = (node.op or f"node {node.id}").removesuffix(".default")
    subtitle = next((types[name] for name in node.outputs if name in types), node.name or "")
    return Box(title, subtitle, role, [(key, str(text)) for key, text in facts if text], _code(node, own or drawn))


def _role(finding: Finding) -> str:
    if finding.node is None:
        return "suspect"
    if finding.span.end is None:
        return "running"
    return "failed" if finding.level == "error" else "warned"


def _reason(finding: Finding) -> str:
    if finding.span.end is None:
        return "the node is still being converted"
    kind = "" if finding.death else short_type(finding.kind)
    return ": ".join(filter(None, [kind, one_line("\n".join(telling_lines(finding.message, is_place_known=True)))]))


def _code(node: NearbyNode, finding: Finding) -> list[tuple[int, str, bool]]:
    """The node's line. The lines around it are known if it is among those that were recorded with the finding."""
    frame, around = frame_at(node.source), frame_at(finding.source)
    if frame is None:
        return []
    context = finding.line.source_context if around and around[0] == frame[0] else None
    text = node.source_text or numbered_lines(context or "").get(frame[1], "").strip()
    text = text or (finding.line.source_text if node.source == finding.source else "") or ""
    lines = lines_around(ModelLine(node.source, text, source_context=context), frame[1]) if text else {}
    return [(number, line, number == frame[1]) for number, line in lines.items()]
