"""Moves that say nearly the same with other rules: no screen sees them, as they gain nothing."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from lfir.irl.problem import Fit
from lfir.logic import formula as f
from lfir.logic.formula import Rule
from lfir.search.edits import factor_out
from lfir.search.selection import Selector

Regrouping = tuple[list[Rule], dict[Rule, float]]
"""Rules to drop, and rules to add with their starting weights."""

_ALIKE = 12.0  # The squared z-score below which two weights may be taken as one.


def mergers(selector: Selector, fit: Fit) -> Iterator[Regrouping]:
    """Two disjoint rules of equal weight, or a rule and an exception that cancels it."""
    for i, j in permutations(selector.movable(fit), 2):
        first, second = fit.rules[i], fit.rules[j]
        if first.action != second.action or first.scale or second.scale:
            continue
        sign = np.sign(fit.weights[i] * fit.weights[j])
        variance = fit.covariance[i, i] + fit.covariance[j, j] - 2 * sign * fit.covariance[i, j]
        if (fit.weights[i] - sign * fit.weights[j]) ** 2 > _ALIKE * variance:
            continue
        mine, theirs = (selector.problem.fires(rule).where for rule in (first, second))
        inside = np.isin(theirs, mine, assume_unique=True).mean() if len(theirs) else 0.5
        shared, own, other = factor_out(first.body, second.body)
        if sign < 0 and inside > 0.9:
            body = f.conjoin(first.body, f.negate(other))
        elif sign > 0 and inside < 0.1 and i < j:
            body = f.conjoin(*shared, f.join("or", [own, other]))
        else:
            continue
        yield [first, second], {first._replace(body=body): fit.weights[i]}


def splits(selector: Selector, fit: Fit) -> Iterator[Regrouping]:
    """A conjunction or disjunction taken apart into rules of their own."""
    for index in selector.movable(fit):
        rule, body = fit.rules[index], fit.rules[index].body
        if isinstance(body, f.Junction) and body.parts and not rule.scale:
            share = fit.weights[index] / len(body.parts)
            yield [rule], {rule._replace(body=part): share for part in body.parts}
