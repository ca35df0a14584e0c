"""What the search optimises: weights for a set of rules, and cheap scores for new ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Feature, Options, feature, logits
from lfir.irl.logit import (
    Derivatives,
    Point,
    by_rule,
    derivatives,
    likelihood,
    maximise,
    solve,
    tempered_gain,
)
from lfir.logic.formula import Action, Rule, Slope
from lfir.logic.packed import Array
from lfir.logic.states import States

Sums = Callable[[Array, float], Array]
"""Takes a mass per option and a lift; returns the kernel's four sums for a batch of rules."""

_CACHED_ENTRIES = 10_000_000
_LARGEST_WEIGHT = 12.0  # Keeps the kernel's products within float64.
ROUGH = 5e-3
EXACT = 1e-10


@dataclass(frozen=True, eq=False)
class Fit:
    """Rules with their best weights, and their features (P, K)."""

    rules: tuple[Rule, ...]
    point: Point
    features: sparse.csr_array

    @property
    def weights(self) -> Array:
        return self.point.weights

    @cached_property
    def covariance(self) -> Array:
        return solve(self.point.curvature, np.eye(len(self.rules)))


class Observed(NamedTuple):
    """How often each option (P,) was chosen."""

    states: States
    options: Options
    counts: Array


class Problem:
    """The likelihood of one decision under policy rules. Other objectives subclass it.

    Attributes:
        actions: Those that rules may be about.
        intercepts: The rules that every search starts from.
        signs: Rules whose weight must be positive (1) or negative (-1).
        shrinkage: A further ridge strength for some rules.
        thoroughness: Multiplies the number of candidates that get an exact fit.
        direct: Whether a rule adds to the logits just where it fires, as a reward rule does not.
    """

    thoroughness = 1
    direct = True

    def __init__(
        self,
        train: Observed,
        validation: Observed | None,
        actions: Sequence[Action],
        intercepts: Sequence[Rule],
        l2: float,
    ) -> None:
        self.states, self.options, self.counts = train
        self.validation = validation
        self.l2 = l2
        self.actions = tuple(actions)
        self.intercepts = tuple(intercepts)
        self.signs: Mapping[Rule, int] = {}
        self.shrinkage: Mapping[Rule, float] = {}
        self.visits = self.options.per_step(self.counts)
        self.offset: Array | float = 0.0
        self._features: dict[Rule, Feature] = {}
        self._entries = 0
        self._derivatives: tuple[Fit, Derivatives] | None = None

    @property
    def step_weights(self) -> Array | None:
        """(S,) what the kernel multiplies each step's sums by, if anything."""
        return self.visits if self.direct else None

    def derivatives(self, fit: Fit) -> Derivatives:
        """For scoring further rules against a fit. The last fit's are kept."""
        if self._derivatives is None or self._derivatives[0] is not fit:
            p = fit.point.probabilities
            self._derivatives = fit, derivatives(fit.features, self.options, self.counts, p)
        return self._derivatives[1]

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

    def units(self, rules: Sequence[Rule]) -> Array:
        """The typical size of each slope where it fires; 1 for other rules."""
        sizes = [
            np.mean(self.fires(r).values ** 2)
            if isinstance(r.scale, Slope) and len(self.fires(r).where)
            else 1.0
            for r in rules
        ]
        return np.sqrt([size or 1.0 for size in sizes])

    def ridge(self, rules: Sequence[Rule]) -> Array:
        """The L2 strength per rule. Intercepts get only enough to stay finite."""
        strength = [min(self.l2, 1e-3) if rule.is_intercept else self.l2 for rule in rules]
        further = [self.shrinkage.get(rule, 0.0) for rule in rules] if self.shrinkage else 0.0
        return np.array(strength) * self.units(rules) ** 2 + further

    def objective(self, rules: Sequence[Rule], features: sparse.csr_array) -> Callable[..., Point]:
        def at(weights: Array) -> Point:
            scores = features @ weights + self.offset
            return likelihood(features, self.options, self.counts, scores, weights)

        return at

    def fit(self, rules: Sequence[Rule], start: Sequence[float] | Array, tol: float = ROUGH) -> Fit:
        features = self.features(rules).tocsr()
        ridge = self.ridge(rules)
        at = self.objective(rules, features)
        signs = np.array([self.signs.get(rule, 0) for rule in rules])
        first = np.array(start, float)
        point = maximise(lambda w: at(w).with_ridge(ridge), first, signs, self.units(rules), tol)
        return Fit(tuple(rules), point, features)

    def converge(
        self, rules: Sequence[Rule], start: Sequence[float] | Array, tol: float = ROUGH
    ) -> Fit:
        """Fit from the arguments alone, also bringing up to date whatever `fit` holds fixed."""
        return self.fit(rules, start, tol)

    def comparable_value(self, fit: Fit) -> float:
        """A settled fit's value, comparable with that of any other."""
        return fit.point.value

    def dispersion(self, fit: Fit) -> float:
        """By what factor chance gains in likelihood exceed those of sampling the actions alone."""
        return 1.0

    def held_out(self, fit: Fit) -> float:
        """The log-likelihood of the validation steps."""
        if self.validation is None:
            return 0.0
        states, options, counts = self.validation
        return float(counts @ options.log_softmax(logits(fit.rules, fit.weights, states, options)))

    def without(self, fit: Fit, index: int) -> Array:
        """(P,) the policy with one rule's weight set to zero."""
        where, values = self.fires(fit.rules[index])
        p = fit.point.probabilities.copy()
        p[where] *= np.exp(np.clip(-fit.weights[index] * values, -50, 50))
        return p / self.options.per_step(p)[self.options.step]

    def residual(self, fit: Fit, index: int | None = None) -> Array:
        """(P,) the gradient for a unit of weight on each option, as if rule `index` were gone."""
        p = fit.point.probabilities if index is None else self.without(fit, index)
        return self.counts - self.visits[self.options.step] * p

    def addition_gains(self, fit: Fit) -> Callable[[Sums], Array]:
        """Estimates what each rule of a batch would gain if added."""

        def gains(sums: Sums) -> Array:
            hits, mass, squares, _ = sums(fit.point.probabilities, 0.0).T
            return tempered_gain(hits - mass, mass - squares + self.l2 + 0.1)

        return gains

    def interaction_gains(self, fit: Fit, rule: Rule) -> Callable[[Sums], Array]:
        """Estimates what a scaled rule would gain from a further weight under each condition.

        Of the curvature H of the whole rule, a condition with h leaves h (1 - h / H) unexplained.
        """
        at = self.derivatives(fit)
        index = fit.rules.index(rule)
        values = self.fires(rule).dense(len(at.p))
        information = at.visits[at.step] * at.p
        if rule.action.arity:
            values = values - at.means[at.step, index]
        else:
            information = information * (1 - at.p)
        per_visit = 1 / np.maximum(at.visits, 1e-12)[at.step] / self.units([rule])[0]
        gradient = at.surprise * values * per_visit
        curvature = information * values**2 * per_visit / self.units([rule])[0]
        whole = curvature @ at.visits[at.step] + 1e-9

        def gains(sums: Sums) -> Array:
            part = sums(curvature, 0.0)[:, 1]
            return tempered_gain(
                sums(gradient, 0.0)[:, 1], part * (1 - part / whole) + self.l2 + 1e-3 * whole
            )

        return gains

    def replacement_gains(self, fit: Fit, index: int) -> Callable[[Sums], Array]:
        """The gain, up to a constant, of each rule of a batch in one rule's place and weight."""
        weight = float(np.clip(fit.weights[index], -_LARGEST_WEIGHT, _LARGEST_WEIGHT))
        p = self.without(fit, index)

        def gains(sums: Sums) -> Array:
            hits, _, _, normaliser = sums(p, np.expm1(weight)).T
            return weight * hits - normaliser

        return gains
