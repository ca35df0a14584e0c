"""What a column of numbers shows of itself: whether it is an amount, and how that is written."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import chdtri, rel_entr

from lfir.data.amounts import Amount
from lfir.logic.packed import Array
from lfir.logic.thresholds import snap

_SELDOM = 0.01  # What a smaller share of the rows does gets no head, and does not set the grain.
_PILED = 10  # The fewest rows that show a limit.
_MOST_BINS = 32
_CHANCE = 1e-4


def follows_order(values: Array, previous: Array, others: Iterable[Array]) -> bool:
    """Whether whole numbers behave as amounts do, rather than as codes.

    Other columns have a different mean at each value. For an amount, one trend along the values
    accounts for most of those differences, and for codes it does not. Without such differences,
    neighbouring amounts are at least about equally common.
    """
    given = ~np.isnan(values) & (values != 0)  # None at all is a case of its own.
    place, counts = np.unique(values[given], return_inverse=True, return_counts=True)[1:]
    moved = np.where(previous == values, np.nan, previous)  # A habit says nothing of order.
    trends = differences = 0.0
    for other in (moved, *others):
        known = ~np.isnan(other[given])
        x, at = other[given][known], place[known]
        if len(x) < 3 or not (np.ptp(x) and np.ptp(at)):
            continue
        sizes = np.bincount(at)
        spare = np.count_nonzero(sizes) - 1
        between = np.bincount(at, (x - x.mean()) / x.std()) ** 2 @ (1 / np.maximum(sizes, 1))
        slope = float(np.corrcoef(x, at)[0, 1])
        trend = len(x) * (max(slope, 0) if other is moved else slope) ** 2
        if trend > chdtri(1, _CHANCE) or between > chdtri(spare, _CHANCE):
            trends += trend
            differences += max(float(between - spare), trend)
    if differences:
        return bool(trends > differences / 2)
    steps = np.diff(np.sqrt(counts))  # Von Neumann's ratio is 2 where the order is arbitrary.
    return bool(steps @ steps < (2 - 3 / len(counts) ** 0.5) * len(counts) * np.sqrt(counts).var())


def amount_of(name: str, values: Array, previous: Array) -> Amount:
    """From a column, and its values on the rows before. Either is NaN where it is unknown."""
    kept = (values == previous)[~np.isnan(values)]
    values = values[~np.isnan(values)]
    grain = _grain(values[values != 0])
    steps = np.round(values / grain)
    distinct, counts = np.unique(steps, return_counts=True)
    zeros, beside = (values == 0).sum(), ((abs(steps) <= 1) & (values != 0)).sum()
    none = bool(zeros >= _SELDOM * len(steps) and zeros > beside)
    signed = distinct[0] < 0
    if none and not signed:
        distinct, counts = distinct[1:], counts[1:]
    piles = [
        len(counts) > 2 and counts[end] >= max(counts[inner], _PILED)
        for end, inner in ((0, 1), (-1, -2))
    ]
    low = distinct[0] if piles[0] else None if signed else float(none)
    high = distinct[-1] if piles[1] else None
    new = steps[~kept & ~np.isin(steps, [0, *(x for x in (low, high) if x is not None)])]
    low, high = (None if x is None else snap(x * grain, grain) for x in (low, high))
    same = bool((kept & (steps != 0 if none else True)).mean() >= _SELDOM)
    coarse = snap(_favoured(new, grain) * grain, grain)
    return Amount(name, grain, _edges(steps, grain, none), low, high, coarse, none, same)


def _round_steps(least: float, most: float) -> list[float]:
    """1, 2, 2.5 and 5 times the powers of 10, in a range."""
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(max(most, least))) + 1)
    steps = (float(f"{lead}e{power}") for power in powers for lead in (1, 2, 2.5, 5))
    return [step for step in steps if least <= step <= most]


def _multiples(values: Array, step: float) -> Array:
    """Which values are multiples, to the seven digits that any file keeps."""
    return abs(values - np.round(values / step) * step) <= np.minimum(
        1e-6 * abs(values), step / 100
    )


def _grain(given: Array) -> float:
    """The largest step of which nearly all are multiples, down to a hundredth of their spread."""
    usual = given.clip(*np.quantile(given, [_SELDOM, 1 - _SELDOM]))
    spread = float(usual.std() if np.ptp(usual) else abs(given).max())
    finest = 10.0 ** math.floor(math.log10(spread / 100))
    gaps, counts = np.unique(np.diff(np.unique(given)), return_counts=True)
    gap = [float(f"{gaps[counts.argmax()]:.6g}")] if len(gaps) else []
    steps = sorted({*_round_steps(finest, abs(given).max()), *gap}, reverse=True)
    fitting = (x for x in steps if x >= finest and _multiples(given, x).mean() >= 1 - _SELDOM)
    return next(fitting, finest)


def _favoured(steps: Array, grain: float) -> int:
    """In grains, the round step whose multiples most exceed their neighbours; 0 for none."""
    reach = np.ptp(steps) * grain if len(steps) else 0.0
    coarse = (x for x in _round_steps(2 * grain, reach) if _multiples(np.array(x), grain))
    best, most = 0, math.log(len(steps) + 1)
    for times in sorted({2, 5, 10, *(round(x / grain) for x in coarse)}):
        near = steps[(steps + 1) % times <= 2] % times == 0
        share, chance = near.sum() / max(len(near), 1), 1 / min(times, 3)
        gain = len(near) * rel_entr([share, 1 - share], [chance, 1 - chance]).sum()
        if gain > most and len(near) * (share - chance) > _SELDOM * len(steps):
            best, most = times, gain
    return best


def _edges(steps: Array, grain: float, none: bool) -> list[float]:
    """A bin for each value where they are few, and else round bins. None at all has its own."""
    low, high = np.quantile(steps, [0.001, 0.999], method="nearest")
    low, high = (low, high) if low < high else (steps.min(), steps.max())
    widths = (round(x) for x in _round_steps(1, 10 * (high - low)) if x != 2.5)
    width = next(x for x in widths if (high - low) / x < (_MOST_BINS if x == 1 else _MOST_BINS / 2))
    edges = {*range((math.ceil(low / width) - 1) * width, int(high) + width, width)}
    edges = {max(edge, -1) if low >= 0 else edge for edge in edges} | ({-1, 0} if none else set())
    return [snap(edge * grain, grain) for edge in sorted(edges)]
