"""The delta rule's loop. It stands apart so that a model without one loads no compiler."""

import numpy as np

from lfir.logic.kernel import compiled
from lfir.logic.packed import Array


@compiled
def delta_rule(target: Array, gaps: Array, rate: float, kept: Array, start: Array) -> Array:
    """(C,) the value before each cell. A series begins where the gap to the cell before is 0."""
    values = np.empty(len(target))
    value = 0.0
    for cell in range(len(target)):
        idle = gaps[cell]
        if not idle:
            value = start[cell]
        elif not np.isnan(target[cell - 1]):
            value += rate * (target[cell - 1] - value)
            idle -= 1
        value = start[cell] + (value - start[cell]) * kept[idle]
        values[cell] = value
    return values
