"""The softmax policy's likelihood (eq. 7) for fixed rules, maximised by Newton's method."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Options
from lfir.logic.kernel import compiled
from lfir.logic.packed import Array

_LONGEST_STEP = 6.0
_BACKTRACKS = 12
_MANY_RULES = 100


class Point(NamedTuple):
    """An objective at some weights.

    Attributes:
        weights: (K,).
        value: What is maximised, in nats.
        gradient: (K,).
        curvature: (K, K) the negative Hessian.
        policy: (P,) each option's chance; for an amount, each head's score.
    """

    weights: Array
    value: float
    gradient: Array
    curvature: Array
    policy: Array

    def with_prior(self, precision: Array) -> Point:
        """With the log density of a normal prior around 0 added, up to a constant."""
        pull = precision @ self.weights
        return self._replace(
            value=self.value - float(pull @ self.weights) / 2,
            gradient=self.gradient - pull,
            curvature=self.curvature + precision,
        )


@compiled
def _derivatives(
    rows: Array,
    rule: Array,
    value: Array,
    starts: Array,
    counts: Array,
    logits: Array,
    k: int,
    means: Array,
) -> tuple[float, Array, Array, Array]:
    likelihood = 0.0
    gradient = np.zeros(k)
    curvature = np.zeros((k, k))
    p = np.empty(len(logits))
    mean = np.zeros(k)
    active = np.zeros(k, np.int64)
    seen = np.full(k, -1)
    for step in range(len(starts) - 1):
        begin = starts[step]
        end = starts[step + 1]
        top = logits[begin]
        visits = 0.0
        total = 0.0
        last = np.inf
        last_exp = 0.0
        for i in range(begin, end):
            top = max(top, logits[i])
            visits += counts[i]
        for i in range(begin, end):
            if logits[i] != last:  # Neighbouring options often tie.
                last = logits[i]
                last_exp = np.exp(logits[i] - top)
            p[i] = last_exp
            total += last_exp
            likelihood += counts[i] * (logits[i] - top)
        likelihood -= visits * np.log(total)
        used = 0
        for i in range(begin, end):
            p[i] /= total
            for a in range(rows[i], rows[i + 1] if visits else 0):
                j = rule[a]
                weighted = p[i] * value[a]
                if seen[j] != step:
                    seen[j] = step
                    mean[j] = 0.0
                    active[used] = j
                    used += 1
                mean[j] += weighted
                gradient[j] += counts[i] * value[a] - visits * weighted
                for b in range(rows[i], a + 1):
                    curvature[j, rule[b]] += visits * weighted * value[b]
        for a in range(used):
            if len(means):
                means[step, active[a]] = np.sqrt(visits) * mean[active[a]]
                continue
            for b in range(a + 1):
                curvature[active[a], active[b]] -= visits * mean[active[a]] * mean[active[b]]
    return likelihood, gradient, curvature, p


def likelihood(
    features: sparse.csr_array, options: Options, counts: Array, logits: Array, weights: Array
) -> Point:
    """The log-likelihood of `counts` (P,), where `logits` are linear in the weights."""
    # With many rules, the products of the means are faster as one matrix product.
    means = np.zeros((options.steps if len(weights) > _MANY_RULES else 0, len(weights)))
    value, gradient, half, p = _derivatives(
        features.indptr,
        features.indices,
        features.data,
        options.starts,
        counts,
        logits,
        len(weights),
        means,
    )
    curvature = half + half.T - np.diag(half.diagonal())
    if len(means):
        curvature -= means.T @ means
    return Point(weights, value, gradient, curvature, p)


def dense_likelihood(
    features: Array, options: Options, counts: Array, logits: Array, weights: Array
) -> Point:
    """As `likelihood`, for features (K, P) with few zeros."""
    none = sparse.csr_array((len(options), 0))
    point = likelihood(none, options, counts, logits, weights[:0])
    p = point.policy
    visits = options.per_step(counts)
    gradient = features @ (counts - visits[options.step] * p)
    around = centred(features, options, p, visits)
    return Point(weights, point.value, gradient, around @ around.T, p)


def centred(features: Array, options: Options, p: Array, visits: Array | None = None) -> Array:
    """Features (K, P) less their means under a policy, scaled so that `x @ x.T` is the curvature.

    Without `visits` (S,), each step counts once.
    """
    root = np.sqrt(p if visits is None else p * visits[options.step])
    return _centred(np.ascontiguousarray(features), options.starts, p, root)


@compiled
def _centred(features: Array, starts: Array, p: Array, root: Array) -> Array:
    found = np.empty_like(features)
    for k in range(len(features)):
        row = features[k]
        for step in range(len(starts) - 1):
            mean = 0.0
            for i in range(np.uint64(starts[step]), np.uint64(starts[step + 1])):
                mean += p[i] * row[i]
            for i in range(np.uint64(starts[step]), np.uint64(starts[step + 1])):
                found[k, i] = root[i] * (row[i] - mean)
    return found


def solve(curvature: Array, right: Array) -> Array:
    """`curvature^-1 right`, in any units, and staying finite where rules are collinear."""
    sizes = np.sqrt(np.abs(curvature.diagonal()))
    sizes[sizes == 0] = 1.0
    scaled = curvature / np.outer(sizes, sizes) + 1e-11 * np.eye(len(sizes))
    return (np.linalg.solve(scaled, (right.T / sizes).T).T / sizes).T


def maximise(
    at: Callable[[Array], Point],
    start: Array,
    signs: Array,
    units: Array,
    tolerance: float,
    value: Callable[[Array], float] | None = None,
) -> Point:
    """Damped Newton ascent.

    Args:
        at: The objective.
        start: (K,) first weights.
        signs: (K,) 1 or -1 where a weight's sign is fixed, else 0.
        units: (K,) each feature's typical size, to bound a step.
        tolerance: Stop when a step promises less than this.
        value: The objective's value alone, if that is much quicker to get.
    """
    point = at(np.where(signs * start < 0, 0.0, start))
    for _ in range(200):
        free = (signs == 0) | (signs * point.weights > 0) | (signs * point.gradient > 0)
        step = np.zeros(len(start))
        step[free] = solve(point.curvature[np.ix_(free, free)], point.gradient[free])
        if step @ point.gradient < 2 * tolerance:
            break
        step *= min(1.0, _LONGEST_STEP / np.abs(step * units).max())
        for tried in range(_BACKTRACKS):
            weights = point.weights + step / 3**tried
            weights = np.where(signs * weights < 0, 0.0, weights)
            trial = None if value and value(weights) <= point.value else at(weights)
            better = trial is not None and trial.value > point.value
            if better or step @ point.gradient / 3**tried < 2 * tolerance:
                break
        if not (better and trial):
            break
        gained, point = trial.value - point.value, trial
        if value and gained < tolerance:
            break
    return point


class Derivatives(NamedTuple):
    """What the gradient and curvature of a further rule are made from, at some fit.

    With f the further rule's feature and E the mean under the policy at a step, its gradient is
    the sum of f times `surprise`. Its curvature with a feature g is the sum over the steps of
    `visits` times E[f g] - E[f] E[g]. The first of those two is the sum of `information` times f g.

    Attributes:
        step: (P,) each option's step.
        p: (P,) the policy; 0 where the options do not compete.
        surprise: (P,) how often each option was chosen, less how often the policy expects.
        information: (P,) how often the policy expects it.
        visits: (S,) how often each step counts.
        rows: The fitted rules' features (P, K) row by row: where each row starts,
        rule: the rule of each entry,
        value: and its value.
        means: (S, K) their means at each step.
    """

    step: Array
    p: Array
    surprise: Array
    information: Array
    visits: Array
    rows: Array
    rule: Array
    value: Array
    means: Array


def derivatives(
    features: sparse.csr_array, options: Options, counts: Array, p: Array
) -> Derivatives:
    """For fitted features (P, K) and their policy (P,)."""
    visits = options.per_step(counts)
    expected = visits[options.step] * p
    means = (options.summing(p) @ features).toarray()
    stored = features.indptr, features.indices, features.data, means
    return Derivatives(options.step, p, counts - expected, expected, visits, *stored)


@compiled
def _covariances(
    bounds: Array, where: Array, values: Array, at: Derivatives
) -> tuple[Array, Array]:
    own = np.zeros(len(bounds) - 1)
    cross = np.zeros((len(bounds) - 1, at.means.shape[1]))
    for c in range(len(bounds) - 1):
        mass = 0.0
        for a in range(bounds[c], bounds[c + 1]):
            i = where[a]
            step = at.step[i]
            weighted = at.information[i] * values[a]
            mass += at.p[i] * values[a]
            own[c] += weighted * values[a]
            for entry in range(at.rows[i], at.rows[i + 1]):
                cross[c, at.rule[entry]] += weighted * at.value[entry]
            if a + 1 == bounds[c + 1] or at.step[where[a + 1]] != step:
                weighted = at.visits[step] * mass
                own[c] -= weighted * mass
                for k in range(at.means.shape[1]):
                    cross[c, k] -= weighted * at.means[step, k]
                mass = 0.0
    return own, cross


def candidate_terms(candidates: sparse.csc_array, at: Derivatives) -> tuple[Array, Array, Array]:
    """For C further rules at weight 0: gradient (C,), curvature (C,), cross-curvature (C, K)."""
    own, cross = _covariances(candidates.indptr, candidates.indices, candidates.data, at)
    return candidates.T @ at.surprise, own, cross


@compiled
def hat_terms(
    values: Array, knots: Array, where: Array, sizes: Array, at: Derivatives
) -> tuple[Array, Array, Array]:
    """As `candidate_terms`, for the B hat functions of a quantity's `values` at some options.

    Each hat is multiplied by `sizes`, and is 0 where the value is missing. The curvature is the
    whole matrix (B, B).
    """
    gradient = np.zeros(len(knots))
    own = np.zeros((len(knots), len(knots)))
    cross = np.zeros((len(knots), at.means.shape[1]))
    mass = np.zeros(len(knots))
    low = len(knots)
    high = 0
    for a in range(len(where)):
        i = where[a]
        step = at.step[i]
        if not np.isnan(values[a]):
            b = 0
            for knot in knots[1:-1]:
                b += values[a] >= knot
            upper = min(max((values[a] - knots[b]) / (knots[b + 1] - knots[b]), 0.0), 1.0)
            weighted = at.information[i]
            lower, upper = (1 - upper) * sizes[a], upper * sizes[a]
            own[b, b + 1] += weighted * upper * lower
            own[b + 1, b] += weighted * upper * lower
            for hat, height in ((b, lower), (b + 1, upper)):
                gradient[hat] += at.surprise[i] * height
                mass[hat] += at.p[i] * height
                own[hat, hat] += weighted * height * height
                for entry in range(at.rows[i], at.rows[i + 1]):
                    cross[hat, at.rule[entry]] += weighted * height * at.value[entry]
            low = min(low, b)
            high = max(high, b + 2)
        if a + 1 == len(where) or at.step[where[a + 1]] != step:
            for hat in range(low, high):
                weighted = at.visits[step] * mass[hat]
                for other in range(low, high):
                    own[hat, other] -= weighted * mass[other]
                for k in range(at.means.shape[1]):
                    cross[hat, k] -= weighted * at.means[step, k]
            for hat in range(low, high):
                mass[hat] = 0.0
            low = len(knots)
            high = 0
    return gradient, own, cross


def tempered_gain(gradient: Array, curvature: Array) -> Array:
    """`g^2 / 2h` for small `g / h`, but growing only logarithmically for a lone outlier.

    This is the exact gain of a rule whose firings are Poisson with mean `h`.
    """
    curvature = np.maximum(curvature, 1e-9)
    ratio = np.abs(gradient) / curvature
    return curvature * ((1 + ratio) * np.log1p(ratio) - ratio)
