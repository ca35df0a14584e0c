"""Finds on which rules people differ, and by how much.

Fisher scoring climbs the filter's likelihood in the mean weights, the variances and the half-life
together. A part is kept if it gains more than it costs, as a rule is.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from lfir.choice import prior
from lfir.choice.filter import Filter, persistence
from lfir.choice.logit import Point, maximise, solve
from lfir.choice.problem import Fit
from lfir.choice.spreads import Part, Spreads
from lfir.logic.formula import Rule
from lfir.logic.packed import Array

if TYPE_CHECKING:
    from lfir.choice.personal import PersonalProblem

SHORTEST_HALF_LIFE = 10.0
"""Steps. What fades sooner is a response to the last step or two, for a rule to say."""
MOST_PARTS = 12
"""A step of the filter takes time in proportion to the square of the parts."""
_AT_ONCE = 4
_TOLERANCE = 0.1  # Nats.
_DIFFERENCE = 1e-5
_FAR = 0.4  # In the logarithm of a variance, or of the half-life.
_SLIGHT = 1e-4  # A variance.


class _Climbed(NamedTuple):
    weights: Array
    spreads: Spreads
    policy: Array
    evidence: float


def cost(problem: PersonalProblem, rules: Sequence[Rule], spreads: Spreads) -> float:
    """The nats that it takes to say which parts there are, and to state their sizes."""
    possible = max(2 * len(problem.carriers(rules)), len(spreads.parts))
    which = math.log(math.comb(possible, len(spreads.parts)))
    return which + sum(part.cost for part in spreads.parts)


def estimate(problem: PersonalProblem, fit: Fit, drift: bool) -> tuple[Array, Spreads]:
    """The mean weights and the spreads, starting from a converged fit and the problem's spreads."""
    climb = _Climber(problem, fit.rules)
    best = _Climbed(fit.weights, problem.spreads, fit.point.policy, fit.evidence)
    if best.spreads.parts:
        best = _pruned(climb, climb(best.weights, best.spreads))
    tried = {(rule, True) for rule in problem.carriers(fit.rules) if not drift}
    while offered := _offered(problem, fit.rules, best, tried):
        tried |= {part[:2] for part in offered.parts[len(best.spreads.parts) :]}
        trial = _pruned(climb, climb(best.weights, offered))
        if trial.evidence <= best.evidence + _TOLERANCE:
            break
        best = trial
    return best.weights, best.spreads


def errors(problem: PersonalProblem, fit: Fit) -> Array:
    """(K,) standard errors of a fit's weights, with the doubt about the spreads included."""
    point = _Climber(problem, fit.rules).point(fit.weights, problem.spreads, np.inf)
    return np.sqrt(solve(point.curvature, np.eye(len(point.weights))).diagonal()[: len(fit.rules)])


def promises(
    problem: PersonalProblem, policy: Array, rules: Sequence[Rule], half_lives: Sequence[float]
) -> Array:
    """(H, 2, C) for a further part of each half-life on each rule: its likely gain and variance.

    If people differ on a rule, each one's surprises about it lean the same way for a while. The
    gain is half the squared z-score of that; the variance is an estimate by moments.

    The filter learns a lasting deviation, so that shows in the innovations. A drift is always new.
    """
    lean, variance, expected = _leanings(problem, policy, rules, half_lives)
    lean = np.maximum(lean, 0)
    return np.stack([lean**2 / (2 * variance + 1e-300), lean / (expected + 1e-300)], axis=1)


def possible_spreads(problem: PersonalProblem, fit: Fit) -> dict[Rule, float]:
    """For each rule without a spread, the root mean square of the spreads that the data allows.

    A spread that was too unclear to keep is not known to be 0, and a person's interval must say so.
    The scatter of N people's estimates is taken as chi-squared around `noise + spread ** 2`.
    """
    differing = {part.rule for part in problem.spreads.parts}
    rules = [rule for rule in fit.rules if rule not in differing and not problem.signs.get(rule, 0)]
    lean, variance, expected = _leanings(problem, fit.point.policy, rules, [np.inf])[:, 0]
    found, sizes = {}, problem.units(rules)
    estimates, errors = np.array([lean, np.sqrt(variance)]) / (expected + 1e-300) * sizes**2
    people = len(np.unique(problem.timeline.person))
    for rule, size, estimate, error in zip(rules, sizes, estimates, errors, strict=True):
        noise = error * np.sqrt(people / 2) + 1e-300
        scatter = max(noise + estimate, 0.0)
        spreads = np.linspace(0, min(np.sqrt(4 * (scatter + noise)), 3 * prior.SCALE), 400)
        usual = noise + spreads**2
        misses = people * (np.log(usual) + scatter / usual) + (spreads / prior.SCALE) ** 2
        found[rule] = float(np.sqrt(softmax(-misses / 2) @ spreads**2) / size) if error else 0.0
    return found


