"""Walk to a target node of a graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from lfir.datamodules.facts.scenes import Scene
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.planning.worlds.experts import ExpertWorld, legal_rows

# The distance to the target: at most in training problems, and exactly in test problems.
LONGEST = 5
TESTED = 4


@dataclass(frozen=True, eq=False)
class Graph:
    """Edges (N, N), the target, each node's distance to it, and the nodes (N,) with a toll."""

    edges: Array
    target: int
    distance: Array
    toll: Array

    @cached_property
    def pairs(self) -> Array:
        """(edges, 2) the nodes that each edge joins."""
        return np.argwhere(self.edges)


class Position(NamedTuple):
    """A graph, and the node at which the walker is."""

    graph: Graph
    at: int


def nearest_neighbours(degrees: Array, rng: np.random.Generator) -> Array:
    """Points in a square, each joined both ways to as many of its nearest as its degree says."""
    points = rng.random((len(degrees), 2))
    rank = cdist(points, points).argsort(axis=1).argsort(axis=1)
    edges = (rank > 0) & (rank <= degrees[:, None])
    return edges | edges.T


class FindingPath(ExpertWorld[Position]):
    """Only a shortest path reaches the target within the step limit."""

    schema = FactSchema({"edge": 2, "at": 1, "target": 1}, {"go": 1})

    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> Position:
        wanted = min(TESTED if test else int(rng.integers(1, LONGEST + 1)), size - 1)
        while True:
            edges = nearest_neighbours(rng.integers(1, max(1, 3 * size // 10) + 1, size), rng)
            distances = shortest_path(edges, unweighted=True)
            if len(pairs := np.argwhere(distances == wanted)):
                start, target = pairs[rng.integers(len(pairs))].tolist()
                return Position(
                    Graph(edges, target, distances[target], np.zeros(size, bool)), start
                )

    def scene(self, state: Position) -> Scene:
        graph = state.graph
        facts = {
            "edge": graph.pairs,
            "at": np.array([[state.at]]),
            "target": np.array([[graph.target]]),
        }
        return Scene(len(graph.edges), facts, legal_rows(np.argwhere(graph.edges[state.at])))

    def after(self, state: Position, action: Array) -> Position:
        return Position(state.graph, int(action[1]))

    def solved(self, state: Position) -> bool:
        return state.at == state.graph.target

    def step_limit(self, start: Position) -> int:
        return int(start.graph.distance[start.at])

    def expert(self, state: Position, legal: Array) -> Array:
        distance = state.graph.distance
        return (distance[legal[:, 1]] < distance[state.at]).astype(float)

    def names(self, objects: int) -> list[str]:
        return [f"n{index}" for index in range(objects)]
