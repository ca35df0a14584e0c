"""Fits kinds of people: a mixture of softmax policies, by expectation-maximisation (EM).

Kind k has the weights c + d_k. The deviations on rule j have a normal prior with mean 0 and
standard deviation tau_j, the rule's spread, which is estimated too. So a small kind borrows from
the others, and a rule on which nobody differs ends with no deviations.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import logsumexp

from lfir.irl.logit import likelihood, solve
from lfir.logic.packed import Array
from lfir.people.choices import Choices

TOLERANCE = 0.1  # Nats.
FIRST_SPREAD = 0.5  # Spreads and steps are in log-odds at a rule's typical value.
_SPREADS = (0.05, 5.0)
_NO_SPREAD = 1e-5
_LONGEST_STEP = 3.0
_MOST_STEPS = 80
_PSEUDO_GROUPS = 0.25  # Keeps every share above 0.
_NEGLIGIBLE = 1e-4


@dataclass(frozen=True, eq=False)
class Sample:
    """Choices, and what is known of the rules' weights beforehand.

    Attributes:
        choices: The data.
        units: (R,) each rule's typical value.
        ridge: (R,) the L2 strength on the centre.
        signs: (R,) 1 or -1 where a weight's sign is fixed, else 0. Such a rule is shared.
    """

    choices: Choices
    units: Array
    ridge: Array
    signs: Array

    def of_groups(self, kept: Array) -> Sample:
        """Only the groups at which `kept` (G,) is true."""
        return replace(self, choices=self.choices.of_groups(kept))

    def of_rules(self, kept: Array) -> Sample:
        """Only the rules at which `kept` (R,) is true."""
        choices = self.choices.of_rules(kept)
        return Sample(choices, self.units[kept], self.ridge[kept], self.signs[kept])


class Mixture(NamedTuple):
    """The parameters: shares (K,), c (R,), d (K, R), and tau (R,), which is 0 for a shared rule."""

    shares: Array
    centre: Array
    deviations: Array
    spread: Array

    @classmethod
    def single(cls, weights: Array) -> Mixture:
        """One kind."""
        return cls(np.ones(1), weights, np.zeros((1, len(weights))), np.zeros(len(weights)))

    @property
    def weights(self) -> Array:
        """(K, R)."""
        return self.centre + self.deviations

    @property
    def mean(self) -> Array:
        """(R,) the weights' mean over people."""
        return self.shares @ self.weights

    def of_rules(self, kept: Array) -> Mixture:
        """Only the rules at which `kept` (R,) is true."""
        return Mixture(self.shares, self.centre[kept], self.deviations[:, kept], self.spread[kept])


class Assignment(NamedTuple):
    """The E step: each group's log-likelihood (G,), its chance of each kind (G, K), and each
    kind's log-policy (K, P)."""

    log_likelihood: Array
    chances: Array
    log_policies: Array


class Fitted(NamedTuple):
    """A mixture at a local optimum.

    Attributes:
        mixture: The parameters.
        assignment: Of the groups that it was fitted on.
        curvature: (K, R, R) of each kind's log-likelihood, given the assignment.
        evidence: The penalised log-likelihood, with the deviations integrated out by Laplace's
            method. A rule that differs thus pays for its further weights.
        covariance: (R, K, K) of each rule's deviations.
    """

    mixture: Mixture
    assignment: Assignment
    curvature: Array
    evidence: float
    covariance: Array


def assign(choices: Choices, mixture: Mixture) -> Assignment:
    """The E step."""
    log_p = choices.log_policies(mixture.weights)
    joint = choices.membership @ log_p[:, choices.chosen].T + np.log(mixture.shares)
    total = logsumexp(joint, axis=1)
    return Assignment(total, np.exp(joint - total[:, None]), log_p)


def fit(
    sample: Sample, start: Mixture, tolerance: float = TOLERANCE, fixed_spread: bool = False
) -> Fitted:
    """Climb from `start` until a step gains less than `tolerance` nats."""
    mixture = start
    assignment = assign(sample.choices, mixture)
    last = -np.inf
    for _ in range(_MOST_STEPS):
        fitted, target = _newton(sample, mixture, assignment)
        if abs(fitted.evidence - last) < tolerance:
            break
        last = fitted.evidence
        mixture, assignment = _advance(sample, fitted, target)
        if not fixed_spread:
            mixture = mixture._replace(spread=_spread(sample, mixture, fitted.covariance))
    return fitted


def _precision(sample: Sample, mixture: Mixture) -> Array:
    return np.maximum(mixture.spread, _NO_SPREAD / sample.units) ** -2


def _penalised(sample: Sample, mixture: Mixture, assignment: Assignment) -> float:
    penalty = sample.ridge @ mixture.centre**2
    penalty += _precision(sample, mixture) @ (mixture.deviations**2).sum(0)
    prior = _PSEUDO_GROUPS * np.log(mixture.shares).sum()
    return float(assignment.log_likelihood.sum() + prior - penalty / 2)


