"""Completes a recipe from the training log, and checks the user's options against that log."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from lfir.datamodules.events.moments import Moments, read_moments
from lfir.datamodules.events.recipe import EventRecipe
from lfir.datamodules.table.actions import require_one_spelling
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.source import Source
from lfir.errors import InputError, nearest

MAX_KINDS = 500


def complete_recipe(
    source: Source, recipe: EventRecipe, numeric: Sequence[str] = ()
) -> tuple[EventRecipe, list[str]]:
    """Learn the kinds of event and the columns of values. Those in `numeric` hold amounts.

    Returns:
        The recipe for `event_steps`, and notes for the user.
    """
    moments = read_moments(source, recipe)
    _check_options(source, moments, recipe)
    for column in numeric:
        source.require(column, "--data.numeric")
    values, notes = _value_columns(moments.cells, recipe, numeric)
    # Without dates, cases named by several columns are ordered by their numbers, as in a table.
    several = not isinstance(recipe.case, str) and len(recipe.case) > 1
    ordered = moments.dates is not None if several else bool(recipe.group)
    recipe = replace(
        recipe,
        kinds=moments.kinds.names,
        actions=recipe.actions or moments.kinds.names,
        values=values,
        timed=moments.timed,
        clock="place in time" if ordered else None,
    )
    for name, count in Counter([*recipe.own_columns, *recipe.value_names.values()]).items():
        if count > 1:
            raise InputError(
                f"{source.name}: two columns of the steps would be named {name!r}. Rename the kind "
                "of event with --data.merge, or rename the column or list it in --data.ignore."
            )
    return recipe, notes


def _check_options(source: Source, moments: Moments, recipe: EventRecipe) -> None:
    group = [recipe.group] if recipe.group else []
    listed = {"ignore": recipe.ignore, "categorical": recipe.categorical, "group": group}
    for option, columns in listed.items():
        for column in columns:
            source.require(column, f"--data.{option}")
    kinds = moments.kinds.names
    if len(kinds) > MAX_KINDS:
        raise InputError(
            f"{source.name}, column {recipe.event!r}: {len(kinds):,} kinds of event; the limit is "
            f"{MAX_KINDS}. Name another column as --data.event, or use --data.merge."
        )
    fix = "Use one, or join them with --data.merge."
    require_one_spelling(moments.cells, recipe.event, moments.kinds, fix)
    written = Cells(source).labels(recipe.event, required=True).names
    _require_kinds(source, "merge", (k for old in recipe.merge.values() for k in old), written)
    _require_kinds(source, "drop", recipe.drop, [*written, *recipe.merge])
    for action in recipe.actions:
        if action in written and action not in kinds:
            raise InputError(f"--data.action: {action!r} is merged or dropped. Name what remains.")
    _require_kinds(source, "action", recipe.actions, kinds)
    if (recipe.every or recipe.max_age) and not moments.timed:
        message = "the times are plain numbers. Say what they count, as in --data.time_unit hours."
        raise source.error(0, recipe.time, message)
    if not recipe.horizon and len(moments.elapsed) == len(moments.cases.names):
        raise InputError(
            f"{source.name}: no case has events at two different times, so nothing is decided. "
            "Check --data.episode and --data.time."
        )


def _require_kinds(
    source: Source, option: str, kinds: Iterable[str], known: Collection[str]
) -> None:
    for kind in kinds:
        if kind not in known:
            hint = nearest(kind, known)
            raise InputError(f"--data.{option}: {source.name} has no event {kind!r}. {hint}")


def _value_columns(
    cells: Cells, recipe: EventRecipe, numeric: Sequence[str]
) -> tuple[dict[str, str], list[str]]:
    """What each column of values holds, and a note for each that is empty."""
    values = {}
    notes = []
    reserved = {*recipe.keys, *recipe.ignore, recipe.group}
    for column in sorted(set(cells.source.frame.columns) - reserved):
        holds = "text" if column in recipe.categorical else cells.kind(column)
        if holds == "empty":
            notes.append(f"Left out column {column!r}: it is empty.")
        elif column in numeric and column not in recipe.categorical:
            values[column] = "number"
        else:
            values[column] = holds
    return values, notes
