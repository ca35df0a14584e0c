"""Chooses how many kinds there are, and which rules they share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lfir.choice.choices import Choices
from lfir.choice.intervals import intervals
from lfir.choice.mixture import TOLERANCE, Fitted, Mixture, Sample, fit, split
from lfir.choice.mixture_likelihood import assign
from lfir.logic.packed import Array

FOLDS = 4
_COUNTS = (2, 3, 4, 5, 6, 8)
_GROUPS_PER_KIND = 5
_CLEAR = 2.0  # Standard errors.
_DIFFERS = 3.0  # The log Bayes factor that a rule's deviations need.
_SLIGHT = 5.0  # Nats. A gain that is no reason for a further kind, however sure.
_SLIGHT_PER_CHOICE = 1e-3
_BLOCKS = 20
_ROUGH = 3 * TOLERANCE


class Gain(NamedTuple):
    """How much better one model predicts held-out groups than another, in nats."""

    total: float
    error: float

    @classmethod
    def of(cls, better: Array, worse: Array) -> "Gain":
        """From both models' log-likelihoods of the same groups (G,)."""
        difference = better - worse
        return cls(difference.sum(), difference.std(ddof=1) * np.sqrt(len(difference)))

    @property
    def clear(self) -> bool:
        """Whether chance is an unlikely explanation."""
        return self.total > max(_CLEAR * self.error, 1.0)


def enough_groups(groups: int) -> bool:
    """Whether there could be two kinds."""
    return groups >= 2 * _GROUPS_PER_KIND


def grow(sample: Sample, start: Mixture, count: int, tolerance: float = TOLERANCE) -> Fitted:
    """Split kinds, one at a time, until there are `count`."""
    fitted = fit(sample, start, tolerance)
    while len(fitted.mixture.shares) < count:
        fitted = fit(sample, split(sample, fitted), tolerance)
    return fitted


def held_out(sample: Sample, weights: Array, seed: int) -> Iterator[tuple[int, Array]]:
    """For ever more kinds, (G,) each group's log-likelihood under a fit to the other folds."""
    groups = sample.choices.groups
    fold = np.random.default_rng(seed).permutation(groups) % FOLDS
    trained = [sample.of_groups(fold != number) for number in range(FOLDS)]
    tested = [sample.choices.of_groups(fold == number) for number in range(FOLDS)]
    mixtures = [Mixture.single(weights)] * FOLDS
    for count in (1, *(count for count in _COUNTS if count * _GROUPS_PER_KIND <= groups)):
        found = np.zeros(groups)
        for number in range(FOLDS):
            mixture = grow(trained[number], mixtures[number], count, _ROUGH).mixture
            mixtures[number] = mixture
            scored = assign(tested[number], mixture.shares, mixture.weights)
            found[fold == number] = scored.log_likelihood
        yield count, found


def count_kinds(sample: Sample, weights: Array, seed: int) -> int:
    """The fewest kinds that are nearly as good as the best.

    It is 1 unless the best is clearly better than 1.
    """
    tried: dict[int, Array] = {}
    for count, found in held_out(sample, weights, seed):
        tried[count] = found
        best = max(tried, key=lambda other: tried[other].sum())
        if sum(other > best for other in tried) == 2:
            break
    if not Gain.of(tried[best], tried[1]).clear:
        return 1
    slight = max(_SLIGHT, _SLIGHT_PER_CHOICE * sample.choices.weight.sum())
    return min(k for k, found in tried.items() if k > 1 and (tried[best] - found).sum() <= slight)


def _bayes_factors(fitted: Fitted) -> Array:
    """(D,) the log Bayes factor for the deviations of each rule that has some.

    It is their prior density at 0 over their posterior density at 0 (the Savage-Dickey ratio).
    """
    mixture = fitted.mixture
    differs = mixture.spread > 0
    spread = mixture.spread[differs]
    mean = (mixture.deviations[:, differs] / spread).T[:, :, None]
    covariance = fitted.deviation_covariances() / spread[:, None, None] ** 2
    distance = (mean * np.linalg.solve(covariance, mean)).sum((1, 2))
    return (distance + np.linalg.slogdet(covariance)[1]) / 2


def losses_without(sample: Sample, start: Mixture, tested: Choices) -> Array:
    """(R,) the log-likelihood of other choices that is lost with each rule, after a refit."""

    def likelihood(choices: Choices, mixture: Mixture) -> float:
        return float(assign(choices, mixture.shares, mixture.weights).log_likelihood.sum())

    whole = fit(sample, start, _ROUGH)
    found = np.full(len(start.centre), likelihood(tested, whole.mixture))
    for rule, others in enumerate(~np.eye(len(found), dtype=bool)):
        rest = fit(sample.of_rules(others), whole.mixture.of_rules(others), _ROUGH)
        found[rule] -= likelihood(tested.of_rules(others), rest.mixture)
    return found


def share(sample: Sample, fitted: Fitted) -> Fitted:
    """Take the deviations from the rules, weakest first, whose log Bayes factor is too small.

    Two rules may carry the same difference, so only a third of the doubtful ones go at a time.
    """
    while doubtful := int(((factors := _bayes_factors(fitted)) < _DIFFERS).sum()):
        mixture = fitted.mixture
        others = mixture.spread > 0
        others[np.flatnonzero(others)[np.argsort(factors)[: -(-doubtful // 3)]]] = False
        start = Mixture(
            mixture.shares,
            np.where(others, mixture.centre, mixture.mean),
            mixture.deviations * others,
            mixture.spread * others,
        )
        fitted = fit(sample, start, _ROUGH)
    return fitted


def mean_intervals(sample: Sample, start: Mixture) -> tuple[Array, Array]:
    """Standard errors (R,) and 95% intervals (R, 2) for the mean weights, refitted on a sample.

    A jackknife leaves out each of B blocks of groups in turn; the variance is B - 1 times that of
    the estimates. It covers the doubt about who is of which kind, and about the shares.
    """
    whole = fit(sample, start, 1e-3, fixed_spread=True)
    blocks = min(_BLOCKS, sample.choices.groups)
    block = np.arange(sample.choices.groups) % blocks
    means = [
        fit(sample.of_groups(block != number), whole.mixture, 1e-3, fixed_spread=True).mixture.mean
        for number in range(blocks)
    ]
    # With few groups, or a rule that separates them, the jackknife collapses toward zero.
    floor = np.linalg.pinv(whole.information.curvature.sum(0) + np.diag(sample.ridge)).diagonal()
    errors = np.sqrt(np.maximum((blocks - 1) * np.var(means, axis=0), floor))
    return errors, intervals(whole.mixture.mean, errors, blocks)
