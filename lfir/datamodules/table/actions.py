"""Decides what each action column holds: names, yes or no, ordered levels, or an amount."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, TypeVar
from unicodedata import normalize

import numpy as np
import pandas as pd

from lfir.datamodules.table.cells import Cells, as_labels
from lfir.datamodules.table.dtypes import TEXT
from lfir.datamodules.table.grids import amount_of, follows_order
from lfir.datamodules.table.identifiers import named_as_codes
from lfir.datamodules.table.layout import TableLayout
from lfir.datamodules.table.legal import never_chosen
from lfir.datamodules.table.options import TableOptions
from lfir.datamodules.table.order import order_rows
from lfir.datamodules.table.trials import with_missed_trials_empty
from lfir.errors import InputError, nearest
from lfir.logic.packed import Array, Labels

Layout = TypeVar("Layout", bound=TableLayout)
MAX_ACTIONS = 1000
MOST_LEVELS = 7
"""Numbers with more values are an amount. Rating scales seldom have more points than this."""
_DIGITS = 10  # A word may be one more key beside these. Among other numbers it is a slip.
_MOST_LABELS = 6  # Of a column, that are asked whether they follow the actions' order.


def given_levels(
    given: Sequence[object] | Mapping[str, Sequence[object]], columns: Sequence[str]
) -> dict[str, dict[str, float]]:
    """From `--data.levels`. Numbers stand for themselves, and words for 0, 1, 2 and so on."""
    found = {}
    by_column = given if isinstance(given, Mapping) else dict.fromkeys(columns, given)
    for column, written in by_column.items():
        if column not in columns:
            raise InputError(f"--data.levels: no action {column!r}. {nearest(column, columns)}")
        names = list(as_labels(pd.Series([str(x).strip() for x in written], dtype=TEXT)))
        if not 2 <= len(set(names)) == len(names) or column in names:
            raise InputError(f"--data.levels: list 2 or more levels of {column!r}, each once.")
        values = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").to_numpy(float)
        values = values if (np.diff(values) > 0).all() else np.arange(len(names), dtype=float)
        found[column] = dict(zip(names, values.tolist(), strict=True))
    return found


def with_actions(
    cells: Cells, layout: Layout, options: TableOptions, numeric: Collection[str]
) -> Layout:
    """The layout with its choices, levels and amounts. A `numeric` column is an amount."""
    levels: dict[str, Mapping[str, float]] = dict(layout.levels)
    amounts: dict[str, dict[str, Any]] = {}
    given = set(levels)
    for column in layout.actions:
        own = with_missed_trials_empty(cells, layout, column) if options.several else cells
        chosen = own.labels(column, verbatim=True)
        asked = column in numeric
        if column in levels:
            _check_levels(own, column, chosen, levels[column])
        elif options.several and not asked and cells.kind(column) != "number":
            _refuse_ticks(cells, column)
        elif column not in options.categorical and (asked or _are_numbers(own, column, chosen)):
            values = _numbers(own, column, chosen)
            few = len(chosen.names) <= MOST_LEVELS and not asked
            named = layout.legal or layout.attributes or options.state  # They name each action.
            if not (few or asked or options.several or _has_order(own, layout, column, values)):
                continue
            if not (few or (named and not options.several)):
                last = _previous(own, layout, values)
                amounts[column] = asdict(amount_of(column, values, last))
            elif len(chosen.names) > 2 or options.several:
                rows = np.unique(chosen.codes, return_index=True)[1][-len(chosen.names) :]
                levels[column] = dict(zip(chosen.names, values[rows].tolist(), strict=True))
    layout = replace(layout, levels=levels, amounts=amounts)
    if options.several or amounts:
        return layout
    choices = _choices(cells, layout)
    column = layout.actions[0]
    if missing := set(choices).difference(levels.get(column, choices)):
        if column in given:
            raise InputError(f"--data.levels lacks {min(missing)!r}, which --data.legal offers.")
        del levels[column]
    return replace(layout, choices=choices, levels=levels)


def _are_numbers(cells: Cells, column: str, chosen: Labels) -> bool:
    """Whether the column is spelled as numbers, and not named as codes."""
    if cells.kind(column) != "number" or len(chosen.names) < 2:
        return False
    worded = cells.stray_word(column) or chosen.names != cells.labels(column).names
    written = pd.to_numeric(pd.Series(chosen.names, dtype=object), errors="coerce").dropna()
    if worded and len(written) <= _DIGITS and not (written % 1).any():
        return False
    return not named_as_codes(column, np.nan_to_num(cells.numbers(column)))


def _numbers(cells: Cells, column: str, chosen: Labels) -> Array:
    values = cells.numbers(column)
    if (word := np.isnan(values) & (chosen.codes >= 0)).any():
        message = (
            f"{chosen.names[chosen.codes[word.argmax()]]!r} is no amount. Write 0 for none at all, "
            "or leave the cell empty for a missed trial."
        )
        raise cells.source.error(int(word.argmax()), column, message)
    if len(np.unique(values[~np.isnan(values)])) < 2:
        raise InputError(f"{cells.source.name}, column {column!r}: an amount needs 2 values.")
    return values


def _previous(cells: Cells, layout: TableLayout, values: Array) -> Array:
    """(rows,) the value on the row before in the episode; NaN where rules cannot look back."""
    found = np.full(len(values), np.nan)
    if layout.history:
        order = order_rows(cells, layout, ordered=True)
        found[order.row[1:]] = np.where(order.last[:-1], np.nan, values[order.row[:-1]])
    return found


def _has_order(cells: Cells, layout: TableLayout, column: str, values: Array) -> bool:
    """Whether many different numbers are amounts, rather than codes."""
    distinct = np.unique(values[~np.isnan(values)])
    if (distinct % 1).any() or len(distinct) > MAX_ACTIONS:
        return True

    def others() -> Iterator[Array]:
        for name in (name for name in layout.features if name not in layout.attributes):
            if name not in layout.categories:
                yield cells.numbers(name) if name in layout.numbers else cells.flags(name)
                continue
            codes = cells.labels(name).codes
            for code in np.argsort(-np.bincount(codes + 1))[:_MOST_LABELS]:
                yield 1.0 * (codes + 1 == code)

    return follows_order(values, _previous(cells, layout, values), others())


def _check_levels(cells: Cells, column: str, chosen: Labels, levels: Collection[str]) -> None:
    for code, name in enumerate(chosen.names):
        if name not in levels:
            message = f"{name!r} is not among --data.levels. {nearest(name, levels)}"
            raise cells.source.error(int(np.argmax(chosen.codes == code)), column, message)


def require_one_spelling(cells: Cells, column: str, labels: Labels, fix: str = "Use one.") -> None:
    """Refuse names that differ only in case, width or a full stop, where the rarer first is."""
    codes, names = labels
    spelling: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable"):
        name = names[code]
        usual = spelling.setdefault(normalize("NFKC", name).casefold().removesuffix("."), name)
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
            f"decision needs 2 to {MAX_ACTIONS}. Name another column, or group its values. If "
            "not responding is a choice, write a word such as 'none' for it."
        )
    require_one_spelling(cells, column, chosen)
    unused = [*never_chosen(cells, roles.legal, chosen), *roles.levels.get(column, ())]
    choices = sorted({*names, *unused})
    if len(choices) > MAX_ACTIONS:
        raise InputError(
            f"{cells.source.name}: --data.legal brings the actions to {len(choices)}; the limit "
            f"is {MAX_ACTIONS}. Name another column, or group its values."
        )
    return choices


def _refuse_ticks(cells: Cells, column: str) -> None:
    """Where only yes is ever written, an empty cell means no rather than a missed trial."""
    if cells.kind(column) == "text":
        message = "not a yes/no column. If its words have an order, give them in --data.levels."
        if len(cells.labels(column).names) > 2 and not {"0", "1"} <= {*cells.labels(column).names}:
            raise InputError(f"{cells.source.name}, column {column!r}: {message}")
    said = cells.flags(column)
    if np.isnan(said).any() and not (said == 0).any():
        message = "the cell is empty, and the column never says no. Write 0 for no."
        raise cells.source.error(int(np.isnan(said).argmax()), column, message)
