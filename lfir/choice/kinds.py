"""Prediction by a few kinds of people, with NumPy alone.

A person is of kind k with chance pi_k, and then follows the policy p_k throughout. By Bayes' rule
the chance of kind k before step t is proportional to pi_k times the product of p_k(a_s) over the
earlier steps s, and the prediction is the mean of the p_k under those chances.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from lfir.choice.choices import Choices, by_decision, sum_of_earlier
from lfir.choice.population import Course, Population, check_deviations, means, moved
from lfir.data.demonstrations import Demonstrations
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule


@dataclass(frozen=True)
class Kinds(Population):
    """Kinds of people.

    Attributes:
        shares: (K,) how common each is.
        deviations: For each rule on which they differ, what each kind adds to its mean weight.
        names: Given if the user wrote the kinds.
    """

    shares: tuple[float, ...]
    deviations: Mapping[Rule, tuple[float, ...]]
    names: tuple[str, ...] = ()

    doubt = "(doubt about the person's kind)"

    def __post_init__(self) -> None:
        if not self.shares or not all(0 < share < np.inf for share in self.shares):
            raise ValueError("each kind needs a share above 0")
        if self.names and len({*map(str, self.names)}) != len(self.shares):
            raise ValueError("each kind needs a name of its own")
        check_deviations(self.deviations, len(self.shares))

    @property
    def differing(self) -> Collection[Rule]:
        return self.deviations.keys()

    def weights(self, rules: Sequence[WeightedRule], position: Array) -> Array:
        return means(rules) + moved(rules, self.deviations, position)

    def named(self, position: Array) -> dict[str, Array]:
        names = self.names or [f"kind {number + 1}" for number in range(len(self.shares))]
        return dict(zip(names, position.T, strict=True))

    def draw(
        self, rules: Sequence[WeightedRule], data: Demonstrations, rng: np.random.Generator
    ) -> Array:
        people, person = np.unique(data.group, return_inverse=True)
        kind = rng.choice(len(self.shares), len(people), p=np.divide(self.shares, sum(self.shares)))
        return self.weights(rules, np.eye(len(self.shares)))[kind[person]]

    def follow(self, rules: Sequence[WeightedRule], data: Demonstrations) -> Course:
        choices = Choices.of([rule.rule for rule in rules], data)
        weights = self.weights(rules, np.eye(len(self.shares)))
        return follow_kinds(np.array(self.shares), weights, choices, data)

    def columns(self, after: Array) -> dict[str, Array]:
        likeliest = after.argmax(1)
        return {"kind": np.array(self.names)[likeliest] if self.names else likeliest + 1}

    def describe(self) -> dict[str, Any]:
        return {"model": "kinds", "shares": self.shares} | (
            {"names": self.names} if self.names else {}
        )

    def describe_rule(self, rule: Rule) -> dict[str, Any]:
        return {"deviations": self.deviations[rule]} if rule in self.deviations else {}


def follow_kinds(shares: Array, weights: Array, choices: Choices, data: Demonstrations) -> Course:
    """For kinds with `shares` (K,) and `weights` (K, R), and the `choices` made in `data`."""
    log_p = choices.log_policies(weights).T  # (P, K)
    taken = log_p[choices.chosen]  # (N, K)
    by_step = taken.reshape(-1, len(data), len(shares)).sum(0) * data.weight[:, None]
    log_before = log_softmax(np.log(shares) + sum_of_earlier(by_step, data), axis=1)
    mixed = logsumexp(log_p + log_before[choices.options.step % len(data)], axis=1)
    after = softmax(np.log(shares) + choices.membership @ taken, axis=1)
    return Course(by_decision(mixed, data), np.exp(log_before), after)
