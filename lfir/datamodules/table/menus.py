"""The options of each step and the one that was taken, in each shape that a table can have."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Options
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.known import known_labels
from lfir.datamodules.table.layout import TableLayout
from lfir.datamodules.table.legal import legal_actions
from lfir.datamodules.table.order import Order
from lfir.datamodules.table.trials import with_missed_trials_empty
from lfir.errors import InputError, first_few, nearest
from lfir.logic.formula import ANY_ACTION, Action
from lfir.logic.packed import Array, Labels

MAX_ALTERNATIVES = 1000


class Menu(ABC):
    """What was on offer.

    Attributes:
        options: Per decision, the legal options.
        present: (N, S) which alternatives are on offer.
        identity: (N, S) or (N, 1) their names.
    """

    options: list[Options]
    present: Array
    identity: Labels

    def __init__(self, cells: Cells, layout: TableLayout, order: Order) -> None:
        self.cells = cells
        self.layout = layout
        self.order = order

    @abstractmethod
    def taken(self, decision: int) -> Array:
        """(S,) the option that was taken; -1 where the table does not say."""

    def of_step(self, name: str, values: Array) -> Array:
        """A column's values (rows,) as (S,)."""
        return values[self.order.row]

    def of_objects(self, values: Array, empty: float) -> Array:
        """A column's values (rows,) as (N, S)."""
        raise NotImplementedError("only in long format is a row an alternative")

    def frame(self, values: Sequence[Array], illegal: float) -> pd.DataFrame:
        """A row for each of the source's, and a column per action, level or bin."""
        columns = {}
        for number, some in enumerate(values):
            options = self.options[number].discrete
            for action in options.actions[self.is_binary(number) :]:
                where, step, *_ = options.groundings[action]
                columns[action.name] = np.full(len(self.order.row), illegal)
                columns[action.name][self.order.row[step]] = some[where]
        return pd.DataFrame(columns)

    def rows_of(self, options: Array) -> Array:
        """The rows of some options of the first decision."""
        return self.order.row[self.options[0].step[options]]

    def is_binary(self, decision: int) -> bool:
        """Whether a decision is a yes/no column."""
        return not (self.layout.choices or self.options[decision].graded)

    def _named(self, decision: int, names: Sequence[str]) -> Array:
        """(S,) the option whose action a column names. `names` are in the order of the actions."""
        column = self.layout.actions[decision]
        cells = with_missed_trials_empty(self.cells, self.layout, column)
        codes, found = known_labels(cells, column, names, verbatim=True)
        number = {name: index for index, name in enumerate(names)}
        for code, action in enumerate(found):
            if action not in number:
                message = f"the rules know no action {action!r}. {nearest(action, number)}"
                raise self.cells.source.error(int(np.argmax(codes == code)), column, message)
        kinds = np.array([*(number[action] for action in found), -1])
        return self._option_of(decision, kinds[codes[self.order.row]])

    def _option_of(self, decision: int, kind: Array) -> Array:
        """(S,) the option of each step's action (S,), which is -1 where there is none."""
        options = self.options[decision]
        found = np.flatnonzero(options.kind == kind[options.step])
        chosen = np.full(len(kind), -1)
        chosen[options.step[found]] = found
        if (barred := (chosen < 0) & (kind >= 0)).any():
            action = options.actions[kind[barred][0]].name
            message = f"{action!r} was chosen but is not legal there. Correct --data.legal."
            row = self.order.row[barred][0]
            raise self.cells.source.error(row, self.layout.actions[decision], message)
        return chosen


class ActionColumn(Menu):
    """One column names the action."""

    def __init__(self, cells: Cells, layout: TableLayout, order: Order) -> None:
        super().__init__(cells, layout, order)
        legal = legal_actions(cells, layout)[order.row]
        options = Options.from_mask(list(map(Action, layout.choices)), legal, True)
        self.options = [replace(options, levels=tuple(map(layout.order, layout.levels)))]
        self.present = legal.T
        self.identity = Labels(np.arange(len(layout.choices))[:, None], list(layout.choices))

    def taken(self, decision: int) -> Array:
        return self._named(0, self.layout.choices)


class OwnColumns(Menu):
    """Each column is a decision of its own: yes or no, a level, or an amount."""

    def __init__(self, cells: Cells, layout: TableLayout, order: Order) -> None:
        super().__init__(cells, layout, order)
        legal = dict(
            zip(layout.action_names, legal_actions(cells, layout)[order.row].T, strict=True)
        )
        self.options = [self._options(column, legal) for column in layout.actions]
        self.present = np.ones((1, len(order.row)), bool)
        self.identity = Labels(np.full((1, 1), -1), [])

    def _options(self, column: str, legal: Mapping[str, Array]) -> Options:
        layout = self.layout
        if amount := layout.amount(column):
            return Options.of_amount(amount, len(self.order.row), layout.prefix(column))
        names = layout.names_in(column)
        allowed = np.column_stack([legal[name] for name in names])
        if column not in layout.levels:
            allowed = np.column_stack([np.ones_like(allowed), allowed])
            return Options.from_mask((Action(f"no {column}"), Action(column)), allowed)
        if not allowed.any(1).all():
            message = "no level is legal. Allow one in --data.legal."
            raise self.cells.source.error(self.order.row[allowed.any(1).argmin()], column, message)
        options = Options.from_mask([*map(Action, names)], allowed)
        return replace(options, levels=(layout.order(column),), prefix=layout.prefix(column))

    def taken(self, decision: int) -> Array:
        column = self.layout.actions[decision]
        if column in self.layout.levels:
            return self._named(decision, list(self.layout.levels[column]))
        amount = column in self.layout.amounts
        said = 0 * self.cells.numbers(column) if amount else self.cells.flags(column)
        return self._option_of(decision, np.nan_to_num(said[self.order.row], nan=-1).astype(int))


