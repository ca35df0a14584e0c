"""What a task may know about where an action leads: observed successors, or a simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Demonstrations, Options
from lfir.logic.packed import Array
from lfir.logic.states import States
from lfir.logic.weighted import WeightedRule

if TYPE_CHECKING:
    from lfir.data.task import Task
    from lfir.model import Model

Scorer = Callable[[States, Options], Array]
"""Gives a logit (P,) to each option."""
Progress = Callable[[States], Array]
"""Gives a measure of progress (S,) to each state."""
MOST_STATES = 100_000


@dataclass(frozen=True, eq=False)
class Successors:
    """What a table says of its transitions: each step leads to the next one of its episode.

    Attributes:
        ended: (S,) true where the episode ends after the step, rather than being cut off.
        features: The columns that make up the state.
        state: (S,) each step's number in `matrix`, if that is given.
        matrix: Known probabilities (action, state, next state).
        rows: The columns of every state of `matrix`. By default they come from the steps.
        numbering: The column that holds `state`.
    """

    ended: Array
    features: Sequence[str]
    state: Array | None = None
    matrix: Array | None = None
    rows: States | None = None
    numbering: str | None = None


class Arrivals(NamedTuple):
    """Relational states, and where their options lead.

    Attributes:
        states: First those that have `options`, and then those that are only arrived in.
        options: The legal actions of the former.
        moves: (P, states) the chance that each option leads to each state. What a row lacks of 1
            is the chance that the episode ends in none of them.
        visited: (S,) the state of each demonstrated step; -1 where the step is left out.
        endings: (states,) how often training shows an episode to end in each, and (states,) how
            often to go on. None where `states` holds no state in which one ends.
    """

    states: States
    options: Options
    moves: sparse.csr_array
    visited: Array
    endings: tuple[Array, Array] | None = None


class Practice(ABC):
    """Training problems, with the best plan for each so far. `rounds` says how long to practise."""

    rounds: int

    @abstractmethod
    def demonstrations(self) -> Demonstrations:
        """The steps of those plans, and corrections of the rules' mistakes, each with a weight."""

    @abstractmethod
    def play(self, rules: Sequence[WeightedRule], seed: int) -> Array:
        """For each problem, the cost of following `rules` over that of the first plan; or NaN."""

    @abstractmethod
    def improve(self, rules: Sequence[WeightedRule], rng: np.random.Generator) -> None:
        """Look for better plans with the help of `rules`."""


class Environment(ABC):
    """Where an agent's rules can be played. Unlike a `Simulation`, it cannot be put in a state."""

    @abstractmethod
    def evaluate(self, model: "Model") -> dict[str, float]:
        """Figures from playing new episodes greedily."""

    @abstractmethod
    def practice(self, task: "Task") -> Practice | None:
        """A fresh start, if an expert is at hand to correct the rules."""


class Simulation(ABC):
    """A simulator, together with the problems that a task uses it on."""

    @abstractmethod
    def explore(self) -> Arrivals | None:
        """Every unsolved state within reach of the demonstrated steps, unless they are too many."""

    @abstractmethod
    def expand(self, split: Array) -> Arrivals:
        """Demonstrated steps of each `split` (S,), and the states that are one move from them."""

    @abstractmethod
    def evaluate_progress(self, progress: Progress) -> dict[str, float]:
        """Figures from playing new problems by a measure of progress alone."""

    @abstractmethod
    def rollouts(self, score: Scorer, episodes: int, rng: np.random.Generator) -> Demonstrations:
        """Training problems, played by sampling from the softmax of `score`."""

    @abstractmethod
    def evaluate(self, score: Scorer) -> dict[str, float]:
        """Figures from playing new problems greedily, such as the share solved."""

    def practice(self) -> Practice | None:
        """A fresh start, if the fit should aim at solving problems and not at imitating."""
        return None
