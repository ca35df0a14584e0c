"""Fits kinds of people: a mixture of softmax policies, by a damped Newton's method.

Kind k has the weights c + d_k. The deviations on rule j have a normal prior with mean 0 and
standard deviation tau_j, the rule's spread, which is estimated too. So a small kind borrows from
the others, and a rule on which nobody differs ends with no deviations.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cho_factor, cho_solve, eigh
from scipy.special import softmax

from lfir.choice.choices import Choices
from lfir.choice.mixture_likelihood import Assignment, Information, assign, information
from lfir.logic.packed import Array

TOLERANCE = 0.1  # Nats.
FIRST_SPREAD = 0.5  # Spreads and steps are in log-odds at a rule's typical value.
_SPREADS = (0.05, 5.0)
_LONGEST_STEP = 3.0
_FEW_RULES = 10
_MOST_STEPS = 50
_PSEUDO_GROUPS = 0.25  # Keeps every share above 0.
_DAMPINGS = (0.01, 0.05, 0.15, 0.4, 1.0, 1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Sample:
    """Choices, and what is known of the rules' weights beforehand.

    Attributes:
        choices: The data.
        units: (R,) each rule's typical value.
        ridge: (R,) the L2 strength on the centre.
        signs: (R,) 1 or -1 where a weight's sign is fixed, else 0.
        may_differ: (R,) whether the kinds may differ on a rule.
    """

    choices: Choices
    units: Array
    ridge: Array
    signs: Array
    may_differ: Array

    def of_groups(self, kept: Array) -> Sample:
        """Only the groups at which `kept` (G,) is true."""
        return replace(self, choices=self.choices.of_groups(kept))

    def of_rules(self, kept: Array) -> Sample:
        """Only the rules at which `kept` (R,) is true."""
        per_rule = self.units, self.ridge, self.signs, self.may_differ
        return Sample(self.choices.of_rules(kept), *(values[kept] for values in per_rule))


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


@dataclass(frozen=True, eq=False)
class Fitted:
    """A mixture with the objective's shape around it.

    The V free parameters are c, then the K deviations of each rule that differs, then the shares'
    logits. The objective is the log-likelihood plus the log-prior.

    Attributes:
        mixture: The parameters.
        assignment: Of the groups that it was fitted on.
        information: The likelihood's derivatives.
        evidence: The objective with the deviations integrated out by Laplace's method. A rule
            that differs thus pays for its further weights.
        gradient: (V,).
        complete: (V, V) the curvature if each group's kind were known.
        missing: (V, V) by how much the true curvature is smaller.
    """

    mixture: Mixture
    assignment: Assignment
    information: Information
    evidence: float
    gradient: Array
    complete: Array
    missing: Array

    @cached_property
    def covariance(self) -> Array:
        """(V, V) of the parameters, if each group's kind were known."""
        return np.linalg.inv(self.complete)

    def deviation_covariances(self) -> Array:
        """(D, K, K) its blocks for the deviations of each rule that differs."""
        kinds, rules = self.mixture.deviations.shape
        blocks = np.arange(rules, len(self.gradient) - kinds).reshape(-1, kinds)
        return self.covariance[blocks[:, :, None], blocks[:, None]]


def fit(
    sample: Sample, start: Mixture, tolerance: float = TOLERANCE, fixed_spread: bool = False
) -> Fitted:
    """Climb from `start` until a step gains less than `tolerance` nats per ten rules."""
    fitted = _around(sample, start, assign(sample.choices, start.shares, start.weights))
    damping = 2
    for _ in range(_MOST_STEPS):
        mixture, assignment, damping = _advance(sample, fitted, max(damping - 1, 0))
        if not fixed_spread:
            mixture = mixture._replace(spread=_spread(sample, mixture, fitted))
        before = fitted.evidence
        fitted = _around(sample, mixture, assignment)
        if abs(fitted.evidence - before) < tolerance * max(len(start.centre) / _FEW_RULES, 1):
            break
    return fitted


def _objective(sample: Sample, mixture: Mixture, assignment: Assignment) -> float:
    differs = mixture.spread > 0
    penalty = sample.ridge @ mixture.centre**2
    penalty += ((mixture.deviations[:, differs] / mixture.spread[differs]) ** 2).sum()
    prior = _PSEUDO_GROUPS * np.log(mixture.shares).sum()
    return float(assignment.log_likelihood.sum() + prior - penalty / 2)


