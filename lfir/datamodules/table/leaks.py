"""Gives a table's task the checks that a new fit must pass."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from lfir.data.demonstrations import Demonstrations
from lfir.data.task import Check, Task
from lfir.datamodules.overlap import refuse_shared_names
from lfir.datamodules.table.choices import choices_of
from lfir.datamodules.table.encoding import Table
from lfir.datamodules.table.following import followers
from lfir.datamodules.table.layout import TableLayout
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.persons import refuse_divided_people
from lfir.datamodules.table.source import Source
from lfir.datamodules.table.telling import names_an_outcome, names_the_past
from lfir.errors import InputError
from lfir.logic.packed import Labels

AS_GIVEN = "lfir.as_given"
"""In the `attrs` of a frame whose columns are all features, and which is therefore not checked."""

_MOST_NAMED = 8


def without_leaks(task: Task, table: Table, options: TableOptions) -> Task:
    """The task, with the columns that are known before the choice, and with its checks."""
    layout = table.layout
    source = table.cells.source
    if source.frame.attrs.get(AS_GIVEN):
        return task
    for name in options.inputs:
        if name not in layout.attributes:
            source.require(name, "--data.inputs")
        if name in (*layout.outcomes, *layout.actions):
            raise InputError(f"--data.inputs: {name!r} is an outcome or action. List it once.")
    checks: list[Check] = []
    if not (layout.group or options.derived or layout.episode_columns[1:]):
        episodes = Labels(table.order.episode.codes[table.order.step], [*table.episodes])
        described = [*options.ignore, *layout.keys, *layout.outcomes, *options.inputs]
        (column,) = layout.episode_columns
        checks.append(partial(refuse_divided_people, table.cells, episodes, column, described))
    if source.test_rows and not options.test_renumbered:
        checks.append(refuse_shared_names)
    if not options.derived:
        checks.append(partial(_refuse_outcomes, source, layout, options))
    known = [name for name in layout.features if name not in layout.outcomes]
    return replace(task, known_before=known, checks=checks)


def _refuse_outcomes(
    source: Source, layout: TableLayout, options: TableOptions, task: Task, read: Collection[str]
) -> None:
    """No column that rules may `read` seems to follow from the choice, unless it is declared."""
    train = task.train
    declared = [
        *options.inputs,
        *(x for x, parts in layout.attributes.items() if {*parts.values()} <= {*options.inputs}),
    ]
    open_ = [x for x in task.known_before if x in read and x not in (*declared, *layout.keys)]
    fixed = {name: _fixed(train, name) for name in open_}
    found = {x: "by its name" for x in open_ if names_an_outcome(x, fixed[x])}
    if not options.outcomes_given:
        place = {name: number for number, name in enumerate(source.frame.columns)}
        action = place[layout.actions[0]]
        # Two columns accuse each other alike. Declaring one answers for both, unless the file has
        # the other further right than it and the action, where outcomes are usually written.
        settled = [x for x in task.known_before if x not in (*open_, *layout.keys)]
        suspects = {
            x: [y for y in settled if place.get(x, 0) <= max(action, place.get(y, 0))]
            for x in open_
            if not (x in found or fixed[x] or names_the_past(x))
        }
        for rows in choices_of(train, layout.features) if suspects else ():
            found |= followers(rows, layout.categories, suspects, [*layout.outcomes, *found])
    if found:
        raise InputError(_message(source.name, found))


def _fixed(data: Demonstrations, name: str) -> bool:
    """Whether a column never changes within an episode, though episodes have several steps."""
    values = data.states.numbers(name)
    goes_on = np.diff(data.episode) == 0
    before, after = values[..., :-1], values[..., 1:]
    changes = (before != after) & ~(np.isnan(before) & np.isnan(after))
    return bool(goes_on.any() and not (changes & goes_on).any())


def _message(place: str, found: dict[str, str]) -> str:
    listed = [f"{name!r} ({reason})" for name, reason in found.items()]
    if len(listed) > _MOST_NAMED:
        listed[_MOST_NAMED:] = [", ".join(map(repr, list(found)[_MOST_NAMED:]))]
    return (
        f"{place}: rules would predict each choice from what may follow from it: "
        f"{'; '.join(listed)}. List the columns that are known only after the choice in "
        "--data.outcomes and those known before it in --data.inputs, or leave them out with "
        "--data.ignore."
    )
