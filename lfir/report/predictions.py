"""One prediction per row: the likeliest action, or a quantile of an amount or of levels."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from lfir.choice.forecasts import forecasts
from lfir.data.demonstrations import Options
from lfir.data.schema import Log
from lfir.errors import InputError
from lfir.logic.formula import ANY_ACTION
from lfir.logic.packed import Array


def best_guesses(
    log: Log, policies: Sequence[Array], columns: Sequence[str], graded: Collection[str]
) -> pd.DataFrame:
    """For each action column, the median if it is `graded`, and else the likeliest action."""
    found = {}
    for column, options, log_policy in zip(columns, log.options, policies, strict=False):
        forecast = forecasts(options, log_policy, log.states).get(column)
        if forecast and (options.amount or column in graded):
            found[column] = _as_written(forecast.quantile(0.5), log.states.levels.get(column))
        else:
            found[column] = _likeliest(options, log_policy, log)
    return log.by_step(found)


def quantiles(log: Log, policies: Sequence[Array], shares: Sequence[float]) -> pd.DataFrame:
    """A column for each share; where there are several amounts, for each name and share."""
    if not all(0 < share < 1 for share in shares):
        raise InputError("Give quantiles between 0 and 1, such as [0.1, 0.5, 0.9].")
    found = {
        (name, share): _as_written(forecast.quantile(share), log.states.levels.get(name))
        for options, log_policy in zip(log.options, policies, strict=True)
        for name, forecast in forecasts(options, log_policy, log.states).items()
        for share in shares
    }
    if not found:
        raise InputError("These actions have no order. Call predict_proba, or fit with levels.")
    table = log.by_step(found)  # type: ignore[arg-type]
    return table.droplevel(0, axis=1) if len(found) == len({*shares}) else table


def _as_written(values: Array, levels: Mapping[str, float] | None) -> Array:
    """Levels that are words get their words back."""
    if not levels:
        return values
    names = numbers_if_possible(sorted(levels, key=levels.__getitem__))
    return names[np.searchsorted(sorted(levels.values()), values)]


def numbers_if_possible(names: Sequence[str]) -> Array:
    """Labels as a frame would hold them."""
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce")
    padded = any(len(x) > 1 and x[0] == "0" and x[1].isdigit() for x in names)
    return np.array(names, object) if padded or numbers.isna().any() else numbers.to_numpy()


def _likeliest(options: Options, log_policy: Array, log: Log) -> Array:
    best = options.best(log_policy)
    if not (options.alternatives or options.levels):
        return options.kind[best]  # Yes or no.
    if options.actions == (ANY_ACTION,):
        codes, names = log.states.identity
        return numbers_if_possible(names)[codes[options.args[best, 0], np.arange(len(best))]]
    names = [action.name.removeprefix(options.prefix) for action in options.actions]
    return numbers_if_possible(names)[options.kind[best]]
