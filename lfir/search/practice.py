"""Turns rules that imitate plans into rules that solve problems, by playing training problems.

Likelihood rewards a rule for foreseeing which of several equally good actions a planner happened
to take, and hardly notices a rare mistake that ruins a whole play. So each round lets the rules
play, searches for rules again on the best plans so far and on corrections of the mistakes, and
drops what play does not need. This is approximate policy iteration, begun from the given plans.
"""

from random import Random
from typing import NamedTuple

import numpy as np

from lfir.choice.problem import Fit
from lfir.data.demonstrations import Demonstrations
from lfir.data.transitions import Practice
from lfir.logic import formula as f
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule
from lfir.search.discovery import Discovery
from lfir.search.edits import reductions
from lfir.search.plainness import plainest
from lfir.search.search import Search

_SEARCH_ROUNDS = 4
_SETTLED = 3  # Practice ends once so many rounds in a row give the same rules.
_CUTS = 8  # Tried in each round.
_LAST_CUTS = 12
_REPEATS = 2  # Plays of each problem, when rule sets are compared in earnest.
_FAILURE = 3.0  # An unsolved problem counts as a plan so many times as dear as the given one.
_PER_NODE = 0.001  # The share of the plans' cost that each node of a rule must save.


class _Candidate(NamedTuple):
    """Rules, and the steps on which their weights were fitted."""

    data: Demonstrations
    fit: Fit


def practised(discovery: Discovery, fit: Fit) -> Fit | None:
    """The rules that play best, starting from a fit to the plans. None if there is no practice."""
    practice = discovery.task.practice()
    if not (practice and discovery.round and discovery.request.settings.edits):
        return None
    seed = discovery.request.seed
    found: list[_Candidate] = []
    for number in range(1 + min(practice.rounds, discovery.round)):
        if number:
            practice.improve(_weighted(fit), np.random.default_rng([seed, number]))
        data = practice.demonstrations()
        search = discovery.policy_search(data, 0, personal=False)
        search.archive = list({rule: None for earlier in found for rule in earlier.fit.rules})
        fit = _search_on(search, fit, _SEARCH_ROUNDS * bool(number), Random(str((seed, number))))
        fit = _simplified(practice, search, fit, _CUTS)
        found.append(_Candidate(data, fit))
        if [set(x.fit.rules) for x in found[-_SETTLED:]] == [set(fit.rules)] * _SETTLED:
            break
    data, fit = min(found, key=lambda x: _losses(practice, x.fit, x.data.weight, _REPEATS).mean())
    search = discovery.policy_search(data, 0, personal=False)
    fit = _simplified(practice, search, fit, _LAST_CUTS, _REPEATS)
    rules = plainest(search, fit)
    plain = search.problem.fit(list(rules), list(rules.values()))
    losses = [_losses(practice, x, data.weight, _REPEATS) for x in (plain, fit)]
    return plain if _no_worse(*losses) else fit


def _weighted(fit: Fit) -> list[WeightedRule]:
    return [WeightedRule(*pair) for pair in fit.weighted.items()]


def _search_on(search: Search, fit: Fit, rounds: int, rng: Random) -> Fit:
    search.current = dict.fromkeys(search.problem.intercepts, 0.0) | fit.weighted
    search.best = search.current
    search.run(rounds, rng)
    return search.problem.converge(list(search.best), list(search.best.values()))


def _nodes(rule: Rule | None) -> int:
    return 0 if rule is None or rule.is_intercept else 2 + f.size(rule.body)


def _losses(practice: Practice, fit: Fit, weight: Array, repeats: int) -> Array:
    """For each play, the relative cost of the rules' plan, plus a price for the rules' length.

    A failure also counts the rules' log loss on the best plans, because that is what a search
    with them will depend on. So rules that solve nothing alone are still worth keeping.
    """
    failure = _FAILURE - fit.point.value / weight.sum()
    costs = np.concatenate([practice.play(_weighted(fit), seed) for seed in range(repeats)])
    return np.fmin(costs, failure) + _PER_NODE * sum(map(_nodes, fit.rules))


def _no_worse(losses: Array, reference: Array) -> bool:
    """Whether paired losses are on average above others by less than half their standard error."""
    change = losses - reference
    return bool(change.mean() <= 0.5 * change.std() / np.sqrt(len(change)))


def _simplified(practice: Practice, search: Search, fit: Fit, most: int, repeats: int = 1) -> Fit:
    """Try to drop some rules and parts of rules, first those that the plans support least."""
    weight = search.problem.visits
    reference = _losses(practice, fit, weight, repeats)
    for old, new in _cuts(search, fit)[:most]:
        rules = fit.weighted
        if old in rules and new not in rules and len(rules) > 1:
            start = rules.pop(old)
            rules |= {new: start} if new else {}
            trial = search.problem.fit(list(rules), list(rules.values()))
            losses = _losses(practice, trial, weight, repeats)
            if _no_worse(losses, reference):
                fit = trial
                reference = min(reference, losses, key=np.mean)
    return fit


def _cuts(search: Search, fit: Fit) -> list[tuple[Rule, Rule | None]]:
    """Each rule with nothing, and with its best shorter form, by the likelihood lost per node."""
    problem = search.problem
    trials: dict[tuple[Rule, Rule | None], Fit] = {}
    for index in search.selector.movable(fit):
        old = fit.rules[index]
        trials[old, None] = search.selector.without(fit, index)
        shorter = [old._replace(body=body) for body in reductions(old.body)]
        shorter = [rule for rule in shorter if _nodes(rule) < _nodes(old) and rule not in fit.rules]
        for move in search.proposer.score(problem.replacement_gains(fit, index), shorter, 1):
            rules = [move.rule if rule == old else rule for rule in fit.rules]
            trials[old, move.rule] = problem.fit(rules, fit.weights)

    def loss_per_node(cut: tuple[Rule, Rule | None]) -> float:
        return (fit.point.value - trials[cut].point.value) / (_nodes(cut[0]) - _nodes(cut[1]))

    return sorted(trials, key=loss_per_node)
