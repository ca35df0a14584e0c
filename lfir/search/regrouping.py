"""Moves that say nearly the same with other rules: no screen sees them, as they gain nothing."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from lfir.choice.problem import Fit
from lfir.logic import formula as f
from lfir.logic.formula import Action, Literal, Ramp, Rule, Slope
from lfir.logic.predicates import Compare
from lfir.search.edits import factor_out
from lfir.search.scaling import ScaleScreen
from lfir.search.selection import Selector

Regrouping = tuple[list[Rule], dict[Rule, float]]
"""Rules to drop, and rules to add with their starting weights."""

_ALIKE = 12.0  # The squared z-score below which two weights may be taken as one.


def mergers(selector: Selector, fit: Fit) -> Iterator[Regrouping]:
    """Two disjoint rules of equal weight, or a rule and an exception that cancels it."""
    for i, j in permutations(selector.movable(fit), 2):
        first = fit.rules[i]
        second = fit.rules[j]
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
    """A conjunction, a disjunction, or a condition and its scale, as rules of their own."""
    for index in selector.movable(fit):
        rule = fit.rules[index]
        body = fit.rules[index].body
        if isinstance(body, f.Junction) and body.parts and not rule.scale:
            share = fit.weights[index] / len(body.parts)
            yield [rule], {rule._replace(body=part): share for part in body.parts}
        elif rule.scale and body != f.TRUE:
            yield [rule], {rule._replace(scale=None): 0.0, rule._replace(body=f.TRUE): 0.0}


def bends(selector: Selector, screen: ScaleScreen, fit: Fit) -> Iterator[Regrouping]:
    """All the steps, slopes and ramps on one quantity as two ramps that do not overlap.

    A slope and a step can draw the same curve, but only by cancelling each other.
    """
    slopes = {slope.quantity: slope for slope in selector.cost.vocabulary.scales}
    curves: dict[tuple[Action, Slope], list[Rule]] = {}
    for rule in (fit.rules[index] for index in selector.movable(fit)):
        match rule:
            case Rule(action, f.TRUE, Slope(quantity, args) | Ramp(quantity, args)) | Rule(
                action, Literal(Compare(quantity), args), None
            ) if quantity in slopes:
                curves.setdefault((action, slopes[quantity]._replace(args=args)), []).append(rule)
    for (action, slope), rules in curves.items():
        if len(rules) > 1:
            kept = {r: w for r, w in zip(fit.rules, fit.weights, strict=True) if r not in rules}
            rest = selector.problem.fit(list(kept), list(kept.values()))
            if pair := screen.best_pair(selector.problem.for_screens(rest), Rule(action), slope):
                yield rules, dict.fromkeys(pair, 0.0)
