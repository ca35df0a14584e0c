"""How scores become a likelihood: a softmax over options, or the distribution of an amount.

Each hands the search the same things: a value, and for each option a residual and a curvature.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from lfir.choice import amounts, logit
from lfir.choice.filter import Filter, Timeline
from lfir.choice.logit import Derivatives, Point
from lfir.data.demonstrations import Options, log_of
from lfir.logic.packed import Array
from lfir.logic.states import States


class Distribution(ABC):
    """The likelihood of one decision's steps.

    It sees what rules predict in three forms (P,). `scores` are summed weights. A `log_policy` is
    scores that need no normalising, as the filter gives. A `policy` is what a `Point` holds.

    Attributes:
        counts: (P,) how often each option was chosen; for an amount, on the step's first option.
        visits: (S,) how often each step counts.
    """

    def __init__(self, options: Options, counts: Array) -> None:
        self.options = options
        self.counts = counts
        self.visits = options.per_step(counts)

    @abstractmethod
    def point(self, features: sparse.csr_array | Array, scores: Array, weights: Array) -> Point:
        """Where scores are linear in the weights. Features are sparse (P, K), or dense (K, P)."""

    @abstractmethod
    def policy(self, log_policy: Array) -> Array: ...

    @abstractmethod
    def log_policy(self, policy: Array) -> Array: ...

    @abstractmethod
    def by_step(self, scores: Array) -> Array:
        """(S,) each step's log-likelihood, times its visits."""

    def value(self, log_policy: Array) -> float:
        """The log-likelihood."""
        return float(self.by_step(log_policy).sum())

    @abstractmethod
    def surprise(self, policy: Array) -> Array:
        """(P,) the gradient in each option's score."""

    @abstractmethod
    def centred(self, features: Array, policy: Array, weighted: bool = True) -> Array:
        """Features (K, P) as x, where `x @ x.T` is their curvature; unless `weighted`, with each
        step counted once."""

    @abstractmethod
    def derivatives(self, features: sparse.csr_array, policy: Array) -> Derivatives:
        """For scoring further rules against fitted features (P, K)."""

    @abstractmethod
    def chances(self, policy: Array) -> Array:
        """(P,) from 0 to 1, and low on a chosen option where the policy is surprised."""

    @abstractmethod
    def follow(
        self, timeline: Timeline, scores: Array, values: Array, variances: Array, decays: Array
    ) -> Filter:
        """Run the filter."""


class Softmax(Distribution):
    """A policy is each option's chance."""

    def point(self, features: sparse.csr_array | Array, scores: Array, weights: Array) -> Point:
        likelihood = logit.likelihood if sparse.issparse(features) else logit.dense_likelihood
        return likelihood(features, self.options, self.counts, scores, weights)

    def policy(self, log_policy: Array) -> Array:
        return np.exp(log_policy)

    def log_policy(self, policy: Array) -> Array:
        return log_of(policy)

    def by_step(self, scores: Array) -> Array:
        return self.options.per_step(self.counts * self.options.log_softmax(scores))

    def value(self, log_policy: Array) -> float:
        return float(self.counts @ log_policy)

    def surprise(self, policy: Array) -> Array:
        return self.counts - self.visits[self.options.step] * policy

    def centred(self, features: Array, policy: Array, weighted: bool = True) -> Array:
        return logit.centred(features, self.options, policy, self.visits if weighted else None)

    def derivatives(self, features: sparse.csr_array, policy: Array) -> Derivatives:
        return logit.derivatives(features, self.options, self.counts, policy)

    def chances(self, policy: Array) -> Array:
        return policy

    def follow(
        self, timeline: Timeline, scores: Array, values: Array, variances: Array, decays: Array
    ) -> Filter:
        return Filter(timeline, scores, values, variances, decays)


class Amounts(Distribution):
    """A step's options are the amount's heads, which do not compete. A policy is their scores."""

    def __init__(self, options: Options, counts: Array, states: States) -> None:
        super().__init__(options, counts)
        assert options.amount
        self.recorded = amounts.Recorded.of(options.amount, states)
        self._times = self.visits[options.step]
        self._last: tuple[Array | None, tuple[Array, Array, Array]] = None, (counts,) * 3

    def _terms(self, scores: Array) -> tuple[Array, Array, Array]:
        if self._last[0] is not scores:
            self._last = scores, amounts.terms(self.recorded, scores)
        return self._last[1]

    def _curvature(self, policy: Array) -> Array:
        return self._times * self._terms(policy)[2]

    def point(self, features: sparse.csr_array | Array, scores: Array, weights: Array) -> Point:
        by_rule = features.T if sparse.issparse(features) else features
        curvature = (by_rule * self._curvature(scores)) @ by_rule.T
        curvature = curvature.toarray() if sparse.issparse(curvature) else curvature
        return Point(
            weights, self.value(scores), by_rule @ self.surprise(scores), curvature, scores
        )

    def policy(self, log_policy: Array) -> Array:
        return log_policy

    def log_policy(self, policy: Array) -> Array:
        return policy

    def by_step(self, scores: Array) -> Array:
        return self.visits * self._terms(scores)[0]

    def surprise(self, policy: Array) -> Array:
        return self._times * self._terms(policy)[1]

    def centred(self, features: Array, policy: Array, weighted: bool = True) -> Array:
        return features * np.sqrt(self._curvature(policy) if weighted else self._terms(policy)[2])

    def derivatives(self, features: sparse.csr_array, policy: Array) -> Derivatives:
        own = np.zeros(len(policy)), self.surprise(policy), self._curvature(policy), self.visits
        stored = features.indptr, features.indices, features.data
        means = np.zeros((self.options.steps, features.shape[1]))
        return Derivatives(self.options.step, *own, *stored, means)

    def chances(self, policy: Array) -> Array:
        found = self._terms(policy)[0]
        return np.exp(found - found.max())[self.options.step]

    def follow(
        self, timeline: Timeline, scores: Array, values: Array, variances: Array, decays: Array
    ) -> Filter:
        def run(*given: object) -> tuple[Array, ...]:
            return amounts.follow(self.recorded, *given)

        return Filter(timeline, scores, values, variances, decays, run)


def distribution_of(states: States, options: Options, counts: Array) -> Distribution:
    return Amounts(options, counts, states) if options.amount else Softmax(options, counts)
