"""Turns finished searches into the model and what is known about it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from lfir.choice.own import Own
from lfir.choice.personal import MOST_ACTIONS
from lfir.choice.population import Population
from lfir.choice.problem import EXACT
from lfir.irl.diagnostics import diagnose
from lfir.irl.discount import estimate_discount
from lfir.irl.reward import RewardProblem
from lfir.irl.verdict import Policy
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.printing import define_long_parts
from lfir.logic.weighted import WeightedRule, short
from lfir.model import Model
from lfir.search.discounts import searched_discount
from lfir.search.discovery import Discovery
from lfir.search.effects import effect_of, shown_steps
from lfir.search.findings import Conclusion
from lfir.search.finish import finish, per_unit, shortest
from lfir.search.kinds import KindFit, Prior
from lfir.search.plainness import plainest
from lfir.search.policy import Estimate, FinalPolicy
from lfir.search.practice import practised
from lfir.search.stability import recurrence
from lfir.search.strategies import fitted

_USELESS_ERROR = 4.0  # In log-odds. Beyond it a rule has no exceptions, and an interval no meaning.
ALIKE = (
    "Everyone has the same weights. Weights of their own need people with several steps, at most "
    f"{MOST_ACTIONS} actions, the default objective and no simulator."
)
CAPPED = (
    "The rules have reached the cap that keeps them readable, and further ones might predict "
    "better. To allow more, pass --model.search.max_rules."
)
UNREAD = (
    "The fit ended before the reader of people was trained, so the model is as with "
    "--model.people own. Resume the fit with more epochs or time."
)


def conclude(discovery: Discovery, refits: int) -> Conclusion:
    task = discovery.task
    request = discovery.request
    result = Conclusion(Model(task.schema, []))
    written = request.strategies
    finals = [FinalPolicy(discovery, decision) for decision in discovery.decisions if not written]
    policy = [rule for final in finals for rule in _policy(final, refits, result)]
    people: Population | None = Own.of(final.estimate.spreads for final in finals)
    if written:
        policy, people = fitted(written, task.seen)
    elif request.people == "kinds":
        policy, people = _with_kinds(discovery, finals, result)
    numbers = {} if task.simulation else {k: v for x in finals for k, v in x.numbers.items()}
    own = [] if request.people == "kinds" else finals
    possible = {k: short(v) for x in own for k, v in x.possible_spreads().items()}
    policy = [
        replace(x, parameters=numbers.get(x.rule, ()), possible_spread=possible.get(x.rule, 0.0))
        for x in policy
    ]
    _compare_given(discovery, finals, result)
    if request.people == "reader":
        result.notes.append(UNREAD)
    discovery.start_reward()
    rewarded = range(len(discovery.reward))
    reward = [r for d in rewarded for r in _reward(discovery, d, policy, result)]
    rules = [rule.rule for rule in policy + reward]
    names = define_long_parts(rules, request.given.definitions, task.schema.signature.names)
    goal = next((mdp.arrivals.goal for mdp in discovery.mdps if mdp.arrivals), None)
    model = Model(
        task.schema, policy, reward, request.reward, names, result.estimates, population=people
    )
    result.model = replace(
        model,
        goal=goal,
        support=discovery.support,
        correlations=result.correlations,
        failed_checks=result.verdict[1:],
    )
    sample = shown_steps(task.data, bool(people))
    log_policy = result.model.log_policy(sample)
    result.effects = {x.rule: found for x in policy if (found := effect_of(x, sample, log_policy))}
    return result


def _policy(final: FinalPolicy, refits: int, result: Conclusion) -> list[WeightedRule]:
    discovery, decision, fit = final.discovery, final.decision, final.fit
    task, request = discovery.task, discovery.request
    problem = final.search.problem
    result.paths.append(final.path)
    result.sizes |= dict(zip(fit.rules, problem.units(fit.rules).tolist(), strict=True))
    result.signed |= {rule for rule in fit.rules if problem.signs.get(rule, 0)}
    if played := practised(discovery, fit):  # No longer an estimate, so it has no intervals.
        final.numbers = {}
        return _weighted(played.weighted)
    if request.discover and final.search.selector.room(fit) <= 0:
        result.notes += [CAPPED] * (CAPPED not in result.notes and not request.settings.max_rules)
    if request.people == "own" and not problem.personal:
        result.notes += [ALIKE] * (ALIKE not in result.notes)
    if refits:
        search = partial(discovery.policy_search, decision=decision, personal=discovery.own)
        reference = discovery.policy[decision].search.problem
        shares = recurrence(fit.rules, reference, discovery.sample, search, refits, request.seed)
        result.stability |= dict(zip(fit.rules, shares, strict=True))
    if test := task.part("test"):
        result.losses_without |= final.losses_without(test)
    fresh = test if request.discover else task.seen
    if fresh is None:
        return _weighted(final.estimate.rules)
    errors, bounds, correlations = final.intervals(fresh)
    result.correlations |= {
        frozenset((fit.rules[i], fit.rules[j])): short(correlations[i, j])
        for i, j in combinations(range(len(errors)), 2)
        if correlations[i, j]
    }
    result.clear |= final.beyond_chance() if request.discover else set()
    errors[errors * problem.units(fit.rules) > _USELESS_ERROR] = np.nan
    return _weighted(final.estimate.rules, errors, bounds)


def _compare_given(discovery: Discovery, finals: Sequence[FinalPolicy], result: Conclusion) -> None:
    """Fit the user's policy rules alone, unless they are the model."""
    result.given = {line.rule for final in finals for line in final.lines}
    found = {rule for final in finals for rule in final.fit.rules}
    if result.given and {x for x in found ^ result.given if not x.is_intercept}:
        alone: list[Estimate] = [final.given() for final in finals]
        rules = [rule for estimate in alone for rule in _weighted(estimate.rules)]
        people = Own.of(estimate.spreads for estimate in alone)
        result.given_model = Model(discovery.task.schema, rules, population=people)


