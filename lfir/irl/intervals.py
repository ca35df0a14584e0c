"""Standard errors for policy weights that allow for dependence within a group."""

import numpy as np
from scipy.special import stdtrit

from lfir.irl.logit import solve
from lfir.irl.problem import Fit, Problem
from lfir.logic.packed import Array


def clustered_errors(problem: Problem, fit: Fit, group: Array) -> Array:
    """(K,) sandwich errors over the groups of the steps, and never below the model's own."""
    options = problem.options
    p = fit.point.probabilities
    number = np.unique(group, return_inverse=True)[1][options.step]
    scores = fit.features.multiply(
        (problem.counts - problem.visits[options.step] * p)[:, None]
    ).tocoo()
    by_group = np.zeros((number.max() + 1, len(fit.rules)))
    np.add.at(by_group, (number[scores.row], scores.col), scores.data)
    spread = solve(fit.point.curvature, by_group.T)
    groups = len(by_group)
    sandwich = (spread**2).sum(1) * groups / max(groups - 1, 1)
    # With few groups, or a rule that separates them, the sandwich collapses toward zero.
    return np.sqrt(np.maximum(sandwich, fit.covariance.diagonal()))


def intervals(weights: Array, errors: Array, groups: int) -> Array:
    """(K, 2) 95% intervals from Student's t."""
    return weights[:, None] + np.outer(errors, [-1, 1]) * stdtrit(max(groups - 1, 1), 0.975)
