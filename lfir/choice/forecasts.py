"""What rules predict of an amount, or of ordered levels: a distribution for each step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from lfir.data.amounts import CENTRE, NOISE, NONE, ROLES, ROUND, SAME, Amount, Levels, last_of
from lfir.data.demonstrations import Decision, Demonstrations, Options
from lfir.logic.packed import Array
from lfir.logic.states import States

SCALE_PER_SD = np.sqrt(3) / np.pi
"""A logistic distribution's scale, over its standard deviation."""
SLACK = 1e-6
"""In steps of the grid. An amount this near a multiple is that multiple."""
_INTERVAL = 0.1, 0.9
_FARTHEST = 40  # Scales from the centre. No quantile that a float can name lies beyond.


class Forecast(ABC):
    """Each method takes and gives one number per step (S,)."""

    @abstractmethod
    def around(self, values: Array) -> tuple[Array, Array]:
        """The chances of less than some values, and of at most those."""

    @abstractmethod
    def quantile(self, share: float) -> Array:
        """The least value that is not exceeded with at least this chance."""

    @abstractmethod
    def mean(self) -> Array: ...

    def covered(self, values: Array) -> Array:
        """The chance that a value's randomised quantile lies in the middle 80%."""
        below, upto = self.around(values)
        inside = np.clip(upto, *_INTERVAL) - np.clip(below, *_INTERVAL)
        whole = upto - below > 1e-9
        return np.where(whole, inside / np.where(whole, upto - below, 1), abs(upto - 0.5) < 0.4)


class OfLevels(Forecast):
    """From the chance (P,) of each option."""

    def __init__(self, levels: Levels, options: Options, chances: Array) -> None:
        self.values, place = np.unique(levels.values, return_inverse=True)
        cells = options.step.astype(np.int64) * len(self.values) + place[options.kind]
        table = np.bincount(cells, chances, options.steps * len(self.values))
        self.chances = table.reshape(options.steps, -1)

    def around(self, values: Array) -> tuple[Array, Array]:
        below, upto = self.values < values[:, None], self.values <= values[:, None]
        return (self.chances * below).sum(1), (self.chances * upto).sum(1)

    def quantile(self, share: float) -> Array:
        return self.values[(self.chances.cumsum(1)[:, :-1] < share - 1e-12).sum(1)]

    def mean(self) -> Array:
        return self.chances @ self.values


