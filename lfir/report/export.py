"""`lfir predict`: probabilities as CSV."""

import re
from pathlib import Path

import pandas as pd

from lfir.files import replacing
from lfir.model import Model, TableLike

_FORMULA = re.compile(r"(?![+-]?\d[\d.,]*(?:[eE][+-]?\d+)?\Z)\s*[=+\-@\t\r]")


def as_text(cell: object) -> object:
    """A leading apostrophe stops spreadsheets from running a cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_predictions(model: Model, path: TableLike, output: Path) -> None:
    """Write the probabilities for a data file, each row after the keys of its step.

    The median of each amount or level comes last.
    """
    parts = []
    rules = [rule.rule for rule in model.rules]
    # A part would lack the earlier choices of its people.
    for log in [model.read(path)] if model.population else model.schema.read_in_parts(path, rules):
        found = model.probabilities(log).reset_index(drop=True)
        if graded := [x for x in model.graded if x in model.schema.signature.outcomes]:
            medians = model.guesses(log)[graded].add_prefix("median ").reset_index(drop=True)
            found = pd.concat([found, medians.map(as_text)], axis=1)
        parts.append(pd.concat([log.keys().map(as_text), found], axis=1))
    with replacing(output) as partial:
        pd.concat(parts).rename(columns=as_text).to_csv(partial, index=False, float_format="%.10g")
