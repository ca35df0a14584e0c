"""Estimates the expert's discount by its profile likelihood, with the reward's rules held fixed."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import chdtri

from lfir.choice.problem import EXACT, Fit
from lfir.irl.reward import RewardProblem, log_likelihood

LONGEST = 1000
"""The furthest horizon, 1 / (1 - discount), that is tried."""
_GRID = 8


class Discount(NamedTuple):
    """The likeliest discount, and the ends of its 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        if self.low == 0 and np.isclose(1 - self.high, 1 / LONGEST):
            return "The discount is not identified: all fit about equally well."
        return (
            f"The likeliest discount is {self.estimate:.3g} (95%: {self.low:.3g} to "
            f"{self.high:.3g}). If the fit's own lies outside that, fit again with this one."
        )


def estimate_discount(problem: RewardProblem, fit: Fit) -> Discount:
    """The weights are refitted at each discount. The search runs over the horizon's logarithm.

    Noise in counted transitions favours short horizons, and what a fit gives back for that can
    overshoot. So the interval spans those of the likelihood with and without it.
    """
    noise = problem.dispersion(fit)

    @cache
    def losses(reach: float) -> tuple[float, float]:
        found = problem.at(-np.expm1(-reach)).converge(fit.rules, fit.weights, EXACT)
        return -found.point.value / noise, -log_likelihood(problem.counts, found) / noise

    best, *ends = _profile(lambda reach: losses(reach)[0])
    if problem.mdp.dynamics.halves:
        ends += _profile(lambda reach: losses(reach)[1])
    return Discount(*(float(-np.expm1(-reach)) + 0.0 for reach in (best, min(ends), max(ends))))


def _profile(loss: Callable[[float], float]) -> list[float]:
    """The best logarithm of the horizon, and the ends of its 95% interval."""
    grid = np.linspace(0, np.log(LONGEST), _GRID)
    nearest = int(np.argmin([*map(loss, grid)]))
    bounds = grid[max(nearest - 1, 0)], grid[min(nearest + 1, _GRID - 1)]
    best = minimize_scalar(loss, bounds=bounds, options={"xatol": 0.01}).x
    best = min(best, grid[nearest], key=loss)
    limit = loss(best) + chdtri(1, 0.05) / 2
    ends = (
        end if loss(end) <= limit else brentq(lambda x: loss(x) - limit, best, end, xtol=0.005)
        for end in (grid[0], grid[-1])
    )
    return [best, *ends]
