"""From cells to states, options and choices, in episode and time order."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Decision, Demonstrations
from lfir.data.schema import Log, StepLabels
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.known import category_labels
from lfir.datamodules.table.layout import TableLayout
from lfir.datamodules.table.menus import menu_of
from lfir.datamodules.table.order import key_labels, order_rows
from lfir.datamodules.table.trials import trial_rows, with_missed_trials_empty
from lfir.logic.packed import Array, Labels, pack
from lfir.logic.states import States


class Table(Log):
    """A table as steps.

    Args:
        cells: The source.
        layout: What its columns mean.
        columns: Those to read.
        ordered: Whether the order of the rows matters. If not, episode and time may be absent.

    Attributes:
        whole: All the rows of the source.
        cells: Those that are trials, to which the rows of `order` refer.
        rows: Their places in `whole`.
    """

    def __init__(
        self, cells: Cells, layout: TableLayout, columns: Collection[str], ordered: bool
    ) -> None:
        self.whole = cells.source.frame
        if layout.choices and not layout.alternative:
            cells = with_missed_trials_empty(cells, layout)
        self.rows = trial_rows(cells, layout)
        self.cells = cells = replace(cells, source=cells.source.take(self.rows))
        self.layout = layout
        self.order = order_rows(cells, layout, ordered)
        self.menu = menu_of(cells, layout, self.order)
        self.options = self.menu.options
        self.episodes = self.order.episode.names
        self.groups = self._groups()
        self.states = States(
            self.order.episode.codes,
            pack(self.menu.present),
            columns={name: self._column(name) for name in columns},
            identity=self.menu.identity,
            hours=self.order.hours,
            tests=layout.formulas,
            group=self.groups.codes,
            clock=self.order.clock,
            levels=layout.levels,
        )

    def _groups(self) -> Labels:
        name = self.layout.group
        if name is None or name not in self.cells.source.frame:
            return self.order.episode
        codes, names = key_labels(self.cells, name)
        codes = self.menu.of_step(name, codes)
        if (torn := (np.diff(codes) != 0) & ~self.order.last[:-1]).any():
            message = "the group changes within an episode. Give each episode one group."
            raise self.cells.source.error(self.order.row[torn.argmax() + 1], name, message)
        return Labels(codes, names)

    @cached_property
    def _taken(self) -> list[Array]:
        return [
            self.menu.taken(decision) if name in self.whole else np.full(self.states.steps, -1)
            for decision, name in enumerate(self.layout.actions)
        ]

    @property
    def decided(self) -> Array:
        """(S,) false at a missed trial or a last observation, where some action is not given."""
        return np.min(self._taken, axis=0) >= 0

    def demonstrations(self, partial: bool = False) -> Demonstrations:
        for name in () if partial else self.layout.actions:
            self.cells.source.require(name, "the action")
        decisions = tuple(
            Decision(x, np.where(chosen < 0, x.starts[:-1], chosen), self.menu.is_binary(number))
            for number, (x, chosen) in enumerate(zip(self.options, self._taken, strict=True))
        )
        weight = self._weights()
        order = self.order
        return Demonstrations(
            self.states, decisions, self.groups.codes, order.row, weight, order.clock
        )

    def labels(self, step: int) -> StepLabels:
        frame = self.cells.source.frame
        times = [
            frame[x].iloc[self.order.row[step]] for x in self.layout.time_columns if x in frame
        ]
        time = "/".join(map(str, times)) or None
        codes, names = self.menu.identity
        objects = [names[code] for code in codes[:, step % codes.shape[1]]] if names else ()
        return StepLabels(time, (), objects)

    def frame(self, values: Sequence[Array], illegal: float) -> pd.DataFrame:
        return self._of_all_rows(self.menu.frame(values, illegal))

    def column(self, name: str) -> Array:
        self.cells.source.require(name, "by=")
        codes, names = self.cells.labels(name)
        return np.array([*names, None], object)[self.menu.of_step(name, codes)]

    def by_step(self, values: Mapping[str, Array]) -> pd.DataFrame:
        return self._of_all_rows(pd.DataFrame(values).iloc[self.order.step])

    def _of_all_rows(self, trials: pd.DataFrame) -> pd.DataFrame:
        found = trials.set_axis(self.rows)
        return found.reindex(pd.RangeIndex(len(self.whole))).reset_index(drop=True)

    def keys(self) -> pd.DataFrame:
        return self.whole[[key for key in self.layout.keys if key in self.whole]].astype("str")

    def _weights(self) -> Array:
        name = self.layout.weight
        if name is None or name not in self.cells.source.frame:
            return self.decided.astype(float)
        weight = np.where(self.decided, self.menu.of_step(name, self.cells.numbers(name)), 0.0)
        if (wrong := ~(weight >= 0)).any():
            message = "a weight must be 0 or more. Correct it."
            raise self.cells.source.error(self.order.row[wrong.argmax()], name, message)
        return weight

    def _column(self, name: str) -> Array | Labels:
        """(S,), or (N, S) for a column or attribute that differs between alternatives."""
        if name in self.layout.attributes:
            return self._attribute(name)
        cells = self._cells(name, name)
        values = cells.codes if isinstance(cells, Labels) else cells
        if name in self.layout.signature.per_object:
            values = self.menu.of_objects(values, -1 if isinstance(cells, Labels) else np.nan)
        else:
            values = self.menu.of_step(name, values)
        return Labels(values, cells.names) if isinstance(cells, Labels) else values

    def _attribute(self, name: str) -> Array | Labels:
        known = list(self.layout.categories.get(name, ()))
        values = np.full(self.menu.present.shape, -1 if known else np.nan)
        for alternative, column in self.layout.attributes[name].items():
            cells = self._cells(column, name)
            if isinstance(cells, Labels):
                known += [label for label in cells.names if label not in known]
                cells = np.array([*map(known.index, cells.names), -1])[cells.codes]
            values[self.layout.choices.index(alternative)] = cells[self.order.row]
        return Labels(values, known) if known else values

    def _cells(self, column: str, name: str) -> Array | Labels:
        """A column's rows, read as the kind of values that `name` holds."""
        source = self.cells.source
        layout = self.layout
        known = layout.signature.categories.get(name)
        if column not in source.frame:
            if name in layout.optional:
                warnings.warn(
                    f"{source.name} has no column {name!r}; it counts as no.", stacklevel=2
                )
            elif not self.order.last.all() or name not in layout.signature.outcomes:
                source.require(column, "the rules use it")
            rows = len(source.frame)
            return np.full(rows, np.nan) if known is None else Labels(np.full(rows, -1), [])
        if name in layout.signature.numbers:
            return self.cells.numbers(column)
        if known is None:
            return self.cells.flags(column)
        listed = name in layout.levels and not layout.choices
        cells = with_missed_trials_empty(self.cells, layout, name) if listed else self.cells
        return category_labels(cells, column, known, verbatim=name in layout.actions)