def _leanings(
    problem: PersonalProblem, policy: Array, rules: Sequence[Rule], half_lives: Sequence[float]
) -> Array:
    """(3, H, C) the sums of `persistence`."""
    options, timeline = problem.options, problem.timeline
    decided = problem.visits > 0
    surprise = problem.per_visit(problem.distribution.surprise(policy))
    found = [np.zeros((len(half_lives), 3, 0))]
    for batch in problem.batches(rules):
        sums = []
        for drifts, some in groupby(half_lives, math.isfinite):
            values = problem.rows(batch) if drifts else problem.innovations(batch)
            features = problem.distribution.centred(values, policy, weighted=False)
            scores = np.add.reduceat(values * surprise, options.starts[:-1], axis=1)
            information = np.add.reduceat(features**2, options.starts[:-1], axis=1) * decided
            sums += [persistence(timeline, scores, information, 0.5 ** (1 / x)) for x in some]
        found.append(np.array(sums))
    return np.concatenate(found, axis=2).swapaxes(0, 1)


def half_lives(problem: PersonalProblem) -> list[float]:
    """Those at which to look for a drift."""
    longest = np.bincount(problem.timeline.person).max()
    return [SHORTEST_HALF_LIFE * 4**n for n in range(5) if not n or 4 ** (n + 2) <= longest]


def _offered(
    problem: PersonalProblem, rules: Sequence[Rule], best: _Climbed, tried: set[tuple[Rule, bool]]
) -> Spreads | None:
    """The spreads with the most promising further parts, if any promise to pay for their names."""
    spreads = best.spreads
    if not (room := min(_AT_ONCE, MOST_PARTS - len(spreads.parts))):
        return None
    problem.linearise(rules, best.weights, spreads)
    carriers = problem.carriers(rules)
    half_life = spreads.half_life
    scan = [half_life] if spreads.drifts else half_lives(problem)
    # Other parts take up the slowest of a drift, so its surprises fade sooner than it does.
    lasting, *drifting = promises(problem, best.policy, carriers, [np.inf, *np.divide(scan, 2)])
    steps = int(np.argmax([gains.max(initial=0) for gains, _ in drifting]))
    half_life, found = scan[steps], (lasting, drifting[steps])
    known = tried | {part[:2] for part in spreads.parts}
    name = math.log(max(2 * len(carriers), 1) / (len(spreads.parts) + 1))
    largest = problem.units(carriers) ** -2
    offers = [
        (gain, Part(rule, bool(drifts), float(min(variance, most))))
        for drifts, promised in enumerate(found)
        for rule, most, gain, variance in zip(carriers, largest, *promised, strict=True)
        if gain > max(name, 0) + 1 and (rule, drifts) not in known
    ]
    parts = [part for _, part in sorted(offers, key=lambda offer: -offer[0])[:room]]
    return Spreads((*spreads.parts, *parts), half_life) if parts else None


def _pruned(climb: _Climber, best: _Climbed) -> _Climbed:
    """Drop the weakest part while that pays."""
    while parts := best.spreads.parts:
        weakest = min(parts, key=lambda part: part.worth - part.cost)
        rest = best.spreads._replace(parts=tuple(x for x in parts if x is not weakest))
        # A variance's likelihood falls faster toward 0 than Wald's parabola does.
        if weakest.worth > climb.cost(best.spreads) - climb.cost(rest):
            break
        trial = climb(best.weights, rest)
        if trial.evidence < best.evidence:
            break
        best = trial
    return best


