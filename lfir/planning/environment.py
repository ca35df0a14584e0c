"""What planning needs of a simulator."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from lfir.data.demonstrations import Options
from lfir.data.transitions import Scorer
from lfir.logic.packed import Array
from lfir.logic.states import States

State = TypeVar("State", bound=Hashable)
TIE = 1e-6
"""Logits that differ by less are equally good."""


class Environment(ABC, Generic[State]):
    """A deterministic simulator with immutable states.

    An action is a row (1 + A,) of its number and its objects, as in `Options`.
    """

    @abstractmethod
    def observe(self, states: Sequence[State]) -> tuple[States, Options]:
        """The facts and the legal actions of unsolved states. A dead end has no options."""

    @abstractmethod
    def after(self, state: State, action: Array) -> State:
        """The state to which a legal action leads."""

    @abstractmethod
    def solved(self, state: State) -> bool:
        """Whether the episode ends here."""

    @abstractmethod
    def step_limit(self, start: State) -> int:
        """How many moves a policy may take on the problem that starts here."""

    def unmet(self, state: State) -> int:
        """How many parts of the goal are not yet reached, if the goal has parts."""
        return 0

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
    environment: Environment,
    states: Sequence[Hashable],
    score: Scorer,
    rng: np.random.Generator,
    temperature: Array | float = 0.0,
) -> list[Ranking]:
    """Order each state's actions by their logits, with ties in random order.

    With a temperature, one for all states or (states,), the order is a draw from the softmax.
    """
    facts, options = environment.observe(states)
    logits = score(facts, options)
    scale = np.broadcast_to(np.maximum(temperature, TIE / 100), len(states))
    drawn = logits + scale[options.step] * rng.gumbel(size=len(options))
    rows = np.column_stack([options.kind.astype(np.int16), options.args])
    rankings = []
    for start, end in zip(options.starts[:-1], options.starts[1:], strict=True):
        order = start + np.argsort(-drawn[start:end])
        regret = logits[order].max(initial=-np.inf) - logits[order]
        rankings.append(Ranking(rows[order], np.where(regret < TIE, 0.0, regret)))
    return rankings