def _around(sample: Sample, mixture: Mixture, assignment: Assignment) -> Fitted:
    """Carry the likelihood's derivatives over to the free parameters, and add the prior's."""
    found = information(sample.choices, mixture.shares, assignment)
    kinds, rules = mixture.deviations.shape
    differs = np.flatnonzero(mixture.spread)
    place = np.arange(kinds * (rules + 1)).reshape(kinds, -1).T  # (R + 1, K)
    own = np.append(place[differs], place[-1])
    free = np.append(np.repeat(np.arange(rules), kinds), rules + np.arange(len(own)))
    carry = sparse.csr_array((np.ones(len(free)), (free, np.append(place[:-1], own))))  # (V, U)
    precision = np.repeat(mixture.spread[differs] ** -2, kinds)
    # The last entries only fix the logits' common level, on which nothing depends.
    prior = np.concatenate([sample.ridge + 1e-9 * sample.units**2, precision, [1e-2] * kinds])
    pull = [
        sample.ridge * mixture.centre,
        precision * mixture.deviations[:, differs].T.ravel(),
        _PSEUDO_GROUPS * (kinds * mixture.shares - 1),
    ]
    complete = carry @ (carry @ found.complete).T + np.diag(prior)
    inner = slice(rules, -kinds)
    occam = (np.log(precision).sum() - np.linalg.slogdet(complete[inner, inner])[1]) / 2
    return Fitted(
        mixture,
        assignment,
        found,
        _objective(sample, mixture, assignment) + occam,
        carry @ found.gradients.sum(0) - np.concatenate(pull),
        complete,
        carry @ (carry @ found.missing).T,
    )


def _advance(sample: Sample, fitted: Fitted, first: int) -> tuple[Mixture, Assignment, int]:
    """One step uphill, and the index of the damping that it took, trying from `first` on.

    A damping of 0 is Newton's step, which is quick near an optimum. A damping of 1 ignores the
    missing information, as expectation-maximisation does, and always points uphill.
    """
    start = fitted.mixture
    kinds, rules = start.deviations.shape
    level = _objective(sample, start, fitted.assignment)
    signs = sample.signs
    free = np.ones(len(fitted.gradient), bool)
    free[:rules] = (signs == 0) | (signs * start.centre > 0) | (signs * fitted.gradient[:rules] > 0)
    for index in range(first, len(_DAMPINGS)):
        curvature = fitted.complete - (1 - _DAMPINGS[index]) * fitted.missing
        step = np.zeros(len(free))
        try:
            step[free] = cho_solve(cho_factor(curvature[free][:, free]), fitted.gradient[free])
        except LinAlgError:
            continue
        moved = np.zeros_like(start.deviations)
        moved[:, start.spread > 0] = step[rules:-kinds].reshape(-1, kinds).T
        sizes = np.append((step[:rules] + moved) * sample.units, step[-kinds:])
        share = _LONGEST_STEP / np.abs(sizes).max(initial=_LONGEST_STEP)
        share *= 0.3 ** max(index - _DAMPINGS.index(1.0), 0)
        centre = start.centre + share * step[:rules]
        trial = Mixture(
            softmax(np.log(start.shares) + share * step[-kinds:]),
            np.where(signs * centre < 0, 0.0, centre),
            start.deviations + share * moved,
            start.spread,
        )
        assignment = assign(sample.choices, trial.shares, trial.weights)
        if _objective(sample, trial, assignment) >= level - 1e-9:
            return trial, assignment, min(index, _DAMPINGS.index(1.0))
    return start, fitted.assignment, first


def _spread(sample: Sample, mixture: Mixture, fitted: Fitted) -> Array:
    """Where the evidence is stationary in tau: tau^2 = sum_k d_k^2 / sum_k (1 - var d_k / tau^2).

    The denominator counts the deviations that the data, rather than the prior, determines.
    """
    differs = mixture.spread > 0
    variance = np.einsum("jkk->j", fitted.deviation_covariances())
    determined = np.maximum(len(mixture.shares) - variance / mixture.spread[differs] ** 2, 1e-9)
    spread = np.zeros(len(differs))
    spread[differs] = np.sqrt((mixture.deviations[:, differs] ** 2).sum(0) / determined)
    return np.clip(spread * sample.units, *_SPREADS) / sample.units * differs


def split(sample: Sample, fitted: Fitted) -> Mixture:
    """A start with one kind more: the kind whose members disagree most, cut along that direction.

    If the n members of a kind with curvature H have weights that vary by V, the sum of the outer
    products of their gradients is about H + H V H / n. So an eigenvalue e of that sum relative to
    H means a standard deviation of sqrt(n (e - 1)) along its eigenvector, and modelling that is
    worth about n (e - 1 - log e) / 2 nats.
    """
    mixture = fitted.mixture
    free = sample.may_differ
    best = (-1.0, 0, np.zeros(len(free)))
    for kind, own in enumerate(fitted.assignment.chances.T if free.any() else ()):
        scores = fitted.information.scores[kind] * free
        curvature = fitted.information.curvature[kind] * np.outer(free, free)
        curvature += np.diag(sample.units**2)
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
