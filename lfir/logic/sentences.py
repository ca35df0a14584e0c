"""Rules in plain English."""

import math
from collections.abc import Sequence

from lfir.logic import formula as f
from lfir.logic import predicates as p
from lfir.logic.formula import Formula, Junction, Literal, Quantified, Ramp, Rule, Scale
from lfir.logic.printing import (
    arguments,
    call_text,
    fresh_variable,
    head_text,
    number_text,
    reads_as_none,
    rebound,
)
from lfir.logic.state_rules import about_states
from lfir.logic.terms import Quantity

_COMPARED = {"<=": "at most", ">": "above", "<": "below", ">=": "at least", "=": "exactly"}
_DENIED = {"<=": "above", ">": "at most", "<": "at least", ">=": "below", "=": "other than"}


def effect(rule: Rule, weight: float, reward: bool = False) -> str:
    """The whole rule as a sentence."""
    names = rule.action.variables
    if about_states(rule):
        return _state_effect(rule, weight)
    action = call_text(rule.action.name, names) if rule.action.name.strip() else head_text(rule)
    action = "choosing an option X" if rule.action == f.ANY_ACTION else action
    action = "Every action but the anchor" if rule.action == f.OTHERS else action
    if reward:
        text = f"{action} {'earns' if weight >= 0 else 'costs'} {abs(weight):.3g}"
    elif rule.is_intercept:
        return f"The level for {action}, to which the other rules add. It means little by itself."
    else:
        text = f"The odds of {action} are {'multiplied' if weight >= 0 else 'divided'} by "
        text += "up to " * isinstance(rule.scale, Ramp) + odds(abs(weight))
    if rule.scale:
        text += _scaling(rule.scale, names)
    if rule.body != f.TRUE:
        text += "," * isinstance(rule.scale, Ramp)
        text += f" when {condition(rule)}"
    return text + "."


def _state_effect(rule: Rule, weight: float) -> str:
    names = rule.action.variables
    clause = condition(rule)
    pays = f"{'earns' if weight >= 0 else 'costs'} {abs(weight):.3g}"
    pays += _scaling(rule.scale, names) if rule.scale else ""
    if rule.action.name == f.REACH:
        which = "for each X such that" if names else "if there"
        return f"Arriving in a state {pays}" + (
            "." if rule.body == f.TRUE else f" {which} {clause}."
        )
    if rule.body == f.TRUE:
        return f"A rise {pays}."
    if names:
        return f"One more X such that {clause} {pays}."
    return f"Bringing about that {clause} {pays}."


def condition(rule: Rule) -> str:
    """The rule's body as a clause."""
    return _clause(rule.body, rule.action.variables, [*rule.action.variables], False)


def subject(rule: Rule) -> str:
    """The quantity that scales a rule."""
    assert rule.scale
    return _quantity(rule.scale.quantity, [rule.action.variables[slot] for slot in rule.scale.args])


def goal_sentence(goal: Formula) -> str:
    """Where episodes end."""
    return f"Episodes end when {_clause(goal, ('X', 'Y'), [], False)}."


def odds(weight: float) -> str:
    """exp(weight), with enough digits to differ from 1."""
    ratio = math.exp(min(weight, 700))
    if abs(weight) < 0.05:
        return f"{ratio:.{min(9, 1 - math.floor(math.log10(abs(weight) or 1)))}f}"
    return f"{ratio:,.0f}" if 100 <= ratio < 1e9 else f"{ratio:.3g}"


def _scaling(scale: Scale, names: Sequence[str]) -> str:
    subject = _quantity(scale.quantity, [names[slot] for slot in scale.args])
    if isinstance(scale, Ramp):
        verb = "rises" if scale.end > scale.start else "falls"
        return f" as {subject} {verb} from {number_text(scale.start)} to {number_text(scale.end)}"
    if isinstance(scale.quantity, p.Share | p.Fading) and not scale.origin:
        return f" as {subject} goes from none to all"
    origin = f" above {number_text(scale.origin)}" if scale.origin else ""
    return f" for each unit of {subject}{origin}"


def _clause(
    formula: Formula, names: Sequence[str], used: list[str], nested: bool, verb: str = "is"
) -> str:
    if isinstance(formula, Literal):
        return _literal(formula, names, verb)
    if isinstance(formula, Junction):
        parts = [_clause(part, names, used, True, verb) for part in formula.parts]
        text = f" {formula.op} ".join(parts) or ("always" if formula == f.TRUE else "never")
    else:
        text = _quantified(formula, names, used)
    return f"({text})" if nested else text