def _newton(sample: Sample, mixture: Mixture, assignment: Assignment) -> tuple[Fitted, Mixture]:
    """The fit as it stands, and where one Newton step on the M step's objective leads.

    With g_k and H_k the gradient and curvature of kind k, and L the prior's precision, the step is
    C_k (g_k - L d_k) - A_k e for d_k, where C_k = (H_k + L)^-1, A_k = C_k H_k and e is the step of
    the centre. Putting that into the centre's equation leaves the curvature ridge + sum_k L A_k.
    """
    choices = sample.choices
    owner = choices.group[choices.options.step]
    chances = assignment.chances * (assignment.chances > _NEGLIGIBLE)
    points = [
        likelihood(choices.features, choices.options, choices.counts * own[owner], log_p, weights)
        for own, log_p, weights in zip(
            chances.T, assignment.log_policies, mixture.weights, strict=True
        )
    ]
    gradient = np.array([point.gradient for point in points])  # (K, R)
    curvature = np.array([point.curvature for point in points])  # (K, R, R)
    precision = _precision(sample, mixture)
    inverse = np.linalg.inv(curvature + np.diag(precision))
    follows = inverse @ curvature
    pull = gradient - precision * mixture.deviations
    reduced = np.diag(sample.ridge) + precision[:, None] * follows.sum(0)
    slope = gradient.sum(0) - sample.ridge * mixture.centre - np.einsum("kij,ki->j", follows, pull)
    free = (sample.signs == 0) | (sample.signs * mixture.centre > 0) | (sample.signs * slope > 0)
    doubt = np.zeros_like(reduced)  # The covariance of the centre.
    doubt[np.ix_(free, free)] = solve(reduced[np.ix_(free, free)], np.eye(free.sum()))
    step = doubt @ slope
    moved = np.einsum("kij,kj->ki", inverse, pull) - follows @ step
    sizes = assignment.chances.sum(0) + _PSEUDO_GROUPS
    target = Mixture(
        sizes / sizes.sum(),
        mixture.centre + step,
        mixture.deviations + moved * (mixture.spread > 0),
        mixture.spread,
    )
    covariance = np.einsum("kji,lji->jkl", follows @ doubt, follows)
    covariance += np.einsum("kjj,kl->jkl", inverse, np.eye(len(points)))
    occam = (np.linalg.slogdet(inverse)[1] + np.log(precision).sum()).sum() / 2
    evidence = _penalised(sample, mixture, assignment) + occam
    return Fitted(mixture, assignment, curvature, evidence, covariance), target


def _advance(sample: Sample, fitted: Fitted, target: Mixture) -> tuple[Mixture, Assignment]:
    """Go toward the target, but only as far as is uphill."""
    start = fitted.mixture
    level = _penalised(sample, start, fitted.assignment)
    longest = np.abs((target.weights - start.weights) * sample.units).max(initial=_LONGEST_STEP)
    for share in _LONGEST_STEP / longest * 0.3 ** np.arange(5):
        centre = start.centre + share * (target.centre - start.centre)
        trial = target._replace(
            centre=np.where(sample.signs * centre < 0, 0.0, centre),
            deviations=start.deviations + share * (target.deviations - start.deviations),
        )
        assignment = assign(sample.choices, trial)
        if _penalised(sample, trial, assignment) >= level:
            return trial, assignment
    return start, fitted.assignment


def _spread(sample: Sample, mixture: Mixture, covariance: Array) -> Array:
    """Where the evidence is stationary in tau: tau^2 = sum_k d_k^2 / sum_k (1 - var d_k / tau^2).

    The denominator counts the deviations that the data, rather than the prior, determines.
    """
    determined = len(mixture.shares) - np.einsum("jkk->j", covariance) * _precision(sample, mixture)
    spread = np.sqrt((mixture.deviations**2).sum(0) / np.maximum(determined, 1e-9))
    return np.clip(spread * sample.units, *_SPREADS) / sample.units * (mixture.spread > 0)


def split(sample: Sample, fitted: Fitted) -> Mixture:
    """A start with one kind more: the kind whose members disagree most, cut along that direction.

    If the n members of a kind with curvature H have weights that vary by V, the sum of the outer
    products of their gradients is about H + H V H / n. So an eigenvalue e of that sum relative to
    H means a standard deviation of sqrt(n (e - 1)) along its eigenvector, and modelling that is
    worth about n (e - 1 - log e) / 2 nats.
    """
    mixture = fitted.mixture
    choices = sample.choices
    free = sample.signs == 0
    best = (-1.0, 0, np.zeros(len(free)))
    for kind, log_p in enumerate(fitted.assignment.log_policies if free.any() else ()):
        own = fitted.assignment.chances[:, kind]
        scores = (choices.membership @ choices.scores(np.exp(log_p))).toarray() * free
        curvature = fitted.curvature[kind] * np.outer(free, free) + np.diag(sample.units**2)
        values, vectors = eigh((scores.T * own) @ scores, curvature)
        excess = max(values[-1] - 1, 0.01)
        worth = own.sum() * (excess - np.log1p(excess))
        if worth > best[0]:
            best = (worth, kind, vectors[:, -1] * np.sqrt(own.sum() * excess) * free)
    _, kind, direction = best
    direction *= _LONGEST_STEP / np.abs(direction * sample.units).max(initial=_LONGEST_STEP)
    shares = np.append(mixture.shares, mixture.shares[kind] / 2)
    shares[kind] /= 2
    deviations = np.vstack([mixture.deviations, mixture.deviations[kind] + direction])
    deviations[kind] -= direction
    spread = np.maximum(mixture.spread, FIRST_SPREAD / sample.units) * free
    return Mixture(shares, mixture.centre, deviations, spread)
