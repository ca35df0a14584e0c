"""Reads the time column: numbers, or dates in one consistent spelling."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_timedelta64_dtype
from pandas.tseries.api import guess_datetime_format

from lfir.logic.packed import Array
from lfir.sources.table.cells import Cells

HOURS_IN = {"seconds": 1 / 3600, "minutes": 1 / 60, "hours": 1.0, "days": 24.0}
_EPOCH = pd.Timestamp(0, tz="UTC")


def read_times(cells: Cells, column: str, time_format: str | None) -> tuple[Array, bool]:
    """The times, and whether they were dates. Dates come back as hours."""
    series = cells.source.frame[column]
    dated = True
    if is_timedelta64_dtype(series):
        times = _hours(series)
    elif is_datetime64_any_dtype(series):
        times = _hours(pd.to_datetime(series, utc=True) - _EPOCH)
    elif not time_format and cells.kind(column) != "text":
        times, dated = cells.numbers(column), False
    else:
        times = _parse_dates(cells, column, time_format)
    if np.isnan(times).any():
        row = int(np.argmax(np.isnan(times)))
        raise cells.source.error(row, column, "the time is missing. Fill it or remove the row.")
    return times, dated


def _hours(durations: pd.Series) -> Array:
    return (durations / pd.Timedelta(hours=1)).to_numpy(float, na_value=np.nan)


def _parse_dates(cells: Cells, column: str, time_format: str | None) -> Array:
    codes, names = cells.labels(column, required=True)
    texts = pd.Series(names, dtype="str")
    readings = {
        spelling: _hours(pd.to_datetime(texts, format=spelling, errors="coerce", utc=True) - _EPOCH)
        for spelling in ([time_format] if time_format else _spellings(names[codes[0]]))
    }
    best, *others = sorted(readings, key=lambda spelling: np.isnan(readings[spelling]).sum())
    times = readings[best]
    if np.isnan(times).any():
        row = int(np.argmax(np.isnan(times)[codes]))
        raise cells.source.error(
            row,
            column,
            f"{names[codes[row]]!r} is not a time in the form {best}. Correct it, or give the "
            "form, as in --data.time_format '%d/%m/%y %H:%M'.",
        )
    for other in others:
        if not np.isnan(readings[other]).any() and (readings[other] != times).any():
            row = int(np.argmax((readings[other] != times)[codes]))
            raise cells.source.error(
                row,
                column,
                f"{names[codes[row]]!r} could be day first or month first. "
                f"Pass --data.time_format '{best}' or '{other}'.",
            )
    return times[codes]


def _spellings(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules `dayfirst`
        guesses = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    year_day_month = re.compile(r"%Y.?%d")
    return ["ISO8601", *(g for g in dict.fromkeys(guesses) if g and not year_day_month.match(g))]
