"""Invents predicates from a table's training rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import entr

from lfir.data.demonstrations import Demonstrations
from lfir.logic.formula import Predicate, Scale
from lfir.logic.packed import Array
from lfir.logic.vocabulary import Thresholds, Vocabulary, snap
from lfir.sources.table.schema import TableSchema
from lfir.sources.table.states import TableStates

_LEVELS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
_STEP_SPANS = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 10.0, 12.0, 14.0, 20.0, 30.0)
_HOUR_SPANS = (0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 168, 336, 720, 2160, 8760)
_MOST_CATEGORIES = 200
_FEW_VALUES = 12


def invent(states: TableStates, schema: TableSchema) -> Vocabulary:
    """Coarse starting points: the search moves thresholds and spans from there."""
    spans = _spans(states)
    pasts = [("steps", 1.0), ("steps", 3.0), ("ever", 0.0)] if spans else []
    pasts += [("hours", span) for span in spans.get("hours", ())[1::2]]
    found: list[Predicate] = []
    thresholds, scales, complete = {}, [], []
    for name in [*schema.named, *schema.features, *schema.outcomes]:
        varies = name != schema.time and (name in schema.named or _varies(states, name))
        looks = pasts if varies else []
        gaps = name not in schema.named and bool(np.isnan(states.numbers(name)).any())
        if name in schema.numbers:
            if not (ladder := _ladder(states.numbers(name))):
                found += [Predicate(name, "missing")] * gaps
                continue
            thresholds[name, False] = ladder
            scales.append(Scale(name, _origin(states.numbers(name), ladder, gaps)))
            complete += [] if gaps else [name]
            found += _levels(name, states.numbers(name), ladder, gaps)
            low, middle, high = (_cuts(states.numbers(name), ladder, [q]) for q in (0.1, 0.5, 0.9))
            events = [Predicate(name, "<=", c) for c in low] + [
                Predicate(name, ">", c) for c in high
            ]
            found += [Predicate(name, ">", c, False, "steps", 1.0) for c in middle if looks]
            if looks and (change := _ladder(states.numbers(name, change=True))):
                thresholds[name, True] = change
                found += _trends(name, states.numbers(name, change=True), change)
        else:
            events = list(_events(states, schema, name))
            found += [] if name in schema.outcomes else events
            looks = pasts if name in schema.outcomes else looks
        found += [Predicate(name, "missing")] * gaps
        found += [e._replace(when=when, span=span) for e in events[:30] for when, span in looks]
    return Vocabulary(
        dict.fromkeys(found, 0), (), thresholds, tuple(scales), tuple(complete), spans
    )


def _spans(states: TableStates) -> dict[str, tuple[float, ...]]:
    longest = np.bincount(states.episode).max()
    if longest == 1:
        return {}
    spans = {"steps": tuple(span for span in _STEP_SPANS if span < longest)}
    if states.hours is not None:
        gaps = np.diff(states.hours)[np.diff(states.episode) == 0]
        if np.ptp(gaps) > 1e-6:  # With even spacing, hours say nothing that steps do not.
            usual = np.median(gaps)
            spans["hours"] = tuple(float(h) for h in _HOUR_SPANS if usual / 3 <= h <= usual * 12)
    return spans


def _varies(states: TableStates, name: str) -> bool:
    values = np.nan_to_num(states.numbers(name), nan=np.pi)
    return bool(((np.diff(values) != 0) & (np.diff(states.episode) == 0)).any())


def _ladder(values: Array) -> Thresholds | None:
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    if len(distinct) < 2:
        return None
    low, high = np.quantile(values, (0.16, 0.84))
    spread = float((high - low) / 2 or values.std())
    recorded = 10.0 ** math.floor(math.log10(np.diff(distinct).min()) + 1e-6)
    return Thresholds(float(distinct[0]), float(distinct[-1]), spread, max(recorded, spread / 2000))


def _cuts(values: Array, ladder: Thresholds, quantiles: Sequence[float]) -> list[float]:
    """For each quantile, the roundest number that cuts the values about there."""
    values = np.sort(values[~np.isnan(values)])
    cuts = []
    for quantile in quantiles:
        exact = values[int(quantile * len(values))]
        exact = min(exact, values[np.searchsorted(values, ladder.high) - 1])
        rounded = [snap(exact, grid) for grid in ladder.grids()]
        share = np.searchsorted(values, [exact, *rounded], side="right") / len(values)
        close = abs(share[1:] - share[0]) <= 0.15 * min(quantile, 1 - quantile, 0.25)
        cuts.append(
            rounded[int(np.argmax(close))] if close.any() else snap(exact, ladder.resolution)
        )
    return [cut for cut in dict.fromkeys(cuts) if ladder.low <= cut < ladder.high]


def _levels(name: str, values: Array, ladder: Thresholds, gaps: bool) -> Iterator[Predicate]:
    for cut in _cuts(values, ladder, _LEVELS):
        yield Predicate(name, ">", cut)
        if gaps:
            yield Predicate(name, "<=", cut)
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) <= _FEW_VALUES:  # Perhaps codes rather than amounts.
        yield from (Predicate(name, "=", float(value)) for value in distinct[1:-1])
        yield from (Predicate(name, ">", float(value)) for value in distinct[:-1])


def _trends(name: str, changes: Array, ladder: Thresholds) -> Iterator[Predicate]:
    yield from (Predicate(name, test, 0.0, change=True) for test in "><")
    for test, quantile in (("<=", 0.15), (">", 0.85)):
        yield from (Predicate(name, test, c, True) for c in _cuts(changes, ladder, [quantile]))


def _events(states: TableStates, schema: TableSchema, name: str) -> Iterator[Predicate]:
    if name not in schema.signature.categories:
        yield Predicate(name)
        return
    codes, names = states.columns[name]
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    for code in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]:
        if counts[code] > 1:
            yield Predicate(name, "=", names[code])


def _origin(values: Array, ladder: Thresholds, gaps: bool) -> float:
    """Zero where that is a natural start; otherwise a round, typical value."""
    if not gaps and ladder.low - ladder.spread <= 0 <= ladder.high:
        return 0.0
    return snap(float(np.nanmedian(values)), (ladder.grids() or [ladder.resolution])[0])


def giveaways(data: Demonstrations, states: TableStates, schema: TableSchema) -> list[str]:
    """Warnings about columns that alone remove nearly all doubt about a decision."""
    found = []
    for name in schema.features:
        values = np.nan_to_num(states.numbers(name), nan=np.inf)
        edges = np.unique(values)
        if len(edges) > 64:
            edges = np.unique(np.quantile(values, np.linspace(0, 1, 65), method="lower"))
        bins = np.searchsorted(edges, values)
        for decision in data.decisions if len(values) >= 10 * len(edges) else ():
            counts = np.zeros((len(edges), len(decision.options.actions)))
            np.add.at(counts, (bins, decision.options.kind[decision.chosen]), 1)
            before = entr(counts.sum(0) / len(values)).sum()
            after = entr(counts / len(values)).sum() - entr(counts.sum(1) / len(values)).sum()
            if after < 0.15 * before:
                found.append(
                    f"Column {name!r} all but determines {decision.name}. If it is recorded "
                    "after the decision, list it in --data.ignore."
                )
    return found