class OfAmount(Forecast):
    """From the summed weights (P,) of each head, as `Amount` describes.

    Attributes:
        scores: (5, S) by role. One that the amount or a step lacks has log-odds of minus infinity.
    """

    def __init__(self, amount: Amount, scores: Array, states: States) -> None:
        self.amount = amount
        self.scores = np.full((len(ROLES), states.steps), -np.inf)
        self.scores[amount.roles] = scores.reshape(states.steps, -1).T
        last = last_of(amount.name, states) if amount.same else np.full(states.steps, np.nan)
        self.scores[SAME, np.isnan(last)] = -np.inf
        self.last = amount.snapped(np.nan_to_num(last))
        self.centre = self.scores[CENTRE]
        self.scale = SCALE_PER_SD * np.exp(self.scores[NOISE].clip(-100, 100))

    def _mixed(self, kept: Array, none: Array | float, given: Array) -> Array:
        """The mean over whether the last amount is kept, none is given, or a new one."""
        nothing, same = expit(self.scores[[NONE, SAME]])
        return same * kept + (1 - same) * (nothing * none + (1 - nothing) * given)

    def _edge(self, values: Array, step: float) -> Array:
        """In scales from the centre, the most that comes to at most `values` when rounded."""
        low, high = self.amount.limits
        edge = ((np.floor(values / step + SLACK) + 0.5) * step - self.centre) / self.scale
        half = self.amount.grain / 2
        return np.where(values > high - half, np.inf, np.where(values < low - half, -np.inf, edge))

    def upto(self, values: Array) -> Array:
        """The chance of at most some multiples of the grain."""
        grain, coarse = self.amount.grain, expit(self.scores[ROUND])
        fine, rounded = (expit(self._edge(values, x)) for x in (grain, self.amount.round or grain))
        given = coarse * rounded + (1 - coarse) * fine
        return self._mixed(values > self.last - grain / 2, 1.0 * (values > -grain / 2), given)

    def around(self, values: Array) -> tuple[Array, Array]:
        values = self.amount.snapped(values)
        return self.upto(values - self.amount.grain), self.upto(values)

    def log_chance(self, values: Array) -> Array:
        """Of some amounts, to the grain. One beyond a limit counts as that limit."""
        amount, scores = self.amount, self.scores
        values = amount.snapped(np.nan_to_num(values))
        held = values.clip(*amount.limits)
        ways = []
        for step, sign in ((amount.grain, -1), (amount.round or amount.grain, 1)):
            low, high = self._edge(held - amount.grain, step), self._edge(held, step)
            with np.errstate(divide="ignore"):
                between = log_expit(-low) + log_expit(high) + np.log(-np.expm1(low - high))
            ways.append(log_expit(sign * scores[ROUND]) + between)
        given = np.where(amount.none & (values == 0) & (held != 0), -np.inf, logsumexp(ways, 0))
        none = np.where(values == 0, log_expit(scores[NONE]), -np.inf)
        fresh = log_expit(-scores[SAME]) + np.logaddexp(none, log_expit(-scores[NONE]) + given)
        return np.logaddexp(fresh, np.where(values == self.last, log_expit(scores[SAME]), -np.inf))

    def quantile(self, share: float | Array) -> Array:
        amount = self.amount
        reach = _FARTHEST * self.scale + amount.round + amount.grain
        ends = [(self.centre + x).clip(*amount.limits) for x in (-reach, reach)]
        ends = np.array([*ends, self.last, 0 * reach]) / amount.grain
        low, high = np.floor(ends.min(0)) - 1, np.ceil(ends.max(0))
        for _ in range(int(np.log2((high - low).max(initial=1))) + 1):
            middle = np.ceil((low + high) / 2)
            enough = self.upto(middle * amount.grain) >= share
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return amount.snapped(high * amount.grain)

    def mean(self) -> Array:
        """Apart from rounding."""
        low, high = ((x - self.centre) / self.scale for x in self.amount.limits)
        given = self.centre + self.scale * (np.logaddexp(0, low) - np.logaddexp(0, -high))
        return self._mixed(self.last, 0.0, given)

    def binned(self) -> Array:
        """(S, B) the chance of each bin."""
        inner = [self.upto(np.full(len(self.centre), edge)) for edge in self.amount.edges[1:-1]]
        return np.diff(np.array(inner).T, axis=1, prepend=0.0, append=1.0).clip(0, 1)


class Ordered(NamedTuple):
    """A forecast, and (S,) the values that were taken."""

    forecast: Forecast
    taken: Array


def forecasts(options: Options, log_policy: Array, states: States) -> dict[str, Forecast]:
    """By name, one for a decision's amount, or for each order among its actions."""
    if options.amount:
        return {options.amount.name: OfAmount(options.amount, log_policy, states)}
    return {x.name: OfLevels(x, options, np.exp(log_policy)) for x in options.levels}


def ordered(decision: Decision, log_policy: Array, states: States) -> dict[str, Ordered]:
    """As `forecasts`, with what was taken."""
    found = forecasts(decision.options, log_policy, states).items()
    return {name: Ordered(forecast, decision.taken(name, states)) for name, forecast in found}


def log_chances(data: Demonstrations, decision: int, log_policy: Array) -> Array:
    """(S,) the log-probability of what was done, from one decision's part of `Model.log_policy`."""
    made = data.decisions[decision]
    if not (amount := made.options.amount):
        return log_policy[made.chosen]
    return OfAmount(amount, log_policy, data.states).log_chance(data.states.numbers(amount.name))


def step_losses(data: Demonstrations, policy: Sequence[Array]) -> Array:
    """(S,) the log loss under `Model.log_policy`, as a mean over the decisions."""
    return -np.mean([log_chances(data, *entry) for entry in enumerate(policy)], axis=0)


def chances(options: Options, log_policy: Array, states: States) -> Array:
    """The chance of each of `options.discrete`."""
    if not options.amount:
        return np.exp(log_policy)
    return OfAmount(options.amount, log_policy, states).binned().ravel()
