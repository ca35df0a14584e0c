"""Opens one file, by the library that knows its format. Cells stay as they were saved."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
from python_calamine import CalamineError

from lfir.datamodules.table.dtypes import TEXT, plain
from lfir.errors import InputError
from lfir.files import read_text

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30
_CHUNK = 20_000
_LONGEST_CELL = 2**31 - 1


class Block(NamedTuple):
    """Consecutive rows of a file, under one header.

    Attributes:
        frame: The cells.
        lines: Each row's line, or its row in a sheet.
        delimiter: Of a text file.
        value_labels: By column, the number behind each label of a Stata or SPSS file.
    """

    frame: pd.DataFrame
    lines: Sequence[int] | None = None
    delimiter: str = ""
    value_labels: dict[str, dict[str, str]] | None = None


def read_blocks(path: Path, expected: Collection[str]) -> list[Block]:
    """A file's rows. Its header is the first row that holds most of the `expected` names."""
    reader = _READERS.get(path.suffix.lower(), _delimited)
    try:
        return list(reader(path, expected))
    except InputError:
        raise
    except _UNREADABLE as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Cannot read {path}: {reason}. Check the path and the file.") from error


def is_table(path: Path) -> bool:
    """Whether the name is that of a format of tables."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return suffix in (".csv", ".tsv", ".txt", ".dat", *_READERS)


def _header(rows: Iterable[Sequence[Any]], expected: Collection[str]) -> tuple[int, bool, int, int]:
    """How well the best of the first rows does as a header; third is minus its place."""
    wanted = {name.lower() for name in expected}
    scores = (
        (len(wanted & {str(cell).strip().lower() for cell in row}), len(row) > 1, -place, len(row))
        for place, row in enumerate(islice(rows, _HEADER_WITHIN))
    )
    return max(scores, default=(0, False, 0, 0))


def _blocks(
    rows: Iterator[tuple[int, list[Any]]], skipped: int, expected: Collection[str], dtype: Any
) -> Iterator[Block]:
    """Numbered rows under their header, which recurs where files were joined end to end."""
    titles = [row for _, row in islice(rows, skipped)]
    _, header = next(rows, (0, []))
    keys = [cell for cell in header if str(cell).strip() in expected and not str(cell).isdigit()]
    body: list[list[Any]] = []
    lines: list[int] = []

    def block() -> Block:
        names = [str(name).strip() or f"Unnamed: {place}" for place, name in enumerate(header)]
        return Block(pd.DataFrame(body, columns=names, dtype=dtype), lines)

    for line, row in rows:
        if row == header or row in titles or not any(str(cell).strip() for cell in row):
            continue
        is_header = len(keys) > 1 and keys[0] in row and all(key in row for key in keys)
        if is_header or len(body) == _CHUNK:
            yield block()
            body, lines = [], []
        if is_header:
            header = row
        elif len(row) < len(header) or any(map(str.strip, row[len(header) :])):
            raise csv.Error(f"{len(row)} cell(s), but the header has {len(header)}")
        else:
            body.append(row[: len(header)])
            lines.append(line)
    yield block()


def _delimited(path: Path, expected: Collection[str]) -> Iterator[Block]:
    """With `csv`, because the readers of DuckDB, Arrow and pandas each let a broken line pass."""
    csv.field_size_limit(_LONGEST_CELL)
    text = read_text(path)
    file = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    first = list(islice(file, _HEADER_WITHIN))

    def score(delimiter: str) -> tuple[int, bool, int, int]:
        cells = (next(csv.reader([x], delimiter=delimiter, skipinitialspace=True)) for x in first)
        return _header(cells, expected)

    delimiter = max(_DELIMITERS, key=score)
    skipped = -score(delimiter)[2]
    # Unless cells are padded, a lone space is kept: it may be the space bar.
    padded = f"{delimiter} " in "".join(first[skipped : skipped + 1])
    padded |= bool(re.search(rf'[{delimiter}] +"[^"\r\n{delimiter}]', text))
    line = 0

    def rows() -> Iterator[tuple[int, list[str]]]:
        nonlocal line
        file.seek(0)
        options: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": padded}
        yield from ((0, next(csv.reader([x], **options))) for x in islice(file, skipped))
        reader = csv.reader(file, strict=True, **options)
        line = skipped + 1
        for row in reader:
            yield line, row
            line = skipped + reader.line_num + 1

    try:
        for block in _blocks(rows(), skipped, expected, TEXT):
            yield block._replace(delimiter=delimiter)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. Complete or remove the line, check its quotation "
            f"marks, and quote cells that hold {delimiter!r}."
        ) from error


def _workbook(path: Path, expected: Collection[str]) -> Iterator[Block]:
    """The one sheet that has the columns."""
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    scores = {name: _header(sheet.to_numpy(), expected) for name, sheet in sheets.items()}
    best = max(scores, key=scores.__getitem__)
    rivals = [name for name, score in scores.items() if score[0] == scores[best][0] > 0]
    if len(rivals) > 1:
        raise InputError(
            f"{path}: the sheets {rivals[0]!r} and {rivals[1]!r} both have the columns. Keep one, "
            "or save each as a file and pass their folder."
        )
    rows = enumerate(sheets[best].to_numpy().tolist(), 1)
    for block in _blocks(rows, -scores[best][2], expected, object):
        yield block._replace(frame=block.frame.mask(block.frame == "").infer_objects())


def _parquet(path: Path, expected: Collection[str]) -> Iterator[Block]:
    # With NumPy's dtypes, pandas rounds long integers beside a gap and fails on Arrow lists.
    frame = pd.read_parquet(path.resolve(), dtype_backend="pyarrow")
    saved = pq.ParquetDataset(path.resolve()).schema.pandas_metadata or {"columns": []}
    # Parquet has no category of numbers, but pandas records which columns were categories.
    categories = {str(c["name"]) for c in saved["columns"] if c["pandas_type"] == "categorical"}
    frame = with_index(frame)
    for place, name in enumerate(frame.columns):
        values = plain(frame.iloc[:, place])
        frame.isetitem(place, values.astype("category") if name in categories else values)
    yield Block(frame)


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Named levels of the index become columns, unless a column has that name already."""
    cells = frame.set_axis([str(name).strip() for name in frame], axis=1).reset_index(drop=True)
    for level, name in reversed(list(enumerate(frame.index.names))):
        if name is not None and str(name).strip() not in cells:
            cells.insert(0, str(name).strip(), frame.index.get_level_values(level))
    return cells


