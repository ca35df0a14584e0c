"""Other forms of a chosen rule that have the same values in the data, and read better."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lfir.choice.problem import Fit, Problem
from lfir.data.amounts import CENTRE, NONE, head_of
from lfir.logic import formula as f
from lfir.logic.curves import axis_of, span
from lfir.logic.formula import Literal, Ramp, Rule, Slope
from lfir.logic.parameters import rewritten
from lfir.logic.predicates import Compare
from lfir.logic.printing import formula_text
from lfir.logic.thresholds import snap
from lfir.search.search import Search, Weighted
from lfir.search.state_search import StateSearch

_OPPOSITE = {"<=": ">", ">": "<=", "<": ">=", ">=": "<"}
_SLIGHT = 0.2  # A slope's weight is for a whole unit, and misleads if values stay below this.


def plainest(search: Search, fit: Fit) -> Weighted:
    """The same policy, with each rule in the form that reads best."""
    problem = search.problem
    given = {line.rule for line in search.given}
    forms = [r if r in given else _plainest(search, r, w) for r, w in fit.weighted.items()]
    forms = [r if r in given else _from_its_threshold(search, r, forms) for r in forms]
    fit = problem.fit(list(dict.fromkeys(forms)), [0.0] * len(set(forms)))
    if problem.spreads.parts:
        fit = problem.converge(fit.rules, fit.weights)
    if search.vocabulary.relational and not isinstance(search, StateSearch):
        fit = _without_idle_intercepts(search, fit, given)
    return fit.weighted


def _plainest(search: Search, rule: Rule, weight: float) -> Rule:
    """The rule or its opposite, which the intercepts make equivalent: whichever reads better."""
    if rule.is_intercept:
        return rule
    if isinstance(search, StateSearch):
        return search.plainest(rule, weight)
    problem = search.problem

    differ = any(part.rule == rule for part in problem.spreads.parts)

    def plain(body: f.Formula) -> Rule:
        return _without_denials(problem, rule._replace(body=search.vocabulary.plain(body)))

    rule = _over_its_range(problem, plain(rule.body)) if rule.scale else rule
    forms = [(plain(rule.body), weight)]
    if differ:
        return forms[0][0]  # People would differ on its opposite in another way.
    if rule.body != f.TRUE and not rule.scale:
        forms.append((plain(f.negate(rule.body)), -weight))
    elif isinstance(rule.scale, Ramp) and rule.body == f.TRUE:
        return _plainest_ramp(search, rule, rule.scale)
    visits = problem.visits[problem.options.step]
    everywhere = visits[problem.options.groundings[rule.action].where].sum()

    def awkwardness(form: tuple[Rule, float]) -> tuple[bool, int, bool, bool]:
        body = form[0].body
        denials = formula_text(body).count("not ")
        common = visits[problem.fires(form[0]).where].sum() > 0.65 * everywhere
        return len(f.parts_of("or", body)) > 1, denials, bool(common), form[1] < 0

    return min(forms, key=awkwardness)[0]


def _without_denials(problem: Problem, rule: Rule) -> Rule:
    """`x > 7` for `not x <= 7`, inside the past too, unless missing values tell them apart."""
    denials: list[Literal] = []

    def note(old: Any, new: Any) -> Any:
        match old:
            case Literal(Compare(_, op), _, True) if op in _OPPOSITE:
                denials.append(old)
        return new

    rewritten(rule, note)
    for denial in reversed(denials):  # From the outside in, so that the others stay as they are.
        quantity, op, value = (getattr(denial.predicate, x) for x in ("quantity", "op", "value"))
        affirmed = {denial: Literal(Compare(quantity, _OPPOSITE[op], value), denial.args)}
        turned = rewritten(rule, affirmed.get)
        if all(map(np.array_equal, problem.fires(turned), problem.fires(rule))):
            rule = turned
    return rule


def _from_its_threshold(search: Search, rule: Rule, rules: Sequence[Rule]) -> Rule:
    """An amount's slope starts where any is first given. The intercept is then the first dose."""
    amount, slope = search.problem.options.amount, rule.scale
    plain = rule.body == f.TRUE and all(x.rule != rule for x in search.problem.spreads.parts)
    if not (amount and amount.none and plain and isinstance(slope, Slope)):
        return rule
    if rule.action == amount.heads[CENTRE] and slope.quantity in search.vocabulary.complete:
        for gate in (x for x in rules if x.action == head_of(amount.name, NONE) and not x.scale):
            if (axis := axis_of(gate)) and axis.quantity is slope.quantity:
                return rule._replace(scale=slope._replace(origin=span(gate)[0]))
    return rule


def _over_its_range(problem: Problem, rule: Rule) -> Rule:
    """A slope on small values as a ramp over them all, whose weight is its whole effect."""
    values = problem.fires(rule).values
    if not (isinstance(rule.scale, Slope) and len(values) and problem.direct):
        return rule
    quantity, args, origin = rule.scale
    low, high = min(values.min(), 0.0), max(values.max(), 0.0)
    # Below its origin a ramp differs by a constant, which only an intercept can make up for.
    whole = rule.body == f.TRUE and not np.isnan(problem.states.values(quantity)).any()
    if not 0 < high - low < _SLIGHT or (low < 0 and not whole):
        return rule
    grid = 10.0 ** np.floor(np.log10(high - low))
    ends = np.floor((origin + low) / grid + 1e-9), np.ceil((origin + high) / grid - 1e-9)
    start, end = (snap(x * grid, grid) for x in ends)
    return rule._replace(scale=Ramp(quantity, args, start if low else origin, end))


def _plainest_ramp(search: Search, rule: Rule, ramp: Ramp) -> Rule:
    """A ramp starts where most steps are, so that its weight is what the unusual ones add."""
    if ramp.quantity not in search.vocabulary.complete:
        return rule
    values = search.problem.fires(rule).values
    shared = rule.action == f.ANY_ACTION
    turn = ramp.start > ramp.end if shared else (values == 1).mean() > (values == 0).mean()
    return rule._replace(scale=ramp._replace(start=ramp.end, end=ramp.start)) if turn else rule


def _without_idle_intercepts(search: Search, fit: Fit, given: set[Rule]) -> Fit:
    given = given | {part.rule for part in search.problem.spreads.parts}
    for rule in [rule for rule in fit.rules if rule.is_intercept and rule not in given]:
        trial = search.selector.without(fit, fit.rules.index(rule))
        if trial.rules and trial.point.value > fit.point.value - 2:
            fit = trial
    return fit
