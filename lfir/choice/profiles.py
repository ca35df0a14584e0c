"""The likelihood along a threshold, which has no derivative to follow."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from lfir.choice.problem import Fit, Problem
from lfir.logic.packed import Array
from lfir.logic.parameters import Parameter, parameters, with_values

_THRESHOLD_DROP = -math.log(1 - math.sqrt(0.95))  # Bounds a 95% interval, in nats (Hansen, 2000).


def gain_of(problem: Problem, fit: Fit, threshold: Parameter) -> Callable[[float], float]:
    """What other values of a threshold add to the log-likelihood, with all else as it is."""
    reading = [i for i, rule in enumerate(fit.rules) if threshold in parameters([rule])]
    rules, weights = [fit.rules[i] for i in reading], fit.weights[reading]
    present = problem.shift(rules, weights)
    scores = problem.distribution.log_policy(fit.point.policy)
    level = problem.distribution.by_step(scores)

    def gain(value: float) -> float:
        shift = problem.shift(with_values(rules, {threshold: value})[0], weights) - present
        return float((problem.distribution.by_step(scores + shift) - level).sum())

    return gain


def scan(gain: Callable[[float], float], distinct: Array, value: float) -> dict[float, float]:
    """The gain at a threshold's value and at ever further ones, until it has fallen far."""
    found = {value: 0.0}
    middle = int(np.searchsorted(distinct, value, side="right")) - 1
    for way in (-1, 1):
        away = 0
        while True:
            away = max(away + 1, round(away * math.sqrt(2)))
            place = min(max(middle + way * away, 0), len(distinct) - 1)
            cut = float(distinct[place])
            found[cut] = gain(cut)
            if not 0 < place < len(distinct) - 1:
                break
            if found[cut] < max(found.values()) - 3 * _THRESHOLD_DROP:
                break
    return found


def within_reach(profile: Mapping[float, float], value: float) -> tuple[float, float]:
    """Out to the first cut on each side that the data rules out. It always holds `value`."""
    cuts = sorted(profile)
    least = max(profile.values()) - _THRESHOLD_DROP
    inside = [i for i, cut in enumerate(cuts) if profile[cut] >= least or cut == value]
    return cuts[max(inside[0] - 1, 0)], cuts[min(inside[-1] + 1, len(cuts) - 1)]