def _statistical(path: Path, expected: Collection[str]) -> Iterator[Block]:
    """Stata, SPSS or SAS. Values that the file declares missing arrive as NaN."""
    frame, about = _STATISTICAL[path.suffix.lower()](str(path))
    single = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    frame = frame.astype({name: np.float32 for name in single if frame[name].dtype == float})
    value_labels = {}
    for name, labels in about.variable_value_labels.items():
        values = frame[name]
        unlabelled = np.sort(values[values.notna() & ~values.isin(labels)].unique())
        if not len(unlabelled):
            value_labels[name] = {str(label).strip(): str(x) for x, label in labels.items()}
        elif values.dtype.kind in "iuf":
            # The labelled ends of a scale stay numbers. A label far from them, as 99 for
            # "refused" often is, is a word among numbers.
            gap = np.diff(unlabelled).max(initial=1)
            labels = {x: y for x, y in labels.items() if _distance(x, values) > gap}
        frame[name] = values.astype(object).replace(labels).infer_objects()
    yield Block(frame, value_labels=value_labels)


def _distance(value: Any, values: pd.Series) -> float:
    """From a labelled value to the nearest other one. A label of Stata's `.a` has none."""
    return 0 if isinstance(value, str) else (values[values != value] - value).abs().min()


_STATISTICAL: dict[str, Callable[[str], Any]] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}
_READERS = {
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook),
    **dict.fromkeys(_STATISTICAL, _statistical),
}
_UNREADABLE = (
    *(OSError, ValueError, TypeError, pa.ArrowException, CalamineError),
    *(pyreadstat.ReadstatError, pyreadstat.PyreadstatError),
)
