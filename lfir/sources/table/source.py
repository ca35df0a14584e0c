"""A table as it was saved: its cells, and where each row came from."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lfir.errors import InputError, nearest
from lfir.files import open_text
from lfir.logic.packed import Array
from lfir.sources.table.dtypes import TEXT, plain

MAX_COLUMNS = 2000
AS_WRITTEN = "pass the CSV's path, or use pd.read_csv(path, dtype=str, keep_default_na=False)."
_COLUMN_OPTIONS = (
    *("episode", "action", "time", "group", "legal", "later_column", "terminal", "state"),
    *("ignore", "categorical", "keep", "subgroups", "outcomes", "weight", "alternative", "event"),
    "inputs",
)
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30
_CHUNK = 20_000


@dataclass(frozen=True)
class Source:
    """Cells, with what error messages need.

    Attributes:
        frame: The cells: text from a delimited file, any type otherwise.
        name: The file, or "the DataFrame".
        lines: Each row's line in a delimited file.
        delimiter: That file's delimiter.
        test_rows: How many of the last rows come from the user's test file.
    """

    frame: pd.DataFrame
    name: str = "the DataFrame"
    lines: Array | None = None
    delimiter: str = ""
    test_rows: int = 0

    @property
    def empty_advice(self) -> str:
        """What to add to a message about an empty cell, if pandas may have emptied it."""
        if self.lines is not None:
            return ""
        return f" If it held a word that pandas reads as NaN, such as None or NA, {AS_WRITTEN}"

    def position(self, row: int) -> str:
        """Where the user finds a row."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def error(self, row: int, column: str, message: str) -> InputError:
        """An error about one cell, to be raised."""
        return InputError(f"{self.name}, {self.position(row)}, column {column!r}: {message}")

    def require(self, column: str, purpose: str) -> None:
        """Refuse a table that lacks `column`, saying what it is needed for."""
        if column not in self.frame:
            hint = nearest(column, self.frame.columns)
            raise InputError(f"{self.name} has no column {column!r} ({purpose}). {hint}")


@dataclass(frozen=True)
class _Joined(Source):
    """Two sources end to end. Errors name the one that a row came from."""

    parts: tuple[Source, ...] = ()

    def _origin(self, row: int) -> tuple[Source, int]:
        first = len(self.frame) - self.test_rows
        return (self.parts[0], row) if row < first else (self.parts[1], row - first)

    def position(self, row: int) -> str:
        source, own = self._origin(row)
        return source.position(own)

    def error(self, row: int, column: str, message: str) -> InputError:
        source, own = self._origin(row)
        return source.error(own, column, message)


def with_test_rows(source: Source, test: Source, needed: Iterable[str]) -> Source:
    """The rows of both, of which the test file must have the `needed` columns of the first."""
    for name in needed:
        if name in source.frame:
            test.require(name, "--data.test_path needs the columns of --data.path")
    shared = [name for name in source.frame if name in test.frame]
    frame = pd.concat(
        [part.frame[shared].apply(plain) for part in (source, test)], ignore_index=True
    )
    name = f"{source.name} and {test.name}"
    return _Joined(frame, name, None, source.delimiter, len(test.frame), (source, test))


