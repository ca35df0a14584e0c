"""From cells to states, options and choices, in episode and time order."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lfir.data.demonstrations import Decision, Demonstrations, Options
from lfir.data.schema import Log, StepLabels
from lfir.errors import nearest
from lfir.logic.formula import Formula, Rule, literals
from lfir.logic.packed import Array, Labels
from lfir.sources.table.cells import Cells
from lfir.sources.table.legal import legal_actions
from lfir.sources.table.schema import TableSchema
from lfir.sources.table.states import TableStates
from lfir.sources.table.times import HOURS_IN, read_times


@dataclass(eq=False)
class Table(Log):
    """A table in step order. `row` (S,) is each step's position in the source."""

    cells: Cells
    schema: TableSchema
    states: TableStates
    row: Array
    episodes: list[str]

    def __post_init__(self) -> None:
        self.options = self._options()

    def labels(self, step: int) -> StepLabels:
        frame = self.cells.source.frame
        timed = self.schema.time in frame
        return StepLabels(str(frame[self.schema.time].iloc[self.row[step]]) if timed else None)

    def frame(self, values: Sequence[Array], illegal: float) -> pd.DataFrame:
        columns = {}
        for options, some in zip(self.options, values, strict=True):
            for action, (where, step, *_) in options.groundings.items():
                columns[action.name] = np.full(len(self.row), illegal)
                columns[action.name][self.row[step]] = some[where]
        return pd.DataFrame({name: columns[name] for name in self.schema.action_names})

    def keys(self) -> pd.DataFrame:
        cells = self.cells.source.frame
        return cells[[key for key in self.schema.keys if key in cells]].astype("str")

    def _options(self) -> list[Options]:
        legal = legal_actions(self.cells, self.schema)[self.row]
        if self.schema.choices:
            return [Options.from_mask(self.schema.decisions[0], legal)]
        return [
            Options.from_mask(actions, np.column_stack([np.ones_like(allowed), allowed]))
            for actions, allowed in zip(self.schema.decisions, legal.T, strict=True)
        ]

    def demonstrations(self, group: str | None = None) -> Demonstrations:
        decisions = []
        for name, options in zip(self.schema.outcomes, self.options, strict=True):
            self.cells.source.require(name, "the action")
            kind = self._taken(name)
            chosen = np.flatnonzero(options.kind == kind[options.step])
            if len(chosen) < len(kind):
                step = int(np.argmin(np.isin(np.arange(len(kind)), options.step[chosen])))
                action = options.actions[kind[step]].name
                message = f"{action!r} was chosen but is not legal there. Correct --data.legal."
                raise self.cells.source.error(self.row[step], name, message)
            decisions.append(Decision(options, chosen, binary=not self.schema.choices))
        episode = self.states.episode
        groups = self._groups(group) if group else episode
        return Demonstrations(
            self.states, tuple(decisions), episode, groups, self.row, np.ones(len(episode))
        )

    def _taken(self, name: str) -> Array:
        if not self.schema.choices:
            return self.cells.flags(name, required=True)[self.row].astype(int)
        codes, names = self.cells.labels(name, required=True)
        number = {choice: index for index, choice in enumerate(self.schema.choices)}
        for code, action in enumerate(names):
            if action not in number:
                message = f"the rules know no action {action!r}. {nearest(action, number)}"
                raise self.cells.source.error(int(np.argmax(codes == code)), name, message)
        return np.array([number[action] for action in names])[codes[self.row]]

    def _groups(self, name: str) -> Array:
        self.cells.source.require(name, "--data.group")
        groups = self.cells.labels(name, required=True).codes[self.row]
        torn = (np.diff(groups) != 0) & (np.diff(self.states.episode) == 0)
        if torn.any():
            message = "the group changes within an episode. Give each episode one group."
            raise self.cells.source.error(self.row[np.argmax(torn) + 1], name, message)
        return groups


def columns_used(rules: Iterable[Rule], schema: TableSchema) -> tuple[list[str], bool]:
    """The columns that some rules read, and whether they look at earlier rows."""
    columns: dict[str, None] = {}
    history = False

    def visit(formula: Formula) -> None:
        nonlocal history
        for predicate, *_ in literals(formula):
            history |= predicate.when != "now" or predicate.change
            if predicate.name in schema.named:
                visit(schema.formulas[predicate.name])
            else:
                columns[predicate.name] = None

    for rule in rules:
        visit(rule.body)
        if rule.scale:
            columns[rule.scale.column] = None
    return list(columns), history


def encode(cells: Cells, schema: TableSchema, columns: Collection[str], history: bool) -> Table:
    """Read the given columns. Unless `history` is needed, the table may lack episode and time."""
    source = cells.source
    rows = len(source.frame)
    if schema.episode in source.frame:
        episode, episodes = cells.labels(schema.episode, required=True)
    else:
        episode, episodes = np.arange(rows), [str(row + 1) for row in range(rows)]
        if history:
            warnings.warn(
                f"{source.name} has no column {schema.episode!r}, so each row is taken as the "
                "first of its own episode.",
                stacklevel=2,
            )
    has_past = len(episodes) < rows
    times, hours = np.arange(rows), None
    if schema.time and has_past and (history or schema.time in source.frame):
        source.require(schema.time, "the time")
        times, dated = read_times(cells, schema.time, schema.time_format)
        if dated or schema.time_unit:
            hours = times if dated else times * HOURS_IN[str(schema.time_unit)]
        elif schema.timed and history:
            raise source.error(0, schema.time, "the rules were fitted on dates. Give dates.")
    order = np.lexsort((times, episode))
    if history:
        _refuse_ties(cells, str(schema.time), order, episode, times)
    read = {name: _column(cells, schema, name, has_past) for name in columns}
    states = TableStates(read, episode, hours, schema.formulas).take(order)
    return Table(cells, schema, states, order, episodes)


def _refuse_ties(cells: Cells, column: str, order: Array, episode: Array, times: Array) -> None:
    tied = np.flatnonzero((np.diff(episode[order]) == 0) & (np.diff(times[order]) == 0))
    if len(tied):
        first, second = order[tied[0] : tied[0] + 2]
        raise cells.source.error(
            second,
            column,
            f"duplicate time: {cells.source.position(first)} has the same episode and time. "
            "Remove or merge one, or use a finer time.",
        )


def _column(cells: Cells, schema: TableSchema, name: str, has_past: bool) -> Array | Labels:
    source, outcome = cells.source, name in schema.outcomes
    if name not in source.frame:
        if name in schema.optional:
            warnings.warn(f"{source.name} has no column {name!r}; it counts as no.", stacklevel=2)
        elif has_past or not outcome:
            source.require(name, "the rules use it")
        return Labels(np.full(len(source.frame), -1), [])
    if name in schema.numbers:
        return cells.numbers(name)
    known = schema.signature.categories.get(name)
    if known is None:
        return cells.flags(name)
    labels = cells.labels(name, verbatim=outcome)
    if unseen := sorted(set(labels.names) - set(known)):
        warnings.warn(
            f"{source.name}, column {name!r}: no rule tests for the unseen value(s) "
            f"{', '.join(map(repr, unseen[:5]))}.",
            stacklevel=2,
        )
    return labels
