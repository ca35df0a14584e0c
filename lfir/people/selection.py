"""Chooses how many kinds there are, which rules they need, and which of those they share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lfir.irl.intervals import intervals
from lfir.logic.packed import Array
from lfir.people.mixture import TOLERANCE, Fitted, Mixture, Sample, assign, fit, split

FOLDS = 4
_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12)
_GROUPS_PER_KIND = 5
_CLEAR = 2.0  # Standard errors.
_DIFFERS = 3.0  # The log Bayes factor that a rule's deviations need.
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
            mixtures[number] = grow(trained[number], mixtures[number], count, _ROUGH).mixture
            found[fold == number] = assign(tested[number], mixtures[number]).log_likelihood
        yield count, found


def count_kinds(sample: Sample, weights: Array, seed: int) -> tuple[int, Array]:
    """The fewest kinds within a standard error of the best, and their held-out likelihoods (G,).

    It is 1 unless the best is clearly better than 1.
    """
    tried: dict[int, Array] = {}
    for count, found in held_out(sample, weights, seed):
        tried[count] = found
        best = max(tried, key=lambda other: tried[other].sum())
        if sum(other > best for other in tried) == 2:
            break
    if not Gain.of(tried[best], tried[1]).clear:
        return 1, tried[1]
    gains = {count: Gain.of(tried[best], found) for count, found in tried.items()}
    count = min(count for count, gain in gains.items() if gain.total <= gain.error)
    return count, tried[count]


def prune(sample: Sample, fitted: Fitted, costs: Array) -> tuple[Array, Fitted]:
    """Drop the rules that add less evidence than they cost (R,). Returns which stay, and the fit.

    A rule that only stood in for the kinds goes here. Each rule is first tried against the whole
    set, and then, weakest first, against what is left. A cost of -inf keeps a rule.
    """
    kept = np.ones(len(costs), bool)

    def without(rule: int) -> tuple[float, Fitted]:
        others = np.arange(len(costs)) != rule
        start = fitted.mixture.of_rules(others[kept])
        trial = fit(sample.of_rules(kept & others), start, _ROUGH)
        return fitted.evidence - trial.evidence - costs[rule], trial

    worth = {int(rule): without(rule)[0] for rule in np.flatnonzero(np.isfinite(costs))}
    for rule in sorted((rule for rule in worth if worth[rule] < 0), key=worth.__getitem__):
        net, trial = without(rule)
        if net < 0:
            kept[rule] = False
            fitted = trial
    return kept, fitted


def share(sample: Sample, fitted: Fitted) -> Fitted:
    """Take the deviations from each rule, weakest first, on which the kinds may well agree.

    The Bayes factor for a rule's deviations is their prior density at 0 over their posterior
    density at 0 (the Savage-Dickey ratio).
    """
    while len(differing := np.flatnonzero(fitted.mixture.spread)):
        mixture = fitted.mixture
        spread = mixture.spread[differing]
        mean = (mixture.deviations[:, differing] / spread).T[:, :, None]
        covariance = fitted.covariance[differing] / spread[:, None, None] ** 2
        distance = (mean * np.linalg.solve(covariance, mean)).sum((1, 2))
        factors = (distance + np.linalg.slogdet(covariance)[1]) / 2
        if factors.min() > _DIFFERS:
            break
        others = np.arange(len(mixture.centre)) != differing[factors.argmin()]
        start = Mixture(
            mixture.shares,
            np.where(others, mixture.centre, mixture.mean),
            mixture.deviations * others,
            mixture.spread * others,
        )
        fitted = fit(sample, start)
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
    floor = np.linalg.pinv(whole.curvature.sum(0) + np.diag(sample.ridge)).diagonal()
    errors = np.sqrt(np.maximum((blocks - 1) * np.var(means, axis=0), floor))
    return errors, intervals(whole.mixture.mean, errors, blocks)
