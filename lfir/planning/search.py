"""A complete best-first search that departs from the rules as little as it can."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count, islice

import numpy as np

from lfir.data.transitions import Scorer
from lfir.logic.packed import Array
from lfir.planning.world import MOST_BYTES, Ranking, World, rank

_PER_GOAL = 1.0  # The regret that reaching one part of the goal makes up for.
_WIDENING = 400  # Batches grow each time that so many states have been seen.
_WIDEST = 8


@dataclass(eq=False)
class _Node:
    """A state, and the path to it. `regret` sums how far each move trailed the best one.

    A state is `stale` if each of its facts has held before, with as many goals unmet (its novelty
    is above 1, in the terms of width-based search).
    """

    state: Hashable
    unmet: int
    parent: _Node | None = None
    action: Array | None = None
    depth: int = 0
    regret: float = 0.0
    stale: bool = False

    def plan(self) -> list[Array]:
        actions = []
        node = self
        while node.parent and node.action is not None:
            actions.append(node.action)
            node = node.parent
        return actions[::-1]


Priority = Callable[[_Node, float], tuple[float, ...]]
"""Orders the moves on offer, given a move's node and its own regret. The least goes first."""

_ORDERS: tuple[tuple[Priority, int], ...] = (
    # Press on from the deepest state, which gets out of a short loop at once.
    (lambda node, regret: (-node.depth, regret), 1),
    # Keep what has been reached of the goal, and find the likeliest way to more.
    (lambda node, regret: (node.unmet, node.regret + regret, -node.depth), 2),
    # Likewise, but only from states that brought something new, which gets off a plateau.
    (lambda node, regret: (node.stale, node.unmet + regret, node.regret), 2),
    # Try the likeliest path of all, which goes back on a dead end.
    (lambda node, regret: (node.regret + regret + _PER_GOAL * node.unmet, -node.depth), 3),
)
"""Each order, with how many states it adds to a batch."""


class _Queue:
    """Untried moves. A node's next move joins the queue only when the one before it leaves."""

    def __init__(self, priority: Priority) -> None:
        self.priority = priority
        self._heap: list[tuple[tuple[float, ...], int, _Node, Ranking, int]] = []
        self._newest_first = count(0, -1)

    def offer(self, node: _Node, ranking: Ranking, place: int = 0) -> None:
        if place < len(ranking.regret):
            key = self.priority(node, float(ranking.regret[place]))
            heappush(self._heap, (key, next(self._newest_first), node, ranking, place))

    def new_states(self, world: World, seen: set[Hashable]) -> Iterator[_Node]:
        """Make moves in order. Yields the states that are not in `seen`, which they then join."""
        while self._heap:
            *_, node, ranking, place = heappop(self._heap)
            self.offer(node, ranking, place + 1)
            action = ranking.actions[place]
            state = world.after(node.state, action)
            if state not in seen:
                seen.add(state)
                regret = node.regret + float(ranking.regret[place])
                yield _Node(state, world.unmet(state), node, action, node.depth + 1, regret)


def search(
    world: World,
    start: Hashable,
    score: Scorer,
    rng: np.random.Generator,
    deadline: float = math.inf,
    most: float = math.inf,
) -> list[Array] | None:
    """A plan; None if there is none, or none is found within the limits.

    Those are `most` states, `time.monotonic`'s deadline, and `MOST_BYTES`.
    """
    queues = [(_Queue(priority), share) for priority, share in _ORDERS]
    seen = {start}
    batch = [_Node(start, world.unmet(start))]
    met: dict[int, set[Hashable]] = defaultdict(set)
    held = 0
    while batch and len(seen) <= most and held < MOST_BYTES and time.monotonic() < deadline:
        for node in batch:
            if world.solved(node.state):
                return node.plan()
            atoms = world.atoms(node.state)
            node.stale = atoms <= met[node.unmet]
            met[node.unmet].update(atoms)
        rankings = rank(world, [node.state for node in batch], score, [rng] * len(batch))
        for node, (actions, regret) in zip(batch, rankings, strict=True):
            held += world.footprint(node.state) + actions.nbytes + regret.nbytes
        width = min(1 + len(seen) // _WIDENING, _WIDEST)
        for queue, _ in queues:
            for node, ranking in zip(batch, rankings, strict=True):
                queue.offer(node, ranking)
        batch = [
            node
            for queue, share in queues
            for node in islice(queue.new_states(world, seen), share * width)
        ]
    return None
