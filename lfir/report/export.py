"""Tables to take away: the rules, and the probabilities of `lfir predict`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lfir.files import replacing
from lfir.logic.printing import short_text

if TYPE_CHECKING:
    from lfir.model import Model, TableLike

_FORMULA = re.compile(r"(?![+-]?\d[\d.,]*(?:[eE][+-]?\d+)?\Z)\s*[=+\-@\t\r]")


def as_text(cell: object) -> object:
    """A leading apostrophe stops spreadsheets from running a cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def rule_frame(model: Model) -> pd.DataFrame:
    """`Model.to_frame`. Its index has the names that `Model.estimate` takes."""
    own = model.population.own_weights() if model.population else None
    rows = {}
    for kind, mark, rules in (("policy", "w", model.rules), ("reward", "r", model.reward_rules)):
        for number, rule in enumerate(rules, 1):
            spread = own.spreads.get(rule.rule) if own and kind == "policy" else None
            low, high = rule.interval or (None, None)
            rows[f"{mark}{number}"] = {
                "part": kind,
                "action": rule.action,
                "rule": short_text(rule.rule),
                "estimate": rule.weight,
                "error": rule.standard_error,
                "low": low,
                "high": high,
                "spread": spread.lasting if spread else 0.0,
                "drift": spread.drifting if spread else 0.0,
                "fitted": ", ".join(map(str, rule.parameters)),
            }
    frame = pd.DataFrame.from_dict(rows, "index").rename_axis("weight")
    return frame.astype(dict.fromkeys(["error", "low", "high"], float)) if rows else frame


def write_table(table: pd.DataFrame, output: Path) -> None:
    """As CSV, with its index."""
    with replacing(output) as partial:
        table.reset_index().map(as_text).to_csv(partial, index=False, float_format="%.7g")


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
