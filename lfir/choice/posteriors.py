"""What all of a person's choices say about their own weights, and how surely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lfir.choice.distributions import distribution_of
from lfir.choice.own import Own, Spread
from lfir.data.demonstrations import Demonstrations, feature, total
from lfir.logic.packed import Array
from lfir.logic.weighted import WeightedRule

_AT_MODE = 1e-6  # Nats that a further Newton step promises.
_MOST_STEPS = 60


class Posteriors(NamedTuple):
    """For G people and K rules.

    Attributes:
        deviations: (G, K) from the mean weights.
        covariance: (G, K, K) of those, if the mean weights were known.
        following: (G, K, K) how far a person's estimated weights move with the mean weights.
    """

    deviations: Array
    covariance: Array
    following: Array


def posteriors(rules: Sequence[WeightedRule], own: Own, data: Demonstrations) -> Posteriors:
    """By Laplace's method, for each person's mean weights over their steps.

    That is the part that lasts, and whatever of a drift is too slow to average out.
    """
    person = np.unique(data.group, return_inverse=True)[1]
    steps, count = np.bincount(person), len(rules)
    found = Posteriors(
        np.zeros((len(steps), count)),
        np.zeros((len(steps), count, count)),
        np.tile(np.eye(count), (len(steps), 1, 1)),
    )
    trees = [rule.rule for rule in rules]
    for number, made in enumerate(data.decisions):
        differing = [x for x in own.spreads if x in trees and x.action in made.options.groundings]
        if differing:
            sizes = np.array([_size(own.spreads[rule], steps) for rule in differing]).T
            values = [
                feature(x, data.states, made.options).dense(len(made.options)) for x in differing
            ]
            scores = total(rules, data.states, made.options)
            z, covariance = _modes(data, number, person, scores, np.array(values), sizes)
            where = np.array([*map(trees.index, differing)])
            block = slice(None), where[:, None], where
            found.deviations[:, where] = z * sizes
            found.covariance[block] = covariance * sizes[:, None] * sizes[..., None]
            found.following[block] = covariance * sizes[..., None] / sizes[:, None]
    return found


def _size(spread: Spread, steps: Array) -> Array:
    """(G,) the standard deviation of a person's mean deviation over so many steps."""
    x = steps * np.log(2) / (spread.half_life or 1.0)
    left = 2 * (x + np.expm1(-x)) / x**2
    return np.sqrt(spread.lasting**2 + left * spread.drifting**2) + 1e-12


def _modes(
    data: Demonstrations, decision: int, person: Array, scores: Array, values: Array, sizes: Array
) -> tuple[Array, Array]:
    """Where each person adds `(sizes * z) @ values` with standard normal z: the likeliest z (G, M),
    and its covariance (G, M, M)."""
    options = data.decisions[decision].options
    distribution = distribution_of(data.states, options, data.counts(decision))
    whose = person[options.step]
    values = values * sizes[whose].T
    own = np.split(np.argsort(whose, kind="stable"), np.cumsum(np.bincount(whose))[:-1])

    def at(z: Array) -> tuple[Array, Array]:
        moved = scores + np.einsum("mp,pm->p", values, z[whose])
        return moved, np.bincount(person, distribution.by_step(moved)) - (z**2).sum(1) / 2

    z, share = np.zeros(sizes.shape), np.ones(len(sizes))
    for _ in range(_MOST_STEPS):
        moved, value = at(z)
        policy = distribution.policy(options.log_policy(moved))
        pulls, around = values * distribution.surprise(policy), distribution.centred(values, policy)
        gradient = np.array([np.bincount(whose, pull) for pull in pulls]).T - z
        curvature = np.array([around[:, x] @ around[:, x].T for x in own]) + np.eye(len(values))
        step = share[:, None] * np.linalg.solve(curvature, gradient[..., None])[..., 0]
        if (step * gradient).sum(1).max() < _AT_MODE:
            break
        better = at(z + step)[1] >= value
        z, share = z + step * better[:, None], np.where(better, 1.0, share / 3)
    return z, np.linalg.inv(curvature)
