"""Reads the time: numbers, or dates in one consistent spelling."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from lfir.data.merging import codes_of
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.dtypes import hours
from lfir.errors import InputError
from lfir.logic.packed import Array

HOURS_IN = {"seconds": 1 / 3600, "minutes": 1 / 60, "hours": 1.0, "days": 24.0}
_EPOCH = pd.Timestamp(0, tz="UTC")
_SERIAL_DAYS = (25569, 73051)  # What spreadsheets call the first days of 1970 and 2100.
_DATE_NAME = r"(?i:(?<![a-z])(date|datum|dob))|[a-z]Date"
_ZONE = r" ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)"
_CLOCK = rf"\d{{1,2}}(?=:| ?[AP]M)(?::\d\d){{0,2}}(?:[.,]\d+)?(?: ?[AP]M)?(?:{_ZONE})?"


def read_times(cells: Cells, column: str, time_format: str | None) -> tuple[Array, bool]:
    """The times, and whether they are in hours, as dates and durations are."""
    kind = cells.kind(column, ordered=True)
    form = None if time_format in ("serial", "number") else time_format
    if kind != "duration" and (form or kind in ("date", "text")):
        return _dates(cells, column, form), True
    times = cells.numbers(column)
    _require_all(cells, column, np.isnan(times))
    if kind != "duration" and time_format == "serial":
        return np.round((times - _SERIAL_DAYS[0]) * 86_400_000) / 3_600_000, True
    return times, kind == "duration"


def read_order(cells: Cells, columns: Sequence[str], time_format: str | None) -> tuple[Array, bool]:
    """`read_times` of one column, or of a date and a time of day. Others give just an order."""
    if len(columns) == 1:
        return read_times(cells, columns[0], time_format)
    parts = []
    units = []
    for column in columns:
        codes, names = cells.labels(column, required=True)
        texts = pd.Series(names, dtype=object)
        numbered = texts.str.extract(r"^(\D+)(\d+)$")  # S1, S2, S10
        if cells.kind(column, ordered=True) not in ("date", "text"):
            part, unit = read_times(cells, column, None)[0], "number"
        elif texts.str.fullmatch(_CLOCK, case=False).all():
            part, unit = hours(_since_midnight(texts))[codes], "clock"
        elif numbered[0].nunique(dropna=False) == 1 and numbered[1].notna().all():
            part, unit = numbered[1].to_numpy(float)[codes], "number"
        else:
            part, unit = read_times(cells, column, time_format)[0], "date"
        _require_all(cells, column, np.isnan(part))
        parts.append(part)
        units.append(unit)
    if units == ["date", "clock"]:
        return parts[0] + parts[1], True
    return codes_of(*parts), False


def are_serial_dates(name: str, values: Array) -> bool:
    """Whether numbers are dates as spreadsheets count them, by their range and their name."""
    return bool(re.search(_DATE_NAME, name)) and _in_serial_range(values)


def numeric_time_format(cells: Cells, column: str) -> str | None:
    """`serial` if the time is spreadsheets' count of days. Where it may be, the user is asked."""
    if cells.kind(column, ordered=True) != "number":
        return None
    times = cells.numbers(column)
    if are_serial_dates(column, times):
        return "serial"
    if _in_serial_range(times):
        raise cells.source.error(
            0,
            column,
            f"{times[0]:g} could be a date as spreadsheets count days. If so, pass "
            "--data.time_format serial; if not, --data.time_format number.",
        )
    return None


def _in_serial_range(values: Array) -> bool:
    return not ((values < _SERIAL_DAYS[0]) | (values >= _SERIAL_DAYS[1])).any()


def _require_all(cells: Cells, column: str, missing: Array) -> None:
    if missing.any():
        message = "the time is missing. Fill it or remove the row."
        raise cells.source.error(int(missing.argmax()), column, message)


