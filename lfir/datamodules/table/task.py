"""From a table to a task."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.invention import invent
from lfir.data.task import Task
from lfir.data.transitions import Successors
from lfir.datamodules.table.actions import MOST_LEVELS
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.encoding import Table
from lfir.datamodules.table.identifiers import look_like_codes
from lfir.datamodules.table.inference import infer_layout
from lfir.datamodules.table.leaks import without_leaks
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.persons import person_among
from lfir.datamodules.table.schema import TableSchema
from lfir.datamodules.table.source import Source, with_test_rows
from lfir.datamodules.table.splitting import split_table
from lfir.errors import InputError
from lfir.logic.packed import Array, Labels
from lfir.logic.signature import Signature
from lfir.logic.states import States
from lfir.logic.vocabulary import Vocabulary


def table_task(
    source: Source,
    roles: TableSchema,
    options: TableOptions,
    test: Source | None = None,
    matrix: Array | None = None,
    rows: States | None = None,
) -> Task:
    """Infer the columns' kinds, split the rows, and invent predicates from those for training.

    Args:
        source: The table.
        roles: The roles that the user gave its columns.
        options: The other options.
        test: The user's own held-out rows.
        matrix: Known transitions; see `Successors`.
        rows: The columns of each of their states.
    """
    cells = Cells(source, roles.decimal, tuple(roles.missing))
    apart = {"group": roles.group, "weight": roles.weight, "clock": roles.clock}
    apart |= {"terminal": options.terminal}
    for option, name in (apart | {"state": options.state}).items():
        if name:
            source.require(name, f"--data.{option}")
    ignore = [*options.ignore, *filter(None, apart.values())]
    schema, left_out = infer_layout(cells, roles, options, ignore)
    if test:
        needed = [*schema.keys, *schema.actions, *schema.features, *filter(None, apart.values())]
        cells = Cells(with_test_rows(source, test, needed), cells.decimal, cells.missing)
    if not schema.group and len(schema.episode_columns) > 1:
        schema = replace(schema, group=person_among(cells, schema.episode_columns))
    table = Table(cells, schema, [*schema.features, *schema.actions], schema.history)
    cells = table.cells
    _ask_about_codes(table, [*roles.numbers, *options.keep, *options.summaries, options.state])
    data = table.demonstrations()
    split = split_table(table, data, options)
    train = data.take(np.flatnonzero(split == 0))
    if not train.weight.any():
        raise InputError(f"{source.name}: no training row has an action and a weight above 0.")
    summaries = [*options.summaries, *schema.time_columns]
    present = [x for x in schema.features if x not in (*schema.outcomes, *schema.time_columns)]
    state = (
        table.menu.of_step(options.state, cells.numbers(options.state)) if options.state else None
    )
    ended = _endings(table, data, options.terminal)
    successors = Successors(ended, present, state, matrix, rows, options.state)
    # Beside other columns, the numbers of the states are only names.
    barred = [options.state] if options.state and set(present) - {options.state} else []
    words = partial(_vocabulary, schema.signature, summaries, options, barred)
    task = Task(
        schema,
        words(train),
        data,
        split,
        table.groups.names,
        "groups" if schema.group else "episodes",
        source.frame.attrs.get("cohort", {}),
        [
            *source.frame.attrs.get("notes", ()),
            *(f"Left out column {name!r}: {reason}." for name, reason in left_out.items()),
            *_notes(table, data, options.derived),
            *(() if options.derived else _notes_on_numbers(table)),
        ],
        {name: _subgroup(table, name) for name in options.subgroups},
        None if schema.per_object or schema.alternative else successors,
        folds=options.folds,
        invent=words,
    )
    task = without_leaks(task, table, options)
    return replace(task, data=replace(task.data, row=table.rows[task.data.row]))


def _ask_about_codes(table: Table, settled: Sequence[str | None]) -> None:
    layout = table.layout
    episode = table.order.episode.codes[table.order.step]
    for name in layout.numbers:
        if name not in (*settled, *layout.attributes, *layout.time_columns):
            values = table.cells.numbers(name)
            if look_like_codes(name, values, episode):
                row = int(np.isnan(values).argmin())
                message = f"{values[row]:.0f} could be a code or an amount. List the column in "
                message += "--data.categorical or in --data.numeric."
                raise table.cells.source.error(row, name, message)


def _vocabulary(
    signature: Signature,
    summaries: Sequence[str],
    options: TableOptions,
    barred: Sequence[str],
    train: Demonstrations,
) -> Vocabulary:
    return invent(train, signature, summaries, options.timers, carried=options.carried).without(
        barred
    )


def _endings(table: Table, data: Demonstrations, terminal: str | None) -> Array:
    """(S,) true at a decision after which the episode ended. A last observation is no decision."""
    if not terminal:
        return np.zeros(len(data), bool)
    ended = table.menu.of_step(terminal, table.cells.flags(terminal)) == 1
    last = table.order.last
    before_observation = np.roll(last & (data.weight == 0), -1) & ~last
    if (early := ended & ~last & ~before_observation).any():
        message = "the episode ends here but has later rows. Mark only its last row."
        raise table.cells.source.error(data.row[early.argmax()], terminal, message)
    return ended | (before_observation & np.roll(ended, -1))


def _notes(table: Table, data: Demonstrations, derived: bool) -> list[str]:
    """A table that lfir has `derived` may end each episode in an observation, by design."""
    notes = []
    layout = table.layout
    source = table.cells.source
    if outside := len(table.whole) - len(table.rows):
        notes.append(f"Left out {outside:,} row(s) with neither a time nor an action.")
    if len(missed := data.row[~table.decided & ~(derived & table.order.last)]):
        notes.append(
            f"{len(missed):,} step(s) lack an action, first in {source.position(missed.min())}. "
            f"Each is no decision, but later steps look back at it.{source.empty_advice}"
        )
    made = data.decisions[0]
    if (
        len(data.decisions) == 1 == len(made.options.discrete.actions) - 1
        and not layout.alternative
    ):
        taken = made.options.kind[made.chosen]
        rare = taken == int(taken.mean() <= 0.5)
        once = (np.bincount(data.episode, rare) == 1).all() and len(table.episodes) > 20
        if once and 0.05 < rare[table.order.last].mean() < 0.95:
            notes.append(
                "Exactly one row of every episode is chosen. If its rows are the alternatives of "
                "one choice, pass --data.alternative."
            )
    return notes


def _notes_on_numbers(table: Table) -> list[str]:
    """How action columns of many numbers were read."""
    layout = table.layout
    notes = [
        f"Read {name!r} as an amount, in steps of {amount['grain']:g}. If its numbers are codes, "
        "list it in --data.categorical."
        + " An empty cell is a missed step; write 0 for none."
        * (not table.decided.all())
        for name, amount in layout.amounts.items()
    ]
    numerals = all(name.lstrip("-").isdigit() for name in layout.choices)
    if numerals and len(layout.choices) > MOST_LEVELS and not (layout.levels or layout.alternative):
        notes.append(
            f"Read the numbers of {layout.actions[0]!r} as codes. If they are amounts, list it in "
            "--data.numeric."
        )
    return notes


def _subgroup(table: Table, name: str) -> Labels:
    table.cells.source.require(name, "--data.subgroups")
    codes, names = table.cells.labels(name)
    if len(names) > 50:
        raise InputError(
            f"--data.subgroups: {name!r} has {len(names)} values. Bin it to 50 or fewer."
        )
    return Labels(table.menu.of_step(name, codes), names)
