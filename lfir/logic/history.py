"""The past of a test: when it last held, how often, and how lately.

The present step never counts, and no episode sees another.
"""

import numpy as np

from lfir.logic.packed import Array


class Timeline:
    """Lines the steps up into series: one per episode, or per episode and object.

    Values come and go as arrays (..., S), with an axis per object. In between they are a single
    sequence of C cells, sorted by series and then by step.

    Args:
        shape: That of the values.
        cells: (C,) flat indices into the values. Other entries have no past and leave none.
        series: (C,) equal along each series.
    """

    def __init__(self, shape: tuple[int, ...], cells: Array, series: Array) -> None:
        self.shape = shape
        self.cells = cells
        self.step = cells % shape[-1]
        self._index = np.arange(len(cells))
        begins = np.diff(series, prepend=series[:1] - 1) != 0
        self._first = np.maximum.accumulate(np.where(begins, self._index, 0))
        self._earlier = self._index - self._first

    def _gather(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape).reshape(-1)[self.cells]

    def _scatter(self, values: Array) -> Array:
        spread = np.full(self.shape, np.nan)
        spread.reshape(-1)[self.cells] = values
        return spread

    def _latest(self, holds: Array) -> tuple[Array, Array]:
        """(C,) the latest earlier cell where `holds`, and whether the series has one."""
        latest = np.maximum.accumulate(np.where(holds, self._index, -1))
        latest = np.concatenate([[-1], latest])[:-1]
        return latest, latest >= self._first

    def _count(self, holds: Array) -> Array:
        cells = self._gather(holds)
        before = np.cumsum(cells) - cells
        return before - before[self._first]

    def last(self, values: Array) -> Array:
        """The latest earlier value that is not missing."""
        cells = self._gather(values)
        latest, found = self._latest(~np.isnan(cells))
        return self._scatter(np.where(found, cells[latest], np.nan))

    def since(self, holds: Array, clock: Array) -> Array:
        """The time on a clock (S,) since the test last held; NaN if it never did."""
        latest, found = self._latest(self._gather(holds))
        now = clock[self.step]
        return self._scatter(np.where(found, now - now[latest], np.nan))

    def count(self, holds: Array) -> Array:
        """At how many earlier steps the test held."""
        return self._scatter(self._count(holds))

    def share(self, holds: Array) -> Array:
        """At what share of the earlier steps; NaN at the first."""
        return self._scatter(self._count(holds) / np.where(self._earlier, self._earlier, np.nan))

    def fading(self, holds: Array, half_life: float) -> Array:
        """m[t] = d m[t-1] + (1 - d) holds[t-1], from m = 0, where d = 0.5 ^ (1 / half_life).

        Each pass doubles the number of steps that a cell has summed, so there are log T of them.
        """
        decay = 0.5 ** (1 / half_life)
        mean = (1 - decay) * np.roll(self._gather(holds), 1) * (self._earlier > 0)
        reach = 1
        while reach < self._earlier.max(initial=0) and decay**reach > 1e-15:
            mean[reach:] += decay**reach * mean[:-reach] * (self._earlier[reach:] >= reach)
            reach *= 2
        return self._scatter(mean)


def timeline(episode: Array, present: Array, identity: Array, arity: int) -> Timeline:
    """The series of `arity` objects, given (N, S) which are present and which object each is."""
    shape = (*present.shape[:1] * arity, len(episode))
    if not arity:
        return Timeline(shape, np.arange(len(episode)), episode)
    there = present if arity == 1 else present[:, None] & present[None]
    *objects, step = np.nonzero(there)
    series = episode[step].astype(np.int64)
    for number in objects:
        series = series * (int(identity.max()) + 2) + identity[number, step]
    order = np.lexsort((step, series))
    return Timeline(shape, np.flatnonzero(there)[order], series[order])
