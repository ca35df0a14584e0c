"""Decides what kind of values each column of a training table holds."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lfir.errors import InputError, nearest
from lfir.logic.packed import Array
from lfir.sources.table.cells import Cells
from lfir.sources.table.dtypes import is_category
from lfir.sources.table.identifiers import labels_identify, numbers_identify
from lfir.sources.table.legal import never_chosen
from lfir.sources.table.schema import TableSchema
from lfir.sources.table.times import HOURS_IN, read_times

MAX_ACTIONS = 1000
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}")


def infer_schema(
    cells: Cells,
    roles: TableSchema,
    binary: bool,
    ignore: Sequence[str],
    categorical: Sequence[str],
    keep: Sequence[str],
) -> tuple[TableSchema, dict[str, str]]:
    """Fill in the columns' kinds, and return the columns left out with the reason for each."""
    legal = [roles.legal] if isinstance(roles.legal, str) else list((roles.legal or {}).values())
    _check_roles(cells, roles, legal=legal, ignore=ignore, categorical=categorical, keep=keep)
    episode = cells.labels(roles.episode, required=True).codes
    dated = bool(roles.time and read_times(cells, roles.time, roles.time_format)[1])
    reserved = {roles.episode, *roles.outcomes, *legal, *ignore}
    if roles.time and dated and cells.kind(roles.time, ordered=True) != "duration":
        reserved.add(roles.time)
    kinds = {}
    left_out = {}
    for name in sorted(set(cells.source.frame.columns) - reserved):
        kind = "text" if name in categorical else cells.kind(name, ordered=name == roles.time)
        wanted = kind != "empty" and (name in keep or name in categorical)
        reason = None if wanted else _unusable(cells, name, kind, episode)
        if not reason:
            kinds[name] = kind
        elif name != roles.time:
            left_out[name] = reason

    def columns(*wanted: str) -> list[str]:
        return [name for name, kind in kinds.items() if kind in wanted]

    _note_codes(cells, columns("code"))
    _note_stray_words(cells, [name for name in columns("text") if name not in categorical])
    schema = replace(
        roles,
        choices=[] if binary else _choices(cells, roles),
        numbers=columns("number", "duration"),
        flags=columns("flag"),
        categories={name: cells.labels(name).names for name in columns("text", "code", "date")},
        meanings={**dict.fromkeys(columns("duration"), "a duration, in hours"), **roles.meanings},
        timed=dated or bool(roles.time and roles.time_unit),
    )
    for action in roles.legal if isinstance(roles.legal, Mapping) else ():
        if action not in schema.action_names:
            hint = nearest(action, schema.action_names)
            raise InputError(f"--data.legal: {action!r} is not an action. {hint}")
    return schema, left_out


def _check_roles(cells: Cells, roles: TableSchema, **listed: Sequence[str]) -> None:
    named = {"episode": [roles.episode], "time": roles.keys[1:], "action": roles.outcomes}
    for option, columns in (named | listed).items():
        for name in columns:
            cells.source.require(name, f"--data.{option}")
    if not roles.outcomes or len({*roles.keys, *roles.outcomes}) < len(roles.keys) + len(
        roles.outcomes
    ):
        raise InputError("--data.episode, --data.time and --data.action need different columns.")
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


def _choices(cells: Cells, roles: TableSchema) -> list[str]:
    """The actions that are taken, and those that are only ever legal."""
    column = roles.outcomes[0]
    chosen = cells.labels(column, required=True)
    codes, names = chosen
    if not 2 <= len(names) <= MAX_ACTIONS:
        raise InputError(
            f"{cells.source.name}, column {column!r}: {len(names)} different action(s), but a "
            f"decision needs 2 to {MAX_ACTIONS}. Name another column, or group its values."
        )
    spelling: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        name = names[code]
        usual = spelling.setdefault(name.casefold(), name)
        if usual != name and len(name) > 1:
            row = int(np.argmax(codes == code))
            raise cells.source.error(row, column, f"{name!r} is {usual!r} elsewhere. Use one.")
    choices = sorted([*names, *never_chosen(cells, roles.legal, chosen)])
    if len(choices) > MAX_ACTIONS:
        raise InputError(
            f"{cells.source.name}: --data.legal brings the actions to {len(choices)}; the limit "
            f"is {MAX_ACTIONS}. Name another column, or group its values."
        )
    return choices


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
