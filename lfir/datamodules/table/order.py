"""Sorts a table's rows into episodes and steps. In long format a step has several rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lfir.data.episodes import last_steps
from lfir.datamodules.overlap import TEST_FILE
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.layout import TableLayout, listed
from lfir.datamodules.table.times import HOURS_IN, read_order
from lfir.logic.packed import Array, Labels


@dataclass(frozen=True, eq=False)
class Order:
    """Where each row of a source falls.

    Attributes:
        step: (rows,) each row's step.
        row: (S,) each step's first row.
        episode: (S,) each step's episode, with the episodes' names.
        hours: (S,) the time, where it can be measured in hours.
        clock: (S,) orders the steps of a group: the time if it is a date, otherwise the episode's
            place.
    """

    step: Array
    row: Array
    episode: Labels
    hours: Array | None
    clock: Array

    @property
    def last(self) -> Array:
        """(S,) true at the last step of each episode."""
        return last_steps(self.episode.codes)


def order_rows(cells: Cells, layout: TableLayout, ordered: bool) -> Order:
    """Unless the rows must be `ordered`, a wide table may lack its episode and time."""
    source = cells.source
    episode, names = _episodes(cells, layout, ordered)
    rows = len(episode)
    times = np.zeros(rows) if layout.alternative else np.arange(rows)
    hours = None
    dated = False
    needed = ordered or layout.alternative or layout.time in source.frame
    if layout.time and len(names) < rows and needed:
        for name in layout.time_columns:
            source.require(name, "the time")
        times, dated = read_order(cells, layout.time_columns, layout.time_format)
        if dated or layout.time_unit:
            hours = times if dated else times * HOURS_IN[str(layout.time_unit)]
        elif layout.timed and ordered:
            raise source.error(0, layout.time, "the rules were fitted on dates. Give dates.")
    order = np.lexsort((times, episode))
    tied = np.append(False, (np.diff(episode[order]) == 0) & (np.diff(times[order]) == 0))
    if ordered and tied.any() and not layout.alternative:
        first, second = order[tied.argmax() - 1 :][:2]
        raise source.error(
            second,
            str(layout.time),
            f"duplicate time: {source.position(first)} has the same episode and time. Remove or "
            "merge one, or name several columns, as in --data.time '[session, trial]'. If each "
            "row is an alternative of one choice, pass --data.alternative.",
        )
    begins = ~tied if layout.alternative else np.ones(rows, bool)
    step = np.empty(rows, int)
    step[order] = np.cumsum(begins) - 1
    row = order[begins]
    clock = times if dated else _places(cells, layout, episode)
    clock = cells.numbers(layout.clock) if layout.clock and layout.clock in source.frame else clock
    timing = None if hours is None else hours[row]
    return Order(step, row, Labels(episode[row], names), timing, clock[row])


def key_labels(cells: Cells, columns: str | Sequence[str]) -> Labels:
    """The episodes or groups that some columns name, as in `7/2`. A test file's are its own."""
    first, *others = listed(columns)
    codes, names = cells.labels(first, required=True)
    for column in others:
        inner, parts = cells.labels(column, required=True)
        pairs, codes = np.unique(codes.astype(np.int64) * len(parts) + inner, return_inverse=True)
        names = [f"{names[pair // len(parts)]}/{parts[pair % len(parts)]}" for pair in pairs]
    if not cells.source.test_rows:
        return Labels(codes, names)
    apart = np.arange(len(codes)) >= len(codes) - cells.source.test_rows
    kept, codes = np.unique(codes + apart * len(names), return_inverse=True)
    marked = [*names, *(name + TEST_FILE for name in names)]
    return Labels(codes, [marked[code] for code in kept])


def _places(cells: Cells, layout: TableLayout, episode: Array) -> Array:
    """(rows,) each episode's place: by numbers such as its session's, and then in the file."""
    first = np.unique(episode, return_index=True)[1]
    inner = [name for name in layout.episode_columns[1:] if name in cells.source.frame]
    numbered = [name for name in inner if cells.kind(name, ordered=True) in ("number", "flag")]
    if not numbered:
        return first[episode]
    keys = [cells.numbers(name)[first] for name in reversed(numbered)]
    return np.lexsort([first, *keys]).argsort()[episode]


def _episodes(cells: Cells, layout: TableLayout, ordered: bool) -> Labels:
    source = cells.source
    if any(name in source.frame for name in layout.episode_columns) or layout.alternative:
        for name in layout.episode_columns:
            source.require(name, "the episode")
        return key_labels(cells, layout.episode)
    if ordered:
        warnings.warn(
            f"{source.name} has no column {layout.episode!r}, so each row is taken as the "
            "first of its own episode.",
            stacklevel=2,
        )
    rows = len(source.frame)
    return Labels(np.arange(rows), [str(row + 1) for row in range(rows)])
