"""From the search's best rule set to the one that is reported."""

from collections.abc import Iterator

from lfir.choice.problem import Fit
from lfir.logic.formula import OTHERS, Rule
from lfir.logic.parameters import OF_MEMORY, RAMP_ENDS, form
from lfir.search.regrouping import without_cancelling
from lfir.search.search import Search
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
    fit = search.differences.with_first_noise(fit) if adding else fit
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
        if {*map(form, fit.rules)} != {*map(form, before)}:
            fit = problem.settle(fit)
        if {*map(form, fit.rules)} == {*map(form, start)}:
            break
    if not (problem.direct and search.settings.edits):
        return fit
    tuned = selector.tune(fit, [*OF_MEMORY, *RAMP_ENDS.values()])
    tuned = without_cancelling(selector, search.proposer.scale_screen, tuned)
    return fit if tuned is fit else problem.converge(tuned.rules, tuned.weights)


def sizes(search: Search, fit: Fit) -> Iterator[Fit]:
    """A fit, and those that are left as the weakest rule is dropped in turn."""
    selector = search.selector
    yield fit
    while weakest := selector.weakest(fit):
        fit = max((selector.without(fit, index) for _, index in weakest[:2]), key=selector.score)
        yield fit


def per_unit(search: Search, fit: Fit) -> Fit:
    """A reward with a cost for each unit in place of one for each level, if that scores higher.

    It may also cost something to give any at all.
    """
    problem = search.problem
    units = [Rule(levels.heads[0]) for levels in problem.options.levels]
    if not units or problem.pinned.intersection(problem.intercepts):
        return fit
    kept = {rule: w for rule, w in fit.weighted.items() if rule not in problem.intercepts}
    fits = [fit]
    for costs in [units, [*units, Rule(OTHERS)]][: 1 + (OTHERS in problem.actions)]:
        rules = dict.fromkeys(costs, 0.0) | kept
        fits.append(problem.converge([*rules], [*rules.values()]))
    best = max(fits, key=search.selector.score)
    return problem.converge(best.rules, best.weights)


def shortest(search: Search, fit: Fit) -> Fit:
    """The size of a reward that scores best, given the noise in estimated transitions."""
    dispersion = search.problem.dispersion(fit)
    path = list(sizes(search, fit))
    scores = [search.selector.score(x) - x.point.value * (1 - 1 / dispersion) for x in path]
    path = path[scores.index(max(scores)) :]
    return search.shortest(path) if isinstance(search, StateSearch) else path[0]
