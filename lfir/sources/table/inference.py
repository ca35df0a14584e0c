"""Decides what kind of values each column of a training table holds."""

import re
import warnings
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from lfir.errors import InputError, nearest
from lfir.logic.packed import Array, Labels
from lfir.sources.table.cells import Cells
from lfir.sources.table.dtypes import is_category
from lfir.sources.table.identifiers import labels_identify, numbers_identify
from lfir.sources.table.layout import MOST_NAMED_ALTERNATIVES, TableLayout
from lfir.sources.table.legal import never_chosen
from lfir.sources.table.order import key_labels, order_rows
from lfir.sources.table.times import HOURS_IN, read_times

Layout = TypeVar("Layout", bound=TableLayout)
MAX_ACTIONS = 1000
_FITTING = {"flag": {"flag"}, "number": {"flag", "number", "duration"}, "text": {"text", "code"}}
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}")


def infer_layout(
    cells: Cells,
    roles: Layout,
    binary: bool,
    ignore: Sequence[str],
    categorical: Sequence[str],
    keep: Sequence[str],
) -> tuple[Layout, dict[str, str]]:
    """Fill in the columns' kinds, and return the columns left out with the reason for each.

    Columns that `roles` lists as numbers stay numbers, though they hold only 0 and 1.
    """
    legal = [roles.legal] if isinstance(roles.legal, str) else list((roles.legal or {}).values())
    members = [column for columns in roles.attributes.values() for column in columns.values()]
    listed = {"ignore": ignore, "categorical": categorical, "keep": keep, "attributes": members}
    outcomes = [name for name in roles.outcomes if name not in roles.attributes]
    _check_roles(cells, roles, binary, legal=legal, outcomes=outcomes, **listed)
    episode = key_labels(cells, roles.episode).codes
    dated = bool(roles.time and read_times(cells, roles.time, roles.time_format)[1])
    reserved = {
        *roles.episode_columns,
        roles.alternative,
        *roles.actions,
        *legal,
        *ignore,
        *members,
    }
    if roles.time and dated and cells.kind(roles.time, ordered=True) != "duration":
        reserved.add(roles.time)
    kinds = {}
    left_out = {}
    for name in sorted(set(cells.source.frame.columns) - reserved):
        kind = "text" if name in categorical else cells.kind(name, ordered=name == roles.time)
        kind = "number" if kind == "flag" and name in roles.numbers else kind
        wanted = kind != "empty" and (name in keep or name in categorical)
        reason = None if wanted else _unusable(cells, name, kind, episode)
        if not reason:
            kinds[name] = kind
        elif name != roles.time:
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
    if roles.alternative:
        choices = _alternatives(cells, roles.alternative)
    else:
        choices = [] if binary else _choices(cells, roles)
    layout = replace(
        roles,
        choices=choices,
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
    for name, sources in roles.attributes.items():
        for action in set(sources) - set(layout.choices):
            hint = nearest(action, layout.choices)
            raise InputError(f"--data.attributes {name}: {action!r} is not an action. {hint}")
    for action in roles.legal if isinstance(roles.legal, Mapping) else ():
        if action not in layout.action_names:
            hint = nearest(action, layout.action_names)
            raise InputError(f"--data.legal: {action!r} is not an action. {hint}")
    return layout, left_out


def _check_roles(cells: Cells, roles: TableLayout, binary: bool, **listed: Sequence[str]) -> None:
    named = {"episode": roles.episode_columns, "action": roles.actions}
    named |= {"time": [roles.time] if roles.time else []}
    named |= {"alternative": [roles.alternative] if roles.alternative else []}
    for option, columns in (named | listed).items():
        for name in columns:
            cells.source.require(name, f"--data.{option}")
    if not roles.actions or len({*roles.keys, *roles.actions}) < len(roles.keys) + len(
        roles.actions
    ):
        raise InputError("--data.episode, --data.time and --data.action need different columns.")
    if roles.alternative and (len(roles.actions) > 1 or isinstance(roles.legal, Mapping)):
        raise InputError(
            "With --data.alternative, --data.action and --data.legal each name one yes/no column."
        )
    if roles.attributes and (binary or roles.alternative):
        raise InputError("--data.attributes needs one column that names the action taken.")
    if clash := set(roles.outcomes) & {*roles.keys, *roles.actions}:
        raise InputError(f"--data.outcomes: {clash.pop()!r} has another role. Leave it out.")
    if roles.time_unit not in (None, *HOURS_IN):
        raise InputError(f"--data.time_unit: use one of {', '.join(HOURS_IN)}.")
    if roles.decimal not in (None, ".", ","):
        raise InputError("--data.decimal: use . or ,")


def _note_codes(cells: Cells, columns: Sequence[str]) -> None:
    if columns:
        warnings.warn(
            f"{cells.source.name}: read as codes because of leading zeros: "
            f"{', '.join(map(repr, columns))}. If a column holds amounts, remove its zeros.",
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


def require_one_spelling(cells: Cells, column: str, labels: Labels, fix: str = "Use one.") -> None:
    """Refuse names that differ only in case, at the first row of the rarer one."""
    codes, names = labels
    spelling: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable"):
        name = names[code]
        usual = spelling.setdefault(name.casefold(), name)
        if usual != name and len(name) > 1:
            row = int(np.argmax(codes == code))
            raise cells.source.error(row, column, f"{name!r} is {usual!r} elsewhere. {fix}")


def _choices(cells: Cells, roles: TableLayout) -> list[str]:
    """The actions that are taken, and those that are only ever legal."""
    column = roles.actions[0]
    chosen = cells.labels(column, verbatim=True)
    names = chosen.names
    if not 2 <= len(names) <= MAX_ACTIONS:
        raise InputError(
            f"{cells.source.name}, column {column!r}: {len(names)} different action(s), but a "
            f"decision needs 2 to {MAX_ACTIONS}. Name another column, or group its values."
        )
    require_one_spelling(cells, column, chosen)
    choices = sorted([*names, *never_chosen(cells, roles.legal, chosen)])
    if len(choices) > MAX_ACTIONS:
        raise InputError(
            f"{cells.source.name}: --data.legal brings the actions to {len(choices)}; the limit "
            f"is {MAX_ACTIONS}. Name another column, or group its values."
        )
    return choices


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
    if kind == "date":
        return "it holds dates"
    if kind in ("flag", "duration"):
        return None
    if kind == "number":
        identifier = numbers_identify(name, cells.numbers(name), episode)
    else:
        codes, names = cells.labels(name)
        if all(_DATE.match(text) for text in names[:100]):
            return "it holds dates"
        identifier = labels_identify(name, codes, episode)
    return "it looks like an identifier" if identifier else None
