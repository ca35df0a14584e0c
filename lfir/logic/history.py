"""The past of a test or a number: when it last held, how often, how lately, and what it taught.

The present step never counts.
"""

import numpy as np

from lfir.logic.packed import Array


class Timeline:
    """Lines the steps up into series: one per episode, say, or per episode and object.

    Values come and go as arrays (..., S), with an axis per object. In between they are a single
    sequence of C cells, sorted by series and then by step.

    Args:
        shape: That of the values.
        cells: (C,) flat indices into the values. Other entries have no past and leave none.
        series: (C,) equal along each series.
        tick: (S,) goes up by 1 from each step of an episode or person to the next.
        turn: (S,) likewise, counting only the steps that share a memory.
    """

    def __init__(
        self, shape: tuple[int, ...], cells: Array, series: Array, tick: Array, turn: Array
    ) -> None:
        self.shape = shape
        self.turn = turn
        self.cells = cells
        self.step = cells % shape[-1]
        self._index = np.arange(len(cells))
        begins = np.diff(series, prepend=series[:1] - 1) != 0
        self._first = np.maximum.accumulate(np.where(begins, self._index, 0))
        self._earlier = self._index - self._first
        self._gaps = np.where(begins, 0, np.diff(tick[self.step], prepend=0))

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

    def learned(
        self, target: Array, rate: float, forgetting: float = 0.0, start: Array | float = 0.0
    ) -> Array:
        """The delta rule: after a step with a target, the value moves by `rate` of the way to it.

        After any other step, in the series or not, it moves by `forgetting` of the way to `start`.
        """
        from lfir.logic.delta_rule import delta_rule

        starts = (
            self._gather(start)
            if isinstance(start, np.ndarray)
            else np.full(len(self.cells), float(start))
        )
        kept = (1 - forgetting) ** np.arange(self._gaps.max(initial=0) + 1)
        return self._scatter(delta_rule(self._gather(target), self._gaps, rate, kept, starts))

    def to_come(self, values: Array, rate: float) -> Array:
        """A fading mean of the later values: the transpose of `learned`, where all are known."""
        from lfir.logic.delta_rule import delta_rule

        goes_on = np.minimum(np.roll(self._gaps, -1), 1)[::-1].copy()
        cells = self._gather(values)[::-1].copy()
        return self._scatter(delta_rule(cells, goes_on, rate, np.ones(2), 0 * cells)[::-1])


def timeline(memory: Array, tick: Array, present: Array, identity: Array, arity: int) -> Timeline:
    """The series of `arity` objects.

    Args:
        memory: (S,) equal at the steps that remember one another; -1 where a step has no past.
        tick: (S,) each step's place in time.
        present: (N, S) which objects are there.
        identity: (N, S) which object each is.
        arity: 0, 1 or 2.
    """
    there = memory >= 0
    if arity:
        there = there & (present if arity == 1 else present[:, None] & present[None])
    *objects, step = np.nonzero(there)
    series = memory[step].astype(np.int64)
    for number in objects:
        series = series * (int(identity.max()) + 2) + identity[number, step]
    order = np.lexsort((tick[step], series))
    turn = places(np.lexsort((tick, memory)))
    return Timeline(there.shape, np.flatnonzero(there)[order], series[order], tick, turn)


def places(order: Array) -> Array:
    """Where each index stands in an order."""
    found = np.empty_like(order)
    found[order] = np.arange(len(order))
    return found
