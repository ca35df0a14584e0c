"""Fits kinds of people to rules that are already chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lfir.choice import mixture_selection as selection
from lfir.choice.choices import Choices, varies_within
from lfir.choice.kinds import Kinds
from lfir.choice.mixture import Mixture, Sample, fit
from lfir.data.demonstrations import Demonstrations, whole_groups
from lfir.data.task import Task
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import short

_REFIT_STEPS = 20_000


class Prior(NamedTuple):
    """What the search knew of a rule's weight: its typical value, ridge strength and sign."""

    unit: float
    ridge: float
    sign: int


class KindFit:
    """The fewest kinds that predict held-out groups as well as any number does.

    Args:
        task: Its training and validation groups are fitted.
        rules: The policy rules of all decisions, with what is known of their weights.
        limit: The number of kinds is chosen on at most this many steps.
    """

    def __init__(self, task: Task, rules: Mapping[Rule, Prior], limit: int) -> None:
        self.task = task
        self.rules = list(rules)
        self.some = whole_groups(task.seen, limit)
        self._prior = np.reshape([*rules.values()], (-1, 3)).T
        self._may_differ = np.array(
            [not known.sign and varies_within(rule, self.some) for rule, known in rules.items()]
        )

    def sample(self, data: Demonstrations) -> Sample:
        units, ridge, signs = self._prior
        return Sample(Choices.of(self.rules, data).merged(), units, ridge, signs, self._may_differ)

    def mixture(self, weights: Sequence[float], seed: int, count: int | None = None) -> Mixture:
        """From the mean weights. Unless told a `count`, one kind, or as held-out groups favour."""
        sizes = np.bincount(self.some.group, self.some.weight > 0)
        sample = self.sample(self.some)
        start = fit(sample, Mixture.single(np.array(weights))).mixture
        if count:
            start = selection.grow(sample, start, count).mixture
            return fit(self.sample(self.task.seen), start, 1e-2).mixture
        if selection.enough_groups((sizes > 0).sum()) and sizes.max() > 1:
            count = selection.count_kinds(sample, start.mean, seed)
            start = selection.grow(sample, start, count).mixture
        sample = self.sample(self.task.seen)
        mixture = selection.share(sample, fit(sample, start)).mixture
        start = mixture if mixture.spread.any() else Mixture.single(mixture.mean)
        return fit(sample, start, 1e-2).mixture

    def kinds(self, mixture: Mixture) -> Kinds | None:
        """As a model keeps them, the commonest first; None if there is only one."""
        order = np.argsort(-mixture.shares, kind="stable")
        deviations = (mixture.weights - mixture.mean)[order]
        differing = {
            self.rules[index]: tuple(map(short, deviations[:, index]))
            for index in np.flatnonzero(mixture.spread)
        }
        return Kinds(tuple(map(short, mixture.shares[order])), differing) if differing else None

    def intervals(self, mixture: Mixture, fresh: Demonstrations) -> tuple[Array, Array]:
        """Standard errors (R,) and 95% intervals (R, 2) for the mean weights, from some groups."""
        sample = self.sample(fresh)
        flat = np.minimum(sample.ridge, 1e-3 * sample.units**2)
        return selection.mean_intervals(replace(sample, ridge=flat), mixture)

    def losses_without(self, mixture: Mixture, test: Demonstrations) -> dict[Rule, float]:
        """How much the log loss of some steps rises when a rule goes and the rest are refitted."""
        tested = whole_groups(test, _REFIT_STEPS)
        sample = self.sample(whole_groups(self.some, _REFIT_STEPS))
        losses = selection.losses_without(sample, mixture, Choices.of(self.rules, tested))
        per_step = zip(self.rules, (losses / tested.weight.sum()).tolist(), strict=True)
        return {rule: loss for rule, loss in per_step if not rule.is_intercept}
