"""How far people's own weights lie from the mean weights of one decision."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lfir.logic.formula import Rule
from lfir.logic.packed import Array


class Part(NamedTuple):
    """A normal deviation of one rule's weight.

    Attributes:
        rule: Whose weight it moves.
        drifts: Whether it changes along a person's steps, rather than lasting.
        variance: Over people and time.
        cost: The nats that it costs to state the variance as exactly as the data determines it.
        worth: Wald's estimate of the nats that would be lost without it.
    """

    rule: Rule
    drifts: bool
    variance: float
    cost: float = 0.0
    worth: float = 0.0


class Spreads(NamedTuple):
    """Without parts, everyone has the mean weights.

    Attributes:
        parts: At most one of each kind for a rule.
        half_life: The steps after which half of a drifting part is left.
    """

    parts: tuple[Part, ...] = ()
    half_life: float = np.inf

    @property
    def variances(self) -> Array:
        return np.array([part.variance for part in self.parts], float)

    @property
    def decays(self) -> Array:
        """The share of each part that is left after a step."""
        return np.array([0.5 ** (part.drifts / self.half_life) for part in self.parts], float)

    @property
    def drifts(self) -> bool:
        return any(part.drifts for part in self.parts)
