"""Turns a column's cells into labels, numbers or yes/no values, and refuses to guess."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from lfir.datamodules.table import dtypes
from lfir.datamodules.table.source import Source
from lfir.logic.packed import Array, Labels

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n")
NO_NUMBER = (*MISSING, " ", "none", "-", "\u2013", "\u2014", "?", ".")
_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "t"), 1.0) | dict.fromkeys(
    ("0", "false", "no", "n", "f"), 0.0
)
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPING = "[ '\u00a0\u202f\u2019]"
_POINT = rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}"
_COMMA = rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}"
_DECORATED = r"[<>=~($€£\s+-]*\d[\d.,]*\s*[%)$€£-]?|[+-]?\d[\d.,]* [^\d\s]{1,8}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_DAY = rf"\d{{1,4}}[-/.] ?\d{{1,2}}[-/.]|\d{{1,2}}[- ]?{_MONTH}[- ]?|{_MONTH} \d{{1,2}},"
_DATE = rf"(?:{_DAY}) ?\d\d(?:\d\d)?(?:[ T,].*)?"
_CLOCK = r"\d{1,2}:\d\d:\d\d(?:\.\d+)?"
_DURATION = rf"-?\d{{1,5}} days?(?:,? \+?{_CLOCK})?|{_CLOCK}"

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _once(method: _Method) -> _Method:
    """Parse a source's column once, however many checks ask for it. Each gets its own copy."""

    @wraps(method)
    def remembered(cells: "Cells", *args: Any, **kwargs: Any) -> Any:
        key = (method.__name__, cells.decimal, cells.missing, cells.space, *args, *kwargs.items())
        if key not in cells.source.parsed:
            cells.source.parsed[key] = method(cells, *args, **kwargs)
        return deepcopy(cells.source.parsed[key])

    return cast(_Method, remembered)


