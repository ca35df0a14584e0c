"""Rules in plain English."""

import math

from lfir.logic import formula as f
from lfir.logic.formula import Formula, Junction, Literal, Predicate, Quantified, Rule
from lfir.logic.printing import arguments, call_text, fresh_variable, number_text, reads_as_none

_COMPARED = {"<=": "at most", ">": "above", "<": "below", ">=": "at least", "=": "exactly"}
_DENIED = {"<=": "above", ">": "at most", "<": "at least", ">=": "below", "=": "other than"}


def effect(rule: Rule, weight: float, reward: bool = False) -> str:
    """The whole rule as a sentence."""
    action = call_text(rule.action.name, "XY"[: rule.action.arity])
    if reward:
        text = f"{action} {'earns' if weight >= 0 else 'costs'} {abs(weight):.3g}"
    elif rule.is_intercept:
        return f"Before any other rule applies, {action} has odds of {odds(weight)}."
    else:
        text = f"The odds of {action} are {'multiplied' if weight >= 0 else 'divided'} by "
        text += odds(abs(weight))
    if rule.scale:
        origin = f" above {number_text(rule.scale.origin)}" if rule.scale.origin else ""
        text += f" for each unit of {rule.scale.column}{origin}"
    if rule.body != f.TRUE:
        text += f" when {_clause(rule.body, ('X', 'Y'), ['X', 'Y'], False)}"
    return text + "."


def odds(weight: float) -> str:
    """exp(weight), with enough digits to differ from 1."""
    ratio = math.exp(min(weight, 700))
    if abs(weight) < 0.05:
        return f"{ratio:.{min(9, 1 - math.floor(math.log10(abs(weight) or 1)))}f}"
    return f"{ratio:,.0f}" if 100 <= ratio < 1e9 else f"{ratio:.3g}"


def _clause(formula: Formula, names: tuple[str, str], used: list[str], nested: bool) -> str:
    if isinstance(formula, Literal):
        return literal_words(formula, names)
    if isinstance(formula, Junction):
        text = f" {formula.op} ".join(_clause(part, names, used, True) for part in formula.parts)
        return (f"({text})" if nested else text) or ("always" if formula == f.TRUE else "never")
    text = _quantified(formula, names, used)
    return f"({text})" if nested else text


def _quantified(formula: Quantified, names: tuple[str, str], used: list[str]) -> str:
    variable = fresh_variable(used)
    names = (variable, names[1]) if formula.var == 0 else (names[0], variable)
    if reads_as_none(formula):
        return f"there is no {variable} where {_clause(f.negate(formula.body), names, used, False)}"
    if formula.op == "exists":
        return f"there is some {variable} where {_clause(formula.body, names, used, False)}"
    guard, rest = f.split_guard(formula)
    where = f" where {literal_words(guard, names)}" if guard else ""
    return f"for every {variable}{where}, {_clause(rest, names, used, False)}"


def literal_words(literal: Literal, names: tuple[str, ...]) -> str:
    p, negated = literal.predicate, literal.negated
    if objects := arguments(literal, names):
        first, last = objects[0], objects[-1]
        if literal.is_identity:
            return f"{first} is {'not ' * negated}{last}"
        if p.test in f.CLOSURES:
            links = "one or more" if p.test == "+" else "zero or more"
            verb = "does not lead" if negated else "leads"
            return f"{first} {verb} to {last} by {links} {p.name} links"
        return f"{call_text(p.name, objects)} {'does not hold' if negated else 'holds'}"
    if p.when == "now":
        return _test(p, "is", negated)
    if p.when == "steps" and p.span == 1:
        return f"{_test(p, 'was', negated)} at the previous step{', if any' * negated}"
    span = "earlier" if p.when == "ever" else f"in the last {number_text(p.span)} {p.when}"
    return f"{_test(p, 'was', False)} at {'no' if negated else 'some'} point {span}"


def _test(p: Predicate, verb: str, negated: bool) -> str:
    if p.test == "holds":
        return f"{p.name} {verb} {'not ' * negated}true"
    if p.test == "missing":
        return f"{p.name} {verb} {'not ' * (not negated)}recorded"
    if isinstance(p.value, str):
        return f'{p.name} {verb} {"not " * negated}"{p.value}"'
    if p.change and p.value == 0 and p.test in "<>":
        return f"{p.name} {verb} {'not ' * negated}{'rising' if p.test == '>' else 'falling'}"
    subject = f"the change in {p.name}" if p.change else p.name
    if negated:
        return f"{subject} {verb} {_DENIED[p.test]} {number_text(p.value)} (or not measured)"
    return f"{subject} {verb} {_COMPARED[p.test]} {number_text(p.value)}"
