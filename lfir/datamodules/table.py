"""Any table with one row per decision."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np
import pandas as pd

from lfir.data.task import SPLITS, Task, split_groups
from lfir.data.transitions import Successors
from lfir.datamodules.base import DemonstrationData
from lfir.errors import InputError
from lfir.logic.packed import Array, Labels
from lfir.sources.table.cells import Cells
from lfir.sources.table.encoding import Table, encode
from lfir.sources.table.inference import infer_schema
from lfir.sources.table.invention import giveaways, invent
from lfir.sources.table.reading import TableReader
from lfir.sources.table.source import Source, read_source
from lfir.sources.table.states import TableStates
from lfir.sources.table.times import read_times


class TableData(DemonstrationData):
    """A CSV, TSV or Parquet file, possibly gzipped. Predicates are invented from its columns.

    Args:
        path: The file.
        episode: The column that says which rows belong together.
        action: The column of the action taken; or a list of yes/no columns, one per action.
        time: The column that orders an episode's rows. Without it, they are in file order.
        group: A column to split by instead of the episode, such as the patient.
        ignore: Columns that rules may not use.
        categorical: Columns whose numbers are codes.
        keep: Columns to use even though they look like identifiers.
        predicates: Named tests, as in {fever: temperature > 38}.
        legal: A column that lists the legal actions, separated by |; or a yes/no column by action.
        missing: Further spellings of a missing value.
        decimal: The decimal mark, where the values leave it in doubt.
        time_format: The strptime form of the times, where they leave it in doubt.
        time_unit: What a numeric time counts: seconds, minutes, hours or days.
        validation: The share of episodes or groups that helps choose the number of rules.
        test: The share held out for the reported figures.
        split_seed: Chooses those episodes or groups.
        subgroups: Columns by which the report breaks down the held-out figures.
        later_from: Also hold out every group that has a row at or after this time.
        later_column: The column that `later_from` refers to, if not the time.
        terminal: For rewards: a yes/no column, yes on a last row after which the episode really
            ended. Other episodes count as cut off.
        state: For rewards: a column that numbers the states of `transitions`, from 0.
        transitions: For rewards: a .npy file of probabilities (action, state, next state).
    """

    unit = "episodes"
    optional: tuple[str, ...] = ()
    meanings: Mapping[str, str] = MappingProxyType({})

    def __init__(
        self,
        path: str,
        episode: str,
        action: str | list[str],
        time: str | None = None,
        group: str | None = None,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
        keep: list[str] | None = None,
        predicates: dict[str, str] | None = None,
        legal: str | dict[str, str] | None = None,
        missing: list[str | float] | None = None,
        decimal: str | None = None,
        time_format: str | None = None,
        time_unit: str | None = None,
        validation: float = 0.15,
        test: float = 0.15,
        split_seed: int = 0,
        subgroups: list[str] | None = None,
        later_from: str | float | None = None,
        later_column: str | None = None,
        terminal: str | None = None,
        state: str | None = None,
        transitions: str | None = None,
    ) -> None:
        super().__init__()
        self.path, self.binary, self.group = path, not isinstance(action, str), group
        self.roles = TableReader(
            episode,
            time,
            [action] if isinstance(action, str) else list(action),
            named=predicates or {},
            legal=legal,
            time_format=time_format,
            time_unit=time_unit,
            decimal=decimal,
            missing=[str(value).removesuffix(".0") for value in missing or ()],
        )
        self.ignore, self.categorical, self.keep = ignore or [], categorical or [], keep or []
        self.shares, self.subgroups = (validation, test, split_seed), subgroups or []
        self.later_from, self.later_column = later_from, later_column or time
        self.terminal, self.state, self.transitions = terminal, state, transitions

    def source(self) -> Source:
        return read_source(self.path, [*self.roles.keys, *self.roles.outcomes])

    def load(self) -> Task:
        source = self.source()
        cells = Cells(source, self.roles.decimal, tuple(self.roles.missing))
        apart = {"group": self.group, "terminal": self.terminal}
        for option, name in (apart | {"state": self.state}).items():
            if name:
                source.require(name, f"--data.{option}")
        ignore = [*self.ignore, *(name for name in apart.values() if name)]
        roles = replace(self.roles, optional=self.optional, meanings=dict(self.meanings))
        schema, left_out = infer_schema(
            cells, roles, self.binary, ignore, self.categorical, self.keep
        )
        table = encode(cells, schema, [*schema.features, *schema.outcomes], history=True)
        data = table.demonstrations(self.group)
        later = np.isin(data.group, data.group[self._later(table)])
        split = np.full(len(data), SPLITS.index("later"))
        split[~later] = split_groups(data.group[~later], *self.shares)
        assert isinstance(schema, TableReader)
        successors = Successors(
            self._endings(table),
            [name for name in schema.features if name != schema.time],
            cells.numbers(self.state)[table.row] if self.state else None,
            self.matrix(),
            self.state_rows(),
            self.state,
        )
        train = data.take(np.flatnonzero(split == 0))
        assert isinstance(train.states, TableStates)
        notes = source.frame.attrs.get("notes", []) + [
            f"Left out column {name!r}: {reason}." for name, reason in left_out.items()
        ]
        return Task(
            schema,
            invent(train.states, schema),
            data,
            split,
            cells.labels(self.group, required=True).names if self.group else table.episodes,
            "groups" if self.group and self.unit == "episodes" else self.unit,
            source.frame.attrs.get("cohort", {}),
            notes + giveaways(train, train.states, schema),
            {name: _subgroup(table, name) for name in self.subgroups},
            successors,
        )

    def _later(self, table: Table) -> Array:
        if self.later_from is None:
            return np.zeros(len(table.row), bool)
        column = self.later_column or "time"
        table.cells.source.require(column, "--data.later_column")
        times, dated = read_times(table.cells, column, self.roles.time_format)
        given = Source(pd.DataFrame({column: [str(self.later_from)]}), "--data.later_from")
        start = read_times(Cells(given), column, "ISO8601" if dated else None)[0]
        if (times >= start).all() or not (times >= start).any():
            raise InputError(f"--data.later_from must fall within the range of {column!r}.")
        return times[table.row] >= start

    def _endings(self, table: Table) -> Array:
        if not self.terminal:
            return np.zeros(len(table.row), bool)
        ended = table.cells.flags(self.terminal)[table.row] == 1
        early = ended[:-1] & (np.diff(table.states.episode) == 0)
        if early.any():
            message = "the episode ends here but has later rows. Mark only its last row."
            raise table.cells.source.error(table.row[early.argmax()], self.terminal, message)
        return ended

    def matrix(self) -> Array | None:
        if self.transitions is None or isinstance(self.transitions, np.ndarray):
            return self.transitions
        try:
            return np.atleast_3d(np.load(self.transitions, allow_pickle=False)).astype(float)
        except (OSError, ValueError, EOFError) as error:
            message = f"Cannot read {self.transitions} ({error}). Write it with numpy.save."
            raise InputError(message) from error

    def state_rows(self) -> TableStates | None:
        return None


def _subgroup(table: Table, name: str) -> Labels:
    table.cells.source.require(name, "--data.subgroups")
    codes, names = table.cells.labels(name)
    if len(names) > 50:
        raise InputError(
            f"--data.subgroups: {name!r} has {len(names)} values. Bin it to 50 or fewer."
        )
    return Labels(codes[table.row], names)
