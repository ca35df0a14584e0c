"""Transitions between states that repeat.

Noise in an option's frequencies would be read as reward. Much of it comes from columns that move
on their own, so frequencies are shrunk toward a model in which each column's next value depends
on only a few others: a dynamic Bayesian network.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lfir.data.demonstrations import Options
from lfir.data.merging import codes_of
from lfir.irl.dynamics import ENDED, MatrixDynamics
from lfir.logic.packed import Array

_SMOOTHING = 0.3
_STAYS = 0.9
_WORTH_A_PARENT = 5.0  # Nats of leave-one-out likelihood.
_STRENGTHS = (0.01, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)


class _Family(NamedTuple):
    """What a column's next value depends on: columns now (-1 is the action), and next."""

    column: int
    now: frozenset[int]
    following: frozenset[int]


def _number(table: Array, columns: frozenset[int] | set[int]) -> Array:
    """Numbers the rows by their values in some columns."""
    return codes_of(*table.T[sorted(columns)]) if columns else np.zeros(len(table), int)


class Network:
    """Chooses each column's parents by leave-one-out likelihood.

    Args:
        options: The options of the S states.
        codes: (S, columns) each state's values, as integers from 0.
        taken: The options whose outcome was seen.
        reached: The state that each led to, or `ENDED`.
    """

    def __init__(self, options: Options, codes: Array, taken: Array, reached: Array) -> None:
        # Column 0 says whether the episode has ended; the last state, index -1, is that end.
        self._next = np.pad(codes + 1, ((0, 1), (1, 0)))
        self._next[ENDED, 0] = 1
        self._now = np.c_[self._next[options.step], options.kind]
        self._families = [self._choose(c, taken, reached) for c in range(self._next.shape[1])]

    def _chance(
        self, family: _Family, taken: Array, reached: Array, at: tuple[Array, Array], less: int
    ) -> Array:
        """The column's probability at some (option, state) pairs, with `less` taken off counts."""
        column, now, following = family
        config = _number(self._now, now)
        counts = []
        for columns in (following | {column}, following):
            outcome = _number(self._next, columns)
            table = np.zeros((config.max() + 1, outcome.max() + 1))
            np.add.at(table, (config[taken], outcome[reached]), 1)
            counts.append(table[config[at[0]], outcome[at[1]]] - less)
        value = self._next[at[1], column]
        usual = np.bincount(self._next[reached, column], minlength=value.max() + 1) / len(reached)
        unseen = _STAYS * (value == self._now[at[0], column]) + (1 - _STAYS) * usual[value]
        chance = (counts[0] + _SMOOTHING * unseen) / (counts[1] + _SMOOTHING)
        return np.where(self._next[at[1], 0] & (column > 0), 1.0, chance)

    def _choose(self, column: int, taken: Array, reached: Array) -> _Family:
        def score(family: _Family) -> float:
            chance = self._chance(family, taken, reached, (taken, reached), less=1)
            return np.log(chance).sum() - _WORTH_A_PARENT * (
                len(family.now) + len(family.following)
            )

        best = _Family(column, frozenset({-1, column}), frozenset({0} if column else ()))
        while True:
            toggled = [
                best._replace(now=best.now ^ {c}) for c in (-1, *range(1, self._next.shape[1]))
            ]
            toggled += [best._replace(following=best.following ^ {c}) for c in range(1, column)]
            better = max([best, *toggled], key=score)
            if better == best:
                return best
            best = better

    def matrix(self, taken: Array, reached: Array) -> Array:
        """(P, S + 1) probabilities, the last of them for the episode's end."""
        pairs = np.arange(len(self._now))[:, None], np.arange(len(self._next))[None]
        joint = np.ones((len(self._now), len(self._next)))
        for family in self._families:
            joint *= self._chance(family, taken, reached, pairs, less=0)
        return joint / joint.sum(1, keepdims=True)


def counted(
    options: Options, taken: Array, reached: Array, network: Network | None = None
) -> MatrixDynamics:
    """Frequencies of the state `reached` (or `ENDED`) after each `taken` option.

    Without a network, an option that was never taken stays in place.
    """
    shape = (len(options), options.steps + 1)
    pairs = sparse.csr_array((np.ones(len(taken)), (taken, reached % shape[1])), shape)
    seen = np.bincount(taken, minlength=len(options))
    if network is None:
        prior = sparse.eye_array(shape[1], format="csr")[options.step]
        strength = 1e-9
    else:
        prior = network.matrix(taken, reached)
        others = seen[taken] - 1
        same = pairs[taken, reached] - 1
        expected = prior[taken, reached]
        strength = max(_STRENGTHS, key=lambda k: np.log((same + k * expected) / (others + k)).sum())
    blend = sparse.diags_array(1 / (seen + strength)) @ (pairs + strength * prior)
    return MatrixDynamics(options, blend[:, :-1])
