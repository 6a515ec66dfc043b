"""Placing a directed acyclic graph in rows, from top to bottom.

The longest path is one straight column, and every other chain of boxes is a column beside it. An
edge that skips rows runs straight down a lane of its own, and bends only between rows. So no edge
passes behind a box, and short residuals nest inside long ones.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

BOX_WIDTH = 196
_BOX_ROOM = BOX_WIDTH + 16
_LANE_ROOM = 18


class Edge(NamedTuple):
    source: int
    target: int
    lane: float | None
    """Where it crosses the rows between its ends, if there are any."""


class Layout(NamedTuple):
    rows: list[int]
    centres: list[float]
    edges: list[Edge]


class _Floor:
    """What is taken in each row."""

    def __init__(self) -> None:
        self._taken = defaultdict[int, list[tuple[float, float]]](list)

    def claim(self, rows: Sequence[int], room: float, wishes: Sequence[float]) -> float:
        """A centre that is free in all `rows`: a wish, or else the nearest to the first wish."""
        barred = {(a - room / 2, b + room / 2) for row in rows for a, b in self._taken[row]}
        ends = sorted(
            {end for span in barred for end in span}, key=lambda x: (abs(x - wishes[0]), -x)
        )
        centre = next(x for x in (*wishes, *ends) if not any(a < x < b for a, b in barred))
        for row in rows:
            self._taken[row].append((centre - room / 2, centre + room / 2))
        return centre


def lay_out(sources: Sequence[Sequence[int]]) -> Layout:
    """`sources[v]` lists the vertices, all before `v`, that have an edge to it."""
    vertices = range(len(sources))
    targets, rows = [list[int]() for _ in vertices], list[int]()
    for vertex in vertices:
        rows.append(max((rows[source] + 1 for source in sources[vertex]), default=0))
        for source in sources[vertex]:
            targets[source].append(vertex)
    heights = [0] * len(sources)
    for vertex in reversed(vertices):
        heights[vertex] = max((heights[target] + 1 for target in targets[vertex]), default=0)
        if targets[vertex] and not sources[vertex]:  # an input waits until it is needed
            rows[vertex] = min(rows[target] for target in targets[vertex]) - 1

    floor, centres = _Floor(), dict[int, float]()
    for start in sorted(vertices, key=lambda vertex: -heights[vertex]):
        if start in centres:
            continue
        chain = [start]
        while below := [
            v for v in targets[chain[-1]] if v not in centres and rows[v] == rows[chain[-1]] + 1
        ]:
            chain.append(max(below, key=heights.__getitem__))
        wishes = [centres[v] for v in (*sources[start], *targets[chain[-1]]) if v in centres]
        centre = floor.claim([rows[vertex] for vertex in chain], _BOX_ROOM, wishes or [0])
        centres |= dict.fromkeys(chain, centre)

    edges = []
    pairs = [(source, target) for target in vertices for source in sources[target]]
    for source, target in sorted(pairs, key=lambda pair: rows[pair[1]] - rows[pair[0]]):
        between, wishes = range(rows[source] + 1, rows[target]), [centres[source], centres[target]]
        lane = floor.claim(between, _LANE_ROOM, wishes) if between else None
        edges.append(Edge(source, target, lane))
    return Layout(rows, [centres[vertex] for vertex in vertices], edges)