@dataclass(frozen=True)
class Cells:
    """Reads the columns of one source.

    Attributes:
        source: The table.
        decimal: "." or ","; by default whichever the values allow.
        missing: Further spellings of a missing value.
        space: Whether a lone space is a label, the space bar, rather than an empty cell.
    """

    source: Source
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    space: bool = False

    def values(self, column: str) -> pd.Series:
        """The cells, taken out of any categorical, nullable or Arrow container."""
        return dtypes.plain(self.source.frame[column])

    def _distinct(self, column: str) -> tuple[Array, pd.Series]:
        """Codes into the distinct texts, whose last entry stands for an empty cell."""
        codes, texts = dtypes.distinct_texts(self.values(column))
        codes = np.where(codes < 0, len(texts), codes)
        texts = pd.concat([texts, pd.Series([""], dtype=dtypes.TEXT)], ignore_index=True)
        if numbers := self.source.value_labels.get(column):
            gone = [x for x, number in numbers.items() if number.removesuffix(".0") in self.missing]
            texts = texts.mask(texts.isin(gone), "")
        stripped = texts.str.replace("\u00a0", " ").str.strip()
        return codes, stripped.mask(texts == " ", " ") if self.space else stripped

    def _unlabelled(self, column: str, texts: pd.Series) -> pd.Series:
        """With the numbers behind a Stata or SPSS file's labels."""
        return texts.replace(dict(self.source.value_labels.get(column, {})))

    def _absent(self, texts: pd.Series, spellings: tuple[str, ...]) -> Array:
        absent = texts.str.lower().isin(spellings)
        if self.missing:
            absent |= texts.isin(self.missing) | texts.str.removesuffix(".0").isin(self.missing)
        return absent.to_numpy(bool)

    @_once
    def labels(self, column: str, required: bool = False, verbatim: bool = False) -> Labels:
        """Sorted labels. `verbatim` keeps words such as NA; `required` also refuses empty cells."""
        codes, texts = self._distinct(column)
        texts = as_labels(texts)
        absent = texts == "" if required or verbatim else self._absent(texts, MISSING)
        recode, names = pd.factorize(texts.mask(absent), sort=True)
        codes = recode[codes].astype(np.int32)
        if required and (codes < 0).any():
            message = "the cell is empty. Fill it or remove the row." + self.source.empty_advice
            raise self.source.error(int(np.argmax(codes < 0)), column, message)
        return Labels(codes, list(names))

    def flags(self, column: str, required: bool | Array = False) -> Array:
        """1, 0 or NaN. A value may be `required` in all rows, or in some."""
        codes, texts = self._distinct(column)
        values = _as_flags(texts)
        values = np.where(np.isnan(values), _as_flags(self._unlabelled(column, texts)), values)
        wrong = np.isnan(values)[codes] & (required | ~self._absent(texts, NO_NUMBER)[codes])
        if wrong.any():
            message = f"{texts[codes[wrong.argmax()]]!r} is not yes or no. Write 1 or 0."
            raise self.source.error(int(wrong.argmax()), column, message)
        return values[codes]

    def kind(self, column: str, ordered: bool = False) -> str:
        """What a column holds. Its declared type decides; text is judged by its spelling.

        Args:
            column: The column's name.
            ordered: The column is known to be a scale, as the time is, and so holds no codes.

        Returns:
            `empty`, `flag`, `number`, `duration`, `date`, `text`, or `code` for numerals that
            are text because of their leading zeros.
        """
        values = self.values(column)
        declared = dtypes.declared(values)
        if values.isna().all():
            return "empty"
        if declared != "date" and not ordered and dtypes.is_category(self.source.frame[column]):
            return "text" if self.labels(column).names else "empty"
        if ordered and column in self.source.value_labels:
            return "number"
        if declared == "text":
            return self._written_kind(column, ordered)
        if declared != "number":
            return declared
        numbers = self._without_missing(dtypes.floats(values))
        numbers = numbers[~np.isnan(numbers)]
        if not len(numbers):
            return "empty"
        return "flag" if np.isin(numbers, (0, 1)).all() else "number"

    @_once
    def _written_kind(self, column: str, ordered: bool) -> str:
        """A few stray words do not make numbers text."""
        codes, texts = self._distinct(column)
        filled = ~self._absent(texts, NO_NUMBER)
        counts = np.bincount(codes, minlength=len(texts))[filled]
        keys = (texts == " ").any()  # Beside the space bar, f is a key and not false.
        texts = texts[filled]
        if texts.empty:
            return "empty"
        if not keys and not np.isnan(_as_flags(texts)).any():
            return "flag"
        if _are_durations(texts):
            return "duration"
        if _match(texts, _DATE).mean() > 0.5:
            return "date"
        texts = _ungrouped(texts)
        numeric = _match(texts, f"{_POINT}|{_COMMA}")
        if numeric.all() or (numeric.sum() > 5 and counts[numeric].sum() > 0.5 * counts.sum()):
            return "code" if not ordered and _are_codes(texts[numeric]) else "number"
        decorated = _match(texts, _DECORATED)
        return "number" if decorated.sum() > 12 and decorated.mean() > 0.9 else "text"

    def stray_word(self, column: str) -> str | None:
        """In text that is mostly spelled like amounts, such as `5 mg`, a cell that is no number."""
        texts = pd.Series(self.labels(column).names, dtype=dtypes.TEXT)
        numeric = _match(_ungrouped(texts), f"{_POINT}|{_COMMA}")
        alike = numeric | _match(texts, _DECORATED)
        return None if numeric.all() or alike.mean() <= 0.5 else texts[~numeric].iloc[0]

    def numbers(self, column: str) -> Array:
        """Floats, NaN where missing. Durations are in hours."""
        cells = self.values(column)
        declared = dtypes.declared(cells)
        if declared == "duration":
            return dtypes.hours(cells)
        if declared == "number":
            values = self._without_missing(dtypes.floats(cells))
        else:
            values = self._parse_numbers(column)
        if np.isinf(values).any():
            row = int(np.argmax(np.isinf(values)))
            raise self.source.error(row, column, "the value is infinite. Correct or empty it.")
        return values

    def _without_missing(self, values: Array) -> Array:
        codes = pd.to_numeric(pd.Series(self.missing, dtype=object), errors="coerce")
        return np.where(np.isin(values, codes), np.nan, values)

    @_once
    def _parse_numbers(self, column: str) -> Array:
        codes, written = self._distinct(column)
        written = self._unlabelled(column, written)
        filled = ~self._absent(written, NO_NUMBER)
        values = np.full(len(written), np.nan)
        spans = _match(written, _DURATION)
        if spans.sum() > 0.5 * filled.sum():
            advice = "is not a duration like '1 days 02:30:00'. Correct it, or use --data.missing."
            self._refuse(column, codes, written, filled & ~spans, advice)
            # Python's "-1 day, 23:00:00" is what pandas spells "-1 day +23:00:00".
            values[filled] = dtypes.hours(written[filled].str.replace(r", \+?", " +", regex=True))
            return values[codes]
        texts = _ungrouped(written)
        unfit = {".": filled & ~_match(texts, _POINT), ",": filled & ~_match(texts, _COMMA)}
        mark = self.decimal or min(unfit, key=lambda mark: unfit[mark].sum())
        self._refuse(
            column,
            codes,
            written,
            unfit[mark],
            f"is not a number with {mark!r} as its decimal mark. Correct it, list it in "
            "--data.missing, or list the column in --data.categorical or --data.ignore.",
        )
        if not self.decimal and not unfit["."].any() and not unfit[","].any():
            doubtful = _match(texts, ".*[.,].*" if self.source.delimiter == ";" else ".*,.*")
            advice = "could be a decimal or thousands. Pass --data.decimal . or --data.decimal ,"
            self._refuse(column, codes, written, filled & doubtful, advice)
        texts = texts[filled].str.replace("," if mark == "." else ".", "").str.replace(mark, ".")
        values[filled] = texts.astype("float64[pyarrow]").to_numpy(float)
        return self._without_missing(values)[codes]

    def _refuse(
        self, column: str, codes: Array, texts: pd.Series, wrong: Array, message: str
    ) -> None:
        rows = np.flatnonzero(wrong[codes])
        if len(rows):
            raise self.source.error(rows[0], column, f"{texts[codes[rows[0]]]!r} {message}")


