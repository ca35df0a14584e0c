"""Training steps as plain columns beside the choices, in any shape of table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lfir.data.demonstrations import Decision, Demonstrations
from lfir.logic.packed import Array, Labels
from lfir.logic.states import States

_MOST_ROWS = 10_000  # They show a correlation of 0.04, and bound the time that a check takes.


@dataclass(frozen=True)
class Choices:
    """A sample of N rows, sorted by group. A row is a step, or one alternative of a step.

    Attributes:
        taken: (D, N) for each decision, the number of the action.
        previous: (D, N) that of the row before in the episode; -1 if there is none.
        habit: (N,) how often the first decision's commonest action was taken earlier in the
            episode, less what is usual.
        group: (N,) the person.
        now: By name, (N,) a column's values or the codes of its labels; NaN where missing.
            Where rows are steps, a column of the alternatives has a first axis for them.
        before: The same, on the row before.
        alternatives: Whether the rows are alternatives. `taken` is then 1 on the chosen ones.
    """

    taken: Array
    previous: Array
    habit: Array
    group: Array
    now: Mapping[str, Array]
    before: Mapping[str, Array]
    alternatives: bool


def choices_of(data: Demonstrations, names: list[str]) -> Iterator[Choices]:
    """By step for the columns of a whole step, and by alternative for the others."""
    states = data.states
    per_object = [name for name in names if _cells(states.columns[name]).ndim == 2]
    named = states.identity.codes.shape[1] == 1  # Each place always holds the same alternative.
    shared = [name for name in names if named or name not in per_object]
    kinds = np.array([_taken(made, states) for made in data.decisions])
    yield _sample(data, shared, (np.arange(len(data)),), data.episode, kinds)
    if per_object:
        (made,) = data.decisions
        step, place = made.options.step, made.options.args[:, 0]
        identity = np.broadcast_to(states.identity.codes, (states.objects, len(data)))[place, step]
        chosen = np.isin(np.arange(len(step)), made.chosen).astype(int)
        series = data.episode[step].astype(np.int64) * (identity.max() + 1) + identity
        yield _sample(data, per_object, (place, step), series, chosen[None])


def _taken(made: Decision, states: States) -> Array:
    """(S,) the number of the action; for an amount, whether it is in the upper half."""
    if not made.options.amount:
        return made.options.kind[made.chosen]
    amounts = made.taken(made.options.amount.name, states)
    return (amounts > np.median(amounts[amounts < amounts.max()])).astype(int)


def mean_so_far(values: Array, opens: Array) -> Array:
    """(N,) the mean over the earlier rows of each series, with one row of 0 among them.

    `opens` (N,) marks the first row of each series.
    """
    row = np.arange(len(values))
    start = np.maximum.accumulate(np.where(opens, row, 0))
    total = np.cumsum(values) - values
    return (total - total[start]) / (row - start + 1)


def _cells(column: Array | Labels) -> Array:
    return column.codes if isinstance(column, Labels) else column


def _sample(
    data: Demonstrations, names: list[str], index: tuple[Array, ...], series: Array, taken: Array
) -> Choices:
    """Of the rows at an `index` into the columns. A row's past is the rest of its `series`."""

    def read(rows: Array) -> dict[str, Array]:
        place: tuple[Any, ...] = (..., *(axis[rows] for axis in index))
        return {name: data.states.numbers(name)[place] for name in names}

    step = index[-1]
    order = np.lexsort((series, data.group[step]))
    order = order[data.weight[step[order]] > 0]
    opens = np.diff(series[order], prepend=-1) != 0
    usual = taken[0, order] == np.bincount(taken[0, order]).argmax()
    kept = np.sort(np.random.default_rng(0).permutation(len(order))[:_MOST_ROWS])
    rows, earlier, first = order[kept], order[kept - 1], opens[kept]
    return Choices(
        taken[:, rows],
        np.where(first, -1, taken[:, earlier]),
        mean_so_far(usual - usual.mean(), opens)[kept],
        data.group[step[rows]],
        read(rows),
        {name: np.where(first, np.nan, values) for name, values in read(earlier).items()},
        alternatives=len(index) > 1,
    )
