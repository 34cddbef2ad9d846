"""Laying out a lineage as rows, newest first, joined by lines that run in lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from promptstem.registry.tracing.tree import Node

ROW_HEIGHT = 48

_LANE_WIDTH = 20
_MARGIN = 14
_WIDEST = 140  # of all lanes together, which leaves a phone room for the words


@dataclass(frozen=True)
class Dot:
    node: Node
    x: float
    y: float


@dataclass(frozen=True)
class Edge:
    path: str
    merge: bool  # it leads to a second parent
    trunk: bool  # it is on the chosen version's line of first parents


@dataclass(frozen=True)
class Graph:
    dots: list[Dot]
    edges: list[Edge]
    width: float
    height: float


def lay_out(nodes: Sequence[Node], chosen: int) -> Graph:
    """The chosen version and its first parents keep the left lane, as the stem of the tree."""
    newest_first = sorted(nodes, key=lambda node: node.version, reverse=True)
    trunk = _trunk(newest_first, chosen)
    lanes = _assign_lanes(newest_first, trunk)
    last_lane = max(lanes.values(), default=0)
    spacing = min(_LANE_WIDTH, _WIDEST / (last_lane or 1))
    dots = {
        node.version: Dot(
            node, round(_MARGIN + spacing * lanes[node.version], 1), ROW_HEIGHT * (row + 0.5)
        )
        for row, node in enumerate(newest_first)
    }
    edges = sorted(_edges(dots, trunk), key=lambda edge: edge.trunk)
    width = 2 * _MARGIN + spacing * last_lane
    return Graph(list(dots.values()), edges, width, ROW_HEIGHT * len(dots))


def _trunk(newest_first: Sequence[Node], chosen: int) -> set[int]:
    trunk = {chosen}
    for node in newest_first:
        if node.version in trunk:
            trunk.update(node.parents[:1])
    return trunk


def _assign_lanes(newest_first: Sequence[Node], trunk: set[int]) -> dict[int, int]:
    """A version holds a lane from its newest child down to its own row."""
    shown = {node.version for node in newest_first}
    held = dict.fromkeys(trunk & shown, 0)
    lanes: dict[int, int] = {}

    def free_lane() -> int:
        taken = set(held.values())
        return next(lane for lane in count() if lane not in taken)

    for node in newest_first:
        lane = lanes[node.version] = held.pop(node.version) if node.version in held else free_lane()
        for parent in node.parents:
            if parent in shown and parent not in held:
                held[parent] = free_lane() if lane in held.values() else lane
    return lanes


def _edges(dots: dict[int, Dot], trunk: set[int]) -> Iterator[Edge]:
    for number, child in dots.items():
        for rank, parent in enumerate(child.node.parents):
            if parent in dots:
                yield Edge(_path(child, dots[parent]), rank > 0, rank == 0 and number in trunk)


def _path(child: Dot, parent: Dot) -> str:
    """Into the parent's lane within one row, and then straight down it."""
    middle, joined = child.y + ROW_HEIGHT / 2, child.y + ROW_HEIGHT
    bend = f"C{child.x} {middle} {parent.x} {middle} {parent.x} {joined}"
    return f"M{child.x} {child.y} {bend} V{parent.y}"
