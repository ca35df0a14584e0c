"""From the search's best rule set to the one that is reported."""

from typing import NamedTuple

from lfir.irl.problem import Fit
from lfir.logic import formula as f
from lfir.logic.formula import Ramp, Rule
from lfir.logic.printing import formula_text
from lfir.search.cost import is_main_effect
from lfir.search.search import Search, Weighted, weighted
from lfir.search.state_search import StateSearch

_COMPLETIONS = 3


class Finished(NamedTuple):
    """The chosen rules, and the rule sets passed while dropping the weakest rule in turn."""

    rules: Weighted
    path: list[Weighted]


def finish(search: Search, rules: Weighted) -> Finished:
    """Simplify, then let the validation steps add their evidence on how many rules to keep."""
    problem = search.problem
    selector = search.selector
    fit = problem.converge(list(rules), list(rules.values()))
    search.reprice(fit)
    fit = selector.prune(search.polish(fit, fit.rules), tries=4)
    path = []
    scores = []
    dispersion = problem.dispersion(fit)
    while True:
        path.append(weighted(fit))
        evidence = (fit.point.value + problem.held_out(fit)) / dispersion
        scores.append(evidence - sum(map(search.cost, fit.rules)))
        if not (weakest := selector.weakest(fit)):
            break
        fit = max((selector.without(fit, index) for _, index in weakest[:2]), key=selector.score)
    chosen = path[best := scores.index(max(scores))]
    if isinstance(search, StateSearch):
        chosen = search.shortest(path[best:])
    return Finished(plainest(search, problem.fit(list(chosen), list(chosen.values()))), path)


def complete(search: Search, rules: Weighted) -> Weighted:
    """Place thresholds, and add main effects, on a search that has the validation steps too.

    Small data needs every step for that, and these choices are too few to need holding out.
    """
    fit = search.problem.converge(list(rules), list(rules.values()))
    for _ in range(_COMPLETIONS):
        search.reprice(fit)
        before = fit.rules
        fit = search.selector.add(fit, search.proposer.main_effects(fit))
        fit = search.untangle(search.polish(fit, [r for r in fit.rules if is_main_effect(r)]))
        fit = search.selector.prune(fit, tries=4)
        if set(fit.rules) == set(before):
            break
    return plainest(search, fit)


def plainest(search: Search, fit: Fit) -> Weighted:
    """The same policy, with each rule in the form that reads best."""
    problem = search.problem
    given = {line.rule for line in search.given}
    forms = [r if r in given else _plainest(search, r, w) for r, w in weighted(fit).items()]
    fit = problem.fit(list(dict.fromkeys(forms)), [0.0] * len(set(forms)))
    if search.vocabulary.relational and not isinstance(search, StateSearch):
        fit = _without_idle_intercepts(search, fit, given)
    return weighted(fit)


def _plainest(search: Search, rule: Rule, weight: float) -> Rule:
    """The rule or its opposite, which the intercepts make equivalent: whichever reads better."""
    if rule.is_intercept:
        return rule
    if isinstance(search, StateSearch):
        return search.plainest(rule, weight)
    forms = [(rule._replace(body=search.vocabulary.plain(rule.body)), weight)]
    if rule.body != f.TRUE and not rule.scale:
        forms.append((rule._replace(body=search.vocabulary.plain(f.negate(rule.body))), -weight))
    elif isinstance(rule.scale, Ramp) and rule.body == f.TRUE:
        return _plainest_ramp(search, rule, rule.scale)
    problem = search.problem
    visits = problem.visits[problem.options.step]
    everywhere = visits[problem.options.groundings[rule.action].where].sum()

    def awkwardness(form: tuple[Rule, float]) -> tuple[bool, int, bool, bool]:
        body = form[0].body
        denials = formula_text(body).count("not ")
        common = visits[problem.fires(form[0]).where].sum() > 0.65 * everywhere
        return len(f.parts_of("or", body)) > 1, denials, bool(common), form[1] < 0

    return min(forms, key=awkwardness)[0]


def _plainest_ramp(search: Search, rule: Rule, ramp: Ramp) -> Rule:
    """A ramp starts where most steps are, so that its weight is what the unusual ones add."""
    if ramp.quantity not in search.vocabulary.complete:
        return rule
    values = search.problem.fires(rule).values
    shared = rule.action == f.ANY_ACTION
    turn = ramp.start > ramp.end if shared else (values == 1).mean() > (values == 0).mean()
    return rule._replace(scale=ramp._replace(start=ramp.end, end=ramp.start)) if turn else rule


def _without_idle_intercepts(search: Search, fit: Fit, given: set[Rule]) -> Fit:
    for rule in [rule for rule in fit.rules if rule.is_intercept and rule not in given]:
        trial = search.selector.without(fit, fit.rules.index(rule))
        if trial.rules and trial.point.value > fit.point.value - 2:
            fit = trial
    return fit
