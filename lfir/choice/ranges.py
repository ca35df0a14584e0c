"""Where each kind of number inside a rule may lie, and what is believed of it before the data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lfir.logic import predicates as p
from lfir.logic.formula import Ramp, Rule
from lfir.logic.packed import Array
from lfir.logic.parameters import Parameter, unknowns, with_values
from lfir.logic.states import States
from lfir.logic.thresholds import Thresholds, in_order

SLOWEST_RATE = 0.005
"""Below it a value is a plain sum of outcomes, and only its weight would still grow."""
_LOG_SPREAD = 1.5  # Of a rate's or half-life's prior: 95% of it lies within a factor of 20.


class Range(NamedTuple):
    """Where a number may lie, and its normal prior. With `log`, that is on its logarithm.

    It is never written more finely than its `grain`.
    """

    low: float
    high: float
    usual: float
    spread: float
    log: bool = False
    grain: float = 0.0

    def coordinate(self, value: float) -> float:
        return math.log(value) if self.log else value

    def value(self, coordinate: float) -> float:
        return min(max(math.exp(coordinate) if self.log else coordinate, self.low), self.high)


_OF_MEMORY = {
    "rate": Range(SLOWEST_RATE, 1.0, 0.2, _LOG_SPREAD, log=True),
    "half-life": Range(0.2, math.log(2) / SLOWEST_RATE, 3.0, _LOG_SPREAD, log=True),
    "forgetting": Range(0.0, 1.0, 0.05, 1.0),
}


def values_behind(parameter: Parameter, states: States) -> Array:
    """The sorted values of the quantity in whose units a number is."""
    holder = parameter.holder
    assert isinstance(holder, p.Learned | p.Compare | Ramp)
    found = in_order(
        states.values(holder.target if isinstance(holder, p.Learned) else holder.quantity)
    )
    return found if len(found) else np.zeros(1)


def range_of(parameter: Parameter, states: States) -> Range:
    if parameter.kind in _OF_MEMORY:
        return _OF_MEMORY[parameter.kind]
    values = values_behind(parameter, states)
    low, high = float(values[0]), float(values[-1])
    if parameter.kind == "start":
        low, high = min(low, 0.0), max(high, 0.0)
    share = {"ramp start": 0.25, "ramp end": 0.75}.get(parameter.kind, 0.5)
    usual = float(values.mean() if parameter.kind == "start" else np.quantile(values, share))
    if isinstance(parameter.holder, Ramp):  # Halfway out, so that the two ends never meet.
        usual = (usual + (low if share < 0.5 else high)) / 2
    known = Thresholds.of(values) if isinstance(parameter.holder, Ramp) else None
    return Range(low, high, usual, high - low or 1.0, grain=known.resolution if known else 0.0)


def guessed(rules: Sequence[Rule], states: States) -> tuple[list[Rule], list[Parameter]]:
    """The rules with a first guess for each `?`, and the parameters that those have become."""
    rules, free = list(rules), list(unknowns(rules))
    for index in range(len(free)):
        # A little off, so that the term differs from any that the user wrote with a number.
        guess = range_of(free[index], states).usual * (1 + 1e-9)
        rules, renamed = with_values(rules, {free[index]: guess})
        free = list(map(renamed, free))
    return rules, free
