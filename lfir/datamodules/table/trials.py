"""Tells trials from the rows around them, and missed trials from actions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lfir.datamodules.table.cells import NO_NUMBER, Cells
from lfir.datamodules.table.layout import TableLayout
from lfir.datamodules.table.source import Source
from lfir.logic.packed import Array

SPACE = " "
_NO_ACTION = ("NA", "na", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N")


def with_missed_trials_empty(cells: Cells, layout: TableLayout, column: str = "") -> Cells:
    """Empties the cells that say that no action was taken, in the first or another action column.

    Whatever the layout knows as an action stays one, however it is spelled.
    """
    column = column or layout.actions[0]
    known = {*layout.choices, *layout.levels.get(column, ())}
    if column not in cells.source.frame:
        return cells
    codes, names = replace(cells, space=True).labels(column, verbatim=True)
    missed = {*_NO_ACTION, *cells.missing}
    marks = {name for name in names if name in NO_NUMBER and not name.isalpha()} - {SPACE}
    numbered = _are_numbers([name for name in names if name not in (*missed, *marks, SPACE)])
    missed |= marks if numbered else set()
    space = SPACE in layout.choices
    if not layout.choices and SPACE in names and SPACE not in missed:
        space = not _spaces_are_gaps(cells.source, column)
        if space and numbered:
            raise cells.source.error(
                int(np.argmax(codes == names.index(SPACE))),
                column,
                "a space among numbered actions could be the space bar or a missed trial. Write "
                "'space' for the key, or pass --data.missing '[\" \"]'.",
            )
    gone = [code for code, name in enumerate(names) if name in missed - known]
    source = cells.source
    if gone:
        values = cells.values(column)
        values = values.mask(np.isin(codes, gone), np.nan if values.dtype.kind in "iuf" else "")
        source = replace(source, frame=source.frame.assign(**{column: values}))
    return replace(cells, source=source, space=space)


def trial_rows(cells: Cells, layout: TableLayout) -> Array:
    """The rows that have a time or an action. Others, such as instructions, are no trials."""
    frame = cells.source.frame
    rows = outside = np.arange(len(frame))
    if not layout.time or layout.time not in frame:
        return rows
    for column in [*layout.actions, layout.time]:
        if column in frame and len(outside):
            some = replace(cells, source=Source(frame[[column]].iloc[outside]))
            outside = outside[some.labels(column).codes < 0]
    episode = [name for name in layout.episode_columns if name in frame]
    # Rows that are each an episode of their own need no time.
    if 0 < len(outside) < len(rows) and episode and frame.duplicated(episode).any():
        return np.delete(rows, outside)
    return rows


def _are_numbers(texts: list[str] | pd.Series) -> bool:
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")
    return bool(len(numbers) and numbers.notna().all())


def _spaces_are_gaps(source: Source, action: str) -> bool:
    """Whether the actions are padded, or a space stands for a missing number, as SPSS writes it."""
    for column, values in source.frame.items():
        texts = pd.Series(values.dropna().astype(str).unique(), dtype=object)
        others = texts[texts.str.strip() != ""]
        if column == action and (others != others.str.strip()).any():
            return True
        if column != action and (texts == SPACE).any() and _are_numbers(others):
            return True
    return False
