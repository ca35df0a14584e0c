"""What a task may know about where an action leads: observed successors, or a simulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Demonstrations, Options
from lfir.logic.packed import Array
from lfir.logic.states import States

Scorer = Callable[[States, Options], Array]
"""Gives a logit (P,) to each option."""
MOST_STATES = 100_000


@dataclass(frozen=True, eq=False)
class Successors:
    """Each step leads to the next one of its episode.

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


class StateGraph(NamedTuple):
    """Every unsolved state within reach of the demonstrations.

    Attributes:
        states: What is true in each.
        options: Their legal actions.
        moves: (2, n) options, and the states that they lead to. Other options end the episode.
        visited: (S,) the state of each demonstrated step.
    """

    states: States
    options: Options
    moves: Array
    visited: Array


class Arrivals(NamedTuple):
    """Relational states, and where their options lead.

    Attributes:
        states: First those that have `options`, and then those that are only arrived in.
        options: The legal actions of the former.
        moves: (P, states) the chance that each option leads to each state.
        visited: (S,) the state of each demonstrated step; -1 where the step is left out.
        ended: (states,) how often training shows an episode to end in each,
        went_on: and how often to go on.
    """

    states: States
    options: Options
    moves: sparse.csr_array
    visited: Array
    ended: Array
    went_on: Array


class Practice(ABC):
    """Training problems, with the best plan for each so far. `rounds` says how long to practise."""

    rounds: int

    @abstractmethod
    def demonstrations(self) -> Demonstrations:
        """The steps of those plans, and corrections of the rules' mistakes, each with a weight."""

    @abstractmethod
    def play(self, score: Scorer, seed: int) -> Array:
        """For each problem, the cost of following `score` over that of the first plan; or NaN."""

    @abstractmethod
    def improve(self, score: Scorer, rng: np.random.Generator) -> None:
        """Look for better plans with the help of `score`."""


class Simulation(ABC):
    """A simulator, together with the problems that a task uses it on."""

    @abstractmethod
    def explore(self) -> StateGraph | None:
        """All that can be reached from the demonstrated steps, unless that is too much."""

    @abstractmethod
    def expand(self, split: Array) -> Arrivals:
        """Demonstrated steps of each `split` (S,), and the states that are one move from them."""

    @abstractmethod
    def evaluate_progress(self, progress: Callable[[States], Array]) -> dict[str, float]:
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
