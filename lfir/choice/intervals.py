"""Standard errors that allow for dependence within a group, and the intervals that they give."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from lfir.logic.packed import Array

if TYPE_CHECKING:
    from lfir.choice.problem import Fit, Problem


def clustered_covariance(problem: Problem, fit: Fit, group: Array) -> Array:
    """(K, K) the sandwich over the groups of the steps."""
    number = np.unique(group, return_inverse=True)[1][problem.options.step]
    surprise = problem.distribution.surprise(fit.point.policy)
    by_group = sparse.csr_array((surprise, (number, np.arange(len(number))))) @ fit.features
    by_group = by_group.toarray() if sparse.issparse(by_group) else by_group
    spread = fit.covariance @ by_group.T
    return spread @ spread.T * len(by_group) / max(len(by_group) - 1, 1)


def clustered_errors(problem: Problem, fit: Fit, group: Array) -> Array:
    """(K,) sandwich errors, and never below the model's own."""
    sandwich = clustered_covariance(problem, fit, group).diagonal()
    # With few groups, or a rule that separates them, the sandwich collapses toward zero.
    return np.sqrt(np.maximum(sandwich, fit.covariance.diagonal()))


def mean_over_groups(values: Array, weight: Array, group: Array) -> tuple[float, float]:
    """A weighted mean, and its error as a ratio of sums over independent groups."""
    mean = float(np.average(values, weights=weight))
    sums = np.bincount(np.unique(group, return_inverse=True)[1], weight * (values - mean))
    return mean, float(np.sqrt(len(sums) / max(len(sums) - 1, 1) * sums @ sums) / weight.sum())


def reach_of(groups: int) -> float:
    """How many errors a 95% interval reaches either way, by Student's t."""
    return float(stdtrit(max(groups - 1, 1), 0.975))


def intervals(weights: Array, errors: Array, groups: int) -> Array:
    """(K, 2) 95% intervals."""
    return weights[:, None] + np.outer(errors, [-1, 1]) * reach_of(groups)


def mean_interval(values: Array, weight: Array, group: Array) -> tuple[float, float, float]:
    """`mean_over_groups`, as the mean and the ends of its 95% interval."""
    mean, error = mean_over_groups(values, weight, group)
    half = error * reach_of(len(np.unique(group)))
    return mean, mean - half, mean + half
