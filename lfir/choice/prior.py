"""What is believed of the weights before the data, and what fitting them therefore costs.

Discovered weights are normal around 0, with one variance that is estimated from them all. So where
many things matter a little, each weight is shrunk more and costs less. The intercepts, that of the
reference action among them, are normal around their own mean in the same way.

Each variance has a prior that is worth one weight of size `SCALE`. A lone weight then has the
Cauchy prior that Gelman, Jakulin, Pittau and Su (2008) recommend for logistic regression.
"""

from typing import NamedTuple

import numpy as np

from lfir.logic.packed import Array

SCALE = 2.5
"""In log-odds, at a rule's typical value."""


class Family(NamedTuple):
    """Weights w whose log prior density is `-w' shape w / (2 variance)`.

    Attributes:
        shape: (K, K), 0 in the rows and columns of other weights.
        variance: The current estimate.
    """

    shape: Array
    variance: float


def among_intercepts(is_intercept: Array) -> Array:
    """(K, K) the shape that gives the squared distances of n + 1 intercepts from their mean.

    The last of them is the reference action's, which is 0.
    """
    inside = is_intercept.astype(float)
    return np.diag(inside) - np.outer(inside, inside) / (inside.sum() + 1)


def reestimated(family: Family, weights: Array, covariance: Array) -> float:
    """The variance at which the evidence is stationary (MacKay, 1992).

    It is the weights' mean square, where a weight counts as far as the data determines it.
    """
    shape, variance = family
    determined = np.count_nonzero(shape.diagonal()) - (shape * covariance).sum() / variance
    return float((SCALE**2 + weights @ shape @ weights) / (1 + max(determined, 0.0)))


def variance_cost(variance: float) -> float:
    """How much less likely than `SCALE` squared the logarithm of a variance is, in nats."""
    ratio = SCALE**2 / variance
    return float(ratio - 1 - np.log(ratio)) / 2


def occam(information: Array, precision: Array) -> float:
    """`log det(I + information / precision) / 2`: the cost of stating weights as exactly as the
    data determines them. With it, Laplace's method turns a best fit into a marginal likelihood."""
    sizes = np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    after, before = (np.linalg.slogdet(x / sizes)[1] for x in (information + precision, precision))
    return float(after - before) / 2
