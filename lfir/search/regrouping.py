"""Moves that say nearly the same with other rules: no screen sees them, as they gain nothing."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, pairwise, permutations
from typing import Any

import numpy as np

from lfir.choice.problem import Fit
from lfir.data.amounts import CENTRE, NOISE
from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.curves import Axis, curves, height, span
from lfir.logic.formula import Literal, Ramp, Rule
from lfir.logic.parameters import form, rewritten
from lfir.logic.thresholds import snap
from lfir.search.edits import factor_out
from lfir.search.scaling import ScaleScreen
from lfir.search.selection import Selector

Regrouping = tuple[list[Rule], dict[Rule, float]]
"""Rules to drop, and rules to add with their starting weights."""

_ALIKE = 12.0  # The squared z-score below which two weights may be taken as one.
_CANCELLED = 0.5  # Log-odds, or an amount's standard deviations, that a ramp may take back.
_MOST_LOST = 0.01  # Nats per step that a curve which reads better may cost.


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


def generalisations(selector: Selector, fit: Fit) -> Iterator[Regrouping]:
    """Rules that name their own action, as one rule for all actions."""
    options = selector.problem.options
    names = [action.name for action in options.actions]
    alike: dict[Rule, list[Rule]] = {}
    for rule in (fit.rules[index] for index in selector.movable(fit) if options.alternatives):
        # Between two actions, a rule against one is a rule for the other.
        general = _for_any(rule, names if len(names) == 2 else [rule.action.name])
        about_x = f.free(general.body) or (general.scale and general.scale.args)
        if rule.action != f.ANY_ACTION and about_x:
            alike.setdefault(form(general), [general]).append(rule)
    for general, *rules in alike.values():
        yield rules, {general: 0.0}


def _for_any(rule: Rule, names: Sequence[str]) -> Rule:
    """The rule about `choose(X)`, with X wherever it has one of some names."""

    def change(_: Any, new: Any) -> Any:
        match new:
            case Literal(p.Category(column, value), (), negated) if value in names:
                return Literal(p.Names(column), (0,), negated)
            case Literal(p.Compare(p.OfPast() as read) | (p.OfPast() as read), ()):
                return new._replace(args=(0,) * read.arity)
        return new

    _, body, scale = rewritten(rule, change)
    scale = scale and scale._replace(args=scale.args or (0,) * scale.quantity.arity)
    return Rule(f.ANY_ACTION, body, scale)


def bends(selector: Selector, screen: ScaleScreen, fit: Fit) -> Iterator[Regrouping]:
    """All the steps, slopes and ramps on one quantity as two ramps that do not overlap.

    A slope and a step can draw the same curve, but only by cancelling each other.
    """
    for axis, rules in curves(fit.rules[index] for index in selector.movable(fit)).items():
        if pair := _best_pair(selector, screen, fit, axis, rules):
            yield rules, dict.fromkeys(pair, 0.0)


def _best_pair(
    selector: Selector, screen: ScaleScreen, fit: Fit, axis: Axis, rules: list[Rule]
) -> list[Rule]:
    slope = next((x for x in selector.cost.vocabulary.scales if x.quantity is axis.quantity), None)
    if not slope:
        return []
    kept = {r: w for r, w in fit.weighted.items() if r not in rules}
    rest = selector.problem.for_screens(selector.problem.fit(list(kept), list(kept.values())))
    return screen.best_pair(rest, Rule(axis.action), slope._replace(args=axis.args))


def without_cancelling(selector: Selector, screen: ScaleScreen, fit: Fit) -> Fit:
    """Redraw each curve on which two rules cancel, in the best way that has no such pair.

    A curve stays as it is if every such drawing predicts much worse.
    """
    left: set[Axis] = set()
    for _ in fit.rules:
        if not (found := _cancelling(selector, fit, left)):
            break
        axis, rules, pair = found
        drawings = [
            _in_pieces(selector, axis, rules, pair),
            _best_pair(selector, screen, fit, axis, rules),
        ]
        drawings += [[rule for rule in rules if rule != dropped] for dropped in pair]
        kept = {r: w for r, w in fit.weighted.items() if r not in rules}
        trials = []
        for drawing in filter(None, drawings):
            weights = dict.fromkeys(drawing, 0.0) | kept
            trials.append(selector.prune(selector.problem.fit([*weights], [*weights.values()])))
        cured = [x for x in trials if (_cancelling(selector, x, left) or [None])[0] != axis]
        best = max(cured or trials[-2:], key=selector.score)
        if selector.score(fit) - selector.score(best) > _MOST_LOST * selector.problem.visits.sum():
            left.add(axis)
        else:
            fit = best
    return fit


def _cancelling(
    selector: Selector, fit: Fit, left: Collection[Axis]
) -> tuple[Axis, list[Rule], list[Rule]] | None:
    """A curve, its rules, and two that overlap and pull against each other: far, where they
    overlap, or so that together they vary less than either does alone."""
    problem, weights = selector.problem, fit.weighted
    for axis, rules in curves(fit.rules[index] for index in selector.movable(fit)).items():
        if axis in left:
            continue
        where = problem.options.groundings[axis.action].where
        added = {x: weights[x] * problem.fires(x).dense(len(problem.options))[where] for x in rules}
        allowed = _CANCELLED / problem.unit_of(axis.action)
        if (amount := problem.options.amount) and axis.action == amount.heads[CENTRE]:
            allowed = _CANCELLED * np.exp(weights.get(Rule(amount.heads[NOISE]), 0.0))
        for first, second in combinations(rules, 2):
            (a, b), (c, d) = span(first), span(second)
            overlap = (a < d and c < b) or not (first.scale or second.scale)
            if not overlap:
                continue
            less = (added[first] + added[second]).var() < min(
                added[x].var() for x in (first, second)
            )
            low, high = max(a, c), min(b, d)
            rises = [
                weights[x] * (height(x, high, False) - height(x, low, True))
                for x in (first, second)
            ]
            if less or (low < high and min(max(rises), -min(rises)) > allowed):
                return axis, rules, [first, second]
    return None


def _in_pieces(selector: Selector, axis: Axis, rules: list[Rule], pair: list[Rule]) -> list[Rule]:
    """The same curve from ramps that lie end to end; two thresholds as a band and the rest."""
    action, quantity, args = axis
    if not any(rule.scale for rule in pair):
        low, high = sorted(span(rule)[0] for rule in pair)
        over, under, beyond = (
            Literal(p.Compare(quantity, op, x), args)
            for op, x in ((">", low), ("<=", high), (">", high))
        )
        others = [rule for rule in rules if rule not in pair]
        return [*others, Rule(action, f.conjoin(over, under)), Rule(action, beyond)]
    if not (known := selector.cost.vocabulary.thresholds.get(quantity)):
        return []
    grid = (known.grids()[:3] or [known.resolution])[-1]
    low, high = snap(known.low, grid), snap(known.high, grid)
    ends = {min(max(x, low), high) for rule in rules for x in span(rule)}
    return [Rule(action, f.TRUE, Ramp(quantity, args, *x)) for x in pairwise(sorted(ends))]
