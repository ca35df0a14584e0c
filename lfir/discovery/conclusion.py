"""Turns finished searches into the model and what is known about it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lfir.discovery.caution import giveaways, held_by_groups, held_without_the_past, shrinkage
from lfir.discovery.effects import MOST_STEPS, effect_of
from lfir.discovery.findings import Conclusion
from lfir.discovery.people import MOST_AUTO_RULES, KindSearch, wanted
from lfir.discovery.practice import practised
from lfir.discovery.rounds import Discovery
from lfir.irl.diagnostics import diagnose
from lfir.irl.intervals import clustered_errors, intervals
from lfir.irl.objectives import observed
from lfir.irl.problem import EXACT, Problem
from lfir.irl.reward import RewardProblem
from lfir.irl.verdict import Policy
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.printing import define_long_parts
from lfir.logic.weighted import WeightedRule
from lfir.model import Model
from lfir.people.kinds import Kinds
from lfir.people.selection import mean_intervals
from lfir.search.dependence import Dependence
from lfir.search.finish import Finished, complete, finish
from lfir.search.search import Search, Weighted, starting_rules
from lfir.search.stability import recurrence

_SMALL = 10_000  # Steps. With more, the validation steps add little to the choice of rules.
_USELESS_ERROR = 4.0  # In log-odds. Beyond it a rule has no exceptions, and an interval no meaning.
UNREAD = (
    "The fit ended before the reader of people was trained, so the model is as with "
    "--model.people kinds. Resume the fit with more epochs or time."
)


def conclude(discovery: Discovery, refits: int) -> Conclusion:
    task = discovery.task
    request = discovery.request
    result = Conclusion(Model(task.schema, []))
    policy = [r for d in discovery.decisions for r in _policy(discovery, d, refits, result)]
    kinds = None
    if wanted(discovery):
        policy, kinds = _with_kinds(discovery, policy, result)
    if request.people == "reader":
        result.notes.append(UNREAD)
    discovery.start_reward()
    rewarded = range(len(discovery.reward))
    reward = [r for d in rewarded for r in _reward(discovery, d, policy, result)]
    rules = [rule.rule for rule in policy + reward]
    names = define_long_parts(rules, request.given.definitions, task.schema.signature.names)
    goal = next((mdp.arrivals.goal for mdp in discovery.mdps if mdp.arrivals), None)
    model = Model(task.schema, policy, reward, request.reward, names, population=kinds)
    result.model = replace(model, goal=goal, support=discovery.support)
    result.notes += giveaways(policy, task.train, task.suspects)
    sample = task.data.sample(MOST_STEPS)
    log_policy = result.model.log_policy(sample)
    result.effects = {x.rule: found for x in policy if (found := effect_of(x, sample, log_policy))}
    return result


def _chosen(discovery: Discovery, search: Search, rules: Weighted) -> Finished:
    return finish(search, rules) if discovery.request.discover else Finished(rules, [rules])


def _policy(
    discovery: Discovery, decision: int, refits: int, result: Conclusion
) -> list[WeightedRule]:
    task = discovery.task
    request = discovery.request
    search = discovery.policy[decision].search
    best = search.best
    if len(discovery.sample) < len(task.train):
        search = discovery.policy_search(task.train, decision, proposing=False)
    rules, path = _chosen(discovery, search, best)
    result.paths.append(path)
    small = len(task.train) < len(task.seen) <= _SMALL and not task.vocabulary.relational
    small &= len(task.seen.decisions[decision].options) <= 10 * _SMALL
    if small and request.discover and request.settings.edits and discovery.round:
        search = discovery.policy_search(task.seen, decision, proposing=False)
        rules = complete(search, rules)
    problem = request.objective.problem(
        discovery.merged(task.seen)[0], None, decision, task.simulation
    )
    problem.signs = search.problem.signs
    fixed = search.selector.pinned
    if request.discover and search.cost.dependence:
        dependence = Dependence(task.seen, decision, search.cost.dependence.exempt)
        rules = held_without_the_past(rules, fixed, dependence, decision, problem.l2)
        rules = held_by_groups(rules, fixed, task.seen, decision, problem.l2)
    result.signs |= {rule: problem.signs.get(rule, 0) for rule in rules}
    result.l2.append(problem.l2)
    if problem.l2 and not task.vocabulary.relational:
        found = [rule for rule in rules if not rule.is_intercept and rule not in fixed]
        effects = {rule: search.cost.design_effect(rule) for rule in found}
        problem.shrinkage = shrinkage(problem.converge(list(rules), list(rules.values())), effects)
        result.shrinkage |= problem.shrinkage
    fit = problem.converge(list(rules), list(rules.values()), EXACT)
    if any(not line.reward for line in request.given.lines):
        own = [*starting_rules(problem, search.given), *(line.rule for line in search.given)]
        alone = problem.converge(list(dict.fromkeys(own)), [0.0] * len(set(own)))
        result.given += map(WeightedRule, alone.rules, alone.weights.tolist())
    if played := practised(discovery, fit):  # No longer an estimate, so it has no intervals.
        return _weighted(played.rules, played.weights, None, None)
    if refits:
        fresh = partial(discovery.policy_search, decision=decision)
        reference = discovery.policy[decision].search.problem
        shares = recurrence(fit.rules, reference, discovery.sample, fresh, refits, request.seed)
        result.stability |= dict(zip(fit.rules, shares, strict=True))
    fresh_data = task.part("test") if request.discover else task.seen
    if fresh_data is None:
        return _weighted(fit.rules, fit.weights, None, None)
    check = Problem(observed(fresh_data, decision), None, (), (), min(request.objective.l2, 1e-3))
    refit = check.fit(fit.rules, fit.weights, EXACT)
    errors = clustered_errors(check, refit, fresh_data.group)
    bounds = intervals(refit.weights, errors, len(np.unique(fresh_data.group)))
    errors[errors * check.units(fit.rules) > _USELESS_ERROR] = np.nan
    return _weighted(fit.rules, fit.weights, errors, bounds)


def _with_kinds(
    discovery: Discovery, same: list[WeightedRule], result: Conclusion
) -> tuple[list[WeightedRule], Kinds | None]:
    """The policy rules with mean weights, and the kinds; or `same`, if kinds do not help."""
    task = discovery.task
    search = KindSearch(discovery, {rule.rule: rule.weight for rule in same})
    found = search.run()
    if found is None:
        if discovery.request.people == "kinds":
            result.notes.append(
                f"Held-out {task.unit} favour one kind of people, so all have the same weights."
            )
        elif search.untried:
            result.notes.append(
                f"The {task.unit} seem to differ. With over {MOST_AUTO_RULES} rules lfir looks for "
                "kinds only on request, since that is slow: pass --model.people kinds."
            )
        return same, None
    rules, mixture = found
    result.paths = []  # Those are for weights that everyone shares.
    result.sizes = search.sizes(rules, mixture)
    if discovery.request.people == "auto":
        result.notes.append(
            f"People differ: held-out {task.unit} favour {len(mixture.shares)} kinds, so earlier "
            "choices set each person's weights. --model.people same gives all the same weights."
        )
    if discovery.request.people != "reader" and (test := task.part("test")):
        result.losses_without = search.losses_without(rules, mixture, test)
    errors = None
    bounds = None
    fresh = task.part("test") if discovery.request.discover else task.seen
    if fresh is not None and len(np.unique(fresh.group)) > 2:
        sample = search.judge.sample(rules, fresh)
        sample = replace(sample, ridge=np.minimum(sample.ridge, 1e-3 * sample.units**2))
        errors, bounds = mean_intervals(sample, mixture)
        errors[errors * sample.units > _USELESS_ERROR] = np.nan
    order = np.argsort(-mixture.shares, kind="stable")
    deviations = (mixture.weights - mixture.mean)[order]
    differing = {
        rules[index]: tuple(map(short, deviations[:, index]))
        for index in np.flatnonzero(mixture.spread)
    }
    kinds = Kinds(tuple(map(short, mixture.shares[order])), differing)
    return _weighted(rules, mixture.mean, errors, bounds), kinds


def _reward(
    discovery: Discovery, decision: int, policy: list[WeightedRule], result: Conclusion
) -> list[WeightedRule]:
    search = discovery.reward[decision].search
    scale = discovery.request.reward
    found = search.problem
    assert scale and isinstance(found, RewardProblem)
    rules = _chosen(discovery, search, search.best).rules
    start = discovery.policy_on(found.mdp, decision, {x.rule: x.weight for x in policy})
    problem = RewardProblem(found.mdp, start, found.discount, found.l2, ("train", "validation"))
    problem.signs = found.signs
    fit = problem.converge(list(rules), list(rules.values()), EXACT)
    task = discovery.task
    against = Policy(policy, decision, task.train, task.part("test"))
    name = task.data.decisions[decision].name
    result.rewards[name] = diagnose(problem, fit, scale.temperature, against)
    errors = scale.temperature * np.sqrt(problem.dispersion(fit) * fit.covariance.diagonal())
    return _weighted(fit.rules, scale.temperature * fit.weights, errors, None)


def short(value: float) -> float:
    """Rounded to what a text file can show."""
    return float(f"{value:.7g}") + 0.0


def _weighted(
    rules: Sequence[Rule], weights: Array, errors: Array | None, bounds: Array | None
) -> list[WeightedRule]:
    """Rounded, and ordered by action, then by strength."""
    found = []
    for index, rule in enumerate(rules):
        error = None if errors is None or np.isnan(errors[index]) else short(errors[index])
        interval = None
        if error is not None and bounds is not None:
            interval = short(bounds[index, 0]), short(bounds[index, 1])
        found.append(WeightedRule(rule, short(weights[index]), error, interval))
    return sorted(found, key=lambda r: (r.action, not r.rule.is_intercept, -abs(r.weight)))
