"""Turns a column's cells into labels, numbers or yes/no values, and refuses to guess."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from lfir.logic.packed import Array, Labels
from lfir.sources.table.source import Source

_MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n")
_NO_NUMBER = (*_MISSING, "none", "-", "\u2013", "\u2014", "?", ".")
_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "t"), 1.0) | dict.fromkeys(
    ("0", "false", "no", "n", "f"), 0.0
)
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPING = "[ '\u00a0\u202f\u2019]"
_POINT = rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:,\d{{3}})+)(?:\.\d*)?|\.\d+){_EXPONENT}"
_COMMA = rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d*)?|,\d+){_EXPONENT}"
_DECORATED = r"[<>=~($€£\s+-]*\d[\d.,]*\s*[%)$€£-]?|[+-]?\d[\d.,]* [^\d\s]{1,8}"


@dataclass(frozen=True)
class Cells:
    """Reads the columns of one source.

    Attributes:
        source: The table.
        decimal: "." or ","; by default whichever the values allow.
        missing: Further spellings of a missing value.
    """

    source: Source
    decimal: str | None = None
    missing: tuple[str, ...] = ()

    def _distinct(self, column: str) -> tuple[Array, pd.Series]:
        """Codes into the distinct texts, whose last entry stands for an empty cell."""
        series = self.source.frame[column]
        codes, values = pd.factorize(series.astype("str") if series.dtype == object else series)
        texts = pd.concat([pd.Series(values).astype("str"), pd.Series([""])], ignore_index=True)
        return np.where(codes < 0, len(values), codes), texts.str.replace("\u00a0", " ").str.strip()

    def _absent(self, texts: pd.Series, spellings: tuple[str, ...]) -> pd.Series:
        return texts.str.lower().isin(spellings) | texts.isin(self.missing)

    def labels(self, column: str, required: bool = False, verbatim: bool = False) -> Labels:
        """Sorted labels. `verbatim` keeps words such as NA; `required` also refuses empty cells."""
        codes, texts = self._distinct(column)
        texts = texts.str.replace(r"^(-?\d+)\.0$", r"\1", regex=True).str.normalize("NFC")
        absent = texts == "" if required or verbatim else self._absent(texts, _MISSING)
        recode, names = pd.factorize(texts.mask(absent), sort=True)
        codes = recode[codes].astype(np.int32)
        if required and (codes < 0).any():
            row = int(np.argmax(codes < 0))
            raise self.source.error(row, column, "the cell is empty. Fill it or remove the row.")
        return Labels(codes, list(names))

    def flags(self, column: str, required: bool = False) -> Array:
        """1, 0 or NaN."""
        codes, texts = self._distinct(column)
        values = _as_flags(texts)
        wrong = values.isna() & (required or ~self._absent(texts, _NO_NUMBER))
        self._refuse(column, codes, texts, wrong, "is not yes or no. Write 1 or 0.")
        return values.to_numpy(float)[codes]

    def kind(self, column: str) -> str:
        """`empty`, `flag`, `number` or `text`. A few stray words do not make numbers text."""
        series = self.source.frame[column]
        if is_numeric_dtype(series):
            values = series.dropna()
            return "empty" if values.empty else "flag" if values.isin((0, 1)).all() else "number"
        codes, texts = self._distinct(column)
        filled = ~self._absent(texts, _NO_NUMBER)
        counts, texts = np.bincount(codes, minlength=len(texts))[filled], texts[filled]
        if texts.empty:
            return "empty"
        if _as_flags(texts).notna().all():
            return "flag"
        texts = _ungrouped(texts)
        numeric = texts.str.fullmatch(f"{_POINT}|{_COMMA}").to_numpy()
        if numeric.all() or (numeric.sum() > 5 and counts[numeric].sum() > 0.5 * counts.sum()):
            return "number"
        decorated = texts.str.fullmatch(_DECORATED)
        return "number" if decorated.sum() > 12 and decorated.mean() > 0.9 else "text"

    def numbers(self, column: str) -> Array:
        series = self.source.frame[column]
        if is_numeric_dtype(series):
            if series.dtype == np.float32:  # Keep 3.9 equal to the 3.9 of a rule.
                series = series.astype("str").astype(float)
            values = series.to_numpy(float, na_value=np.nan)
            codes = pd.to_numeric(pd.Series(self.missing, dtype="str"), errors="coerce")
            values = np.where(np.isin(values, codes), np.nan, values)
        else:
            values = self._parse_numbers(column)
        if np.isinf(values).any():
            row = int(np.argmax(np.isinf(values)))
            raise self.source.error(row, column, "the value is infinite. Correct or empty it.")
        return values

    def _parse_numbers(self, column: str) -> Array:
        codes, written = self._distinct(column)
        texts = _ungrouped(written).mask(self._absent(written, _NO_NUMBER))
        unfit = {
            mark: texts.notna() & ~texts.str.fullmatch(pattern)
            for mark, pattern in ((".", _POINT), (",", _COMMA))
        }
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
            doubtful = "[.,]" if self.source.delimiter == ";" else ","
            advice = "could be a decimal or thousands. Pass --data.decimal . or --data.decimal ,"
            self._refuse(column, codes, written, texts.str.contains(doubtful), advice)
        texts = texts.str.replace("," if mark == "." else ".", "").str.replace(mark, ".")
        return texts.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)[codes]

    def _refuse(
        self, column: str, codes: Array, texts: pd.Series, wrong: pd.Series, message: str
    ) -> None:
        rows = np.flatnonzero(wrong.to_numpy(bool)[codes])
        if len(rows):
            raise self.source.error(rows[0], column, f"{texts[codes[rows[0]]]!r} {message}")


def _as_flags(texts: pd.Series) -> pd.Series:
    return texts.str.lower().str.replace(r"^([01])[.,]0+$", r"\1", regex=True).map(_FLAGS)


def _ungrouped(texts: pd.Series) -> pd.Series:
    texts = texts.str.replace("\u2212", "-")
    grouped = texts.str.fullmatch(rf"[+-]?\d{{1,3}}(?:{_GROUPING}\d{{3}})+(?:[.,]\d+)?")
    return texts.mask(grouped, texts.str.replace(_GROUPING, "", regex=True))
