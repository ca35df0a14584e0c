"""A simulator as lfir plays it, be it a built-in puzzle, a PDDL domain or a user's own."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence, Set
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from lfir.data.demonstrations import Options
from lfir.data.transitions import Scorer
from lfir.datamodules.facts.scenes import Scene, pack_scenes
from lfir.datamodules.facts.schema import FactSchema
from lfir.logic.packed import Array
from lfir.logic.states import States

State = TypeVar("State", bound=Hashable)
TIE = 1e-6
"""Logits that differ by less are equally good."""
MOST_BYTES = 1 << 30
"""What the states that one search or look-ahead holds may take, by their `footprint`."""


class World(ABC, Generic[State]):
    """A deterministic simulator with immutable states, on numbered objects.

    An action is a row (1 + A,) of its number and its objects, as in `Scene.legal`.

    Attributes:
        schema: Its facts and actions.
        sizes: The least and the greatest size of a training problem.
    """

    schema: FactSchema

    def __init__(self, sizes: tuple[int, int]) -> None:
        self.sizes = sizes

    @abstractmethod
    def problem(self, size: int, rng: np.random.Generator, test: bool = False) -> State:
        """The start of a random problem, for training or for a test."""

    @abstractmethod
    def scene(self, state: State) -> Scene:
        """The facts of a state and, unless it is solved, its legal actions. A dead end has none."""

    @abstractmethod
    def after(self, state: State, action: Array) -> State:
        """The state to which a legal action leads."""

    @abstractmethod
    def solved(self, state: State) -> bool:
        """Whether the episode ends here."""

    @abstractmethod
    def step_limit(self, start: State) -> int:
        """How many moves a policy may take on the problem that starts here."""

    def observe(self, states: Sequence[State]) -> tuple[States, Options]:
        """The scenes of some states, packed as rules read them."""
        return pack_scenes([self.scene(state) for state in states], self.schema)

    def training_problem(self, rng: np.random.Generator) -> State:
        """An unsolved problem of a random size within `sizes`."""
        while True:
            state = self.problem(int(rng.integers(*self.sizes, endpoint=True)), rng)
            if not self.solved(state):
                return state

    def unmet(self, state: State) -> int:
        """How many parts of the goal are not yet reached, if the goal has parts."""
        return 0

    def atoms(self, state: State) -> Set[Hashable]:
        """The facts that can change. A search looks first at states that bring a new one."""
        return frozenset()

    def footprint(self, state: State) -> int:
        """Roughly the bytes that it takes to keep a state, with the path to it."""
        return 1000 + sys.getsizeof(self.atoms(state))

    def cost(self, start: State, plan: Sequence[Array]) -> float:
        """What some actions cost on the problem that starts here."""
        return len(plan)

    def trim(self, start: State, plan: list[Array], deadline: float) -> list[Array]:
        """The plan without the needless actions that are found by `time.monotonic`'s deadline."""
        return plan


class Ranking(NamedTuple):
    """A state's legal actions (n, 1 + A), best first, and (n,) by how much each trails the top."""

    actions: Array
    regret: Array


def rank(
    world: World,
    states: Sequence[Hashable],
    score: Scorer,
    rngs: Sequence[np.random.Generator],
    temperature: Array | float = 0.0,
) -> list[Ranking]:
    """Order each state's actions by their logits, with ties in random order.

    With a temperature, one for all states or (states,), the order is a draw from the softmax.
    Each state has its own generator, so that one play's luck does not depend on the others.
    """
    facts, options = world.observe(states)
    logits = score(facts, options)
    scale = np.broadcast_to(np.maximum(temperature, TIE / 100), len(states))
    rows = options.rows()
    rankings = []
    for (start, end), rng, spread in zip(pairwise(options.starts), rngs, scale, strict=True):
        regret = logits[start:end].max(initial=-np.inf) - logits[start:end]
        regret[regret < TIE] = 0.0
        order = (regret - rng.gumbel(0.0, spread, end - start)).argsort()
        rankings.append(Ranking(rows[start + order], regret[order]))
    return rankings
