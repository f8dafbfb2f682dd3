"""Places boxes in rows, with the edges running downwards. grandalf does the work."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

from grandalf.graphs import Edge, Graph, Vertex
from grandalf.layouts import SugiyamaLayout

Point = tuple[float, float]

# All lengths are in em, so that a picture shrinks with its font.
BOX_HEIGHT = 3.1
_GAP_IN_ROW = 0.9
_GAP_BETWEEN_ROWS = 1.9
_MARGIN = 0.5


class Layout(NamedTuple):
    width: float
    height: float
    corners: list[Point]  # The top left of each box.
    paths: list[str]  # Each edge, as the data of an SVG path.


def lay_out(widths: Sequence[float], edges: Iterable[tuple[int, int]]) -> Layout:
    """An edge has the positions of two boxes in `widths`. Parts that no edge joins stand side by side."""
    vertices = [Vertex(position) for position in range(len(widths))]
    for vertex, width in zip(vertices, widths, strict=True):
        vertex.view = SimpleNamespace(w=width, h=BOX_HEIGHT)
    arrows = [Edge(vertices[source], vertices[target]) for source, target in edges]
    for arrow in arrows:
        arrow.view = SimpleNamespace(points=[])
        arrow.view.setpath = arrow.view.points.extend

    corners: list[Point] = [(0, 0)] * len(widths)
    paths = []
    right = 0.0
    for part in Graph(vertices, arrows).C:
        rows = SugiyamaLayout(part)
        rows.xspace, rows.yspace, rows.dw, rows.dh = _GAP_IN_ROW, _GAP_BETWEEN_ROWS, 0, BOX_HEIGHT
        rows.init_all(optimize=True)
        rows.draw()
        bends = [x for arrow in part.sE for x, _ in arrow.view.points]
        shift = right + _MARGIN - min([*bends, *(each.view.xy[0] - each.view.w / 2 for each in part.sV)])
        for vertex in part.sV:
            x, y = vertex.view.xy
            corners[vertex.data] = (x + shift - vertex.view.w / 2, y + _MARGIN - BOX_HEIGHT / 2)
        paths += [_path([(x + shift, y + _MARGIN) for x, y in arrow.view.points]) for arrow in part.sE]
        right = shift + _MARGIN + max([*bends, *(each.view.xy[0] + each.view.w / 2 for each in part.sV)])
    return Layout(right, max(y for _, y in corners) + BOX_HEIGHT + _MARGIN, corners, paths)


def _path(centres: list[Point]) -> str:
    """A curve from the bottom of the first box to the top of the last, straight through each row between them."""
    half = BOX_HEIGHT / 2
    pieces = [f"M{centres[0][0]:.1f} {centres[0][1] + half:.1f}"]
    for (from_x, from_y), (x, y) in pairwise(centres):
        middle = (from_y + y) / 2
        pieces.append(f"V{from_y + half:.1f} C{from_x:.1f} {middle:.1f} {x:.1f} {middle:.1f} {x:.1f} {y - half:.1f}")
    return " ".join(pieces)
