"""Adds, replaces and drops rules by their score: the marginal likelihood less the code length."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from lfir.choice.inner import Tuning
from lfir.choice.logit import tempered_gain
from lfir.choice.problem import Fit, Problem
from lfir.logic.formula import TRUE, Rule, size
from lfir.logic.packed import Array
from lfir.logic.parameters import OF_MEMORY, parameters
from lfir.logic.predicates import Holds, Learned
from lfir.search.cost import Cost
from lfir.search.proposals import Move

NEAR_DUPLICATE = 0.9
MARGIN = 0.01
_ADDITIONS = 6
_FAILURES = 5
_WORTH_TUNING = 5.0  # Nats by which a rule with coarse rates may fall short.
_TUNED = 0.5, 3  # The nats that a step must promise, and the most steps.


class Selector:
    """Local search over rule sets. Rules in `pinned`, and intercepts, always stay.

    A set has at most `limit` rules, and its other rules at most `nodes` nodes in all. With
    `by_numbers`, each rate, forgetting and start of a discovered value counts as a rule too.
    """

    def __init__(
        self,
        problem: Problem,
        cost: Cost,
        limit: int,
        pinned: Collection[Rule],
        nodes: int | None = None,
        by_numbers: bool = False,
    ) -> None:
        self.by_numbers = by_numbers
        self.nodes = nodes
        self.problem = problem
        self.cost = cost
        self.limit = limit
        self.pinned = pinned

    def length(self, rules: Iterable[Rule]) -> float:
        """The code length of those of some rules that the search chose."""
        return self.cost.total([r for r in rules if not r.is_intercept and r not in self.pinned])

    def score(self, fit: Fit) -> float:
        return fit.evidence - self.length(fit.rules)

    def settled_score(self, fit: Fit) -> float:
        """That of the problem's latest settled fit, comparable with any other."""
        return float(self.problem.comparable_evidence(fit) - self.length(fit.rules))

    def improves(self, trial: Fit, fit: Fit, margin: float = MARGIN) -> bool:
        """Whether one fit scores higher than another, also without the problem's shortcuts."""
        if self.score(trial) <= self.score(fit) + margin:
            return False
        gain = self.problem.evidence(trial) - self.problem.evidence(fit)
        return gain > self.length(trial.rules) - self.length(fit.rules) + margin

    def movable(self, fit: Fit) -> list[int]:
        return [i for i, r in enumerate(fit.rules) if not r.is_intercept and r not in self.pinned]

    def room(self, fit: Fit) -> int:
        """For how many further rules."""
        numbers = parameters(fit.rules[i] for i in self.movable(fit) if self.by_numbers)
        return self.limit - len(fit.rules) - sum(isinstance(x.holder, Learned) for x in numbers)

    def crowded(self, fit: Fit) -> bool:
        """Whether there are too many rules, or too many nodes."""
        if self.nodes and sum(size(fit.rules[i].body) for i in self.movable(fit)) > self.nodes:
            return True
        return self.room(fit) < 0

    def without(self, fit: Fit, index: int) -> Fit:
        shift = fit.covariance[index] * fit.weights[index] / fit.covariance[index, index]
        rules = fit.rules[:index] + fit.rules[index + 1 :]
        return self.problem.fit(rules, np.delete(fit.weights - shift, index))

    def _saved(self, fit: Fit) -> Array:
        """For each movable rule, what its going would save, less what its spreads are worth."""
        movable = self.movable(fit)
        rules = [fit.rules[index] for index in movable]
        length = self.length(rules)
        code = [length - self.length(rules[:i] + rules[i + 1 :]) for i in range(len(rules))]
        prior = self.problem.ridge * self.problem.units(rules) ** 2
        weight = np.maximum(-np.log(fit.covariance.diagonal()[movable] * prior) / 2, 0)
        parts = self.problem.spreads.parts
        spreads = [sum(x.worth - x.cost for x in parts if x.rule == rule) for rule in rules]
        return code + weight - spreads

    def weakest(self, fit: Fit, keep: Rule | None = None) -> list[tuple[float, int]]:
        """Movable rules by what dropping them would lose (Wald's estimate) net of their cost."""
        movable = self.movable(fit)
        net = (fit.weights**2 / (2 * fit.covariance.diagonal()))[movable] - self._saved(fit)
        return sorted((x, i) for x, i in zip(net, movable, strict=True) if fit.rules[i] != keep)

    def prune(self, fit: Fit, keep: Rule | None = None, tries: int = 2) -> Fit:
        """Drop rules while that pays, or while there are too many."""
        while True:
            crowded = self.crowded(fit)
            doubtful = [i for net, i in self.weakest(fit, keep)[:tries] if net < 3 or crowded]
            trials = sorted((self.without(fit, i) for i in doubtful), key=self.score, reverse=True)
            best = next((x for x in trials if crowded or self.improves(x, fit, 0)), None)
            if best is None:
                return fit
            fit = best

    def twins(self, rule: Rule, others: Sequence[Rule]) -> list[Rule]:
        """Those of `others` that hold, and fail, on nearly the same options as `rule`."""
        if rule.action not in self.problem.options.groundings:  # It is about states.
            return []
        mine = self.problem.fires(rule).where
        total = len(self.problem.options.groundings[rule.action].where)
        found = []
        for other in others:
            if other.action != rule.action or other.scale != rule.scale or other.is_intercept:
                continue
            theirs = self.problem.fires(other).where
            if abs(len(mine) - len(theirs)) > 0.1 * total:
                continue
            both = len(np.intersect1d(mine, theirs, assume_unique=True))
            either = len(mine) + len(theirs) - both
            if both >= NEAR_DUPLICATE * either and total - either >= NEAR_DUPLICATE * (
                total - both
            ):
                found.append(other)
        return found

    def tune(self, fit: Fit, kinds: Collection[str] = OF_MEMORY) -> Fit:
        """The fit with better numbers of some kinds inside the rules that the search chose."""
        fixed = parameters(rule for rule in fit.rules if rule in self.pinned)
        free = [x for x in parameters(fit.rules) if x.kind in kinds and x not in fixed]
        tuning = Tuning(self.problem, fit, free if self.problem.direct else ())
        tuning.climb(*_TUNED)
        if tuning.fit is not fit:
            tuning.round()
        return max(fit, tuning.fit, key=lambda x: self.problem.evidence(x) - self.length(x.rules))

    def attempt(self, fit: Fit, rule: Rule, replaces: Rule | None) -> Fit | None:
        """The fit with a new rule, less whatever that makes needless, if this is better."""
        if rule in fit.rules:
            return None
        weights = dict(zip(fit.rules, fit.weights, strict=True))
        start = weights.pop(replaces) if replaces else 0.0
        for twin in self.twins(rule, list(weights)):
            if twin in self.pinned:
                return None
            start += weights.pop(twin)
        trial = self.problem.fit([*weights, rule], [*weights.values(), start])
        remembers = any(x.kind in OF_MEMORY for x in parameters([rule]))
        if remembers and self.score(trial) > self.score(fit) - _WORTH_TUNING:
            trial = self.tune(trial)
        trial = self.prune(trial, trial.rules[-1], tries=1 if replaces else 2)
        better = not self.crowded(trial) and self.improves(trial, fit)
        return trial if better and self._learns(trial) else None

    def _learns(self, fit: Fit) -> bool:
        """False if the last rule's learned value would do about as well with a constant outcome.

        Such a value only counts how often its action was taken, and would read as learning.
        """
        *others, rule = fit.rules
        if not (rule.scale and isinstance(value := rule.scale.quantity, Learned)):
            return True
        constant = replace(value, target=Holds(TRUE), start=0.0)
        if constant.arity != value.arity:
            return True
        twin = rule._replace(scale=rule.scale._replace(quantity=constant))
        without = self.problem.fit([*others, twin], [*fit.weights[:-1], 0.0])
        return fit.point.value - without.point.value > self.cost(rule)

    def regroup(self, fit: Fit, dropped: Sequence[Rule], added: dict[Rule, float]) -> Fit:
        """The fit with some rules exchanged for others, if that is better."""
        kept = {r: w for r, w in zip(fit.rules, fit.weights, strict=True) if r not in dropped}
        stale = len(kept) + len(dropped) > len(fit.rules)
        if (
            stale
            or not kept.keys().isdisjoint(added)
            or any(self.twins(rule, list(kept)) for rule in added)
        ):
            return fit
        trial = self.prune(self.problem.fit([*kept, *added], [*kept.values(), *added.values()]))
        return trial if self.improves(trial, fit) else fit

    def rank(self, fit: Fit, rules: Sequence[Rule]) -> Array:
        """Net gains once the other weights adjust, of adding each rule or swapping it in.

        Near the fit the objective is a quadratic, with covariance S of the fitted weights w. A
        candidate has gradient g, curvature h and cross-curvature c with those rules. Maximising
        over w leaves it the curvature `fresh` = h - c S c (a Schur complement), so it gains
        g^2 / (2 fresh): Rao's score statistic. Taking it moves w by -S c g / fresh and adds
        (S c)^2 / fresh to the diagonal of S. Dropping rule k after that loses w_k^2 / (2 S_kk):
        Wald's statistic.
        """
        problem = self.problem
        gradient, own, cross = problem.candidate_terms(fit, rules)
        overlap = cross @ fit.covariance  # (C, K)
        units = problem.units(rules)
        fresh = np.maximum(own - (overlap * cross).sum(1), 0) + problem.ridge * units**2
        gradient = gradient - overlap @ fit.point.gradient
        gradient[gradient * [problem.signs.get(rule, 0) for rule in rules] < 0] = 0
        gain = tempered_gain(gradient / units, fresh / units**2)
        best = gain if self.room(fit) > 0 else np.full(len(rules), -np.inf)
        if movable := self.movable(fit):
            moved = fit.weights - overlap * (gradient / fresh)[:, None]
            loss = moved**2 / (2 * (fit.covariance.diagonal() + overlap**2 / fresh[:, None]))
            quadratic = gradient**2 / (2 * fresh) + 1e-12
            change = quadratic[:, None] - loss[:, movable]
            change = np.where(change > 0, change * (gain / quadratic)[:, None], change)
            best = np.maximum(best, (change + self._saved(fit)).max(1))
        cost = self.cost.beside(fit.rules[index] for index in movable)
        return best - np.log(fresh / (problem.ridge * units**2)) / 2 - [*map(cost, rules)]

    def replace(self, fit: Fit, moves: Sequence[Move], slack: float) -> Fit:
        """Try replacements, best first. A refit can make up for a small estimated loss."""
        failures = 0
        for move in sorted(moves, key=lambda move: -move.gain):
            if move.gain <= -slack or failures > 2 * _FAILURES:
                break
            if move.replaces in fit.rules:
                better = self.attempt(fit, move.rule, move.replaces)
                fit = better or fit
                failures = failures + (better is None)
        return fit

    def add(self, fit: Fit, rules: Sequence[Rule]) -> Fit:
        """Take the most useful candidates one at a time, ranking the rest anew after each."""
        failures = 0
        rules = [rule for rule in rules if rule not in fit.rules]
        effort = self.problem.thoroughness
        for _ in range(_ADDITIONS):
            if not rules:
                break
            gains = self.rank(fit, rules)
            rules = [rules[i] for i in np.argsort(-gains)[:60] if gains[i] > -8 * effort]
            better = None
            while rules and not better and failures < _FAILURES * effort:
                better = self.attempt(fit, rules.pop(0), None)
                failures += better is None
            if not better:
                break
            fit = better
        return fit
