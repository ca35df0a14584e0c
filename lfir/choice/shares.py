"""How common given kinds are, where each kind's weights are known up to one common factor.

That factor is how sharply people keep to their kind. For strategies that name one action at each
step, this is the strategy frequency estimation method of Dal Bo and Frechette (2011).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtri, logsumexp, softmax

from lfir.choice.choices import Choices
from lfir.logic.packed import Array

_SHARPNESS = 0.01, 20.0  # At the upper end, a margin of 1 leaves 2 slips in a billion.
_AT_REST = 1e-7
_MOST_STEPS = 2000
_GRID = (np.sin(np.linspace(0, np.pi / 2, 81)) ** 2).clip(1e-9, 1 - 1e-9)  # Finer at both ends.


class Shares(NamedTuple):
    """(K,) the shares, the factor on all weights, and (G, K) each group's log-likelihoods."""

    shares: Array
    sharpness: float
    likelihoods: Array

    def intervals(self) -> Array:
        """(K, 2) 95% intervals from each share's profile likelihood, which may end at 0 or 1."""
        kinds = len(self.shares)
        if kinds == 1:
            return np.ones((1, 2))
        relative = softmax(self.likelihoods, axis=1)
        found = []
        for kind in range(kinds):
            grid = np.sort(np.append(_GRID, self.shares[kind].clip(1e-9, 1 - 1e-9)))
            fixed, others = np.outer(grid, relative[:, kind]), np.delete(relative, kind, axis=1)
            rest = _likeliest(others, fixed, 1 - grid)
            profile = np.log(fixed + rest @ others.T + 1e-300).sum(1)
            lost = np.sqrt(2 * (profile.max() - profile))  # Nearly straight on either side.
            top, reach = int(profile.argmax()), chdtri(1, 0.05) ** 0.5
            sides = slice(top, None, -1), slice(top, None)
            found.append([np.interp(reach, lost[side], grid[side]) for side in sides])
        return np.round(found, 8)


def _likeliest(relative: Array, fixed: Array, total: Array) -> Array:
    """(B, K) by EM, shares with the sums `total` (B,), beside kinds that explain `fixed` (B, G)."""
    shares = np.outer(total, np.ones(relative.shape[1])) / relative.shape[1]
    for _ in range(_MOST_STEPS):
        claimed = shares * ((1 / (fixed + shares @ relative.T + 1e-300)) @ relative) + 1e-300
        shares, before = claimed * (total / claimed.sum(1))[:, None], shares
        if abs(shares - before).max() < _AT_REST:
            break
    return shares


def fit_shares(choices: Choices, weights: Array, sharpen: bool) -> Shares:
    """For kinds with `weights` (K, R). With `sharpen`, the common factor is fitted too."""

    def at(sharpness: float) -> Shares:
        taken = choices.log_policies(sharpness * weights)[:, choices.chosen]
        likelihoods = choices.membership @ taken.T
        relative = softmax(likelihoods, axis=1)
        shares = _likeliest(relative, np.zeros((1, len(relative))), np.ones(1))[0]
        return Shares(shares, sharpness, likelihoods)

    def loss(logarithm: float) -> float:
        shares, _, likelihoods = at(np.exp(logarithm) / unit)
        return -float(logsumexp(likelihoods, axis=1, b=shares).sum())

    if not sharpen:
        return at(1.0)
    scores = choices.features @ weights.T
    first = choices.options.starts[:-1]
    margins = np.maximum.reduceat(scores, first) - np.minimum.reduceat(scores, first)
    unit = float(np.median(margins[margins > 0])) if margins.any() else 1.0
    return at(np.exp(minimize_scalar(loss, bounds=np.log(_SHARPNESS), method="bounded").x) / unit)
