"""Rules on one row of numbers, in plain Python. For a single row, arrays cost more than rules."""

import operator
from collections.abc import Callable, Mapping, Sequence

from lfir.logic.formula import Formula, Junction, Literal, Ramp, Scale
from lfir.logic.predicates import COMPARISONS, Column, Compare, Difference
from lfir.logic.terms import Quantity, Term
from lfir.logic.weighted import WeightedRule

Row = Mapping[str, float]


def is_numeric(term: Term) -> bool:
    """Whether `scorer` can read it: a column, a difference of two, or a threshold on either."""
    if isinstance(term, Compare):
        return term.op in COMPARISONS and is_numeric(term.quantity)
    if isinstance(term, Difference):
        return all(map(is_numeric, term.parts))
    return isinstance(term, Column) and not term.per_object


def scorer(rules: Sequence[WeightedRule], actions: Sequence[str]) -> Callable[[Row], list[float]]:
    """From a row without missing values to each action's summed weights."""
    parts = [
        (actions.index(x.rule.action.name), x.weight, _test(x.rule.body), _factor(x.rule.scale))
        for x in rules
    ]

    def scores(row: Row) -> list[float]:
        found = [0.0] * len(actions)
        for action, weight, holds, factor in parts:
            if holds(row):
                found[action] += weight * factor(row)
        return found

    return scores


def _number(quantity: Quantity) -> Callable[[Row], float]:
    if isinstance(quantity, Difference):
        first, second = _number(quantity.first), _number(quantity.second)
        return lambda row: first(row) - second(row)
    return operator.itemgetter(*quantity.names)


def _test(body: Formula) -> Callable[[Row], bool]:
    if isinstance(body, Junction):
        parts, combine = [*map(_test, body.parts)], all if body.op == "and" else any
        return lambda row: combine(part(row) for part in parts)
    assert isinstance(body, Literal) and isinstance(body.predicate, Compare)
    test = body.predicate
    number, compare, bound = _number(test.quantity), COMPARISONS[test.op], test.bound
    return lambda row: compare(number(row), bound) != body.negated


def _factor(scale: Scale | None) -> Callable[[Row], float]:
    if scale is None:
        return lambda row: 1.0
    number = _number(scale.quantity)
    if isinstance(scale, Ramp):
        return lambda row: min(max((number(row) - scale.start) / (scale.end - scale.start), 0), 1)
    return lambda row: number(row) - scale.origin
