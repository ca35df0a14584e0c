"""The base class for a simulator of the user's own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic

import numpy as np

from lfir.errors import InputError
from lfir.planning.world import State


class Simulator(ABC, Generic[State]):
    """A deterministic puzzle, with facts and actions written as strings such as `on(a,b)`.

    A state is any immutable, hashable value that compares by content, such as a tuple, a frozenset
    or a frozen dataclass. It holds the whole problem, goal included: many problems are played side
    by side, so the simulator must not remember a current one.
    """

    @abstractmethod
    def problem(self, size: int, rng: np.random.Generator) -> State:
        """The start of a random problem. One that is already solved is drawn again.

        Args:
            size: How large it should be, in any sense, such as the number of objects.
            rng: The source of all its randomness, so that a seed repeats a run.
        """

    @abstractmethod
    def facts(self, state: State) -> Iterable[str]:
        """All that is true in a state. Rules see nothing else of it."""

    @abstractmethod
    def legal(self, state: State) -> Iterable[str]:
        """The actions that may be taken in an unsolved state: at least one."""

    @abstractmethod
    def after(self, state: State, action: str) -> State:
        """The state to which an action leads. The action is spelled as `legal` gave it."""

    @abstractmethod
    def solved(self, state: State) -> bool:
        """Whether the goal is reached, which ends the episode."""

    @abstractmethod
    def step_limit(self, start: State) -> int:
        """After how many moves the problem that starts here counts as unsolved."""

    def expert(self, state: State) -> str | Iterable[str]:
        """The expert's action in an unsolved state, or several that are equally good.

        It is needed only where no log supplies the demonstrations.
        """
        raise InputError(
            f"{type(self).__name__} has no expert. Give it an `expert` method, or pass a facts "
            "log of demonstrations as --data.path."
        )