class _Climber:
    """Finds the best parameters for some rules, and any parts.

    The parameters are the weights, each variance at its rule's typical value, and, if any part
    drifts, the logarithm of the half-life over the shortest. A spread has a half-normal prior of
    scale `prior.SCALE`, and that logarithm one whose scale reaches the longest person's steps.
    """

    def __init__(self, problem: PersonalProblem, rules: Sequence[Rule]) -> None:
        self.problem = problem
        self.rules = rules
        self.features = problem.values(rules)
        self.cost = partial(cost, problem, rules)
        self.reach = math.log(np.bincount(problem.timeline.person).max() + 1)
        self._slopes: dict[Hashable, tuple[float, Array]] = {}

    def _slope(self, name: Hashable, x: Array, index: int, run: Callable[..., Filter]) -> Array:
        """(P,) how the logits follow a variance or the half-life, by a finite difference.

        That takes a run of the filter, so it is kept until the parameter has moved far.
        """
        where = x[index] if name is None else math.log(x[index] + _SLIGHT)
        if name not in self._slopes or abs(self._slopes[name][0] - where) > _FAR:
            nudged = run.__wrapped__(*(x + _DIFFERENCE * (np.arange(len(x)) == index)))  # type: ignore[attr-defined]
            self._slopes[name] = where, (nudged.log_policy - run(*x).log_policy) / _DIFFERENCE
        return self._slopes[name][1]

    def __call__(self, weights: Array, spreads: Spreads) -> _Climbed:
        """Parts whose variance comes to 0 are left out."""
        return self._result(self.point(weights, spreads, _TOLERANCE), spreads.parts)

    def point(self, weights: Array, spreads: Spreads, tolerance: float) -> Point:
        """Where the climb ends."""
        problem, count, parts = self.problem, len(self.rules), spreads.parts
        distribution = problem.distribution
        own = slice(count, count + len(parts))
        values = problem.values([part.rule for part in parts])
        sizes = problem.units([part.rule for part in parts]) ** 2
        drifts = np.array([part.drifts for part in parts], bool)
        names = [part[:2] for part in parts] + [None] * spreads.drifts
        memory = [math.log(spreads.half_life / SHORTEST_HALF_LIFE)] * spreads.drifts
        start = np.concatenate([weights, spreads.variances * sizes, memory])
        precision = np.zeros((len(start),) * 2)
        precision[:count, :count] = problem.precision(self.rules)
        precision[own.stop :, own.stop :] = self.reach**-2
        pull = np.zeros(len(start))
        pull[own] = 0.5 / prior.SCALE**2

        @lru_cache(1)
        def run(*x: float) -> Filter:
            decays = np.where(drifts, 0.5 ** (np.exp(-abs(x[-1])) / SHORTEST_HALF_LIFE), 1.0)
            scores = self.features @ x[:count]
            return distribution.follow(problem.timeline, scores, values, x[own] / sizes, decays)

        def value(x: Array) -> float:
            return float(distribution.value(run(*x).log_policy) - x @ precision @ x / 2 - pull @ x)

        def at(x: Array) -> Point:
            base = run(*x)
            slopes = [self._slope(name, x, i, run) for i, name in enumerate(names, count)]
            jacobian = np.vstack([base.innovations(self.features.copy()), *slopes])
            point = distribution.point(jacobian, base.log_policy, x).with_prior(precision)
            return point._replace(
                value=point.value - float(pull @ x), gradient=point.gradient - pull
            )

        signs = np.ones(len(start))
        signs[:count] = [problem.signs.get(rule, 0) for rule in self.rules]
        units = np.concatenate([problem.units(self.rules), np.ones(len(names))])
        return maximise(at, start, signs, units, tolerance, value)

    def _result(self, point: Point, parts: Sequence[Part]) -> _Climbed:
        sizes = self.problem.units([part.rule for part in parts]) ** 2
        problem, count = self.problem, len(self.rules)
        own = slice(count, count + len(parts))
        weights, variances = point.weights[:count], point.weights[own]
        free = np.flatnonzero((point.weights != 0) | (np.arange(len(point.weights)) < count))
        errors = np.full(len(point.weights), np.inf)
        errors[free] = solve(point.curvature[np.ix_(free, free)], np.eye(len(free))).diagonal()
        # A spread s is the root of its variance, so its information is 4 s^2 times as much.
        costs = np.log1p(4 * variances * point.curvature.diagonal()[own] * prior.SCALE**2) / 2
        costs += variances / (2 * prior.SCALE**2)
        half_life = np.inf
        if (drifting := np.array([x.drifts for x in parts], bool) & (variances > 0)).any():
            half_life = SHORTEST_HALF_LIFE * math.exp(point.weights[-1])
            stating = np.log(point.curvature[-1, -1] * self.reach**2) / 2
            costs[drifting] += (
                stating + (point.weights[-1] / self.reach) ** 2 / 2
            ) / drifting.sum()
        found = zip(parts, variances / sizes, costs, variances**2 / errors[own] / 2, strict=True)
        kept = tuple(Part(*part[:2], *map(float, rest)) for part, *rest in found if rest[0] > 0)
        spreads = Spreads(kept, half_life)
        precision = problem.precision(self.rules)
        evidence = problem.distribution.value(problem.distribution.log_policy(point.policy))
        evidence -= weights @ precision @ weights / 2 + self.cost(spreads)
        evidence -= problem.occam(self.rules, point.curvature[:count, :count], precision)
        return _Climbed(weights, spreads, point.policy, float(evidence))
