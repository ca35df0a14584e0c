"""What a fitted model knows of how people differ: by weights of their own, kinds or traits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule

if TYPE_CHECKING:
    from lfir.choice.own import Own


class Course(NamedTuple):
    """How the weights moved along each group's steps.

    Attributes:
        log_policy: Per decision, (P,) each option's log-probability given the earlier steps.
        before: (S, K) the person's position, given the earlier steps.
        after: (G, K) the same given all of a group's steps.
    """

    log_policy: list[Array]
    before: Array
    after: Array


class Population(ABC):
    """Sets each person's weights from a position (K,) that their earlier choices reveal.

    The position holds their deviations from the mean weights, the chance of each kind, or traits.
    """

    doubt = "(doubt about the person's weights)"
    """What `explain` calls the gap between a prediction and the policy of the person's weights."""

    @property
    @abstractmethod
    def differing(self) -> Collection[Rule]:
        """The rules on which people differ. The others are shared."""

    @abstractmethod
    def follow(self, rules: Sequence[WeightedRule], data: Demonstrations) -> Course:
        """Predict each step from the earlier steps of its group."""

    @abstractmethod
    def weights(self, rules: Sequence[WeightedRule], position: Array) -> Array:
        """(..., R) the rules' weights at positions (..., K)."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Plain data for `rules.json`, apart from what goes with each rule."""

    @abstractmethod
    def describe_rule(self, rule: Rule) -> dict[str, Any]:
        """What goes with one rule."""

    def own_weights(self) -> Own | None:
        """How each person's weights spread around the means, if the model has that."""
        return None

    @abstractmethod
    def draw(
        self, rules: Sequence[WeightedRule], data: Demonstrations, rng: np.random.Generator
    ) -> Array:
        """(S, R) the weights at each step, if every group were a new person."""

    def named(self, position: Array) -> dict[str, Array]:
        """The parts of positions (..., K) that mean something by themselves, such as `kind 1`."""
        return {}

    def columns(self, after: Array) -> dict[str, Array]:
        """The columns by which `Model.people` describes groups, beside their weights."""
        return self.named(after)


def moved(
    rules: Sequence[WeightedRule], deviations: Mapping[Rule, Sequence[float]], position: Array
) -> Array:
    """(..., R) what positions (..., K) add to the weights, given K numbers for some rules."""
    unused = dict(deviations)  # A rule that is written twice deviates once.
    shared = (0.0,) * position.shape[-1]
    table = np.reshape([unused.pop(r.rule, shared) for r in rules], (len(rules), len(shared)))
    return position @ table.T


def means(rules: Sequence[WeightedRule]) -> Array:
    """(R,) the mean weights."""
    return np.array([rule.weight for rule in rules], float)


def check_deviations(deviations: Mapping[Rule, Sequence[float]], count: int) -> None:
    """Refuse a damaged table of deviations."""
    for values in deviations.values():
        if len(values) != count or not np.isfinite(values).all():
            raise ValueError(f"a rule that differs needs {count} numbers")
