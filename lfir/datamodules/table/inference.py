"""Decides what kind of values each column of a training table holds."""

import warnings
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from lfir.datamodules.table.actions import MAX_ACTIONS, Layout, require_one_spelling, with_actions
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.dtypes import is_category
from lfir.datamodules.table.identifiers import labels_identify, named_as_codes, numbers_identify
from lfir.datamodules.table.layout import MOST_NAMED_ALTERNATIVES, TableLayout
from lfir.datamodules.table.leaks import AS_GIVEN
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.order import key_labels, order_rows
from lfir.datamodules.table.times import HOURS_IN, are_serial_dates, numeric_time_format, read_order
from lfir.datamodules.table.trials import trial_rows, with_missed_trials_empty
from lfir.errors import InputError, nearest
from lfir.logic.packed import Array, Labels

_FITTING = {"flag": {"flag"}, "number": {"flag", "number", "duration"}, "text": {"text", "code"}}


def infer_layout(
    cells: Cells, roles: Layout, options: TableOptions, ignore: Sequence[str]
) -> tuple[Layout, dict[str, str]]:
    """Fill in the columns' kinds, and return the columns left out with the reason for each.

    Columns that `roles` lists as numbers stay numbers, whatever they look like.
    """
    several, categorical, keep = options.several, options.categorical, options.keep
    legal = [roles.legal] if isinstance(roles.legal, str) else list((roles.legal or {}).values())
    members = [column for columns in roles.attributes.values() for column in columns.values()]
    listed = {"ignore": ignore, "categorical": categorical, "keep": keep, "attributes": members}
    listed |= {"numeric": roles.numbers}
    outcomes = [name for name in roles.outcomes if name not in roles.attributes]
    _check_roles(cells, roles, several, legal=legal, outcomes=outcomes, **listed)
    if not several and not roles.alternative:
        cells = with_missed_trials_empty(cells, roles)
    cells = replace(cells, source=cells.source.take(trial_rows(cells, roles)))
    episode = key_labels(cells, roles.episode).codes
    if roles.time and not (roles.time_format or roles.time_unit or roles.periods):
        roles = replace(roles, time_format=numeric_time_format(cells, roles.time))
    dated = bool(roles.time and read_order(cells, roles.time_columns, roles.time_format)[1])
    asked = {*keep, *categorical, *roles.numbers}
    reserved = {
        *roles.episode_columns,
        roles.alternative,
        *roles.actions,
        *legal,
        *ignore,
        *members,
    }
    reserved |= set(cells.source.added) - asked
    for name in roles.time_columns:
        kind = cells.kind(name, ordered=True)
        if kind != "duration" and (dated or kind in ("date", "text")):
            reserved.add(name)
    kinds = {}
    left_out = {}
    for name in sorted(set(cells.source.frame.columns) - reserved):
        kind = "text" if name in categorical else _kind(cells, name, roles)
        wanted = kind != "empty" and name in asked
        reason = None if wanted else _unusable(cells, name, kind, episode)
        if not reason:
            kinds[name] = kind
        elif name not in roles.time_columns:
            left_out[name] = reason
    labels = {name: [name] for name in kinds}
    for name, sources in roles.attributes.items():
        labels[name] = list(sources.values())
        kinds[name] = _attribute_kind(cells, name, labels[name], categorical, taken=kinds)

    def columns(*wanted: str) -> list[str]:
        return [name for name, kind in kinds.items() if kind in wanted]

    _note_codes(cells, columns("code"))
    _note_stray_words(
        cells, [name for name in columns("text") if name not in (*categorical, *roles.attributes)]
    )
    for name in sorted(set(columns("text")) - asked - set(roles.attributes)):
        if not is_category(cells.source.frame[name]):
            fix = "Use one, or list the column in --data.categorical if they differ."
            require_one_spelling(cells, name, cells.labels(name), fix)
    layout = replace(
        roles,
        choices=_alternatives(cells, roles.alternative) if roles.alternative else [],
        numbers=columns("number", "duration"),
        flags=columns("flag"),
        categories={
            name: sorted({x for column in labels[name] for x in cells.labels(column).names})
            for name in columns("text", "code", "date")
        },
        meanings={**dict.fromkeys(columns("duration"), "a duration, in hours"), **roles.meanings},
        timed=dated or bool(roles.time and roles.time_unit),
    )
    layout = replace(layout, per_object=[*roles.attributes, *_per_alternative(cells, layout)])
    if not roles.alternative:
        layout = with_actions(cells, layout, options, roles.numbers)
    for name, sources in roles.attributes.items():
        for action in set(sources) - set(layout.choices):
            hint = nearest(action, layout.choices)
            raise InputError(f"--data.attributes {name}: {action!r} is not an action. {hint}")
    for action in roles.legal if isinstance(roles.legal, Mapping) else ():
        if action not in layout.action_names:
            hint = nearest(action, layout.action_names)
            raise InputError(f"--data.legal: {action!r} is not an action. {hint}")
    return layout, left_out


