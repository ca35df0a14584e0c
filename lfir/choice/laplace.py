"""Mean weights and lasting spreads by Laplace's method, as mixed-model packages estimate them.

The filter takes each person's weights to be normal after every single choice. Where a person has
few steps or sharp choices, that makes means and spreads several percent too small. Laplace's method
approximates once, after all their choices. It has no place for drift.
"""

import numpy as np
from scipy.optimize import minimize

from lfir.choice.filter import Timeline
from lfir.choice.personal import PersonalProblem
from lfir.choice.problem import Fit
from lfir.choice.spreads import Spreads
from lfir.logic.kernel import compiled
from lfir.logic.packed import Array

_AT_MODE = 1e-10  # Nats that a further Newton step promises.
_AT_REST = 0.01  # Standard errors.


def applies(problem: PersonalProblem) -> bool:
    """Whether people differ, only in ways that last, and in a choice among actions."""
    spreads = problem.spreads
    return bool(spreads.parts and not (spreads.drifts or problem.options.amount))


def refined(problem: PersonalProblem, fit: Fit) -> tuple[Array, Spreads]:
    """The weights and spreads, starting from a settled fit whose spreads all last."""
    spreads = problem.spreads
    carriers = [part.rule for part in spreads.parts]
    features, values = problem.values(fit.rules), problem.values(carriers)
    precision = problem.precision(fit.rules)
    modes = np.zeros((problem.timeline.people, len(carriers)))
    count = len(fit.rules)
    sizes = np.sqrt(spreads.variances)
    start = np.concatenate([fit.weights, sizes])
    # In units of the filter's standard errors, the objective is nearly round.
    whitening = np.zeros((len(start),) * 2)
    whitening[:count, :count] = np.linalg.cholesky(fit.covariance)
    whitening[count:, count:] = np.diag(sizes / np.sqrt([8 * x.worth + 1 for x in spreads.parts]))
    signs = np.array([problem.signs.get(rule, 0) for rule in fit.rules])

    def parameters(moved: Array) -> tuple[Array, Array]:
        weights, sizes = np.split(start + whitening @ moved, [count])
        return np.where(signs * weights < 0, 0.0, weights), sizes

    def loss(moved: Array) -> float:
        weights, sizes = parameters(moved)
        scores = features @ weights
        found = marginal(problem.timeline, problem.visits, scores, values * sizes, modes)
        return float(weights @ precision @ weights / 2 - found)

    options = {"gtol": _AT_REST, "eps": 1e-3}
    weights, sizes = parameters(minimize(loss, 0 * start, method="BFGS", options=options).x)
    parts = (x._replace(variance=float(s**2)) for x, s in zip(spreads.parts, sizes, strict=True))
    return weights, spreads._replace(parts=tuple(parts))


def marginal(
    timeline: Timeline, visits: Array, scores: Array, values: Array, modes: Array
) -> float:
    """The log-likelihood, where each person adds `values @ z` (P,) with standard normal z (M,).

    `modes` (G, M) are where the search for each person's likeliest z starts, and are updated.
    """
    value, gradient, curvature = _around(timeline, visits, scores, values, modes)
    share = np.ones(len(modes))
    for _ in range(100):
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        if (share * (step * gradient).sum(1)).max() < _AT_MODE:
            break
        trial = modes + share[:, None] * step
        found = _around(timeline, visits, scores, values, trial)
        better = found[0] >= value - _AT_MODE
        for kept, new in zip((modes, value, gradient, curvature), (trial, *found), strict=True):
            kept[better] = new[better]
        share = np.where(better, 1.0, share / 3)
    return float(value.sum() - np.linalg.slogdet(curvature)[1].sum() / 2)


@compiled
def _around(
    timeline: Timeline, visits: Array, scores: Array, values: Array, modes: Array
) -> tuple[Array, Array, Array]:
    """Each person's log posterior (G,) at their z, its gradient (G, M) and curvature (G, M, M)."""
    order, person, starts, chosen = timeline
    people, parts = modes.shape
    value = -(modes**2).sum(axis=1) / 2
    gradient = -modes
    curvature = np.zeros((people, parts, parts))
    for a in range(parts):
        curvature[:, a, a] = 1.0
    p = np.zeros(np.diff(starts).max())
    mean = np.zeros(parts)
    for place, step in enumerate(order):
        if chosen[step] < 0:
            continue
        who = person[place]
        first = starts[step]
        count = starts[step + 1] - first
        top = -np.inf
        for i in range(count):
            p[i] = scores[first + i]
            for a in range(parts):
                p[i] += values[first + i, a] * modes[who, a]
            top = max(top, p[i])
        lead = p[chosen[step] - first] - top
        total = 0.0
        for i in range(count):
            p[i] = np.exp(p[i] - top)
            total += p[i]
        value[who] += visits[step] * (lead - np.log(total))
        mean[:] = 0.0
        for i in range(count):
            for a in range(parts):
                mean[a] += p[i] / total * values[first + i, a]
        for a in range(parts):
            gradient[who, a] += visits[step] * (values[chosen[step], a] - mean[a])
            for i in range(count):
                factor = visits[step] * p[i] / total * (values[first + i, a] - mean[a])
                for b in range(parts):
                    curvature[who, a, b] += factor * (values[first + i, b] - mean[b])
    return value, gradient, curvature
