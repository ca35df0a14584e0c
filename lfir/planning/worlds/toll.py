"""Finding Path with tolls, walked by a soft-optimal expert."""

from functools import lru_cache

import numpy as np
from scipy.sparse.csgraph import shortest_path

from lfir.datamodules.facts.scenes import Scene
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.planning.worlds.path import FindingPath, Graph, Position, nearest_neighbours

STEP_COST = 2.0
TOLL = 4.0
FAR = 10


def entry_costs(graph: Graph) -> Array:
    """(N,) what it costs to step onto each node."""
    return STEP_COST + TOLL * graph.toll


@lru_cache(64)
def _desirability(graph: Graph) -> Array:
    """(N,) z = exp(soft value) of each node.

    Without discounting, the soft Bellman equation V(i) = log sum_j exp(V(j) - cost(j)) over the
    neighbours j is linear in z: z(i) = sum_j exp(-cost(j)) z(j), with z = 1 at the target.
    """
    passive = graph.edges * np.exp(-entry_costs(graph))
    passive[graph.target] = 0
    nodes = np.arange(len(passive))
    return np.linalg.solve(np.eye(len(nodes)) - passive, nodes == graph.target)


class TollRoads(FindingPath):
    """A quarter of the nodes charge a toll. The expert prefers cheap routes, softly."""

    schema = FactSchema({**FindingPath.schema.facts, "toll": 1}, {"go": 1})

    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> Position:
        """Any two connected nodes; in tests, far apart for the graph's size."""
        least = min(FAR, max(1, size // 8)) if test else 1
        while True:
            edges = nearest_neighbours(rng.integers(3, 5, size), rng)
            distances = shortest_path(edges, unweighted=True)
            if len(pairs := np.argwhere(np.isfinite(distances) & (distances >= least))):
                start, target = pairs[rng.integers(len(pairs))].tolist()
                toll = rng.permutation(size) < round(size / 4)
                return Position(Graph(edges, target, distances[target], toll), start)

    def scene(self, state: Position) -> Scene:
        scene = super().scene(state)
        return scene._replace(facts={**scene.facts, "toll": np.argwhere(state.graph.toll)})

    def step_limit(self, start: Position) -> int:
        return 4 * super().step_limit(start)

    def expert(self, state: Position, legal: Array) -> Array:
        return (np.exp(-entry_costs(state.graph)) * _desirability(state.graph))[legal[:, 1]]
