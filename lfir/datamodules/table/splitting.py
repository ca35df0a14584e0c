"""Divides a table's steps into training, validation and test."""

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Demonstrations
from lfir.data.merging import codes_of
from lfir.data.task import SPLITS, split_groups
from lfir.datamodules.overlap import refuse_repeats
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.encoding import Table
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.source import Source
from lfir.datamodules.table.times import read_times
from lfir.errors import InputError
from lfir.logic.packed import Array


def split_table(table: Table, data: Demonstrations, options: TableOptions) -> Array:
    """(S,) each step's split."""
    rows = len(table.cells.source.frame)
    own = data.row >= rows - table.cells.source.test_rows
    if own.any():
        _refuse_repeats(data, own)
    later = np.isin(data.group, data.group[_later(table, options)]) & ~own
    split = np.where(own, SPLITS.index("test"), SPLITS.index("later"))
    share = 0 if own.any() or options.folds else options.test
    rest = ~own & ~later
    split[rest] = split_groups(data.group[rest], options.validation, share, options.split_seed)
    return split


def _refuse_repeats(data: Demonstrations, tested: Array) -> None:
    choice = codes_of(*(made.chosen - made.options.starts[:-1] for made in data.discrete.decisions))
    content = pd.util.hash_array(choice)
    for name in data.states.columns:
        for values in np.atleast_2d(data.states.numbers(name)):
            # A number keeps about seven digits in any format that a copy may be saved in.
            digest = pd.util.hash_array(np.nan_to_num(values, nan=np.inf).astype(np.float32))
            content = pd.util.hash_array(content + digest)
    refuse_repeats(content, choice, data.episode, tested)


def _later(table: Table, options: TableOptions) -> Array:
    if options.later_from is None:
        return np.zeros(table.states.steps, bool)
    column = options.later_column or table.layout.time or "time"
    table.cells.source.require(column, "--data.later_column")
    times, dated = read_times(table.cells, column, table.layout.time_format)
    given = Source(pd.DataFrame({column: [str(options.later_from)]}), "--data.later_from")
    start = read_times(Cells(given), column, "ISO8601" if dated else None)[0]
    if (times >= start).all() or not (times >= start).any():
        raise InputError(f"--data.later_from must fall within the range of {column!r}.")
    return times[table.order.row] >= start
