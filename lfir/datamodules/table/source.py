"""A table as it was saved: its cells, and where each row came from."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lfir.datamodules.table.dtypes import plain
from lfir.datamodules.table.formats import Block, is_table, read_blocks, with_index
from lfir.errors import InputError, nearest
from lfir.logic.packed import Array

FILE = "file"
MAX_COLUMNS = 2000
AS_WRITTEN = "pass the CSV's path, or use pd.read_csv(path, dtype=str, keep_default_na=False)."
_COLUMN_OPTIONS = (
    *("episode", "action", "time", "group", "legal", "later_column", "terminal", "state"),
    *("ignore", "categorical", "keep", "subgroups", "outcomes", "weight", "alternative", "event"),
    *("inputs", "numeric"),
)


@dataclass(frozen=True)
class Source:
    """Cells, with what error messages need.

    Attributes:
        frame: The cells: text from a delimited file, any type otherwise.
        name: The file or folder, or "the DataFrame".
        places: Each row's `file`, `unit` (line or row) and `number`. By default its row in `name`.
        delimiter: That of a delimited file.
        test_rows: How many of the last rows come from the user's test file.
        added: The columns that the user did not write. Rules use them only on request.
        value_labels: By column, the number behind each label of a Stata or SPSS file.
        parsed: What `Cells` has made of the columns so far. The cells must not change.
    """

    frame: pd.DataFrame
    name: str = "the DataFrame"
    places: pd.DataFrame | None = None
    delimiter: str = ""
    test_rows: int = 0
    added: Collection[str] = ()
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    parsed: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def empty_advice(self) -> str:
        """What to add to a message about an empty cell, if pandas may have emptied it."""
        if self.name != Source.name:
            return ""
        return f" If it held a word that pandas reads as NaN, such as None, {AS_WRITTEN}"

    def located(self) -> pd.DataFrame:
        """`places`, filled in."""
        return _places(self.name, Block(self.frame)) if self.places is None else self.places

    def take(self, rows: Array) -> Source:
        """Some rows, in order. Errors still give their places in the whole."""
        if len(rows) == len(self.frame):
            return self
        frame, places = (x.iloc[rows].reset_index(drop=True) for x in (self.frame, self.located()))
        held_out = int((rows >= len(self.frame) - self.test_rows).sum())
        return replace(self, frame=frame, places=places, test_rows=held_out)

    def position(self, row: int) -> str:
        """Where the user finds a row."""
        file, unit, number = self.located().iloc[row]
        return f"{unit} {number}" if file == self.name else f"{unit} {number} of {file}"

    def error(self, row: int, column: str | Sequence[str], message: str) -> InputError:
        """An error about one cell, to be raised."""
        file, unit, number = self.located().iloc[row]
        return InputError(f"{file}, {unit} {number}, column {column!r}: {message}")

    def require(self, column: str, purpose: str) -> None:
        """Refuse a table that lacks `column`, saying what it is needed for."""
        if column not in self.frame:
            hint = nearest(column, self.frame.columns)
            raise InputError(f"{self.name} has no column {column!r} ({purpose}). {hint}")


def with_test_rows(source: Source, test: Source, needed: Iterable[str]) -> Source:
    """The rows of both, of which the test file must have the `needed` columns of the first."""
    for name in needed:
        if name in source.frame:
            test.require(name, "--data.test_path needs the columns of --data.path")
    shared = [name for name in source.frame if name in test.frame]
    parts = [replace(part, frame=part.frame[shared].apply(plain)) for part in (source, test)]
    return replace(_joined(parts, f"{source.name} and {test.name}"), test_rows=len(test.frame))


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
    """Open a frame, a file, or the files of a folder or a pattern, which get a column `file`.

    A file's header is the first line that holds most of the `expected` names.
    """
    if isinstance(data, pd.DataFrame):
        source = Source(_checked(with_index(data), Source.name))
    elif isinstance(data, str | Path):
        source = _read_files(Path(data), expected)
    else:
        raise InputError(f"Expected a DataFrame or a file's path, not {type(data).__name__}.")
    if source.frame.empty:
        raise InputError(f"{source.name} has no rows. Give one row per decision.")
    return source


def _name(label: object) -> str:
    return str(label).strip()


def _read_files(path: Path, expected: Collection[str]) -> Source:
    files = _files(path)
    parts = [
        Source(
            _checked(block.frame, str(file)),
            str(file),
            _places(str(file), block),
            block.delimiter,
            value_labels=block.value_labels or {},
        )
        for file in files
        for block in read_blocks(file, expected)
    ]
    if not (parts := [part for part in parts if len(part.frame)]):
        return Source(pd.DataFrame(), str(path))
    widest = max(parts, key=lambda part: len(part.frame.columns))
    for part in parts:
        # A session that was cut short may lack columns. One with others was saved differently.
        own = {name for name in part.frame if not name.startswith("Unnamed: ")}
        for name in widest.frame:
            if name in expected or (own - {*widest.frame} and not name.startswith("Unnamed: ")):
                part.require(name, f"{widest.name} has it at {widest.position(0)}")
    source = _joined(parts, str(path))
    if FILE in source.frame or (files == [path] and FILE not in expected):
        return source
    folder = os.path.commonpath([file.absolute().parent for file in files])
    names = {str(file): file.absolute().relative_to(folder).as_posix() for file in files}
    frame = source.frame.assign(**{FILE: source.located()["file"].map(names)})
    return replace(source, frame=frame, added=[FILE])


def _files(path: Path) -> list[Path]:
    """In the order of their numbers, without hidden files and those that Office keeps as locks."""
    if path.is_dir() and path.suffix.lower() not in (".parquet", ".pq"):
        found = [file for file in path.iterdir() if is_table(file)]
        found = [file for file in found if file.stem.lower() != "readme"]
    elif not path.exists() and re.search(r"[*?[]", str(path)):
        found = list(map(Path, glob.glob(str(path), recursive=True)))
    else:
        return [path]
    found = [file for file in found if file.is_file() and not file.name.startswith((".", "~$"))]
    if not found:
        raise InputError(f"{path} holds no table. Name the files by a pattern, as in '*/*.csv'.")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda x: x[0].zfill(20), str(file)))


def _places(name: str, block: Block) -> pd.DataFrame:
    number = np.arange(len(block.frame)) + 1 if block.lines is None else block.lines
    return pd.DataFrame(
        {"file": name, "unit": "line" if block.delimiter else "row", "number": number}
    )


def _joined(parts: Sequence[Source], name: str) -> Source:
    value_labels: dict[str, dict[str, str]] = {}
    for part in parts:
        for column, labels in part.value_labels.items():
            value_labels.setdefault(column, {}).update(labels)
    return Source(
        pd.concat([part.frame for part in parts], ignore_index=True),
        name,
        pd.concat([part.located() for part in parts], ignore_index=True),
        ";" if any(part.delimiter == ";" for part in parts) else parts[0].delimiter,
        added=parts[0].added,
        value_labels=value_labels,
    )


def _checked(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    if frame.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"{name}: {frame.shape[1]} columns; the limit is {MAX_COLUMNS}. Drop some."
        )
    for column, count in Counter(frame.columns).items():
        if count > 1:
            raise InputError(f"{name}: {count} columns are named {column!r}. Rename all but one.")
    return frame
