"""The thresholds, slopes and ramps on one quantity, which add up to one curve."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from lfir.logic.formula import TRUE, Action, Literal, Ramp, Rule, Slope
from lfir.logic.predicates import Column, Compare
from lfir.logic.printing import quantity_text
from lfir.logic.terms import Quantity


class Axis(NamedTuple):
    """A quantity, as it bears on one action's options."""

    action: Action
    quantity: Quantity
    args: tuple[int, ...]

    @property
    def name(self) -> str:
        if isinstance(self.quantity, Column) and not self.args:
            return self.quantity.name
        return quantity_text(self.quantity, [self.action.variables[slot] for slot in self.args])


def axis_of(rule: Rule) -> Axis | None:
    """None unless the rule is a single threshold, slope or ramp."""
    match rule:
        case Rule(action, Literal(Compare(quantity, op), args), None) if op != "=":
            return Axis(action, quantity, args)
    return Axis(rule.action, *rule.scale[:2]) if rule.scale and rule.body == TRUE else None


def curves(rules: Iterable[Rule]) -> dict[Axis, list[Rule]]:
    """The rules that share their axis with another."""
    found: dict[Axis, list[Rule]] = {}
    for rule in rules:
        if axis := axis_of(rule):
            found.setdefault(axis, []).append(rule)
    return {axis: some for axis, some in found.items() if len(some) > 1}


def _test(rule: Rule) -> tuple[Compare, bool]:
    assert isinstance(rule.body, Literal) and isinstance(rule.body.predicate, Compare)
    return rule.body.predicate, rule.body.negated


def span(rule: Rule) -> tuple[float, float]:
    """Between which values of its quantity a rule changes."""
    if isinstance(rule.scale, Ramp):
        return min(rule.scale[2:]), max(rule.scale[2:])
    return (-math.inf, math.inf) if rule.scale else (_test(rule)[0].value,) * 2


def height(rule: Rule, x: float, above: bool) -> float:
    """A rule's value just below some value of its quantity, or just `above` it."""
    if isinstance(rule.scale, Ramp):
        return min(max((x - rule.scale.start) / (rule.scale.end - rule.scale.start), 0.0), 1.0)
    if isinstance(rule.scale, Slope):
        return x - rule.scale.origin
    test, negated = _test(rule)
    beyond = x > test.value or (x == test.value and above)
    return float((beyond == (">" in test.op)) != negated)
