"""Decides what kind of values each column of a training table holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pandas.api.types import is_datetime64_any_dtype

from lfir.errors import InputError, nearest
from lfir.logic.packed import Array
from lfir.sources.table.cells import Cells
from lfir.sources.table.schema import TableSchema
from lfir.sources.table.times import HOURS_IN, read_times

MAX_ACTIONS = 1000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|mrn)$|^index$|^unnamed: )|[a-z](Id|ID)$")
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
    reserved = {roles.episode, *roles.outcomes, *legal, *ignore, roles.time if dated else None}
    numbers, flags, categories, left_out = [], [], {}, {}
    for name in sorted(set(cells.source.frame.columns) - reserved):
        kind = "text" if name in categorical else cells.kind(name)
        wanted = name in keep or name in categorical
        reason = "it is empty" if kind == "empty" else None
        if reason := reason or (None if wanted else _unusable(cells, name, kind, episode)):
            if name != roles.time:
                left_out[name] = reason
        elif kind == "text":
            categories[name] = cells.labels(name).names
        elif kind == "flag":
            flags.append(name)
        else:
            numbers.append(name)
    choices = [] if binary else _choices(cells, roles.outcomes[0])
    schema = replace(
        roles,
        choices=choices,
        numbers=numbers,
        flags=flags,
        categories=categories,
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


def _choices(cells: Cells, column: str) -> list[str]:
    codes, names = cells.labels(column, required=True)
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
    return names


def _unusable(cells: Cells, name: str, kind: str, episode: Array) -> str | None:
    """Why a column should not become predicates."""
    if kind == "flag":
        return None
    if kind == "text":
        values, names = cells.labels(name)
        dates = is_datetime64_any_dtype(cells.source.frame[name])
        if dates or all(_DATE.match(text) for text in names[:100]):
            return "it holds dates"
        filled = values >= 0
    else:
        values = cells.numbers(name)
        filled = ~np.isnan(values)
        if (values[filled] % 1).any():
            return None
    values, episode = values[filled], episode[filled]
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= 20:
        return None
    pairs = len(np.unique(codes * (episode.max() + 1) + episode))
    per_episode = pairs == len(distinct) == len(np.unique(episode))
    if kind == "text":
        named = per_episode or len(distinct) > 0.5 * len(values)
    else:  # Measurements can all differ too, but they do not count upward or have fixed width.
        dense = np.ptp(distinct) < 2 * len(distinct) or np.ptp(distinct) < 9 * distinct[0] > 9e4
        named = dense and (per_episode or len(distinct) == len(values))
    return "it looks like an identifier" if named or _ID_NAME.search(name) else None
