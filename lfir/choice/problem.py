"""What the search optimises: weights for a set of rules, and cheap scores for new ones."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.choice import prior
from lfir.choice.distributions import distribution_of
from lfir.choice.logit import (
    Derivatives,
    Point,
    candidate_terms,
    maximise,
    solve,
    tempered_gain,
)
from lfir.choice.spreads import Spreads
from lfir.data.amounts import CENTRE, NOISE, head_of
from lfir.data.demonstrations import Demonstrations, Feature, Options, by_rule, feature
from lfir.logic.formula import ANY_ACTION, Action, Rule, Slope
from lfir.logic.packed import Array
from lfir.logic.states import States

_CACHED_ENTRIES = 10_000_000
_LARGEST_WEIGHT = 12.0  # Keeps the kernel's products within float64.
_FLAT = 1e-3  # A precision that only keeps a weight finite.
_REESTIMATES = 12
ROUGH = 5e-3
EXACT = 1e-10


@dataclass(frozen=True)
class Sums:
    """The kernel's four sums for a batch of rules with one head, from a mass (P,) and a lift."""

    head: Action
    kernel: Callable[[Array, float], Array]

    def __call__(self, mass: Array, lift: float = 0.0) -> Array:
        return self.kernel(mass, lift)

    def of(self, values: Array) -> Array:
        """For each rule, the sum of some values (P,) over the options on which it holds."""
        return self.kernel(values, 0.0)[:, 1]


@dataclass(frozen=True, eq=False)
class Fit:
    """Rules with their best weights.

    Attributes:
        rules: K of them.
        point: The log-likelihood plus the log prior, at its maximum.
        features: (P, K) what a unit of each weight adds to the logits.
        occam: The nats that it costs to state the weights.
    """

    rules: tuple[Rule, ...]
    point: Point
    features: sparse.csr_array | Array
    occam: float

    @property
    def evidence(self) -> float:
        """The log marginal likelihood."""
        return self.point.value - self.occam

    @property
    def weights(self) -> Array:
        return self.point.weights

    @property
    def weighted(self) -> dict[Rule, float]:
        return dict(zip(self.rules, self.weights.tolist(), strict=True))

    @cached_property
    def covariance(self) -> Array:
        return solve(self.point.curvature, np.eye(len(self.weights)))


class Observed(NamedTuple):
    """How often each option (P,) was chosen."""

    states: States
    options: Options
    counts: Array


def observed(data: Demonstrations, decision: int) -> Observed:
    return Observed(data.states, data.decisions[decision].options, data.counts(decision))


def ruled_actions(data: Demonstrations, decision: int) -> tuple[list[Action], list[Rule]]:
    """The actions worth rules, and the intercepts.

    A softmax ignores a shift of all logits, so one action needs no intercept; and between two
    plain actions, a rule for one is a rule against the other.
    """
    made = data.decisions[decision]
    actions = made.options.actions
    if made.options.amount:
        return [*actions], [*map(Rule, actions)]
    taken = np.bincount(made.options.kind[made.chosen], data.weight, len(actions))
    reference = actions[0 if made.binary else int(taken.argmax())]
    legal = [action for action in actions if len(made.options.groundings[action].where)]
    others = [action for action in legal if action != reference]
    plain_pair = len(actions) == 2 and not any(action.arity for action in actions)
    heads = others if plain_pair else legal
    shared = [ANY_ACTION] * (made.options.alternatives and ANY_ACTION not in heads)
    return [*heads, *made.options.graded, *shared], [Rule(action) for action in others]