def as_labels(texts: pd.Series) -> pd.Series:
    """One spelling for each label: `1.0` is `1`, and accented letters are composed."""
    return texts.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True).str.normalize("NFC")


def _match(texts: pd.Series, pattern: str) -> Array:
    # Without the group, pandas 2 anchors only the first and last alternatives.
    return texts.str.fullmatch(f"(?:{pattern})").to_numpy(bool)


def _as_flags(texts: pd.Series) -> Array:
    words = texts.str.lower().str.replace(r"^([01])[.,]0+$", r"\1", regex=True)
    return words.map(_FLAGS).to_numpy(float, na_value=np.nan)


def _ungrouped(texts: pd.Series) -> pd.Series:
    texts = texts.str.replace("\u2212", "-")
    if texts.str.contains("[\uff10-\uff19]").any():  # Full-width digits.
        texts = texts.str.normalize("NFKC")
    grouped = _match(texts, rf"[+-]?\d{{1,3}}(?:{_GROUPING}\d{{3}})+(?:[.,]\d+)?")
    return texts.mask(grouped, texts.str.replace(_GROUPING, "", regex=True))


def _are_codes(numerals: pd.Series) -> bool:
    """Whether some have leading zeros, and all are whole (0231) or equally wide (038.9, 401.1)."""
    padded = numerals[_match(numerals, r"0\d.*")]
    if padded.empty:
        return False
    width = len(padded.iloc[0].partition(".")[0])
    return bool(_match(numerals, r"\d+").all() or _match(numerals, rf"\d{{{width}}}(\.\d+)?").all())


def _are_durations(texts: pd.Series) -> bool:
    """`3 days` beside `1 week` is a category, but a word among `3 days 02:00:00` is a slip."""
    spans = texts[_match(texts, _DURATION)]
    if not spans.str.contains("day").any():
        return False
    return len(spans) == len(texts) or (
        2 * len(spans) > len(texts) and spans.str.contains(":").any()
    )
