"""Laying out a lineage as rows, newest first, joined by lines that run in lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from promptstem.registry.tracing.tree import Node

_ROW_HEIGHT = 48  # as in the stylesheet
_LANE_WIDTH = 18
_MARGIN = 14
_WIDEST = 180  # of all lanes together


@dataclass(frozen=True)
class Dot:
    node: Node
    x: float
    y: float


@dataclass(frozen=True)
class Edge:
    path: str
    kind: str  # trunk, branch, merge (to a second parent) or cut (to a parent that is not shown)


@dataclass(frozen=True)
class Graph:
    dots: list[Dot]
    edges: list[Edge]
    width: float
    height: float


def lay_out(nodes: Sequence[Node], chosen: int) -> Graph:
    """The chosen version and its first parents have the left lane to themselves."""
    newest_first = sorted(nodes, key=lambda node: node.version, reverse=True)
    trunk = _trunk(newest_first, chosen)
    lanes = _assign_lanes(newest_first, trunk)
    last_lane = max(lanes.values(), default=0)
    spacing = min(_LANE_WIDTH, _WIDEST / (last_lane or 1))
    xs = {number: round(_MARGIN + spacing * lane, 1) for number, lane in lanes.items()}
    dots = {
        node.version: Dot(
            node, _MARGIN if node.version in trunk else xs[node.version], _ROW_HEIGHT * (row + 0.5)
        )
        for row, node in enumerate(newest_first)
    }
    edges = sorted(_edges(dots, xs, trunk), key=lambda edge: edge.kind == "trunk")
    width = 2 * _MARGIN + spacing * last_lane
    return Graph(list(dots.values()), edges, width, _ROW_HEIGHT * len(dots))


def _trunk(newest_first: Sequence[Node], chosen: int) -> set[int]:
    trunk = set()
    wanted: tuple[int, ...] = (chosen,)
    for node in newest_first:
        if node.version in wanted:
            trunk.add(node.version)
            wanted = node.parents[:1]
    return trunk


def _assign_lanes(newest_first: Sequence[Node], trunk: set[int]) -> dict[int, int]:
    """The lane that gathers a version's children, from the newest of them down to its own row.

    No two versions share a lane at one row, so a line never passes through another's dot.
    """
    shown = {node.version for node in newest_first}
    lanes: dict[int, int] = {}
    taken = {0} if trunk else set()

    def take_lane(number: int) -> None:
        if number in shown and number not in lanes:
            lanes[number] = next(lane for lane in count() if lane not in taken)
            taken.add(lanes[number])

    for node in newest_first:
        on_trunk = node.version in trunk
        if not on_trunk:
            take_lane(node.version)
        if node.version in lanes:
            taken.remove(lanes[node.version])
        for parent in node.parents[1:] if on_trunk else node.parents:
            take_lane(parent)
    return lanes


def _edges(dots: dict[int, Dot], xs: dict[int, float], trunk: set[int]) -> Iterator[Edge]:
    for number, child in dots.items():
        for rank, parent in enumerate(child.node.parents):
            if parent not in dots:
                yield Edge(f"M{child.x} {child.y} v{_ROW_HEIGHT / 2}", "cut")
            elif rank == 0 and number in trunk:
                yield Edge(f"M{child.x} {child.y} V{dots[parent].y}", "trunk")
            else:
                yield Edge(_path(child, xs[parent], dots[parent]), "merge" if rank else "branch")


def _path(child: Dot, lane_x: float, parent: Dot) -> str:
    """Into the lane within one row, straight down it, and out to the parent within the last."""
    if parent.y - child.y == _ROW_HEIGHT:
        return f"M{child.x} {child.y} {_bend(child.x, parent.x)}"
    into, out = _bend(child.x, lane_x), _bend(lane_x, parent.x)
    return f"M{child.x} {child.y} {into} V{parent.y - _ROW_HEIGHT} {out}"


def _bend(start: float, end: float) -> str:
    across, half = round(end - start, 1), _ROW_HEIGHT / 2
    return f"c0 {half} {across} {half} {across} {_ROW_HEIGHT}"
