"""Prediction where each person has weights of their own, spread normally around the means."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lfir.choice.population import Course, Population, means, moved
from lfir.choice.spreads import Part, Spreads
from lfir.data.demonstrations import Demonstrations, feature, in_time, total
from lfir.logic.formula import Action, Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule, short


class Spread(NamedTuple):
    """How people differ on one rule's weight.

    Attributes:
        lasting: The standard deviation of the part that a person keeps.
        drifting: That of the part that wanders along their steps.
        half_life: The steps after which half of that part is left.
    """

    lasting: float = 0.0
    drifting: float = 0.0
    half_life: float | None = None


@dataclass(frozen=True)
class Own(Population):
    """A mixed logit. A person's position is their deviation on each rule of `spreads`."""

    spreads: Mapping[Rule, Spread]

    def __post_init__(self) -> None:
        for lasting, drifting, half_life in self.spreads.values():
            if not (0 <= lasting < np.inf and 0 <= drifting < np.inf):
                raise ValueError("a spread must be 0 or more")
            if drifting and not (half_life or 0) > 0:
                raise ValueError("a drift needs a half-life above 0")

    @classmethod
    def of(cls, decisions: Iterable[Spreads]) -> Own | None:
        """From what was estimated for each decision; None if people do not differ."""
        found: dict[Rule, Spread] = {}
        for parts, half_life in decisions:
            for rule, drifts, variance, *_ in parts:
                size = short(variance**0.5)
                known = found.get(rule, Spread())
                if drifts:
                    found[rule] = known._replace(drifting=size, half_life=short(half_life))
                else:
                    found[rule] = known._replace(lasting=size)
        return cls(found) if found else None

    @property
    def differing(self) -> Collection[Rule]:
        return self.spreads.keys()

    @property
    def _ordered(self) -> list[Rule]:
        """In an order that does not depend on how they were stored."""
        return sorted(self.spreads, key=repr)

    def follow(self, rules: Sequence[WeightedRule], data: Demonstrations) -> Course:
        from lfir.choice.distributions import distribution_of  # Other models need no Numba.
        from lfir.choice.filter import Timeline

        ordered = self._ordered
        before = np.zeros((len(data), len(ordered)))
        after = np.zeros((len(np.unique(data.group)), len(ordered)))
        log_policy = []
        for number, decision in enumerate(data.decisions):
            options = decision.options
            scores = total(rules, data.states, options)
            parts = [
                (index, size**2, 0.5 ** (1 / half_life))
                for index, rule in enumerate(ordered)
                for lasting, drifting, steps in [self.spreads[rule]]
                for size, half_life in ((lasting, np.inf), (drifting, steps or np.inf))
                if size and rule.action in options.groundings
            ]
            if not parts:
                log_policy.append(options.log_policy(scores))
                continue
            owner, variances, decays = map(np.array, zip(*parts, strict=True))
            values = np.zeros((len(options), len(parts)))
            for column, index in enumerate(owner):
                where, found = feature(ordered[index], data.states, options)
                values[where, column] = found
            distribution = distribution_of(data.states, options, data.counts(number))
            run = distribution.follow(Timeline.of(data, number), scores, values, variances, decays)
            log_policy.append(run.log_policy)
            before += run.before @ np.eye(len(ordered))[owner]
            after += run.after @ np.eye(len(ordered))[owner]
        return Course(log_policy, before, after)

    def weights(self, rules: Sequence[WeightedRule], position: Array) -> Array:
        each = dict(zip(self._ordered, np.eye(len(self.spreads)).tolist(), strict=True))
        return means(rules) + moved(rules, each, position)

    def own_weights(self) -> Own:
        return self

    def of_decision(self, heads: Collection[Action]) -> Spreads:
        """The inverse of `of`, for the decision that has some heads."""
        own = {rule: spread for rule, spread in self.spreads.items() if rule.action in heads}
        parts = [
            Part(rule, drifts, size**2)
            for rule, spread in own.items()
            for drifts, size in ((False, spread.lasting), (True, spread.drifting))
            if size
        ]
        return Spreads(
            tuple(parts), max((x.half_life or 0 for x in own.values()), default=0) or np.inf
        )

    def draw(
        self, rules: Sequence[WeightedRule], data: Demonstrations, rng: np.random.Generator
    ) -> Array:
        order = in_time(data)
        _, first, person = np.unique(data.group[order], return_index=True, return_inverse=True)
        position = np.zeros((len(data), len(self.spreads)))
        for column, rule in enumerate(self._ordered):
            lasting, drifting, half_life = self.spreads[rule]
            position[order, column] = rng.normal(0, lasting, len(first))[person]
            if drifting and half_life:
                from scipy.signal import lfilter  # It is slow to import.

                decay = 0.5 ** (1 / half_life)
                wander = lfilter([np.sqrt(1 - decay**2)], [1, -decay], rng.normal(size=len(data)))
                afresh = (rng.normal(size=len(first)) - wander[first])[person]
                age = np.arange(len(data)) - first[person]
                position[order, column] += drifting * (wander + decay**age * afresh)
        return self.weights(rules, position)

    def describe(self) -> dict[str, Any]:
        return {"model": "own"}

    def describe_rule(self, rule: Rule) -> dict[str, Any]:
        return {"spread": self.spreads[rule]._asdict()} if rule in self.spreads else {}
