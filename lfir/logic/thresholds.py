"""Round numbers at which a quantity can be cut."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lfir.logic.packed import Array


class Thresholds(NamedTuple):
    """The range and the grain of a quantity in the training steps.

    Attributes:
        low: Its least value.
        high: Its greatest.
        spread: Its typical deviation.
        resolution: The finest useful difference between two cuts.
    """

    low: float
    high: float
    spread: float
    resolution: float

    @classmethod
    def of(cls, ordered: Array) -> Thresholds | None:
        """From the result of `in_order`. None if there is nothing to cut."""
        if not len(ordered) or ordered[0] == ordered[-1]:
            return None
        low, high = np.quantile(ordered, (0.16, 0.84))
        spread = float((high - low) / 2 or ordered.std())
        gaps = np.diff(ordered)
        gaps = gaps[gaps > 1e-9 * spread]  # Smaller ones are the residue of arithmetic.
        recorded = 10.0 ** math.floor(math.log10(gaps.min() if len(gaps) else spread) + 1e-6)
        return cls(float(ordered[0]), float(ordered[-1]), spread, max(recorded, spread / 2000))

    def grids(self) -> tuple[float, ...]:
        """Spacings such as 10, 5, 1, 0.5, from about the spread down to the resolution."""
        return _grids(self.spread, self.resolution)

    def near(self, value: float) -> list[float]:
        """Cuts around a value, at every spacing."""
        cuts = (snap(value + k * grid, grid) for grid in self.grids() for k in range(-3, 4))
        return [c for c in dict.fromkeys(cuts) if self.low <= c < self.high and c != value]

    def precision(self, value: float) -> float:
        """How many times finer than the spread a cut is written, as a logarithm."""
        grid = next((g for g in self.grids() if snap(value, g) == value), self.resolution)
        return max(0.0, math.log(self.spread / grid))

    def code_length(self, value: float) -> float:
        """The nats that it takes to name a cut: its spacing, and then which of that spacing.

        The r-th spacing has the chance 1 / (r (r + 1)), and cuts lie within two spreads.
        """
        grids = self.grids() or [self.resolution]
        rank = next((r for r, g in enumerate(grids, 1) if snap(value, g) == value), len(grids))
        cuts = min(self.high - self.low, 4 * self.spread) / grids[rank - 1]
        return math.log(rank * (rank + 1 if rank < len(grids) else 1) * max(cuts, 1))

    def round(self, values: Sequence[float]) -> list[float]:
        """Those of some values that are round numbers."""
        return [x for x in values if any(snap(x, grid) == x for grid in self.grids()[:3])]

    def between(self, first: float, second: float) -> list[float]:
        """Cuts from one value to another, at each spacing that gives at most 25."""
        low, high = sorted((first, second))
        grids = [grid for grid in self.grids() if high - low <= 25 * grid]
        cuts = (snap(x, grid) for grid in grids for x in np.arange(low, high, grid).tolist())
        return list(dict.fromkeys(cuts))

    def at(self, ordered: Array, quantiles: Sequence[float]) -> list[float]:
        """For each quantile, the roundest number that cuts the values about there."""
        cuts = []
        for quantile in quantiles:
            exact = ordered[int(quantile * len(ordered))]
            exact = min(exact, ordered[np.searchsorted(ordered, self.high) - 1])
            rounded = [snap(exact, grid) for grid in self.grids()]
            share = np.searchsorted(ordered, [exact, *rounded], side="right") / len(ordered)
            close = abs(share[1:] - share[0]) <= 0.15 * min(quantile, 1 - quantile, 0.25)
            cuts.append(rounded[close.argmax()] if close.any() else snap(exact, self.resolution))
        return [cut for cut in dict.fromkeys(cuts) if self.low <= cut < self.high]

    def origin(self, ordered: Array, gaps: bool) -> float:
        """Where a slope starts: zero if that is natural; otherwise a round, typical value."""
        if not gaps and self.low - self.spread <= 0 <= self.high:
            return 0.0
        return snap(float(np.median(ordered)), (self.grids() or [self.resolution])[0])


@lru_cache(4096)
def _grids(spread: float, resolution: float) -> tuple[float, ...]:
    power = math.ceil(math.log10(max(spread, resolution)))
    spacings = [float(f"{lead}e{power - down}") for down in range(6) for lead in (5, 1)]
    return tuple(x for x in spacings if 0.999 * resolution <= x <= 2 * max(spread, resolution))


def in_order(values: Array) -> Array:
    """The values that are not missing, flat and sorted."""
    return np.sort(values[~np.isnan(values)])


def snap(value: float, grid: float) -> float:
    """The nearest multiple of `grid`, without floating-point residue."""
    return float(f"{round(value / grid) * grid:.15g}") + 0.0
