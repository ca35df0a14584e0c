"""Reads the time column: numbers, or dates in one consistent spelling."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from lfir.logic.packed import Array
from lfir.sources.table.cells import Cells
from lfir.sources.table.dtypes import hours

HOURS_IN = {"seconds": 1 / 3600, "minutes": 1 / 60, "hours": 1.0, "days": 24.0}
_EPOCH = pd.Timestamp(0, tz="UTC")
_DAY = re.compile(r"(\d+|[A-Za-z]+)([-/. ]+)(\d+|[A-Za-z]+)([-/., ]+)(\d+)")
_CLOCK = re.compile(
    r"(?P<gap>,? +|T)\d{1,2}(?=:| ?[AP]M)(?P<minute>:\d\d)?(?P<second>:\d\d)?(?P<fraction>\.\d+)?"
    r"(?P<half> ?[AP]M)?(?P<zone> ?(?:Z|[+-]\d\d:?\d\d))?(?P<utc> UTC| GMT)?$",
    re.IGNORECASE,
)
_CLOCK_FIELDS = {"minute": ":%M", "second": ":%S", "fraction": ".%f", "half": "%p", "zone": "%z"}


def read_times(cells: Cells, column: str, time_format: str | None) -> tuple[Array, bool]:
    """The times, and whether they are in hours, as dates and durations are."""
    kind = cells.kind(column, ordered=True)
    dated = True
    if kind == "duration":
        times = cells.numbers(column)
    elif kind == "date":
        times = hours(pd.to_datetime(cells.values(column), utc=True) - _EPOCH)
    elif time_format or kind == "text":
        times = _parse_dates(cells, column, time_format)
    else:
        times = cells.numbers(column)
        dated = False
    if np.isnan(times).any():
        row = int(np.argmax(np.isnan(times)))
        raise cells.source.error(row, column, "the time is missing. Fill it or remove the row.")
    return times, dated


def _parse_dates(cells: Cells, column: str, time_format: str | None) -> Array:
    codes, names = cells.labels(column, required=True)
    # Spreadsheets and browsers put a narrow space before AM and PM.
    texts = pd.Series([name.replace("\u202f", " ") for name in names], dtype=object)
    readings = {
        spelling: hours(pd.to_datetime(texts, format=spelling, errors="coerce", utc=True) - _EPOCH)
        for spelling in ([time_format] if time_format else _spellings(texts[codes[0]]))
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
        if np.isnan(readings[other]).any() or (readings[other] == times).all():
            continue
        # 14/03/24 is hardly ever 2014-03-24, unless that brings the dates closer together.
        year_first = other.startswith("%y")
        if year_first and np.ptp(readings[other]) >= np.ptp(times):
            continue
        row = int(np.argmax((readings[other] != times)[codes]))
        doubt = "year first or year last" if year_first else "day first or month first"
        raise cells.source.error(
            row,
            column,
            f"{names[codes[row]]!r} could be {doubt}. "
            f"Pass --data.time_format '{best}' or '{other}'.",
        )
    return times[codes]


def _spellings(example: str) -> list[str]:
    """The strptime forms that a time may be written in."""
    clock = _CLOCK.search(example)
    day = example[: clock.start()] if clock else example
    days = _day_spellings(day) or _guesses(day)
    if not days:
        return ["ISO8601", *_guesses(example)]
    return ["ISO8601", *(day + (_clock_spelling(clock) if clock else "") for day in days)]


def _day_spellings(day: str) -> list[str]:
    """pandas guesses no form with a year of two digits, so days of three fields are tried here."""
    fields = _DAY.fullmatch(day)
    if not fields:
        return []
    first, left, _, right, last = fields.groups()
    months = ("%b", "%B") if re.search("[A-Za-z]", day) else ("%m",)
    if first.isdigit() and len(first) == 4:
        return [f"%Y{left}{month}{right}%d" for month in months]
    year = "%Y" if len(last) == 4 else "%y"
    orders = [order for month in months for order in ((month, "%d", year), ("%d", month, year))]
    if year == "%y":
        orders += [(year, month, "%d") for month in months]
    return [f"{one}{left}{two}{right}{three}" for one, two, three in orders]


def _clock_spelling(clock: re.Match[str]) -> str:
    spelling = clock["gap"] + ("%I" if clock["half"] else "%H")
    for part, field in _CLOCK_FIELDS.items():
        if clock[part]:
            spelling += " " * clock[part].startswith(" ") + field
    return spelling + (clock["utc"] or "")


def _guesses(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules `dayfirst`
        guesses = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    year_day_month = re.compile(r"%Y.?%d")
    return [guess for guess in dict.fromkeys(guesses) if guess and not year_day_month.match(guess)]