def _dates(cells: Cells, column: str, time_format: str | None) -> Array:
    if (values := cells.values(column)).dtype.kind == "M":
        _require_all(cells, column, values.isna().to_numpy())
        return hours(pd.to_datetime(values, utc=True) - _EPOCH)
    codes, names = cells.labels(column)
    _require_all(cells, column, codes < 0)
    texts = pd.Series(names, dtype=object).str.replace(r"\s+", " ", regex=True)

    def refuse(wrong: Array, message: str) -> None:
        if wrong.any():
            row = int(wrong[codes].argmax())
            raise cells.source.error(row, column, f"{names[codes[row]]!r} {message}")

    readings = _readings(texts, time_format, texts[codes[0]])
    best, *others = sorted(readings, key=lambda form: np.isnan(readings[form]).sum())
    times = readings[best]
    refuse(
        np.isnan(times),
        f"is not a time in the form {best}. Write numbers, or dates in one form, or give the "
        "form, as in --data.time_format '%d/%m/%y %H:%M'.",
    )
    zoned = texts.str.contains(rf"(?i)(?:T|:|\d ?(?=[AP]M))[\d:.,]* ?(?:[AP]M)?{_ZONE}$").to_numpy()
    refuse(
        zoned != zoned[codes[0]],
        f"and {names[codes[0]]!r} cannot be compared: only one has a time zone or an offset. "
        "Give all the times one, or none.",
    )
    for other in others:
        # 14/03/24 is hardly ever 2014-03-24, unless that brings the dates closer together.
        year_first = other.startswith("%y")
        unlikely = np.ptp(readings[other]) >= np.ptp(times) if year_first else "%m." in other[:3]
        if not unlikely and not np.isnan(readings[other]).any():
            doubt = "year first or year last" if year_first else "day first or month first"
            advice = f"could be {doubt}. Pass --data.time_format '{best}' or '{other}'."
            refuse(readings[other] != times, advice)
    return times[codes]


def _readings(texts: pd.Series, time_format: str | None, example: str) -> dict[str, Array]:
    """The times in each form that they may have. A form may leave out the time of day."""

    def parsed(texts: pd.Series, form: str) -> pd.Series:
        try:
            return pd.to_datetime(texts, format=form, errors="coerce", utc=True) - _EPOCH
        except (ValueError, re.error) as error:
            raise InputError(
                f"--data.time_format {form!r} is no form of time ({error}). Use each of Python's "
                "strptime codes at most once, as in '%Y-%m-%d %H:%M:%S'."
            ) from error

    given = time_format or "ISO8601"
    whole = hours(parsed(texts, given))
    if not np.isnan(whole).any():
        return {given: whole}
    split = re.compile(rf"^(.*?)(?:(?:,? |T)({_CLOCK}))?$", re.IGNORECASE)
    day, clock = (part for _, part in texts.str.extract(split).items())
    codes, clocks = pd.factorize(clock.fillna("0:00"))
    since = _since_midnight(pd.Series(clocks)).to_numpy()[codes]
    forms = [time_format] if time_format else _forms(split.sub(r"\1", example))
    readings = {form: hours(parsed(day, form) + since) for form in forms}
    readings = readings or {form: hours(parsed(texts, form)) for form in _forms(example)}
    return readings | {given: np.fmax(whole, readings.get(given, whole))}


def _since_midnight(clock: pd.Series) -> pd.Series:
    """By way of ISO 8601, since pandas is slow to read AM and PM without a form."""
    parts = clock.str.upper().str.replace(" ", "").str.extract(r"(\d+)([\d:.,]*)([AP]M)?(.*)")
    hour = parts[0].astype(int)
    of_half = (hour % 12 + 12 * (parts[2] == "PM")).where(hour.between(1, 12), 99)
    hour = hour.where(parts[2].isna(), of_half).astype(str).str.zfill(2)
    rest = parts[1].str.replace(",", ".") + parts[3].str.replace("UTC|GMT", "Z", regex=True)
    today = "1970-01-01T" + hour + rest
    return pd.to_datetime(today, format="ISO8601", errors="coerce", utc=True) - _EPOCH


def _forms(day: str) -> list[str]:
    """The strptime forms that pandas sees in a date, day first before month first."""
    short = not re.search(r"\d{4}", day)  # pandas knows only years of four digits.
    years = (r"(?<!\d)(?=\d\d$)", r"^(?=\d\d\D)")
    days = [re.sub(year, "20", day.title()) for year in years] if short else [day.title()]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrules `dayfirst`
        guesses = [guess_datetime_format(x, dayfirst=y) for x in days for y in (True, False)]
    forms = [x for x in guesses if x and "%Y" in x and not re.match(r"%Y\W*%d", x)]
    forms += [form.replace("%B", "%b") for form in forms]  # May is both.
    forms += [form.replace("%b", "%B") for form in forms]
    return [form.replace("%Y", "%y") if short else form for form in dict.fromkeys(forms)]