def _kind(cells: Cells, name: str, roles: TableLayout) -> str:
    """`Cells.kind`, with what the column's role and name say."""
    ordered = name in (*roles.time_columns, *roles.numbers)
    kind = cells.kind(name, ordered)
    if name in roles.numbers and kind in ("flag", "text"):
        return "number"
    as_given = ordered or cells.source.frame.attrs.get(AS_GIVEN)
    if kind == "number" and not as_given and named_as_codes(name, cells.numbers(name)):
        return "code"
    return kind


def _check_roles(cells: Cells, roles: TableLayout, several: bool, **listed: Sequence[str]) -> None:
    named = {"episode": roles.episode_columns, "action": roles.actions}
    named |= {"time": roles.time_columns}
    named |= {"alternative": [roles.alternative] if roles.alternative else []}
    for option, columns in (named | listed).items():
        for name in columns:
            cells.source.require(name, f"--data.{option}")
    if not (roles.actions and roles.episode_columns) or len({*roles.keys, *roles.actions}) < len(
        roles.keys
    ) + len(roles.actions):
        raise InputError("--data.episode, --data.time and --data.action need different columns.")
    if roles.alternative and (len(roles.actions) > 1 or isinstance(roles.legal, Mapping)):
        raise InputError(
            "With --data.alternative, --data.action and --data.legal each name one yes/no column."
        )
    if roles.attributes and (several or roles.alternative):
        raise InputError("--data.attributes needs one column that names the action taken.")
    if roles.levels and roles.alternative:
        raise InputError(
            "--data.levels needs a column of actions. Remove it or --data.alternative."
        )
    if clash := set(roles.outcomes) & {*roles.keys, *roles.actions}:
        raise InputError(f"--data.outcomes: {clash.pop()!r} has another role. Leave it out.")
    if roles.time_unit not in (None, *HOURS_IN):
        raise InputError(f"--data.time_unit: use one of {', '.join(HOURS_IN)}.")
    if roles.time_unit and roles.periods:
        raise InputError("--data.time_unit needs a single column as --data.time.")
    if roles.decimal not in (None, ".", ","):
        raise InputError("--data.decimal: use . or ,")


def _note_codes(cells: Cells, columns: Sequence[str]) -> None:
    if columns:
        warnings.warn(
            f"{cells.source.name}: read as codes because of their names or leading zeros: "
            f"{', '.join(map(repr, columns))}. List any that holds amounts in --data.numeric.",
            stacklevel=3,
        )


def _note_stray_words(cells: Cells, columns: Sequence[str]) -> None:
    """With few different values, a slip among numbers cannot be told from a category."""
    for name in columns:
        if not is_category(cells.source.frame[name]) and (word := cells.stray_word(name)):
            warnings.warn(
                f"{cells.source.name}, column {name!r}: read as categories, because {word!r} is "
                "not a number. If it holds amounts, correct the cell or list it in --data.missing.",
                stacklevel=3,
            )


def _alternatives(cells: Cells, column: str) -> list[str]:
    """A long table's alternatives. If they are many, the commonest come first and stand for all."""
    codes, names = cells.labels(column, required=True)
    if len(names) < 2:
        raise InputError(f"{cells.source.name}, column {column!r}: a choice needs 2 alternatives.")
    if len(names) <= MOST_NAMED_ALTERNATIVES:
        require_one_spelling(cells, column, Labels(codes, names))
        return names
    return [names[code] for code in np.argsort(-np.bincount(codes), kind="stable")[:MAX_ACTIONS]]


def _per_alternative(cells: Cells, layout: TableLayout) -> list[str]:
    """The columns of a long table that differ within some choice, in value or in being empty.

    An outcome may be written on the chosen row alone, and still belongs to the whole choice.
    """
    if not layout.alternative:
        return []
    step = order_rows(cells, layout, ordered=False).step
    found = []
    for name in layout.features:
        if name in layout.categories:
            codes = cells.labels(name).codes
            values = np.where(codes < 0, np.nan, codes)
        else:
            values = cells.numbers(name) if name in layout.numbers else cells.flags(name)
        distinct = pd.Series(values).groupby(step).nunique(dropna=name in layout.outcomes)
        found += [name] if distinct.max() > 1 else []
    return found


def _attribute_kind(
    cells: Cells,
    name: str,
    columns: Sequence[str],
    categorical: Sequence[str],
    taken: Container[str],
) -> str:
    """The kind that all the columns of one attribute can be read as."""
    if name in taken or not columns:
        raise InputError(f"--data.attributes: {name!r} needs a new name and at least one column.")
    kinds = {"text" if column in categorical else cells.kind(column) for column in columns}
    for kind, fitting in _FITTING.items():
        if kinds - {"empty"} <= fitting:
            return kind
    raise InputError(
        f"--data.attributes {name}: {', '.join(columns)} mix numbers and text. Correct the cells, "
        "or list the columns in --data.categorical."
    )


def _unusable(cells: Cells, name: str, kind: str, episode: Array) -> str | None:
    """Why a column should not become predicates."""
    if kind == "empty":
        return "it is empty"
    if kind == "date" or (kind == "number" and are_serial_dates(name, cells.numbers(name))):
        return "it holds dates"
    if kind in ("flag", "duration"):
        return None
    if kind == "number":
        identifier = numbers_identify(name, cells.numbers(name), episode)
    else:
        identifier = labels_identify(name, cells.labels(name).codes, episode)
    return "it looks like an identifier" if identifier else None
