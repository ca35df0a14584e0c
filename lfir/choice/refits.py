"""A model's rules fitted afresh on some steps, with how sure each weight is."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lfir.choice import estimation, laplace
from lfir.choice.intervals import clustered_covariance
from lfir.choice.own import Own
from lfir.choice.personal import PersonalProblem
from lfir.choice.population import Population
from lfir.choice.problem import EXACT, Fit
from lfir.data.demonstrations import Demonstrations
from lfir.logic.formula import Rule
from lfir.logic.packed import Array

NEARLY_FLAT = 1e-3
"""A ridge that only keeps the weight of a rule without exceptions finite."""


class Refit(NamedTuple):
    """A fit, (K,) the best estimate of its weights, and (K, K) their covariance."""

    fit: Fit
    weights: Array
    covariance: Array

    @property
    def errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    def corrected(self, weights: Array) -> "Refit":
        """With better weights. Where the filter shrinks them all, it shrinks their errors alike."""
        own = self.fit.weights @ self.fit.point.curvature
        factor = max(own @ weights / (own @ self.fit.weights + 1e-300), 1.0)
        return Refit(self.fit, weights, self.covariance * factor**2)


def with_covariance(problem: PersonalProblem, rules: Mapping[Rule, float], group: Array) -> Refit:
    """From some starting weights, under the problem's spreads. `group` (S,) says whose steps are.

    Each error is the sandwich's over groups, and never below the model's own.
    """
    fit = problem.converge(list(rules), list(rules.values()), EXACT)
    sandwich = clustered_covariance(problem, fit, group)
    errors = np.sqrt(np.maximum(sandwich.diagonal(), fit.covariance.diagonal()))
    if problem.spreads.parts:
        errors = np.maximum(errors, estimation.errors(problem, fit))
    both = sandwich + fit.covariance  # With few groups, the sandwich alone is singular.
    scale = errors / np.sqrt(both.diagonal())
    return Refit(fit, fit.weights, both * np.outer(scale, scale))


def refit(
    rules: Mapping[Rule, float],
    population: Population | None,
    data: Demonstrations,
    decision: int,
    exact: bool = False,
) -> Refit:
    """Those of some rules that bear on a decision, with people as different as in a model.

    Where that model has kinds, or people differ on a rule that is now left out, how they differ is
    estimated again. With `exact`, Laplace's method then corrects the filter's weights, if it can.
    """
    problem = PersonalProblem(data, decision, NEARLY_FLAT)
    heads = problem.options.groundings
    # An intercept of 0 only holds how people differ.
    own = {x: w for x, w in rules.items() if x.action in heads and (w or not x.is_intercept)}
    problem.pinned = set(own)
    problem.intercepts = tuple(rule for rule in own if rule.is_intercept)
    spreads = (population.own_weights() if population else None) or Own({})
    problem.adopt(spreads.of_decision(heads))
    carried = {*spreads.differing}.intersection(rules)
    if population and any(x.action in heads and x not in carried for x in population.differing):
        own = problem.settle(problem.converge(list(own), list(own.values())), drift=False).weighted
    found = with_covariance(problem, own, data.group)
    if exact and laplace.applies(problem):
        return found.corrected(laplace.refined(problem, found.fit)[0])
    return found
