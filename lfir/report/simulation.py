"""Lets a model make a table's choices itself, one step of every person at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lfir.choice.forecasts import OfAmount
from lfir.data.amounts import SAME, head_of
from lfir.data.demonstrations import feature, in_time
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.encoding import Table
from lfir.datamodules.table.known import known_labels
from lfir.datamodules.table.schema import TableSchema, remembers_people
from lfir.datamodules.table.source import Source
from lfir.errors import InputError
from lfir.logic.history import places
from lfir.logic.packed import Array, Labels
from lfir.report.predictions import numbers_if_possible

if TYPE_CHECKING:
    from lfir.model import Model

Outcomes = Callable[[pd.Series], Mapping[str, Any]]
"""From a row with its choice, the values of that row's outcome columns."""


def simulate(
    model: Model, frame: pd.DataFrame, outcomes: Outcomes | None, seed: int
) -> pd.DataFrame:
    """`Model.simulate`."""
    schema = model.schema
    if not isinstance(schema, TableSchema) or not isinstance(frame, pd.DataFrame):
        raise InputError("simulate needs a model that was fitted on a table, and a DataFrame.")
    trees = [rule.rule for rule in model.rules]
    used, _ = schema.columns_used(term for rule in trees for term in rule.terms)
    if outcomes is None and (needed := [name for name in schema.outcomes if name in used]):
        raise InputError(
            f"The rules read {needed[0]!r}, which follows from each choice. Pass outcomes=, a "
            f"function from a row to its outcomes, such as lambda row: {{{needed[0]!r}: ...}}."
        )
    simulation = _Simulation(model, schema, frame, np.random.default_rng(seed))
    repeats = any(head_of(name, SAME).name in schema.signature.actions for name in schema.actions)
    at_once = not (outcomes or repeats or set(used).intersection(schema.actions))
    turn = simulation.turn * (not at_once)
    unit = simulation.data.group if remembers_people(trees) else simulation.data.episode
    for number in range(turn.max() + 1):
        now = turn == number
        seen = np.flatnonzero((turn <= number) & np.isin(unit, unit[now], kind="table"))
        rows = simulation.choose(seen, now[seen])
        if outcomes:
            simulation.follow(np.flatnonzero(now), rows, outcomes)
    if not outcomes:  # The real ones belong to other choices.
        return simulation.result().drop(columns=simulation.outcome_columns, errors="ignore")
    return simulation.result()


