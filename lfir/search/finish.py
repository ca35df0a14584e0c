"""From the search's best rule set to the one that is reported."""

from collections.abc import Iterator

from lfir.choice.problem import Fit
from lfir.logic import formula as f
from lfir.logic.formula import Ramp, Rule
from lfir.logic.printing import formula_text
from lfir.search.search import Search, Weighted
from lfir.search.state_search import StateSearch

_PASSES = 4
_MAIN_EFFECTS = 150


def finish(search: Search, earlier: Search, adding: bool = False) -> Fit:
    """Improve an earlier search's best rules on other steps, until no move raises their score.

    With `adding`, a table's policy may also gain main effects, and rules that came close before.
    """
    problem = search.problem
    selector = search.selector
    offered = [*earlier.archive, *earlier.elites]
    fit = problem.settle(problem.refit(earlier.best, earlier.best_spreads))
    rows = problem.direct and not search.vocabulary.relational and adding
    for _ in range(_PASSES if rows or problem.personal else 1):
        start = fit.rules
        fit = search.differences.without_stand_ins(fit)
        fit = search.differences.with_further_rule(fit, ()) if adding else fit
        before = fit.rules
        if rows:
            found = search.proposer.main_effects(problem.for_screens(fit), _MAIN_EFFECTS)
            found += search.differences.between_people(fit)
            fit = selector.add(fit, [*dict.fromkeys([*offered, *found])])
        fit = selector.prune(search.untangle(search.polish(fit, fit.rules)), tries=4)
        if set(fit.rules) != set(before):
            fit = problem.settle(fit)
        if set(fit.rules) == set(start):
            break
    return fit


def sizes(search: Search, fit: Fit) -> Iterator[Fit]:
    """A fit, and those that are left as the weakest rule is dropped in turn."""
    selector = search.selector
    yield fit
    while weakest := selector.weakest(fit):
        fit = max((selector.without(fit, index) for _, index in weakest[:2]), key=selector.score)
        yield fit


def shortest(search: Search, fit: Fit) -> Fit:
    """The size of a reward that scores best, given the noise in estimated transitions."""
    dispersion = search.problem.dispersion(fit)
    path = list(sizes(search, fit))
    scores = [search.selector.score(x) - x.point.value * (1 - 1 / dispersion) for x in path]
    path = path[scores.index(max(scores)) :]
    return search.shortest(path) if isinstance(search, StateSearch) else path[0]


def plainest(search: Search, fit: Fit) -> Weighted:
    """The same policy, with each rule in the form that reads best."""
    problem = search.problem
    given = {line.rule for line in search.given}
    forms = [r if r in given else _plainest(search, r, w) for r, w in fit.weighted.items()]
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
    forms = [(rule._replace(body=search.vocabulary.plain(rule.body)), weight)]
    if any(part.rule == rule for part in search.problem.spreads.parts):
        return forms[0][0]  # People would differ on its opposite in another way.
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
    given = given | {part.rule for part in search.problem.spreads.parts}
    for rule in [rule for rule in fit.rules if rule.is_intercept and rule not in given]:
        trial = search.selector.without(fit, fit.rules.index(rule))
        if trial.rules and trial.point.value > fit.point.value - 2:
            fit = trial
    return fit