def _quantified(formula: Quantified, names: Sequence[str], used: list[str]) -> str:
    variable = fresh_variable(used)
    names = rebound(names, formula.var, variable)
    if reads_as_none(formula):
        return f"there is no {variable} where {_clause(f.negate(formula.body), names, used, False)}"
    if formula.op == "exists":
        return f"there is some {variable} where {_clause(formula.body, names, used, False)}"
    guard, rest = f.split_guard(formula)
    where = f" where {_literal(guard, names, 'is')}" if guard else ""
    return f"for every {variable}{where}, {_clause(rest, names, used, False)}"


def _literal(literal: Literal, names: Sequence[str], verb: str) -> str:
    given = arguments(literal, names)
    negated = literal.negated
    is_or_not = f"{verb}{' not' * negated}"
    match literal.predicate:
        case p.Identity():
            return f"{given[0]} {is_or_not} {given[1]}"
        case p.Projection(name) as wide:
            return f"{call_text(name, wide.spread(given))} {('holds', 'does not hold')[negated]}"
        case p.Fact(name, "") if given:
            holds = ("holds", "does not hold") if verb == "is" else ("held", "did not hold")
            return f"{call_text(name, given)} {holds[negated]}"
        case p.Fact(name, ""):
            return f"{name} {is_or_not} true"
        case p.Fact(name, closure):
            links = "one or more" if closure == "+" else "zero or more"
            leads = "does not lead" if negated else "leads"
            return f"{given[0]} {leads} to {given[-1]} by {links} {name} links"
        case p.Missing(column):
            return f"{_quantity(column, given)} {verb} {'not ' * (not negated)}recorded"
        case p.Category(column, value):
            return f'{_quantity(column, given)} {is_or_not} "{value}"'
        case p.Names(column):
            return f"{column.name} {is_or_not} {given[0]}"
        case p.Extreme(column, end):
            return f"{_quantity(column, given)} {is_or_not} the {end} on offer"
        case p.Compare(p.Change(column), "<" | ">" as op, 0):
            return f"{_quantity(column, given)} {is_or_not} {'rising' if op == '>' else 'falling'}"
        case p.Compare(quantity, op, value):
            subject = _quantity(quantity, given)
            bound = number_text(value)
            if isinstance(quantity, p.Difference) and value == 0:
                subject, bound = _pair(quantity, given)
            if negated:
                return f"{subject} {verb} {_DENIED[op]} {bound} (or not measured)"
            return f"{subject} {verb} {_COMPARED[op]} {bound}"
        case p.Past(test, "steps", 1) if isinstance(test, Literal) or not negated:
            inner = _earlier(f.negate(test) if negated else test, given)
            return f"{inner} at the previous step{', if any' * negated}"
        case p.Past(test, unit, span):
            when = "earlier" if unit == "ever" else f"in the last {number_text(span)} {unit}"
            return f"{_earlier(test, given)} at {'no' if negated else 'some'} point {when}"
    raise TypeError(literal)


def _earlier(test: Formula, given: Sequence[str]) -> str:
    nested = not isinstance(test, Literal)
    return _clause(test, (*given, "", "")[:2], ["X", "Y", *given], nested, "was")


def _pair(pair: p.Pair, given: Sequence[str]) -> tuple[str, str]:
    return _quantity(pair.first, given), _quantity(pair.second, given[pair.apart :])


def _quantity(quantity: Quantity, given: Sequence[str]) -> str:
    match quantity:
        case p.Column(name):
            return call_text(name, given[: quantity.arity])
        case p.Last(column):
            return f"the last recorded {_quantity(column, given)}"
        case p.Change(column):
            return f"the change in {_quantity(column, given)}"
        case p.Pair():
            link = " less " if isinstance(quantity, p.Difference) else " divided by "
            return link.join(_pair(quantity, given))
        case p.Count(test):
            return f"the number of earlier steps at which {_earlier(test, given)}"
        case p.Share(test):
            return f"the share of earlier steps at which {_earlier(test, given)}"
        case p.Fading(test, half_life):
            memory = f"half-life {number_text(half_life)} steps"
            return f"the share of recent steps ({memory}) at which {_earlier(test, given)}"
        case p.Since(test, unit):
            return f"the number of {unit} since {_earlier(test, given)}"
    raise TypeError(quantity)
