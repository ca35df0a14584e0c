"""Learned values and prediction errors as columns, to regress other measurements on."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from lfir.data.schema import Log
from lfir.errors import InputError
from lfir.logic import formula as f
from lfir.logic.curves import Axis
from lfir.logic.formula import Rule
from lfir.logic.packed import Array
from lfir.logic.predicates import Compare, Learned


def _axes(rule: Rule) -> Iterator[Axis]:
    if rule.scale:
        yield Axis(rule.action, rule.scale.quantity, rule.scale.args)
    for part in f.parts_of("and", rule.body):
        if isinstance(part, f.Literal) and isinstance(part.predicate, Compare):
            yield Axis(rule.action, part.predicate.quantity, part.args)


def _laid_out(values: Array, axis: Axis, log: Log) -> pd.DataFrame:
    """Values (..., S) at the options of one head, as `log.frame` lays those out."""
    if any(axis.action in options.graded for options in log.options):
        return log.by_step({axis.action.name: values})
    at_options = []
    for options in log.options:
        at_options.append(np.full(len(options.discrete), np.nan))
        if axis.action in options.groundings:
            where = options.groundings[axis.action].where
            objects = options.objects(where)
            at_options[-1][where] = values[(*(objects[x] for x in axis.args), options.step[where])]
    frame = log.frame(at_options, illegal=np.nan)
    own = axis.action != f.ANY_ACTION and axis.action.name in frame
    return frame[[axis.action.name]] if own else frame


def learned_columns(rules: Sequence[Rule], log: Log) -> pd.DataFrame:
    """For each learned value of some rules, in their order. A second of one outcome ends in 2."""
    found: dict[str, pd.Series] = {}
    used = Counter[str]()
    first: dict[Learned, Axis] = {}
    for axis in (axis for rule in rules for axis in _axes(rule)):
        if isinstance(axis.quantity, Learned):
            first.setdefault(axis.quantity, axis)
    for learned, axis in first.items():
        name = learned.target.names[0]
        used[name] += 1
        name += str(used[name]) * (used[name] > 1)
        before = log.states.values(learned)
        values = _laid_out(before, axis, log)
        errors = _laid_out(learned.outcomes(log.states) - before, axis, log)
        parts = {"value": values, "expected": values.where(errors.notna()), "error": errors}
        for word, part in parts.items():
            if len(part.columns) == 1 or (word != "value" and part.count(axis=1).max() <= 1):
                found[f"{name}_{word}"] = part.sum(axis=1, min_count=1)
            else:
                found |= {f"{name}_{word}_{action}": part[action] for action in part}
    if not found:
        raise InputError("No rule of this model has a learned value. Pin one; see docs/rules.md.")
    return pd.DataFrame(found)
