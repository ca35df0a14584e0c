"""Builds the step table of an event log, in training and in prediction alike."""

import warnings

import numpy as np
import pandas as pd

from lfir.data.episodes import last_steps
from lfir.datamodules.events.durations import HOUR, milliseconds
from lfir.datamodules.events.moments import Moments, read_moments
from lfir.datamodules.events.recipe import EventRecipe
from lfir.datamodules.events.schedule import Schedule, schedule_steps
from lfir.datamodules.table.layout import listed
from lfir.datamodules.table.source import Source
from lfir.errors import first_few
from lfir.logic.packed import Array


def event_steps(source: Source, recipe: EventRecipe, upcoming: bool = False) -> pd.DataFrame:
    """One row per step, sorted by case and step.

    Without `recipe.every`, a step stands at a moment and decides the next one, whose time it does
    not know. With it, a step stands at a tick, knows the events up to and including that time, and
    decides those of the next interval.

    A case's first row, 0 in `recipe.decided`, is no decision: its columns of kinds hold the
    first moment, so that later rows can look back at it. Its time is that of the first moment, or
    on a clock one interval earlier.

    Args:
        source: The log.
        recipe: A recipe from `complete_recipe`.
        upcoming: Whether each case also gets a step that knows all of its events, to predict what
            follows in a case that is still running. That step is no decision either. A
            clock with a horizon stays as it is.

    Returns:
        The columns `recipe.own_columns`, and those of `recipe.value_names` that the log has.
        Values keep the type that they have in the source.
    """
    if not recipe.kinds:
        raise ValueError("The recipe has no kinds. Pass it through complete_recipe first.")
    moments = read_moments(source, recipe)
    _compare_with_training(moments, recipe)
    schedule = schedule_steps(moments, recipe, upcoming)
    decided = schedule.step > 0
    if upcoming and not recipe.horizon:
        decided &= ~last_steps(schedule.case)
    columns = {
        recipe.step: schedule.step,
        recipe.decided: decided.astype(np.int8),
        recipe.elapsed: schedule.elapsed / (HOUR if recipe.timed else 1),
    }
    if recipe.clock:
        columns[recipe.clock] = _clock(moments, schedule)
    for key in dict.fromkeys([*listed(recipe.case), *listed(recipe.group)]):
        if key in source.frame:
            columns[key] = _take(_groups(moments, key), schedule.case)
    for kind in recipe.kinds:
        columns |= _kind_columns(moments, schedule, recipe, kind)
    ordered = {name: columns[name] for name in recipe.own_columns if name in columns}
    for column, name in recipe.value_names.items():
        if column in source.frame:
            ordered[name] = _carried(moments, schedule, recipe, column)
    return pd.DataFrame(ordered, copy=False)


def _clock(moments: Moments, schedule: Schedule) -> Array:
    """Orders the steps of a person's cases: by when their decisions became known.

    Without dates, whole cases are in the order of the file.
    """
    if moments.dates is None:
        return np.unique(moments.cases.codes[moments.moment], return_index=True)[1][schedule.case]
    goes_on = np.append(np.diff(schedule.case) == 0, False)
    ended = np.maximum(moments.elapsed[moments.bounds[schedule.case + 1] - 1], schedule.elapsed)
    known = np.where(goes_on, np.roll(schedule.elapsed, -1), ended)
    return moments.dates[moments.bounds[schedule.case]] + known / HOUR


def _compare_with_training(moments: Moments, recipe: EventRecipe) -> None:
    source = moments.cells.source
    if moments.timed != recipe.timed:
        form = "dates" if recipe.timed else "plain numbers"
        raise source.error(0, recipe.time, f"the rules were fitted on {form}. Give {form}.")
    if unknown := sorted(set(moments.kinds.names) - set(recipe.kinds)):
        listed = first_few(map(repr, unknown))
        warnings.warn(
            f"{source.name}, column {recipe.event!r}: no rule knows the kind(s) {listed}. "
            "Only their times and values are used.",
            stacklevel=3,
        )


def _kind_columns(
    moments: Moments, schedule: Schedule, recipe: EventRecipe, kind: str
) -> dict[str, Array]:
    """The time since a kind, and whether it happens next."""
    marked = moments.holds(kind)
    latest = schedule.latest(marked)
    since = np.where(latest >= 0, schedule.elapsed - moments.elapsed[latest], np.nan)
    return {
        recipe.since(kind): since / (HOUR if recipe.timed else 1),
        kind: schedule.happens(marked).astype(np.int8),
    }


def _carried(moments: Moments, schedule: Schedule, recipe: EventRecipe, column: str) -> pd.Series:
    """The latest value that each step knows."""
    rows = moments.value_rows(column, recipe.values[column])
    latest = schedule.latest(rows >= 0)
    usable = latest >= 0
    if recipe.max_age:
        age = schedule.elapsed - moments.elapsed[latest]
        usable &= age <= milliseconds(recipe.max_age, "max_age")
    return _take(moments.cells.source.frame[column], np.where(usable, rows[latest], -1))


def _groups(moments: Moments, column: str) -> pd.Series:
    """Each case's name or group, which any one of its rows may give."""
    source = moments.cells.source
    codes, names = moments.cells.labels(column, verbatim=True)
    case = moments.cases.codes[moments.moment]
    group = np.full(len(moments.cases.names), -1)
    np.maximum.at(group, case, codes)
    if (lacking := group[case] < 0).any():
        raise source.error(int(lacking.argmax()), column, "this case has no group. Fill it in.")
    if (torn := (codes >= 0) & (codes != group[case])).any():
        message = "the group changes within a case. Give each case one group."
        raise source.error(int(torn.argmax()), column, message)
    return _take(pd.Series(names), group)


def _take(series: pd.Series, rows: Array) -> pd.Series:
    """The values at some positions; missing at -1."""
    return pd.Series(series.array.take(rows, allow_fill=True))