class _Simulation:
    """Keeps each choice and outcome twice: in `cells` for the user, and in `columns` for rules.

    Attributes:
        turn: (S,) how many steps each step's person has made before it.
    """

    def __init__(
        self, model: Model, schema: TableSchema, frame: pd.DataFrame, rng: np.random.Generator
    ) -> None:
        self.model, self.schema, self.frame, self.rng = model, schema, frame, rng
        self.outcome_columns = [
            column for x in schema.outcomes for column in schema.attributes.get(x, {x: x}).values()
        ]
        absent = [name for name in self.outcome_columns if name not in frame]
        blank = frame.assign(**dict.fromkeys([*schema.actions, *absent], np.nan))
        self.table: Table = schema.read(blank, [x.rule for x in model.rules], ordered=True)
        self.data = self.table.demonstrations(partial=True)
        self.cells = {name: np.array(values, object) for name, values in blank.items()}
        self._place = np.zeros(0, int)  # In long format, the alternatives that were just chosen.
        self.columns = {
            name: Labels(x.codes.copy(), [*x.names]) if isinstance(x, Labels) else x.copy()
            for name, x in self.data.states.columns.items()
        }
        place = places(in_time(self.data))
        self.turn = place - pd.Series(place).groupby(self.data.group).transform("min").to_numpy()
        self.weights = np.broadcast_to(
            [x.weight for x in model.rules], (len(place), len(model.rules))
        )
        if model.population:
            self.weights = model.population.draw(model.rules, self.data, rng)

    def choose(self, seen: Array, now: Array) -> Array:
        """Decide at those of some steps that are `now`. Returns the frame's rows of the choices."""
        states = replace(self.data.states, columns=self.columns).take(seen)
        steps = seen[now]
        rows = self.table.rows[self.data.row[steps]]
        for column, made in zip(self.schema.actions, self.data.decisions, strict=True):
            options = made.options.take(seen)
            scores = np.zeros(len(options))
            for weights, rule in zip(self.weights.T, self.model.rules, strict=True):
                where, values = feature(rule.rule, states, options)
                scores[where] += weights[seen[options.step[where]]] * values
            if options.amount:
                forecast = OfAmount(options.amount, scores, states)
                self._write(column, steps, rows, forecast.quantile(self.rng.random(len(seen)))[now])
                continue
            chosen = options.best(scores + self.rng.gumbel(size=len(scores)))[now]
            if self.schema.alternative:
                rows = self._mark(column, steps, made.options.indices(seen)[chosen])
            elif made.binary:
                self._write(column, steps, rows, options.kind[chosen])
            else:
                names = [action.name.removeprefix(options.prefix) for action in options.actions]
                self._write(column, steps, rows, numbers_if_possible(names)[options.kind[chosen]])
        return rows

    def _mark(self, column: str, steps: Array, chosen: Array) -> Array:
        """In long format: 1 on each chosen option's row, and 0 on the others of its choice."""
        rows = self.table.rows[self.table.menu.rows_of(chosen)]
        self.cells[column][self.table.rows[np.isin(self.table.order.step, steps)]] = 0
        self._place = self.data.decisions[0].options.args[chosen, 0]
        if isinstance(marks := self.columns.get(column), np.ndarray):
            marks[:, steps] = 0.0
        self._write(column, steps, rows, np.ones(len(rows), int))
        return rows

    def follow(self, steps: Array, rows: Array, outcomes: Outcomes) -> None:
        """Ask for the outcomes of some choices."""
        given = pd.DataFrame(
            {name: values[rows] for name, values in self.cells.items()}, dtype=object
        )
        found = [outcomes(row) for _, row in given.set_axis(self.frame.index[rows]).iterrows()]
        if not all(isinstance(one, Mapping) for one in found):
            raise InputError("outcomes= must return a dict, such as {'payoff': 1}.")
        for column in dict.fromkeys(name for one in found for name in one):
            if (
                column not in self.outcome_columns
                and column in self.cells
                and column in self.schema.features
            ):
                raise InputError(
                    f"outcomes= gave {column!r}, which the model takes as known before."
                )
            self.cells.setdefault(column, np.full(len(self.frame), np.nan, object))
            values = [
                one.get(column, self.cells[column][row])
                for one, row in zip(found, rows, strict=True)
            ]
            self._write(column, steps, rows, np.array(values, object))

    def _write(self, column: str, steps: Array, rows: Array, values: Array) -> None:
        schema = self.schema
        self.cells[column][rows] = values
        name = column
        cell: tuple[Any, ...] = (steps,)
        for attribute, parts in schema.attributes.items():
            for action in (action for action, part in parts.items() if part == column):
                name, cell = attribute, (schema.choices.index(action), steps)
        if schema.alternative and name in schema.signature.per_object:
            cell = self._place, steps
        if (stored := self.columns.get(name)) is None:
            return
        cells = Cells(Source(pd.DataFrame({column: values}).infer_objects(), "outcomes="))
        if not isinstance(stored, Labels):
            stored[cell] = (
                cells.numbers(column) if name in schema.signature.numbers else cells.flags(column)
            )
            return
        codes, names = known_labels(cells, column, schema.signature.categories[name], verbatim=True)
        stored.names.extend(x for x in names if x not in stored.names)
        stored.codes[cell] = np.array([*map(stored.names.index, names), -1])[codes]

    def result(self) -> pd.DataFrame:
        """The frame, with the columns that were written."""
        kept = set(self.frame).difference([*self.schema.actions, *self.outcome_columns])
        written = {name: values for name, values in self.cells.items() if name not in kept}
        return self.frame.assign(**pd.DataFrame(written, self.frame.index).infer_objects())
