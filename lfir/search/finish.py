"""From the search's best rule set to the one that is reported."""

from typing import NamedTuple

from lfir.irl.problem import Fit
from lfir.logic import formula as f
from lfir.logic.formula import Rule
from lfir.logic.printing import formula_text
from lfir.search.search import Search, Weighted, weighted


class Finished(NamedTuple):
    """The chosen rules, and the rule sets passed while dropping the weakest rule in turn."""

    rules: Weighted
    path: list[Weighted]


def finish(search: Search, rules: Weighted) -> Finished:
    """Simplify, then let the validation steps add their evidence on how many rules to keep."""
    problem, selector = search.problem, search.selector
    fit = problem.converge(list(rules), list(rules.values()))
    fit = selector.prune(search.polish(fit, fit.rules), tries=4)
    path, scores, dispersion = [], [], problem.dispersion(fit)
    while True:
        path.append(weighted(fit))
        evidence = (fit.point.value + problem.held_out(fit)) / dispersion
        scores.append(evidence - sum(map(search.cost, fit.rules)))
        if not (weakest := selector.weakest(fit)):
            break
        fit = max((selector.without(fit, index) for _, index in weakest[:2]), key=selector.score)
    chosen = path[scores.index(max(scores))]
    fit = problem.fit(list(chosen), list(chosen.values()))
    given = {line.rule for line in search.given}
    forms = [r if r in given else _plainest(search, r, w) for r, w in weighted(fit).items()]
    fit = problem.fit(list(dict.fromkeys(forms)), [0.0] * len(set(forms)))
    if search.vocabulary.relational:
        fit = _without_idle_intercepts(search, fit, given)
    return Finished(weighted(fit), path)


def _plainest(search: Search, rule: Rule, weight: float) -> Rule:
    """The rule or its opposite, which the intercepts make equivalent: whichever reads better."""
    forms = [(rule._replace(body=search.vocabulary.plain(rule.body)), weight)]
    if rule.body != f.TRUE and not rule.scale:
        forms.append((rule._replace(body=search.vocabulary.plain(f.negate(rule.body))), -weight))
    problem = search.problem
    visits = problem.visits[problem.options.step]
    everywhere = visits[problem.options.groundings[rule.action].where].sum()

    def awkwardness(form: tuple[Rule, float]) -> tuple[bool, int, bool, bool]:
        body = form[0].body
        denials = formula_text(body).count("not ")
        common = visits[problem.fires(form[0]).where].sum() > 0.65 * everywhere
        return len(f.parts_of("or", body)) > 1, denials, bool(common), form[1] < 0

    return min(forms, key=awkwardness)[0]


def _without_idle_intercepts(search: Search, fit: Fit, given: set[Rule]) -> Fit:
    for rule in [rule for rule in fit.rules if rule.is_intercept and rule not in given]:
        trial = search.selector.without(fit, fit.rules.index(rule))
        if trial.rules and trial.point.value > fit.point.value - 2:
            fit = trial
    return fit