class LongFormat(Menu):
    """Each row is an alternative, and a yes/no column marks the one that was chosen."""

    def __init__(self, cells: Cells, layout: TableLayout, order: Order) -> None:
        super().__init__(cells, layout, order)
        codes, names = self._alternatives()
        offered = np.ones(len(codes), bool)
        if isinstance(layout.legal, str):
            cells.source.require(layout.legal, "--data.legal")
            offered = cells.flags(layout.legal, required=True) == 1
        by_step = np.lexsort((codes, order.step))
        repeats = (np.diff(order.step[by_step]) == 0) & (np.diff(codes[by_step]) == 0)
        if repeats.any():
            first, second = by_step[repeats.argmax() :][:2]
            message = (
                f"{cells.source.position(first)} has the same episode, time and alternative. "
                "Give each choice its own --data.time."
            )
            raise cells.source.error(second, str(layout.alternative), message)
        self._rows = by_step[offered[by_step]]  # (P,) the row of each option
        self._step = order.step[self._rows]
        counts = np.bincount(self._step, minlength=len(order.row))
        if not 0 < counts.min() <= counts.max() <= MAX_ALTERNATIVES:
            row = order.row[counts.argmin() if not counts.min() else counts.argmax()]
            message = f"a choice needs 1 to {MAX_ALTERNATIVES} available alternatives."
            raise cells.source.error(row, str(layout.alternative), message)
        starts = np.concatenate([[0], np.cumsum(counts)])
        kind = codes[self._rows]
        self._object = np.arange(len(kind)) - starts[self._step] if layout.anonymous else kind
        self._shape = (counts.max() if layout.anonymous else len(names), len(counts))
        args = np.column_stack([self._object, np.zeros_like(kind)]).astype(np.int16)
        if layout.anonymous:
            self.options = [Options((ANY_ACTION,), starts, np.zeros_like(kind), args, True)]
            self.identity = Labels(self.of_objects(codes, -1), names)
        else:
            self.options = [Options(tuple(map(Action, names)), starts, kind, args, True)]
            self.identity = Labels(np.arange(len(names))[:, None], names)
        self.present = self.of_objects(offered, False)

    def _alternatives(self) -> Labels:
        """Known alternatives keep their numbers. Others follow, and get only the shared rules."""
        column = str(self.layout.alternative)
        known = self.layout.choices
        self.cells.source.require(column, "--data.alternative")
        codes, names = known_labels(self.cells, column, known, required=True)
        number = {name: index for index, name in enumerate(dict.fromkeys([*known, *names]))}
        if len(number) > len(known) and not self.layout.anonymous:
            if len(number) > MAX_ALTERNATIVES:
                raise InputError(f"{column!r} has {len(names):,} alternatives. Name fewer.")
            unseen = first_few(map(repr, list(number)[len(known) :]))
            warnings.warn(
                f"{self.cells.source.name}, column {column!r}: only the choose(X) rules apply to "
                f"the unseen alternative(s) {unseen}.",
                stacklevel=2,
            )
        return Labels(np.array([number[name] for name in names], np.int32)[codes], list(number))

    def of_step(self, name: str, values: Array) -> Array:
        """A value may stand on all rows of a choice or on only some, but not differ among them."""
        filled = values >= 0 if values.dtype.kind == "i" else ~np.isnan(values)
        found = values[self.order.row]
        found[self.order.step[filled]] = values[filled]
        if (torn := filled & (values != found[self.order.step])).any():
            message = "the value differs within one choice. Give all of its rows the same."
            raise self.cells.source.error(int(torn.argmax()), name, message)
        return found

    def rows_of(self, options: Array) -> Array:
        return self._rows[options]

    def of_objects(self, values: Array, empty: float) -> Array:
        spread = np.full(self._shape, empty, values.dtype)
        spread[self._object, self._step] = values[self._rows]
        return spread

    def taken(self, decision: int) -> Array:
        column = self.layout.actions[0]
        said = self.cells.flags(column)
        if len(barred := np.setdiff1d(np.flatnonzero(said == 1), self._rows)):
            message = "this alternative was chosen but is not available. Correct --data.legal."
            raise self.cells.source.error(barred[0], column, message)
        marked = np.flatnonzero(said[self._rows] == 1)
        yeses = np.bincount(self.order.step, said == 1)
        answered = np.bincount(self.order.step, ~np.isnan(said)) > 0
        chosen = np.full(len(yeses), -1)
        chosen[self._step[marked]] = marked
        if (wrong := answered & (yeses != 1)).any():
            step = wrong.argmax()
            message = (
                f"{yeses[step]:.0f} alternatives of this choice are marked as chosen. Mark exactly "
                "one; leave all empty for a missed trial; or add an alternative for none."
            )
            raise self.cells.source.error(self.order.row[step], column, message)
        return chosen

    def frame(self, values: Sequence[Array], illegal: float) -> pd.DataFrame:
        """A row for each of the source's, and one column."""
        found = np.full(len(self.order.step), illegal)
        found[self._rows] = values[0]
        return pd.DataFrame({"probability": found})


def menu_of(cells: Cells, layout: TableLayout, order: Order) -> Menu:
    """The menu for the table's shape."""
    shape = LongFormat if layout.alternative else ActionColumn if layout.choices else OwnColumns
    return shape(cells, layout, order)
