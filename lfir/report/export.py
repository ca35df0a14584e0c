"""`lfir predict`: probabilities as CSV."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from lfir.files import replacing
from lfir.model import Model, probabilities, total
from lfir.sources.facts.records import read_steps, scene_of
from lfir.sources.facts.scenes import FactSchema, pack_scenes

_FORMULA = re.compile(r"(?![+-]?\d[\d.,]*(?:[eE][+-]?\d+)?\Z)\s*[=+\-@\t\r]")
_STEPS_AT_ONCE = 1024


def as_text(cell: object) -> object:
    """A leading apostrophe stops spreadsheets from running a cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_predictions(model: Model, path: str | Path, output: Path) -> None:
    schema = model._schema
    frame = (
        _of_facts(model, schema, path) if isinstance(schema, FactSchema) else _of_table(model, path)
    )
    with replacing(output) as partial:
        frame.rename(columns=as_text).to_csv(partial, index=False, float_format="%.10g")


def _of_table(model: Model, path: str | Path) -> pd.DataFrame:
    table = model._table(path, model.rules)
    cells = table.cells.source.frame
    keys = cells[[key for key in table.schema.keys if key in cells]].astype("str").map(as_text)
    return pd.concat([keys, probabilities(model.rules, table)], axis=1)


def _of_facts(model: Model, schema: FactSchema, path: str | Path) -> pd.DataFrame:
    steps, rows, counts = read_steps(path, labelled=False), [], dict[str, int]()
    for start in range(0, len(steps), _STEPS_AT_ONCE):
        some = steps[start : start + _STEPS_AT_ONCE]
        scenes, _, positions = zip(*(scene_of(step, schema) for step in some), strict=True)
        states, options = pack_scenes(scenes, schema)
        p = np.exp(options.log_softmax(total(model.rules, states, options)))
        for step, first, places in zip(some, options.starts, positions, strict=False):
            counts[step.episode] = counts.get(step.episode, 0) + 1
            for action, place in zip(step.legal, places, strict=True):
                rows.append(
                    (as_text(step.episode), counts[step.episode], as_text(action), p[first + place])
                )
    return pd.DataFrame(rows, columns=["episode", "step", "action", "probability"])
