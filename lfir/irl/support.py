"""Which moves the demonstrations show. They say nothing about what nobody did."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lfir.data.demonstrations import Demonstrations, Options
from lfir.data.episodes import FEWEST
from lfir.logic.packed import Array, Labels
from lfir.logic.states import States

_FEWEST_PER_MOVE = 3  # Groups. Of two, each could tell what the other did.

Row = Sequence[float | str | None]


@dataclass(frozen=True)
class Support:
    """By action, the states in which it was taken, as values of some columns."""

    columns: Sequence[str]
    taken: Mapping[str, Sequence[Row]]

    @classmethod
    def of(cls, data: Demonstrations, columns: Sequence[str]) -> "Support":
        """From the steps of one decision, keeping the moves that enough groups made."""
        (made,) = data.decisions
        names = [action.name for action in made.options.actions]
        visitors = defaultdict[Row, set[int]](set)
        movers = defaultdict[tuple[str, Row], set[int]](set)
        rows = _rows(data.states, columns)
        for step in np.flatnonzero(data.weight).tolist():
            visitors[rows[step]].add(data.group[step])
            movers[names[made.options.kind[made.chosen[step]]], rows[step]].add(data.group[step])
        taken: dict[str, list[Row]] = {name: [] for name in names}
        for (name, row), groups in sorted(movers.items(), key=lambda move: repr(move[0])):
            if len(groups) >= _FEWEST_PER_MOVE and len(visitors[row]) >= FEWEST:
                taken[name].append([*row])
        return cls([*columns], taken)

    @property
    def labels(self) -> set[tuple[str, str]]:
        """The values of categories in the states, each with its column."""
        rows = [row for some in self.taken.values() for row in some]
        cells = (cell for row in rows for cell in zip(self.columns, row, strict=True))
        return {(column, value) for column, value in cells if isinstance(value, str)}

    def covers(self, states: States, options: Options) -> Array:
        """(P,) whether each option was taken, judged by those of the columns that `states` has."""
        shared = [index for index, name in enumerate(self.columns) if name in states.columns]
        rows = _rows(states, [self.columns[index] for index in shared])
        known = {
            (name, tuple(row[index] for index in shared))
            for name, some in self.taken.items()
            for row in some
        }
        pairs = zip(options.kind.tolist(), options.step.tolist(), strict=True)
        return np.array([(options.actions[kind].name, rows[step]) in known for kind, step in pairs])


def capped(reward: Array, covered: Array) -> Array:
    """(P,) a move that nobody made keeps its cost, but is never worth more than 0."""
    return np.where(covered, reward, np.minimum(reward, 0.0))


def _rows(states: States, columns: Sequence[str]) -> list[Row]:
    def cells(name: str) -> list[float | str | None]:
        column = states.columns[name]
        if isinstance(column, Labels):
            return [column.names[code] if code >= 0 else None for code in column.codes.tolist()]
        return [None if np.isnan(value) else value for value in column.tolist()]

    return list(zip(*map(cells, columns), strict=True)) if columns else [()] * states.steps
