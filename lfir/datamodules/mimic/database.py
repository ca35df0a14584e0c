"""Streams the native tables through DuckDB, within a fixed amount of memory."""

import glob
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from lfir.datamodules.mimic.layout import COLUMNS
from lfir.errors import InputError
from lfir.files import open_text

log = logging.getLogger("lfir")
_IDS = ("subject_id", "hadm_id", "stay_id", "icustay_id", "itemid")
_MISSING = ["", "NA", "NaN", "nan", "NaT", "NULL", "\\N"]  # As R, pandas and databases write it.


class Database:
    """A DuckDB connection beside the files of one download.

    Attributes:
        run: Executes a statement.
        columns: Each native table's header, in lower case.
        iv: Whether the files are MIMIC-IV, rather than MIMIC-III.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, tables: Mapping[str, Path]) -> None:
        self.connection = connection
        self.run = connection.execute
        self.tables = tables
        self.columns = {table: _header(table, path) for table, path in tables.items()}
        self.iv = "stay_id" in self.columns["icustays"]

    def number(self, query: str, parameters: list[Any] | None = None) -> int:
        """The one number that a query gives; for a DELETE, the number of rows removed."""
        return self.run(query, parameters).fetchall()[0][0]

    def optional(self, table: str, column: str) -> str:
        """SQL for a column that a native table may lack."""
        return column if column in self.columns[table] else "NULL"

    def load(self, name: str, table: str, query: str, **parameters: Any) -> None:
        """Create a table from a query in which `source` is one of the native tables."""
        path = self.tables[table]
        log.info("Reading %s", path.name)
        # DuckDB takes a path for a pattern, and a folder such as year=2020 for a column.
        source = """read_csv($path, header = true, delim = ',', quote = '"', escape = '"',
                             auto_detect = false, hive_partitioning = false, columns = $columns,
                             nullstr = $missing)"""
        # Ids are read as numbers, since pandas saves 50912 as 50912.0 in a column with a gap.
        columns = {x: "BIGINT" if x in _IDS else "VARCHAR" for x in self.columns[table]}
        parameters |= {"path": glob.escape(str(path)), "columns": columns, "missing": _MISSING}
        try:
            self.run(f"CREATE TABLE {name} AS WITH source AS (FROM {source}) {query}", parameters)
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise InputError(f"{path}: {reason}. Correct it, or use the native table.") from error


@contextmanager
def open_database(tables: Mapping[str, Path], scratch: Path | None) -> Iterator[Database]:
    """A database that keeps what does not fit in 1 GB in a private folder, until it is closed."""
    settings: dict[str, Any] = {
        "memory_limit": "1GB",
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
    }
    with (
        TemporaryDirectory(dir=scratch) as spill,
        duckdb.connect(config=settings | {"temp_directory": spill}) as connection,
    ):
        database = Database(connection, tables)
        threads = database.number("SELECT current_setting('threads')")
        database.run(f"SET threads = {min(threads, 4)}")  # Each needs its share of memory.
        database.run(f"SET enable_progress_bar = {sys.stdout.isatty()}")
        yield database


def check_patterns(patterns: Mapping[str, str]) -> None:
    """Refuse a regular expression that the database cannot run, by the option that gives it."""
    with duckdb.connect() as connection:
        for option, pattern in patterns.items():
            try:
                connection.execute("SELECT regexp_matches('', ?)", [pattern])
            except duckdb.Error as error:
                reason = str(error).partition(": ")[2].splitlines()[0]
                raise InputError(
                    f"The pattern for --data.{option} is broken: {reason}. Write it in RE2's "
                    "syntax, which has \\b for the edge of a word, but no look-around."
                ) from error


def _header(table: str, path: Path) -> list[str]:
    with open_text(path) as file:
        header = [name.strip().strip('"').lower() for name in file.readline().split(",")]
    if absent := [name for name in COLUMNS[table] if name not in header]:
        raise InputError(f"{path} has no column {absent[0]}. Use the native table.")
    return header
