"""Finds columns that seem to have been written once a case was over."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from lfir.logic.packed import Array
from lfir.sources.events.moments import Moments

_EVIDENCE = 10  # Cases that must agree beyond chance before a column is suspected.
_TOLERANCE = 0.05  # The share of chance's disagreements that a suspected column may leave.
_CORRELATION = 0.99
_CHANCE = 1e-9  # That all the cases with a value have an event, below which it is no accident.


def hindsight_notes(moments: Moments, values: dict[str, str], actions: Sequence[str]) -> list[str]:
    """A warning for each column that is constant within a case and tells how the case goes.

    Args:
        moments: The training log.
        values: The columns of values, each a "number", a "flag" or "text".
        actions: The kinds that are decided.
    """
    summaries = _summaries(moments)
    duration = moments.elapsed[moments.bounds[1:] - 1]
    opening = moments.bounds[:-1]
    follows = {}
    for kind in actions:
        later = moments.holds(kind).copy()
        later[opening] = False
        follows[kind] = np.logical_or.reduceat(later, opening)
    notes = []
    for column, holds in values.items():
        by_case = _case_values(moments, moments.ranks(column, holds))
        if by_case is None:
            continue
        cases = by_case.index.to_numpy()
        value = by_case.to_numpy()
        told = [what for what, summary in summaries.items() if _determines(value, summary[cases])]
        if holds == "number" and _rises_or_falls_with(value, duration[cases]):
            told.append("how long the case lasts")
        if holds == "text":
            told += _foretold(moments, column, by_case, follows)
        if told:
            notes.append(
                f"Column {column!r} is constant within a case and tells {told[0]}, so it seems to "
                "describe the finished case. Unless it is known from the start, list it in "
                "--data.ignore."
            )
    return notes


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


def _determines(value: Array, summary: Array) -> bool:
    """Whether cases that share a value share their summary, far more often than by chance."""
    if len(value) < _EVIDENCE:
        return False
    counts = pd.DataFrame({"value": value, "summary": summary}).value_counts()
    commonest = counts.groupby("value").max()
    disagreements = len(value) - commonest.sum()
    # A value's first case agrees with itself, so only the further ones are evidence.
    usual_share = counts.groupby("summary").sum().max() / len(value)
    by_chance = (len(value) - len(commonest)) * (1 - usual_share)
    return by_chance >= _EVIDENCE and disagreements <= _TOLERANCE * by_chance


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
    if min(len(np.unique(value)), len(np.unique(duration))) < _EVIDENCE:
        return False
    ranks = pd.DataFrame({"value": value, "duration": duration}).corr("spearman")
    return abs(ranks.loc["value", "duration"]) >= _CORRELATION
