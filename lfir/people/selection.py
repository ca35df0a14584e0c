"""Chooses how many kinds there are, which rules they need, and which of those they share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lfir.irl.intervals import intervals
from lfir.logic.packed import Array
from lfir.people.choices import Choices
from lfir.people.likelihood import assign
from lfir.people.mixture import TOLERANCE, Fitted, Mixture, Sample, fit, split

FOLDS = 4
_COUNTS = (2, 3, 4, 5, 6, 8)
_GROUPS_PER_KIND = 5
_CLEAR = 2.0  # Standard errors.
_DIFFERS = 3.0  # The log Bayes factor that a rule's deviations need.
_SLIGHT = 5.0  # Nats. A gain that is no reason for a further kind, however sure.
_SLIGHT_PER_CHOICE = 1e-3
_SUPPORTED = 16.0  # A squared z-score.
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


def count_kinds(sample: Sample, weights: Array, seed: int) -> tuple[int, Array]:
    """The fewest kinds that are nearly as good as the best, and their held-out likelihoods (G,).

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
    slight = max(_SLIGHT, _SLIGHT_PER_CHOICE * sample.choices.weight.sum())
    count = min(k for k, found in tried.items() if k > 1 and (tried[best] - found).sum() <= slight)
    return count, tried[count]


def provisional(sample: Sample, start: Mixture) -> Fitted:
    """As many kinds as the evidence favours: a quick guess, for use while the rules are sought."""
    fitted = fit(sample, start, _ROUGH)
    groups = sample.choices.groups
    while len(fitted.mixture.shares) < min(_COUNTS[-1], groups // _GROUPS_PER_KIND):
        trial = fit(sample, split(sample, fitted), _ROUGH)
        if trial.evidence < fitted.evidence and len(fitted.mixture.shares) > 1:
            break
        fitted = trial
    return fitted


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


def _without(fitted: Fitted, rule: int) -> tuple[float, Mixture]:
    """Wald's estimate of the evidence lost with a rule, and of where the other weights then go."""
    mixture = fitted.mixture
    kinds, rules = mixture.deviations.shape
    differs = np.flatnonzero(mixture.spread)
    owner = np.concatenate([np.arange(rules), np.repeat(differs, kinds), [-1] * kinds])
    own = owner == rule
    values = np.concatenate([mixture.centre, mixture.deviations[:, differs].T.ravel(), [0] * kinds])
    covariance = fitted.covariance[:, own]
    pull = np.linalg.solve(covariance[own], values[own])
    loss = values[own] @ pull / 2
    if mixture.spread[rule]:
        loss += np.linalg.slogdet(covariance[own][1:, 1:] / mixture.spread[rule] ** 2)[1] / 2
    moved = values - covariance @ pull
    deviations = np.zeros((kinds, rules))
    deviations[:, differs] = moved[rules:-kinds].reshape(-1, kinds).T
    rest = Mixture(mixture.shares, moved[:rules], deviations, mixture.spread)
    return float(loss), rest.of_rules(np.arange(rules) != rule)


def prune(
    sample: Sample, fitted: Fitted, costs: Array, owner: Array, most: Array
) -> tuple[Array, Fitted]:
    """Drop the rules that add less evidence than they cost (R,), weakest first.

    A rule that only stood in for the kinds goes here. One that costs -inf always stays. Rule j
    belongs to the decision `owner[j]`, which may keep `most[owner[j]]` rules.

    Returns:
        The indices of the rules that stay, and their fit.
    """
    kept = np.arange(len(costs))
    proved = np.full(len(costs), -np.inf)  # By a refit, what each rule is worth beyond its cost.
    while len(kept):
        estimates = [_without(fitted, rule) for rule in range(len(kept))]
        # Wald's estimate takes the groups' kinds as known, which may double a rule's worth.
        hoped = np.array([loss for loss, _ in estimates]) / 2 - costs[kept]
        worth = np.where(np.isfinite(proved[kept]), proved[kept], hoped)
        full = np.bincount(owner[kept], minlength=len(most)) > most
        surplus = full[owner[kept]] & np.isfinite(worth)
        crowded = surplus.any()
        rule = int(np.where(surplus | ~crowded, worth, np.inf).argmin())
        if worth[rule] >= 0 and not crowded:
            break
        others = np.arange(len(kept)) != rule
        trial = fit(sample.of_rules(others), estimates[rule][1], _ROUGH)
        tried_before = np.isfinite(proved[kept[rule]])
        proved[kept[rule]] = fitted.evidence - trial.evidence - costs[kept[rule]]
        if proved[kept[rule]] < 0 or (crowded and tried_before):
            sample = sample.of_rules(others)
            kept = kept[others]
            fitted = trial
    return kept, fitted


def between_groups(sample: Sample, doubted: Array) -> Array:
    """(R,) which rules stay, if the `doubted` ones need clear support from a comparison of groups.

    A few kinds leave some of the differences between people over, and a rule about who is deciding
    would take those up by chance. So it is tested without kinds, with sandwich errors over groups.
    """
    kept = np.ones(len(doubted), bool)
    weights = np.zeros(len(doubted))
    while doubted[kept].any():
        fitted = fit(sample.of_rules(kept), Mixture.single(weights[kept]))
        weights[kept] = fitted.mixture.centre
        covariance = fitted.covariance[:-1, :-1]
        sandwich = ((fitted.information.scores[0] @ covariance) ** 2).sum(0)
        scores = weights[kept] ** 2 / np.maximum(sandwich, covariance.diagonal())
        scores[~doubted[kept]] = np.inf
        if scores.min() > _SUPPORTED:
            break
        kept[np.flatnonzero(kept)[scores.argmin()]] = False
    return kept


def losses_without(sample: Sample, start: Mixture, tested: Choices) -> Array:
    """(R,) the log-likelihood of other choices that is lost with each rule, after a refit."""

    def likelihood(choices: Choices, mixture: Mixture) -> float:
        return float(assign(choices, mixture.shares, mixture.weights).log_likelihood.sum())

    whole = fit(sample, start, _ROUGH)
    found = np.full(len(start.centre), likelihood(tested, whole.mixture))
    for rule, others in enumerate(~np.eye(len(found), dtype=bool)):
        rest = fit(sample.of_rules(others), _without(whole, rule)[1], _ROUGH)
        found[rule] -= likelihood(tested.of_rules(others), rest.mixture)
    return found


def share(sample: Sample, fitted: Fitted) -> Fitted:
    """Take the deviations from each rule, weakest first, on which the kinds may well agree."""
    while len(factors := _bayes_factors(fitted)) and factors.min() <= _DIFFERS:
        mixture = fitted.mixture
        others = np.arange(len(mixture.centre)) != np.flatnonzero(mixture.spread)[factors.argmin()]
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