class Problem:
    """The likelihood of one decision under policy rules. Other objectives subclass it.

    Attributes:
        actions: Those that rules may be about.
        intercepts: The rules that every search starts from.
        signs: Rules whose weight must be positive (1) or negative (-1).
        pinned: Rules that no search chose. Their weights have only the ridge `l2`.
        variances: Those of the other rules' weights, and of the intercepts; see `prior`.
            They are infinite until `converge` estimates them.
        spreads: How people differ, as last estimated. Only a `PersonalProblem` lets them.
        thoroughness: Multiplies the number of candidates that get an exact fit.
        direct: Whether a rule adds to the logits just where it fires, as a reward rule does not.
        personal: Whether people may have weights of their own.
    """

    thoroughness = 1
    direct = True
    personal = False

    def __init__(
        self, train: Observed, actions: Sequence[Action], intercepts: Sequence[Rule], l2: float
    ) -> None:
        self.states, self.options, self.counts = train
        self.l2 = l2
        self.actions = tuple(actions)
        self.intercepts = tuple(intercepts)
        self.signs: Mapping[Rule, int] = {}
        self.pinned: set[Rule] = set()
        self.variances = (np.inf, np.inf)
        self.spreads = Spreads()
        self.distribution = distribution_of(*train)
        self.visits = self.distribution.visits
        self.offset: Array | float = 0.0
        self._features: dict[Rule, Feature] = {}
        self._entries = 0
        self._units: dict[Rule, float] = {}
        self._derivatives: tuple[Fit, Derivatives] | None = None

    @property
    def step_weights(self) -> Array | None:
        """(S,) what the kernel multiplies each step's sums by, if anything."""
        return self.visits if self.direct else None

    def derivatives(self, fit: Fit) -> Derivatives:
        """For scoring further rules against a fit. The last fit's are kept."""
        if self._derivatives is None or self._derivatives[0] is not fit:
            self._derivatives = fit, self.distribution.derivatives(fit.features, fit.point.policy)
        return self._derivatives[1]

    def candidate_terms(self, fit: Fit, rules: Sequence[Rule]) -> tuple[Array, Array, Array]:
        """For C further rules at weight 0: gradient, curvature (C,), cross-curvature (C, K)."""
        return candidate_terms(self.features(rules), self.derivatives(fit))

    def for_screens(self, fit: Fit) -> Fit:
        """The fit that proposals are screened against."""
        return fit

    def alike(self, fit: Fit) -> Fit:
        """The same rules, fitted as if everyone had the same weights."""
        return fit

    def fires(self, rule: Rule) -> Feature:
        """Where the rule holds."""
        if rule not in self._features:
            if self._entries > _CACHED_ENTRIES:
                self._features = {}
                self._entries = 0
            self._features[rule] = self._feature(rule)
            self._entries += len(self._features[rule].where) + 50
        return self._features[rule]

    def _feature(self, rule: Rule) -> Feature:
        return feature(rule, self.states, self.options)

    def features(self, rules: Sequence[Rule]) -> sparse.csc_array:
        """(P, K) what a unit of each weight adds to the logits."""
        return by_rule([self.fires(rule) for rule in rules], len(self.options))

    @cached_property
    def _amounts(self) -> tuple[float, float]:
        """The mean and the standard deviation of the amounts, apart from any that are none."""
        amount = self.options.amount
        assert amount
        values = np.nan_to_num(self.states.numbers(amount.name))
        weight = self.visits * ((values != 0) | (not amount.none)) + 1e-9
        mean = np.average(values, weights=weight)
        return mean, max(np.average((values - mean) ** 2, weights=weight) ** 0.5, amount.grain)

    def unit_of(self, head: Action) -> float:
        """What makes a head's weights like log-odds: a level counts by the spread of the levels,
        and an amount by how few of its standard deviations it is."""
        if self.options.graded.get(head) != head.name:
            return 1.0
        spreads = [float(np.std(x.values)) for x in self.options.levels if x.name == head.name]
        return spreads[0] if spreads else 1 / self._amounts[1]

    def units(self, rules: Sequence[Rule]) -> Array:
        """The typical size of each slope where it is not 0, and 1 for other rules; in `unit_of`."""
        for rule in (rule for rule in rules if rule not in self._units):
            self._units[rule] = self.unit_of(rule.action)
            if isinstance(rule.scale, Slope):
                where, values = self.fires(rule)
                sizes = self.options.sizes(rule.action, self.states)
                counted = values != 0 if sizes is None else (values != 0) * sizes[where] ** 2
                self._units[rule] *= np.sqrt(values @ values / (counted.sum() or 1)) or 1.0
        return np.array([self._units[rule] for rule in rules])

    @property
    def ridge(self) -> float:
        """The prior precision of a discovered rule's weight, in its typical size."""
        return max(self.l2, 1 / self.variances[0], _FLAT)

    def _families(self, rules: Sequence[Rule]) -> list[prior.Family]:
        found = np.array([not (x.is_intercept or x in self.pinned) for x in rules], bool)
        intercepts = np.array([x.is_intercept and x not in self.pinned for x in rules], bool)
        intercepts &= [x.action not in self.options.graded for x in rules] or False
        intercepts &= intercepts.sum() >= 3  # Shrinking fewer does not pay (James and Stein, 1961).
        shapes = np.diag(found * self.units(rules) ** 2), prior.among_intercepts(intercepts)
        return list(map(prior.Family, shapes, self.variances))

    def precision(self, rules: Sequence[Rule]) -> Array:
        """(K, K) that of the weights' prior. With `l2` at 0 it is flat."""
        least = [min(self.l2, _FLAT) if rule.is_intercept else self.l2 for rule in rules]
        found, intercepts = self._families(rules)
        further = found.shape * max(1 / found.variance - self.l2, 0)
        further += intercepts.shape / intercepts.variance
        return np.diag(least * self.units(rules) ** 2) + further * bool(self.l2)

    def objective(self, rules: Sequence[Rule], features: sparse.csr_array) -> Callable[..., Point]:
        def at(weights: Array) -> Point:
            scores = features @ weights + self.offset
            return self.distribution.point(features, scores, weights)

        return at

    def likelihood(
        self, rules: Sequence[Rule]
    ) -> tuple[sparse.csr_array | Array, Callable[[Array], Point]]:
        """Some rules' features (P, K), and the objective as a function of their weights."""
        features = self.features(rules).tocsr()
        return features, self.objective(rules, features)

    def shift(self, rules: Sequence[Rule], weights: Array) -> Array:
        """(P,) what some weighted rules add to the logits."""
        return self.features(rules) @ weights

    def response(self, fit: Fit, nudged: Sequence[Rule]) -> Array:
        """(P,) how the logits move if the fit's rules give way to slightly different ones."""
        changed = [index for index, rule in enumerate(nudged) if rule != fit.rules[index]]
        before, after = ([rules[index] for index in changed] for rules in (fit.rules, nudged))
        return self.shift(after, fit.weights[changed]) - self.shift(before, fit.weights[changed])

    def inherit(self, old: Rule, new: Rule) -> None:
        """A rule whose inner numbers were moved stays pinned, and keeps its sign."""
        if old in self.pinned and new not in self.pinned:
            self.pinned.add(new)
            if sign := self.signs.get(old, 0):
                self.signs = ChainMap({new: sign}, self.signs)  # type: ignore[arg-type]

    def fit(self, rules: Sequence[Rule], start: Sequence[float] | Array, tol: float = ROUGH) -> Fit:
        """The best weights, with all else as `converge` last left it."""
        return self._maximised(rules, *self.likelihood(rules), start, tol)

    def _maximised(
        self,
        rules: Sequence[Rule],
        features: sparse.csr_array | Array,
        at: Callable[[Array], Point],
        start: Sequence[float] | Array,
        tol: float,
    ) -> Fit:
        precision = self.precision(rules)
        signs = np.array([self.signs.get(rule, 0) for rule in rules])
        first = self._started(rules, np.array(start, float))
        point = maximise(
            lambda w: at(w).with_prior(precision), first, signs, self.units(rules), tol
        )
        return Fit(tuple(rules), point, features, self.occam(rules, point.curvature, precision))

    def _started(self, rules: Sequence[Rule], weights: Array) -> Array:
        """An amount may lie far from 0, so its centre and noise start at the data's instead."""
        if amount := self.options.amount:
            mean, spread = self._amounts
            for role, usual in ((CENTRE, mean), (NOISE, np.log(spread))):
                own = np.array([x == Rule(head_of(amount.name, role)) for x in rules], bool)
                weights[own & (weights == 0)] = usual
        return weights

    def occam(self, rules: Sequence[Rule], curvature: Array, precision: Array) -> float:
        """The nats that it costs to state some weights, and the variances of their prior."""
        proper = precision if self.l2 else np.diag((self.units(rules) / prior.SCALE) ** 2)
        estimated = [variance for variance in self.variances if variance < np.inf]
        return prior.occam(curvature - precision, proper) + sum(map(prior.variance_cost, estimated))

    def converge(
        self, rules: Sequence[Rule], start: Sequence[float] | Array, tol: float = ROUGH
    ) -> Fit:
        """Fit from the arguments and `spreads` alone, bringing up to date what `fit` holds."""
        self._reestimate(rules, np.array(start, float), np.zeros((len(rules),) * 2))
        for _ in range(_REESTIMATES):
            fit = self.fit(rules, start, tol)
            start = fit.weights
            before = self.variances
            self._reestimate(rules, fit.weights, fit.covariance)
            if np.allclose(self.variances, before, rtol=0.1):
                break
        self.variances = before
        return fit

    def _reestimate(self, rules: Sequence[Rule], weights: Array, covariance: Array) -> None:
        if self.l2:
            found, intercepts = (
                prior.reestimated(family, weights, covariance) for family in self._families(rules)
            )
            self.variances = min(found, 1 / self.l2), intercepts

    def adopt(self, spreads: Spreads) -> None:
        """Have the next `converge` start from these spreads."""
        self.spreads = spreads

    def refit(self, rules: Mapping[Rule, float], spreads: Spreads) -> Fit:
        """`converge` from some weights and spreads, whatever the problem was last used for."""
        self.adopt(spreads)
        return self.converge(list(rules), list(rules.values()))

    def settle(self, fit: Fit, drift: bool = True) -> Fit:
        """As `converge`, and estimate `spreads` too. Without `drift`, no drift is added."""
        return self.converge(fit.rules, fit.weights)

    def differing(self, fit: Fit, rules: Sequence[Rule]) -> Array:
        """(C,) about how many nats some further rules would gain through people's own weights."""
        return np.zeros(len(rules))

    def unsettled(self, fit: Fit) -> float:
        """About how many nats `settle` could gain."""
        return 0.0

    def evidence(self, fit: Fit) -> float:
        """A fit's evidence, without any approximation that `fit` made for speed."""
        return fit.evidence

    def comparable_evidence(self, fit: Fit) -> float:
        """A settled fit's evidence, comparable with that of any other."""
        return self.evidence(fit)

    def dispersion(self, fit: Fit) -> float:
        """By what factor chance gains in likelihood exceed those of sampling the actions alone."""
        return 1.0

    def without(self, fit: Fit, index: int) -> Array:
        """(P,) the policy with one rule's weight set to zero."""
        where, values = self.fires(fit.rules[index])
        p = fit.point.policy.copy()
        if self.options.amount:
            p[where] -= fit.weights[index] * values
            return p
        p[where] *= np.exp(np.clip(-fit.weights[index] * values, -50, 50))
        return p / self.options.per_step(p)[self.options.step]

    def residual(self, fit: Fit, index: int | None = None) -> Array:
        """(P,) the gradient for a unit of weight on each option, as if rule `index` were gone."""
        p = fit.point.policy if index is None else self.without(fit, index)
        return self.distribution.surprise(p)

    def per_visit(self, values: Array) -> Array:
        """(P,) as the kernel takes them, since it multiplies by the visits."""
        return values / np.maximum(self.visits, 1e-12)[self.options.step]

    def gains_by_step(self, policy: Array, head: Action, weight: float) -> Array:
        """(S,) what a rule with a `graded` head would add to the log-likelihood if it held."""
        scores = self.distribution.log_policy(policy)
        moved = scores + weight * self.fires(Rule(head)).dense(len(scores))
        return self.distribution.by_step(moved) - self.distribution.by_step(scores)

    def addition_gains(self, fit: Fit) -> Callable[[Sums], Array]:
        """Estimates what each rule of a batch would gain if added."""
        graded = cache(lambda head: self.interaction_gains(fit, Rule(head)))

        def gains(sums: Sums) -> Array:
            if sums.head in self.options.graded:
                return graded(sums.head)(sums)
            hits, mass, squares, _ = sums(fit.point.policy).T
            return tempered_gain(hits - mass, mass - squares + self.ridge + 0.1)

        return gains

    def interaction_gains(self, fit: Fit, rule: Rule) -> Callable[[Sums], Array]:
        """Estimates what a rule would gain from a further weight under each condition.

        Of the curvature H of the whole rule, a condition with h leaves h (1 - h / H) unexplained.
        """
        at = self.derivatives(fit)
        values = self.fires(rule).dense(len(at.p)) / self.units([rule])[0]
        if rule.action.arity or rule.action in self.options.graded:
            values = values - self.options.per_step(at.p * values)[at.step]
            curvature = at.information * values**2
        else:
            curvature = at.information * (1 - at.p) * values**2
        whole = curvature.sum() + 1e-9
        gradient, curvature = map(self.per_visit, (at.surprise * values, curvature))

        def gains(sums: Sums) -> Array:
            part = sums.of(curvature)
            fresh = part * (1 - part / whole) + self.ridge + 1e-3 * whole
            return tempered_gain(sums.of(gradient), fresh)

        return gains

    def replacement_gains(self, fit: Fit, index: int) -> Callable[[Sums], Array]:
        """The gain, up to a constant, of each rule of a batch in one rule's place and weight."""
        p = self.without(fit, index)
        if (head := fit.rules[index].action) in self.options.graded:
            where, step, *_ = self.options.groundings[head]
            by_option = np.zeros(len(p))
            shares = self.gains_by_step(p, head, fit.weights[index]) / np.bincount(step)
            by_option[where] = shares[step]
            by_option = self.per_visit(by_option)
            return lambda sums: sums.of(by_option)
        weight = float(np.clip(fit.weights[index], -_LARGEST_WEIGHT, _LARGEST_WEIGHT))

        def gains(sums: Sums) -> Array:
            hits, _, _, normaliser = sums(p, np.expm1(weight)).T
            return weight * hits - normaliser

        return gains
