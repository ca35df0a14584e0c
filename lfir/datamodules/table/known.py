"""Matches a table's labels to those that a model knows, where pandas may have rewritten them.

`pd.read_csv` turns `007` into 7, `TRUE` into True and `None` into NaN, so a frame and the file
that it came from can hold different labels. A stored model knows only the labels that its rules
need: see `stored_labels`.
"""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Collection
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, InvalidOperation

import numpy as np

from lfir.datamodules.table import dtypes
from lfir.datamodules.table.cells import Cells
from lfir.datamodules.table.source import AS_WRITTEN
from lfir.errors import first_few
from lfir.logic.packed import Labels

# The default `na_values` of `pd.read_csv`.
_READ_AS_NAN = frozenset(
    ("None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "-NaN", "-nan", "<NA>")
) | {"#N/A", "#NA", "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
_EXACT = Context(MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)  # A label such as 1e9999999 is a number.
WITHHELD = "withheld:"
"""Begins whatever is stored in a label's place. Alone, it stands for any label."""


def known_labels(
    cells: Cells,
    column: str,
    known: Collection[str],
    required: bool = False,
    verbatim: bool = False,
) -> Labels:
    """`Cells.labels`, spelled as in `known`. What cannot be restored is reported with its cause.

    Raises:
        InputError: A number in a frame could stand for several known labels.
    """
    labels = cells.labels(column, required, verbatim)
    _warn_of_empty_cells(cells, column, labels, known)
    spellings = defaultdict(list)
    for name in known:
        spellings[_as_pandas_reads(name)].append(name)
    matches = [spellings[_as_pandas_reads(name)] for name in labels.names]
    if dtypes.declared(cells.values(column)) == "number":
        return _restored(cells, column, labels, matches)
    for name, same in zip(labels.names, matches, strict=True):
        if name not in known and (same or name in _READ_AS_NAN):
            warnings.warn(
                f"{cells.source.name}, column {column!r}: the model does not know {name!r}, which "
                f"pandas reads as {same[0] if same else 'NaN'}. If the model was fitted on such a "
                f"frame, fit it again: {AS_WRITTEN}",
                stacklevel=2,
            )
            break
    return labels


def category_labels(cells: Cells, column: str, known: Collection[str], verbatim: bool) -> Labels:
    """`known_labels` of a column that rules test, with a warning about values that are new."""
    labels = known_labels(cells, column, known, verbatim=verbatim)
    known = set(known)
    tested = {label.casefold() for label in known}
    others = [name for name in labels.names if name not in known]
    if unseen := [x for x in others if x.casefold() in tested or not may_have_seen(x, known)]:
        warnings.warn(
            f"{cells.source.name}, column {column!r}: no rule tests for the unseen value(s) "
            f"{first_few(map(repr, unseen))}.",
            stacklevel=2,
        )
    return labels


def stored_labels(known: Collection[str], needed: Collection[str], closed: bool) -> list[str]:
    """What a stored model keeps of a column's labels.

    It keeps the needed ones, and those that pandas or a typist could confuse with them. In a
    `closed` column each of the others leaves a digest, by which a new value is told from an old.
    """
    alike = {spelling(label) for label in needed}
    kept = {x for x in known if spelling(x) in alike or x in _READ_AS_NAN or x.startswith(WITHHELD)}
    return sorted(kept | {_digest(x) if closed else WITHHELD for x in known if x not in kept})


def may_have_seen(label: str, known: Collection[str]) -> bool:
    """Whether the data of the fit may have held a label, judged by `stored_labels`."""
    return label in known or WITHHELD in known or _digest(label) in known


def spelling(label: str) -> str:
    """One text for labels that differ only in case, or in how a number is written."""
    read = _as_pandas_reads(label)
    return read.casefold() if isinstance(read, str) else str(read.normalize(_EXACT))


def _digest(label: str) -> str:
    read = _as_pandas_reads(label)
    text = read if isinstance(read, str) else spelling(label)
    return WITHHELD + hashlib.sha256(text.encode()).hexdigest()[:8]


def _as_pandas_reads(label: str) -> Decimal | str:
    """A key that is equal for labels that become the same number or boolean."""
    if label.lower() in ("true", "false"):
        return label.lower()
    try:
        number = Decimal(label)
    except InvalidOperation:
        return label
    return number if number.is_finite() and "_" not in label else label


def _restored(cells: Cells, column: str, labels: Labels, matches: list[list[str]]) -> Labels:
    names = []
    for code, (name, same) in enumerate(zip(labels.names, matches, strict=True)):
        if len(same) > 1:
            message = (
                f"{name} could be {' or '.join(map(repr, same))}, which the model tells apart, "
                f"but pandas has dropped the spelling. To keep it, {AS_WRITTEN}"
            )
            raise cells.source.error(int(np.argmax(labels.codes == code)), column, message)
        names.append(same[0] if same else name)
    distinct, recode = np.unique(np.array(names, object), return_inverse=True)
    return Labels(np.append(recode, -1)[labels.codes].astype(np.int32), distinct.tolist())


def _warn_of_empty_cells(cells: Cells, column: str, labels: Labels, known: Collection[str]) -> None:
    """An empty cell may be truly empty, so the label is not put back."""
    lost = sorted(_READ_AS_NAN.intersection(known).difference(labels.names))
    empty = cells.source.frame[column].isna().to_numpy()
    if lost and empty.any():
        warnings.warn(
            f"{cells.source.name}, column {column!r}: {empty.sum()} cell(s) count as missing, "
            f"first in {cells.source.position(int(empty.argmax()))}. The model knows the value "
            f"{lost[0]!r}, which pandas reads as NaN. If that is what they held, {AS_WRITTEN}",
            stacklevel=3,
        )
