"""The marginal likelihood of one decision, where each person has weights of their own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.choice import estimation
from lfir.choice.filter import Filter, Timeline
from lfir.choice.logit import Point
from lfir.choice.problem import ROUGH, Fit, Problem, observed, ruled_actions
from lfir.choice.spreads import Part, Spreads
from lfir.data.demonstrations import Demonstrations
from lfir.logic.formula import Rule
from lfir.logic.packed import Array

MOST_ACTIONS = 32
"""With more, all have the same weights: the work per step grows with the cube of the actions."""
_CACHED_ENTRIES = 30_000_000
_BATCH_ENTRIES = 2_000_000
_RELINEARISED = 4


class _Linearised(NamedTuple):
    """The filter at some weights, and by rule, (P,) what a unit of weight adds to its logits."""

    rules: tuple[Rule, ...]
    filter: Filter
    innovations: dict[Rule, Array]


class PersonalProblem(Problem):
    """Without spreads, it is the plain likelihood.

    With them, the filter's logits are nearly linear in the mean weights. So `fit` is an ordinary
    logit, whose features are the rules' innovations under the filter that `converge` last ran, and
    `evidence` runs the filter again to confirm what such a fit promises.

    Args:
        data: Whole groups, none of their steps merged.
        decision: Which decision.
        l2: As for `Likelihood`.
        drift: Whether a part of the weights may drift.
    """

    personal = True

    def __init__(self, data: Demonstrations, decision: int, l2: float, drift: bool = True) -> None:
        super().__init__(observed(data, decision), *ruled_actions(data, decision), l2)
        self.drift = drift
        self.timeline = Timeline.of(data, decision)
        self._linear: _Linearised | None = None
        self._base: Array | float = 0.0
        self._evidence: dict[tuple[tuple[Rule, ...], bytes], float] = {}
        self._screened: tuple[Fit, Fit] | None = None
        self._exact: tuple[Fit, Array] | None = None
        self._forebears: dict[Rule, set[Rule]] = {}

    def values(self, rules: Sequence[Rule]) -> Array:
        """(P, K) the rules' values at the options."""
        return np.ascontiguousarray(self.rows(rules).T)

    def rows(self, rules: Sequence[Rule]) -> Array:
        """(K, P) the same, rule by rule."""
        found = np.zeros((len(rules), len(self.options)))
        for row, (where, values) in zip(found, map(self.fires, rules), strict=True):
            row[where if len(where) < len(row) else slice(None)] = values
        return found

    def run(self, rules: Sequence[Rule], weights: Array, spreads: Spreads) -> Filter:
        """The filter under some mean weights."""
        values = self.values([part.rule for part in spreads.parts])
        scores = weights @ self.rows(rules)
        return self.distribution.follow(
            self.timeline, scores, values, spreads.variances, spreads.decays
        )

    def batches(self, rules: Sequence[Rule]) -> list[Sequence[Rule]]:
        """Some rules, in parts whose values take little memory."""
        size = max(_BATCH_ENTRIES // len(self.options), 4)
        return [rules[start : start + size] for start in range(0, len(rules), size)]

    def innovations(self, rules: Sequence[Rule]) -> Array:
        """(K, P) what a unit of each weight adds to the logits."""
        if not self._linear:
            return self.rows(rules)
        _, base, known = self._linear
        if len(known) * len(self.options) > _CACHED_ENTRIES:
            known.clear()
        new = [rule for rule in dict.fromkeys(rules) if rule not in known]
        for batch in self.batches(new):
            known.update(zip(batch, base.innovations(self.values(batch)), strict=True))
        return np.array([known[rule] for rule in rules]).reshape(len(rules), len(self.options))

    def linearise(self, rules: Sequence[Rule], weights: Array, spreads: Spreads) -> None:
        """Have `fit` and `innovations` rest on the filter at these weights and spreads."""
        self.adopt(spreads)
        self._evidence = {}
        if self.spreads.parts:
            base = self.run(rules, weights, self.spreads)
            self._linear = _Linearised(tuple(rules), base, {})
            self._base = base.log_policy - weights @ self.innovations(rules)

    def likelihood(
        self, rules: Sequence[Rule]
    ) -> tuple[sparse.csr_array | Array, Callable[[Array], Point]]:
        if not self._linear:
            return super().likelihood(rules)
        features = self.innovations(rules)

        def at(weights: Array) -> Point:
            return self.distribution.point(features, weights @ features + self._base, weights)

        return features.T, at

    def shift(self, rules: Sequence[Rule], weights: Array) -> Array:
        return weights @ self.innovations(rules)

    def response(self, fit: Fit, nudged: Sequence[Rule]) -> Array:
        """Where people differ on such a rule, their own weights on it move the logits too."""
        spreads = self.spreads_for(fit.rules)
        renamed = dict(zip(fit.rules, nudged, strict=True))
        parts = tuple(x._replace(rule=renamed.get(x.rule, x.rule)) for x in spreads.parts)
        if parts == spreads.parts:
            return super().response(fit, nudged)
        moved = self.run(nudged, fit.weights, spreads._replace(parts=parts))
        return moved.log_policy - self._log_policy(fit)

    def inherit(self, old: Rule, new: Rule) -> None:
        super().inherit(old, new)
        if new != old:
            self._forebears[new] = {old, *self._forebears.get(old, ())}

    def _log_policy(self, fit: Fit) -> Array:
        """By the filter itself. The last fit's is kept."""
        if self._exact is None or self._exact[0] is not fit:
            spreads = self.spreads_for(fit.rules)
            self._exact = fit, self.run(fit.rules, fit.weights, spreads).log_policy
        return self._exact[1]

    def converge(
        self, rules: Sequence[Rule], start: Sequence[float] | Array, tol: float = ROUGH
    ) -> Fit:
        spreads = self.spreads_for(rules)
        weights = self._started(rules, np.array(start, float))
        for _ in range(_RELINEARISED):
            self.linearise(rules, weights, spreads)
            fit = super().converge(rules, weights, tol)
            moved, weights = fit.weights - weights, fit.weights
            if not self._linear or moved @ fit.point.curvature @ moved < (
                2 * len(rules) if tol >= ROUGH else ROUGH
            ):
                break
        return fit

    def adopt(self, spreads: Spreads) -> None:
        self.spreads = spreads
        self._linear = self._exact = None
        self._forebears = {}

    def carriers(self, rules: Sequence[Rule]) -> list[Rule]:
        """The rules on which people may differ.

        One with a fixed sign is the same for all, so that the sign holds for each person. Among
        three actions or more, people also differ on the one that needs no intercept, and among
        levels on how high they go.
        """
        plain = [Rule(action) for action in self.options.actions]
        plain += [Rule(levels.heads[0]) for levels in self.options.levels]
        reference = [rule for rule in plain if rule not in self.intercepts] * (len(plain) > 2)
        return [rule for rule in dict.fromkeys([*rules, *reference]) if not self.signs.get(rule, 0)]

    def spreads_for(self, rules: Sequence[Rule]) -> Spreads:
        """The current spreads, for other rules.

        A new rule inherits from the one whose numbers were moved to make it, or that it resembles.
        """
        carriers = self.carriers(rules)
        known = self._linear.rules if self._linear else rules
        heirs = [rule for rule in carriers if rule not in known and not rule.is_intercept]
        parts: dict[tuple[Rule, bool], Part] = {}
        for part in self.spreads.parts:
            if part.rule not in carriers:
                moved = (rule for rule in heirs if part.rule in self._forebears.get(rule, ()))
                part = part._replace(rule=next(moved, part.rule))
            if part.rule not in carriers and heirs:
                assert self._linear
                p = self.distribution.policy(self._linear.filter.log_policy)
                features = self.innovations([part.rule, *heirs])
                own, *others = self.distribution.centred(features, p, weighted=False)
                shared, sizes = np.array([[x @ own, x @ x + 1e-300] for x in others]).T
                heir = int((shared**2 / sizes).argmax())
                if shared[heir] ** 2 / sizes[heir] > own @ own / 2:
                    variance = part.variance * (shared[heir] / sizes[heir]) ** 2
                    part = part._replace(rule=heirs[heir], variance=float(variance))
            if part.rule in carriers:
                parts.setdefault((part.rule, part.drifts), part)
        return self.spreads._replace(parts=tuple(parts.values()))

    def settle(self, fit: Fit, drift: bool = True) -> Fit:
        fit = self.converge(fit.rules, fit.weights)
        weights, spreads = estimation.estimate(self, fit, drift and self.drift)
        self.adopt(spreads)
        return self.converge(fit.rules, weights)

    def evidence(self, fit: Fit) -> float:
        if not self._linear:
            return fit.evidence
        key = fit.rules, fit.weights.tobytes()
        if key not in self._evidence:
            spreads = self.spreads_for(fit.rules)
            found = self.distribution.value(self._log_policy(fit))
            found -= fit.weights @ self.precision(fit.rules) @ fit.weights / 2
            self._evidence[key] = found - fit.occam - estimation.cost(self, fit.rules, spreads)
        return self._evidence[key]

    def differing(self, fit: Fit, rules: Sequence[Rule]) -> Array:
        gains = estimation.promises(self, fit.point.policy, rules, [np.inf])[0, 0]
        return gains * [not self.signs.get(rule, 0) for rule in rules]

    def unsettled(self, fit: Fit) -> float:
        scan = [np.inf, *estimation.half_lives(self)]
        promised = estimation.promises(self, fit.point.policy, self.carriers(fit.rules), scan)
        return float(promised[:, 0].max(0).sum())

    def candidate_terms(self, fit: Fit, rules: Sequence[Rule]) -> tuple[Array, Array, Array]:
        if not self._linear:
            return super().candidate_terms(fit, rules)
        p = fit.point.policy
        surprise = self.distribution.surprise(p)
        fitted = self.distribution.centred(fit.features.T, p)
        terms = []
        for batch in self.batches(rules):
            features = self.innovations(batch)
            some = self.distribution.centred(features, p)
            terms.append((features @ surprise, np.einsum("cp,cp->c", some, some), some @ fitted.T))
        gradient, own, cross = map(np.concatenate, zip(*terms, strict=True))
        return gradient, own, cross

    def for_screens(self, fit: Fit) -> Fit:
        """The rules' own values, with an offset that gives each person's policy.

        The filter's surprises are uncorrelated, so the screens may take the steps as independent.
        """
        if not self._linear:
            return fit
        if self._screened is None or self._screened[0] is not fit:
            features = self.features(fit.rules).tocsr()
            logits = self.distribution.log_policy(fit.point.policy)
            point = self.distribution.point(features, logits, fit.weights)
            point = point.with_prior(self.precision(fit.rules))
            self._screened = fit, Fit(fit.rules, point, features, fit.occam)
        return self._screened[1]

    def alike(self, fit: Fit) -> Fit:
        if not self._linear:
            return fit
        return self._maximised(fit.rules, *super().likelihood(fit.rules), fit.weights, ROUGH)
