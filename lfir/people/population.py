"""What a fitted model knows of how people differ, whether by kinds or by traits."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule


class Course(NamedTuple):
    """How the weights moved along each group's steps.

    Attributes:
        log_policy: Per decision, (P,) each option's log-probability given the earlier steps.
        before: (S, K) the chance of each kind, or the traits, given the earlier steps.
        after: (G, K) the same given all of a group's steps.
    """

    log_policy: list[Array]
    before: Array
    after: Array


class Population(ABC):
    """Sets a person's weights to the rules' mean weights plus `position @ deviations`.

    The position (K,) is the chance of each kind, or the value of each trait.

    Attributes:
        shares: (K,) each kind's share of the people, or each trait's share of their differences.
        deviations: K numbers for each rule on which people differ. The other rules are shared.
    """

    shares: tuple[float, ...]
    deviations: Mapping[Rule, tuple[float, ...]]

    def __post_init__(self) -> None:
        for values in self.deviations.values():
            if len(values) != len(self.shares) or not np.isfinite(values).all():
                raise ValueError(f"a rule that differs needs {len(self.shares)} numbers")

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """What the K parts of a position are called, such as `kind 1`."""

    @abstractmethod
    def follow(self, rules: Sequence[WeightedRule], data: Demonstrations) -> Course:
        """Predict each step from the earlier steps of its group."""

    @abstractmethod
    def columns(self, after: Array) -> dict[str, Array]:
        """The columns by which `Model.people` describes groups at some positions (G, K)."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Plain data for `rules.json`, apart from the deviations, which go with their rules."""

    def weights(self, rules: Sequence[WeightedRule], position: Array) -> Array:
        """(..., R) the rules' weights at positions (..., K)."""
        unused = dict(self.deviations)  # A rule that is written twice deviates once.
        shared = (0.0,) * len(self.names)
        deviations = np.reshape([unused.pop(r.rule, shared) for r in rules], (-1, len(shared)))
        return np.array([r.weight for r in rules]) + position @ deviations.T
