"""Standard errors for policy weights that allow for dependence within a group."""

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from lfir.choice.logit import solve
from lfir.choice.problem import Fit, Problem
from lfir.logic.packed import Array


def clustered_errors(problem: Problem, fit: Fit, group: Array) -> Array:
    """(K,) sandwich errors over the groups of the steps, and never below the model's own."""
    options = problem.options
    p = fit.point.policy
    number = np.unique(group, return_inverse=True)[1][options.step]
    surprise = problem.distribution.surprise(p)
    by_group = sparse.csr_array((surprise, (number, np.arange(len(p))))) @ fit.features
    by_group = by_group.toarray() if sparse.issparse(by_group) else by_group
    spread = solve(fit.point.curvature, by_group.T)
    groups = len(by_group)
    sandwich = (spread**2).sum(1) * groups / max(groups - 1, 1)
    # With few groups, or a rule that separates them, the sandwich collapses toward zero.
    return np.sqrt(np.maximum(sandwich, fit.covariance.diagonal()))


def intervals(weights: Array, errors: Array, groups: int) -> Array:
    """(K, 2) 95% intervals from Student's t."""
    return weights[:, None] + np.outer(errors, [-1, 1]) * stdtrit(max(groups - 1, 1), 0.975)
