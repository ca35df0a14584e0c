"""A table as it was saved: its cells, and where each row came from."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from lfir.errors import InputError, nearest
from lfir.files import open_text
from lfir.logic.packed import Array

MAX_COLUMNS = 2000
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
    """

    frame: pd.DataFrame
    name: str = "the DataFrame"
    lines: Array | None = None
    delimiter: str = ""

    def position(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def error(self, row: int, column: str, message: str) -> InputError:
        return InputError(f"{self.name}, {self.position(row)}, column {column!r}: {message}")

    def require(self, column: str, purpose: str) -> None:
        if column not in self.frame:
            hint = nearest(column, self.frame.columns)
            raise InputError(f"{self.name} has no column {column!r} ({purpose}). {hint}")


def read_source(data: str | Path | pd.DataFrame, expected: Collection[str]) -> Source:
    """Open a table. The header is the first line that holds most of the `expected` names."""
    if isinstance(data, pd.DataFrame):
        source = _from_frame(data, "the DataFrame")
    elif not isinstance(data, str | Path):
        raise InputError(f"Expected a DataFrame or a file's path, not {type(data).__name__}.")
    elif Path(data).suffix.lower() in (".parquet", ".pq"):
        try:
            frame = pd.read_parquet(Path(data).resolve())
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {data} as Parquet: {error}. Check the path.") from error
        named_index = any(name is not None for name in frame.index.names)
        source = _from_frame(frame.reset_index(drop=not named_index), str(data))
    elif Path(data).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{data} is a workbook. Save the sheet as CSV (UTF-8).")
    else:
        source = _read_delimited(data, expected)
    if source.frame.empty:
        raise InputError(f"{source.name} has no rows. Give one row per decision.")
    return source


def _from_frame(frame: pd.DataFrame, name: str) -> Source:
    header = [str(column).strip() for column in frame.columns]
    _check_header(header, name)
    return Source(frame.set_axis(header, axis=1).reset_index(drop=True), name)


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
    chunks, rows, lines = [], [], []
    with open_text(path) as file:
        skipped = last = 0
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
                line, last = skipped + last + 1, reader.line_num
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
                    chunks.append(pd.DataFrame(rows, columns=header, dtype="str"))
                    rows = []
        except csv.Error as error:
            raise InputError(
                f"{path}, line {skipped + last + 1}: {error}. Check this line's quotation marks."
            ) from error
    chunks.append(pd.DataFrame(rows, columns=header, dtype="str"))
    return Source(pd.concat(chunks, ignore_index=True), str(path), np.array(lines), delimiter)
