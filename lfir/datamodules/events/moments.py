"""Groups a log's events into moments: the events of one case at one time, which have no order.

Axes: E events, M moments, C cases.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from lfir.datamodules.events.durations import HOUR
from lfir.datamodules.events.recipe import EventRecipe
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.layout import listed
from lfir.datamodules.table.order import key_labels
from lfir.datamodules.table.source import Source
from lfir.datamodules.table.times import HOURS_IN, numeric_time_format, read_order
from lfir.errors import InputError
from lfir.logic.packed import Array, Labels


@dataclass(frozen=True)
class Moments:
    """A log's moments, sorted by case and time.

    Attributes:
        cells: The rows of the events that were not dropped, in the order of the file.
        kinds: (E,) each event's kind, after merging.
        moment: (E,) each event's moment.
        cases: (M,) each moment's case.
        elapsed: (M,) the time since the case's first moment.
        timed: Whether `elapsed` is in whole milliseconds, rather than in the log's unknown unit.
        bounds: (C + 1,) each case's first moment, and then M.
        dates: (M,) the time in hours, if the log has dates.
    """

    cells: Cells
    kinds: Labels
    moment: Array
    cases: Labels
    elapsed: Array
    timed: bool
    bounds: Array
    dates: Array | None

    def holds(self, kind: str) -> Array:
        """(M,) whether a moment has an event of this kind."""
        found = np.zeros(len(self.elapsed), bool)
        if kind in self.kinds.names:
            found[self.moment[self.kinds.codes == self.kinds.names.index(kind)]] = True
        return found

    def value_rows(self, column: str, holds: str) -> Array:
        """(M,) the row whose value stands for a moment, or -1 where none arrives.

        Of several values, the greatest stands: the largest number, yes over no, or the text that
        sorts last. The order of the rows therefore never matters.

        Args:
            column: The column of values.
            holds: "number", "flag" or "text".
        """
        rank = self.ranks(column, holds)
        rows = np.flatnonzero(~np.isnan(rank))
        keys = [rank[rows], self.moment[rows]]
        if holds != "text" and not is_numeric_dtype(self.cells.source.frame[column]):
            keys.insert(0, self.cells.labels(column).codes[rows])  # Decides between 7 and 07.
        rows = rows[np.lexsort(keys)]
        rows = rows[np.diff(self.moment[rows], append=-1) != 0]
        chosen = np.full(len(self.elapsed), -1)
        chosen[self.moment[rows]] = rows
        return chosen

    def ranks(self, column: str, holds: str) -> Array:
        """(E,) numbers that sort as a column's values do; NaN where the value is missing."""
        if holds == "number":
            return self.cells.numbers(column)
        if holds == "flag":
            return self.cells.flags(column)
        codes = self.cells.labels(column).codes
        return np.where(codes < 0, np.nan, codes)


def read_moments(source: Source, recipe: EventRecipe) -> Moments:
    """Merge and drop kinds as the recipe says, and group the remaining events."""
    for option, columns in dict(episode=recipe.case, time=recipe.time, event=recipe.event).items():
        for column in listed(columns):
            source.require(column, f"--data.{option}")
    kept, kinds = _kept_kinds(source, recipe)
    cells = Cells(source.take(kept), recipe.decimal, tuple(recipe.missing))
    case, case_names = key_labels(cells, recipe.case)
    form = recipe.time_format
    columns = listed(recipe.time)
    if recipe.timed and not (form or recipe.time_unit or columns[1:]):
        form = numeric_time_format(cells, columns[0])
    times, dated = read_order(cells, columns, form)

    order = np.lexsort((times, case))
    opens = np.r_[True, (np.diff(case[order]) != 0) | (np.diff(times[order]) != 0)]
    moment = np.empty(len(order), np.int64)
    moment[order] = np.cumsum(opens) - 1
    case = case[order[opens]].astype(np.int64)  # (M,)
    times = times[order[opens]]  # (M,)
    bounds = np.searchsorted(case, np.arange(len(case_names) + 1))

    elapsed = times - times[bounds[case]]
    timed = dated or recipe.time_unit is not None
    if timed:
        elapsed = np.round(elapsed * HOUR * (1 if dated else HOURS_IN[str(recipe.time_unit)]))
    cases = Labels(case, case_names)
    return Moments(cells, kinds, moment, cases, elapsed, timed, bounds, times if dated else None)


def _kept_kinds(source: Source, recipe: EventRecipe) -> tuple[Array, Labels]:
    """The rows that are not dropped, and their kinds after merging."""
    codes, written = Cells(source).labels(recipe.event, required=True)
    renamed = {old: new for new, members in recipe.merge.items() for old in members}
    names = pd.Series([renamed.get(name, name) for name in written])
    dropped = names.isin(recipe.drop) | pd.Series(written).isin(recipe.drop)
    recode, kinds = pd.factorize(names.mask(dropped), sort=True)
    kept = np.flatnonzero(recode[codes] >= 0)
    if not len(kept):
        raise InputError(f"{source.name} has no events outside --data.drop. Drop fewer kinds.")
    return kept, Labels(recode[codes[kept]], list(kinds))