def _with_kinds(
    discovery: Discovery, finals: Sequence[FinalPolicy], result: Conclusion
) -> tuple[list[WeightedRule], Population | None]:
    """The policy rules with mean weights, and the kinds if held-out groups favour any."""
    task, request = discovery.task, discovery.request
    known: dict[Rule, Prior] = {}
    for final in finals:
        problem, rules = final.search.problem, final.fit.rules
        each = zip(rules, problem.units(rules), problem.precision(rules).diagonal(), strict=True)
        known |= {x: Prior(unit, ridge, problem.signs.get(x, 0)) for x, unit, ridge in each}
    search = KindFit(task, known, discovery.limit)
    mixture = search.mixture(
        [w for final in finals for w in final.fit.weights], request.seed, request.kinds
    )
    if len(mixture.shares) == 1:
        result.notes.append(
            "Cross-validation favours one kind of people, so all have the same weights."
            if not request.kinds
            else "The kinds differ on no rule, so all have the same weights."
        )
    result.paths = []  # Those are for weights that everyone shares.
    if test := task.part("test"):
        result.losses_without = search.losses_without(mixture, test)
    errors = None
    bounds = None
    fresh = test if request.discover else task.seen
    if fresh is not None and len(np.unique(fresh.group)) > 2:
        errors, bounds = search.intervals(mixture, fresh)
        errors[errors * [prior.unit for prior in known.values()] > _USELESS_ERROR] = np.nan
    means = dict(zip(known, mixture.mean.tolist(), strict=True))
    return _weighted(means, errors, bounds), search.kinds(mixture)


def _reward(
    discovery: Discovery, decision: int, policy: list[WeightedRule], result: Conclusion
) -> list[WeightedRule]:
    search = discovery.reward[decision].search
    scale = discovery.request.reward
    found = search.problem
    assert scale and isinstance(found, RewardProblem)
    start = discovery.policy_on(found.mdp, decision, {x.rule: x.weight for x in policy})
    problem = RewardProblem(found.mdp, start, found.discount, found.l2, ("train", "validation"))
    last = discovery.reward_search(problem, decision)
    rules = search.best
    if discovery.request.discover:
        rules = plainest(last, shortest(last, per_unit(last, finish(last, search))))
    fit = problem.converge(list(rules), list(rules.values()), EXACT)
    task = discovery.task
    against = Policy(policy, decision, task.train, task.part("test"))
    name = task.data.decisions[decision].name
    result.rewards[name] = diagnose(problem, fit, scale.temperature, against)
    if discovery.request.estimate_discount and not problem.mdp.measures_progress:
        if discovery.request.discover:
            search_for = partial(discovery.reward_search, decision=decision)
            discount = searched_discount(problem, fit, search_for, discovery.request.seed)
        else:
            discount = estimate_discount(problem, fit)
        result.rewards[name]["notes"].insert(0, str(discount))
        ending = f"/{name}" * (len(discovery.reward) > 1)
        keys = (f"reward/discount{part}{ending}" for part in ("", "_low", "_high"))
        result.estimates |= zip(keys, discount, strict=True)
    errors = scale.temperature * np.sqrt(problem.dispersion(fit) * fit.covariance.diagonal())
    return _weighted({r: scale.temperature * w for r, w in fit.weighted.items()}, errors)


def _weighted(
    rules: Mapping[Rule, float], errors: Array | None = None, bounds: Array | None = None
) -> list[WeightedRule]:
    """Rounded, and ordered by action, then by strength. The last rules may have no errors."""
    found = []
    for index, (rule, weight) in enumerate(rules.items()):
        known = errors is not None and index < len(errors) and not np.isnan(errors[index])
        error = short(errors[index]) if errors is not None and known else None
        interval = None
        if error is not None and bounds is not None:
            interval = short(bounds[index, 0]), short(bounds[index, 1])
        found.append(WeightedRule(rule, short(weight), error, interval))
    return sorted(found, key=lambda r: (r.action, not r.rule.is_intercept, -abs(r.weight)))