def with_column_names(options: Mapping[str, Any]) -> dict[str, Any]:
    """Table options in which a frame's labels, such as `episode=0`, are the columns' names."""

    def named(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {_name(action): _name(label) for action, label in value.items()}
        return (
            [_name(label) for label in value] if pd.api.types.is_list_like(value) else _name(value)
        )

    given = [option for option in _COLUMN_OPTIONS if options.get(option) is not None]
    return {**options, **{option: named(options[option]) for option in given}}


def read_source(data: str | Path | pd.DataFrame, expected: Collection[str]) -> Source:
    """Open a table. The header is the first line that holds most of the `expected` names."""
    if isinstance(data, pd.DataFrame):
        source = _from_frame(data, "the DataFrame")
    elif not isinstance(data, str | Path):
        raise InputError(f"Expected a DataFrame or a file's path, not {type(data).__name__}.")
    elif Path(data).suffix.lower() in (".parquet", ".pq"):
        source = _read_parquet(data)
    elif Path(data).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{data} is a workbook. Save the sheet as CSV (UTF-8).")
    else:
        source = _read_delimited(data, expected)
    if source.frame.empty:
        raise InputError(f"{source.name} has no rows. Give one row per decision.")
    return source


def _name(label: object) -> str:
    return str(label).strip()


def _from_frame(frame: pd.DataFrame, name: str) -> Source:
    """Named levels of the index become columns, unless a column has that name already."""
    header = [_name(column) for column in frame.columns]
    levels = {
        _name(label): level
        for level, label in enumerate(frame.index.names)
        if label is not None and _name(label) not in header
    }
    _check_header([*levels, *header], name)
    cells = frame.set_axis(header, axis=1).reset_index(drop=True)
    for place, (label, level) in enumerate(levels.items()):
        cells.insert(place, label, frame.index.get_level_values(level))
    return Source(cells, name)


def _read_parquet(path: str | Path) -> Source:
    try:
        # With NumPy's dtypes, pandas rounds long integers beside a gap and fails on Arrow lists.
        frame = pd.read_parquet(Path(path).resolve(), dtype_backend="pyarrow")
        saved = pq.ParquetDataset(Path(path).resolve()).schema.pandas_metadata or {"columns": []}
    except (OSError, ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}. Check the path.") from error
    source = _from_frame(frame, str(path))
    # Parquet has no category of numbers, but pandas records which columns were categories.
    categories = {_name(c["name"]) for c in saved["columns"] if c["pandas_type"] == "categorical"}
    for name in source.frame.columns:
        values = plain(source.frame[name])
        source.frame[name] = values.astype("category") if name in categories else values
    return source


def _check_header(header: list[str], place: str) -> None:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{place}: {len(header)} columns; the limit is {MAX_COLUMNS}. Drop some.")
    for name, count in Counter(header).items():
        if count > 1:
            raise InputError(f"{place}: {count} columns are named {name!r}. Rename all but one.")


def _find_header(lines: Iterable[str], expected: Collection[str]) -> tuple[int, str]:
    wanted = {name.lower() for name in expected}
    candidates = []
    for number, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            named = len(wanted & {cell.strip().lower() for cell in cells})
            candidates.append((named, len(cells) > 1, -number, len(cells), delimiter))
    *_, number, _, delimiter = max(candidates, default=(0, 0, ","))
    return -number, str(delimiter)


def _read_delimited(path: str | Path, expected: Collection[str]) -> Source:
    chunks = []
    rows = []
    lines = []
    with open_text(path) as file:
        skipped = 0
        last = 0
        try:
            skipped, delimiter = _find_header(islice(file, _HEADER_WITHIN), expected)
            file.seek(0)
            body = islice(file, skipped, None)
            reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
            written = next(reader, [])
            header = [name.strip() or f"Unnamed: {i}" for i, name in enumerate(written)]
            _check_header(header, f"{path}, line {skipped + 1}")
            last = reader.line_num
            for row in reader:
                line = skipped + last + 1
                last = reader.line_num
                if row == written or not any(cell.strip() for cell in row):
                    continue
                if len(row) < len(header) or any(row[len(header) :]):
                    raise InputError(
                        f"{path}, line {line}: {len(row)} cell(s), but the header has "
                        f"{len(header)}. Complete or remove the line, and quote cells that "
                        f"hold {delimiter!r}."
                    )
                rows.append(row[: len(header)])
                lines.append(line)
                if len(rows) == _CHUNK:
                    chunks.append(pd.DataFrame(rows, columns=header, dtype=TEXT))
                    rows = []
        except csv.Error as error:
            raise InputError(
                f"{path}, line {skipped + last + 1}: {error}. Check this line's quotation marks."
            ) from error
    chunks.append(pd.DataFrame(rows, columns=header, dtype=TEXT))
    return Source(pd.concat(chunks, ignore_index=True), str(path), np.array(lines), delimiter)
