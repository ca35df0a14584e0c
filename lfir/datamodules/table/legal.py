"""Which actions are legal in each row of a table."""

import re
import warnings
from collections.abc import Collection, Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from lfir.datamodules.table.cells import Cells, as_labels
from lfir.datamodules.table.dtypes import TEXT
from lfir.datamodules.table.known import known_labels
from lfir.datamodules.table.layout import TableLayout
from lfir.errors import InputError, first_few, nearest
from lfir.logic.packed import Array, Labels

_BRACKETED = re.compile(r"\[.*\]|\(.*\)|\{.*\}", re.DOTALL)
_QUOTED = re.compile(r"""(?<![^\s,(])(['"])((?:\\.|(?!\1)[^\\])*)\1""")


def legal_actions(cells: Cells, layout: TableLayout) -> Array:
    """(rows, actions) booleans. Listed actions that the layout lacks are reported.

    A row without an action may allow nothing, or not say.
    """
    names = list(layout.action_names)
    legal = np.ones((len(cells.source.frame), len(names)), bool)
    column = ""
    observed = np.zeros(len(legal), bool)
    if layout.legal and layout.actions[0] in cells.source.frame:
        observed = cells.labels(layout.actions[0], verbatim=bool(layout.choices)).codes < 0
    if isinstance(layout.legal, Mapping):
        for action, column in layout.legal.items():
            cells.source.require(column, "--data.legal")
            legal[:, names.index(action)] = cells.flags(column, required=~observed) != 0
    elif layout.legal:
        column = layout.legal
        cells.source.require(column, "--data.legal")
        codes, lists = _lists(cells, column, names)
        legal = np.array([[name in some for name in names] for some in [*lists, set()]])[codes]
        if unknown := _unknown(codes, lists, names):
            first = next(iter(unknown))
            warnings.warn(
                f"{cells.source.name}, {cells.source.position(unknown[first])}, column "
                f"{column!r}: the rules know no action {first_few(map(repr, unknown))}, so it "
                f"gets no probability. {nearest(first, names)}",
                stacklevel=2,
            )
    if layout.choices:
        legal[observed & ~legal.any(axis=1)] = True
    if layout.choices and not legal.any(axis=1).all():
        message = "no known action is legal. Allow one; separate listed actions with |."
        raise cells.source.error(int(np.argmin(legal.any(axis=1))), column, message)
    return legal


def never_chosen(cells: Cells, legal: str | Mapping[str, str] | None, chosen: Labels) -> list[str]:
    """The actions that `--data.legal` offers and no row takes, with a note.

    Raises:
        InputError: One of them looks like a misspelling of an action that is taken.
    """
    if isinstance(legal, Mapping):
        unused = [action for action in legal if action not in chosen.names]
        for action in unused:
            _refuse_misspelt_key(cells, legal, action, chosen)
    elif legal:
        first_rows = _unknown(*_lists(cells, legal, chosen.names), chosen.names)
        usual = {name.casefold(): name for name in chosen.names if len(name) > 1}
        for action, row in first_rows.items():
            if action.casefold() in usual:
                message = f"{action!r} is {usual[action.casefold()]!r} elsewhere. Use one."
                raise cells.source.error(row, legal, message)
        unused = list(first_rows)
    else:
        return []
    if unused:
        warnings.warn(
            f"{cells.source.name}: legal but never chosen: {first_few(map(repr, unused))}. Each "
            "stays an action, with a probability near 0. If one is misspelt, correct it.",
            stacklevel=2,
        )
    return unused


def _refuse_misspelt_key(
    cells: Cells, legal: Mapping[str, str], action: str, chosen: Labels
) -> None:
    """A similar action was probably meant, unless it is taken where the column says no."""
    barred = cells.flags(legal[action]) == 0
    ruled_out = {
        chosen.names[code] for code in np.unique(chosen.codes[barred & (chosen.codes >= 0)])
    } | set(legal)
    candidates = {name.casefold(): name for name in chosen.names if name not in ruled_out}
    if close := get_close_matches(action.casefold(), candidates, n=1, cutoff=0.75):
        raise InputError(
            f"--data.legal: {action!r} is not an action in {cells.source.name}. "
            f"Did you mean {candidates[close[0]]!r}?"
        )


def _lists(cells: Cells, column: str, known: Collection[str]) -> tuple[Array, list[set[str]]]:
    """Each row's code, -1 if its cell is empty, and the actions that each code lists."""
    actions = set(known)
    codes, texts = known_labels(cells, column, actions, verbatim=True)
    lists = [
        {x if x in actions else x.strip() for x in _entries(text, actions)} - {""} for text in texts
    ]
    written = list(set().union(*lists))
    label = dict(zip(written, as_labels(pd.Series(written, dtype=TEXT)), strict=True))
    return codes, [{label[entry] for entry in some} for some in lists]


def _entries(text: str, known: set[str]) -> list[str]:
    """Splits `a|b`, `a;b` and `a,b`, and lists as Python, NumPy, JSON and SQL print them."""
    parts = [part.strip() for part in text.split("|")]
    if _BRACKETED.fullmatch(text) and known.isdisjoint(parts):
        return _bracketed_entries(text[1:-1], known)
    entries: list[str] = []
    for part in parts:
        pieces = [piece.strip() for piece in re.split("[;,]", part)]
        whole = part in known or (len(parts) > 1 and known.isdisjoint(pieces))
        entries += [part] if whole else pieces
    return entries


def _bracketed_entries(inner: str, known: set[str]) -> list[str]:
    quoted = [_unescaped(text) for _, text in _QUOTED.findall(inner)]
    rest = _QUOTED.sub("", inner)
    # NumPy 2 prints the items of a list as np.int64(1), and those of an array without commas.
    rest = re.sub(r"np\.\w+\((.*?)\)", r"\1", rest)
    spaced = rest.strip() not in known and re.fullmatch(r"[\d\s.-]*", rest)
    bare = [entry.removesuffix(".") for entry in rest.split()] if spaced else _entries(rest, known)
    return quoted + bare


def _unescaped(text: str) -> str:
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
    return re.sub(r"\\(.)", r"\1", text)


def _unknown(codes: Array, lists: list[set[str]], known: Collection[str]) -> dict[str, int]:
    """The listed actions outside `known`, each with the first row that lists it."""
    first_rows: dict[str, int] = {}
    for row, code in pd.Series(codes)[codes >= 0].drop_duplicates().items():
        for action in sorted(lists[code].difference(known)):
            first_rows.setdefault(action, row)
    return first_rows
