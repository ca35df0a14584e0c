"""Finds columns that seem to have been written once a case was over."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lfir.data.merging import codes_of
from lfir.datamodules.association import EVIDENCE, determines
from lfir.datamodules.events.moments import Moments
from lfir.logic.packed import Array

_CORRELATION = 0.99
_CHANCE = 1e-9  # That all the cases with a value have an event, below which it is no accident.


def written_in_hindsight(
    moments: Moments, values: dict[str, str], actions: Sequence[str], training: Array
) -> dict[str, str]:
    """The columns that are constant within a case and tell how it goes, with what each tells.

    Args:
        moments: The log.
        values: The columns of values, each a "number", a "flag" or "text".
        actions: The kinds that are decided.
        training: (C,) the cases to judge by.
    """
    summaries = _summaries(moments)
    duration = moments.elapsed[moments.bounds[1:] - 1]
    opening = moments.bounds[:-1]
    follows = {}
    for kind in actions:
        later = moments.holds(kind).copy()
        later[opening] = False
        follows[kind] = np.logical_or.reduceat(later, opening)
    judged = training[moments.cases.codes[moments.moment]]  # (E,)
    found = {}
    for column, holds in values.items():
        ranks = moments.ranks(column, holds)
        by_case = _case_values(moments, np.where(judged, ranks, np.nan))
        if by_case is None:
            continue
        cases = by_case.index.to_numpy()
        value = by_case.to_numpy()
        codes = codes_of(value)
        told = [what for what, x in summaries.items() if determines(codes, codes_of(x[cases]))]
        if holds == "number" and _rises_or_falls_with(value, duration[cases]):
            told.append("how long the case lasts")
        if holds == "text":
            told += _foretold(moments, column, by_case, follows)
        if told:
            found[column] = told[0]
    return found


def _summaries(moments: Moments) -> dict[str, Array]:
    """Descriptions of the finished cases, as one code per case."""
    case = moments.cases.codes[moments.moment]
    # A sum of random numbers, one for each kind, identifies a collection of events in any order.
    marks = np.random.default_rng(0).integers(2**63, size=len(moments.kinds.names), dtype=np.uint64)
    closing = moments.moment == moments.bounds[case + 1] - 1
    events = np.zeros(len(moments.cases.names), np.uint64)
    ending = np.zeros_like(events)
    np.add.at(events, case, marks[moments.kinds.codes])
    np.add.at(ending, case[closing], marks[moments.kinds.codes[closing]])
    return {
        "which events the case has": events,
        "how many events the case has": np.bincount(case),
        "how the case ends": ending,
    }


def _case_values(moments: Moments, ranks: Array) -> pd.Series | None:
    """The one value of each case in which a step can see it; None if values change in a case."""
    filled = ~np.isnan(ranks)
    moment = moments.moment[filled]
    cells = pd.DataFrame({"value": ranks[filled], "moment": moment})
    grouped = cells.groupby(moments.cases.codes[moment])
    least = grouped.min()
    if (least["value"] != grouped["value"].max()).any():
        return None
    before_the_end = least["moment"] < moments.bounds[least.index + 1] - 1
    return least["value"][before_the_end]


def _foretold(
    moments: Moments, column: str, by_case: pd.Series, follows: dict[str, Array]
) -> list[str]:
    """The kinds that every case with some label goes on to, as with a code given at discharge.

    `follows` says by kind, for each case, whether it happens after the first moment.
    """
    told = []
    for kind, happens in follows.items():
        among = pd.Series(happens[by_case.index])
        cases = among.groupby(by_case.to_numpy()).agg(["all", "size"])
        sure = cases["size"][cases["all"] & (among.mean() ** cases["size"] < _CHANCE)]
        if len(sure):
            row = int(np.argmax(moments.ranks(column, "text") == sure.idxmax()))
            label = moments.cells.source.frame[column].iloc[row]
            told.append(f"that {kind!r} follows, in all {sure.max()} cases with {str(label)!r}")
    return told


def _rises_or_falls_with(value: Array, duration: Array) -> bool:
    if min(len(np.unique(value)), len(np.unique(duration))) < EVIDENCE:
        return False
    ranks = pd.DataFrame({"value": value, "duration": duration}).corr("spearman")
    return abs(ranks.loc["value", "duration"]) >= _CORRELATION
