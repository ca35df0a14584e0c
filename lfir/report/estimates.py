"""Ratios and contrasts of weights, and the shares of kinds: for everyone, by group, by person."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import ndtri

from lfir.choice.choices import Choices
from lfir.choice.intervals import reach_of
from lfir.choice.kinds import Kinds
from lfir.choice.own import Own, Spread
from lfir.choice.shares import fit_shares
from lfir.data.demonstrations import Demonstrations
from lfir.data.schema import Log
from lfir.errors import InputError
from lfir.logic.packed import Array
from lfir.report.expressions import Expression, Function, summary

if TYPE_CHECKING:
    from lfir.model import Model

_MOST_GROUPS = 50


def _stored(model: Model, used: Sequence[int]) -> tuple[Array, Array, float]:
    """The centre (K,) of some rules' intervals, their covariance (K, K), and the errors to an end.

    The covariance is NaN where the model does not know it.
    """
    rules = [model.rules[index] for index in used]
    errors = np.array([x.standard_error if x.interval else np.nan for x in rules], float)
    ends = np.array([x.interval or (x.weight, x.weight) for x in rules])
    if model.population:  # An intercept of 0 is no estimate: it holds how people differ.
        errors[[x.rule.is_intercept and not x.weight and not x.interval for x in rules]] = 0.0
    known = model.correlations
    correlations = [
        [
            1.0 if a is b else known.get(frozenset((a.rule, b.rule)), 0.0 if known else np.nan)
            for a in rules
        ]
        for b in rules
    ]
    reach = max(np.diff(ends)[errors > 0, 0] / 2 / errors[errors > 0], default=ndtri(0.975))
    return ends.mean(1), np.outer(errors, errors) * correlations, float(reach)


def _summary(expression: Expression, *numbers: Any) -> pd.DataFrame:
    return summary(expression, expression.denominators, *numbers)


def of_everyone(model: Model, expression: Expression) -> pd.DataFrame:
    """One row, at the mean weights."""
    weights = np.array([model.rules[index].weight for index in expression.used])
    centre, covariance, reach = _stored(model, expression.used)
    found = _summary(expression, weights[None], centre[None], covariance[None], reach)
    return found.set_axis([expression.text])


def of_each_person(model: Model, expression: Expression, log: Log) -> pd.DataFrame:
    """In the order in which people first appear. Doubt about the mean weights counts too."""
    data, used = log.demonstrations(partial=True), expression.used
    deviations, covariance, following = _posteriors(model, data)
    weights = np.array([rule.weight for rule in model.rules])[used] + deviations[:, used]
    means = np.nan_to_num(_stored(model, range(len(model.rules)))[1])
    covariance = (covariance + following @ means @ following.swapaxes(1, 2))[:, used][..., used]
    found = _summary(expression, weights, weights, covariance, ndtri(0.975))
    first = pd.Series(data.row).groupby(data.group).min()
    found = found.set_axis(pd.Index([log.groups.names[x] for x in first.index], name="group"))
    return found.iloc[np.argsort(first.to_numpy(), kind="stable")]


def _posteriors(model: Model, data: Demonstrations) -> tuple[Array, Array, Array]:
    from lfir.choice.posteriors import posteriors  # It loads Numba.

    population = model.population or Kinds((1.0,), {})
    spreads = {x.rule: Spread(x.possible_spread) for x in model.rules if x.possible_spread}
    if spreads := spreads | {**(population.own_weights() or Own({})).spreads}:
        return posteriors(model.rules, Own(spreads), data)
    chances = population.follow(model.rules, data).after
    each = population.weights(model.rules, np.eye(chances.shape[1]))
    each = each - [rule.weight for rule in model.rules]
    around = each - (chances @ each)[:, None]
    covariance = np.einsum("gk,gka,gkb->gab", chances, around, around)
    return chances @ each, covariance, np.eye(len(model.rules))[None]


def _divided(log: Log, by: Sequence[str]) -> Iterator[tuple[str, Demonstrations]]:
    """The steps of each combination of some columns' values, which a person must keep."""
    data = log.demonstrations(partial=True)
    columns = pd.DataFrame({name: log.column(name) for name in by})
    for name in by:
        if columns[name].groupby(data.group).nunique().max() > 1:
            raise InputError(
                f"{name!r} changes within a person, so it does not divide people. Pin a rule for "
                "each of its values, and estimate their difference."
            )
    parts = columns.groupby(data.group).transform("first").groupby(list(by)).indices
    if not 0 < len(parts) <= _MOST_GROUPS:
        raise InputError(f"by= gives {len(parts)} groups of people. Make it 1 to {_MOST_GROUPS}.")
    for values, steps in parts.items():
        yield ", ".join(values if isinstance(values, tuple) else [values]), data.take(steps)


def between_groups(
    model: Model, expression: Expression, log: Log, by: Sequence[str]
) -> pd.DataFrame:
    """A row for each group of people, whose mean weights are refitted; then their differences."""
    from lfir.choice.refits import refit  # It loads Numba.

    weights = {rule.rule: rule.weight for rule in model.rules}
    wanted = [model.rules[index].rule for index in expression.used]
    groups = {}
    for name, data in _divided(log, by):
        fits = [refit(weights, model.population, data, d, True) for d in range(len(data.decisions))]
        rules = [rule for one in fits for rule in one.fit.rules]
        picked = np.array([[rule == x for x in rules] for rule in wanted], float)
        centre = picked @ np.concatenate([one.weights for one in fits])
        covariance = picked @ block_diag(*(one.covariance for one in fits)) @ picked.T
        groups[name] = centre, covariance, len(np.unique(data.group))
    rows = {
        name: _summary(expression, centre[None], centre[None], covariance[None], reach_of(people))
        for name, (centre, covariance, people) in groups.items()
    }

    def of_part(function: Function, second: bool) -> Function:
        return lambda both: function(np.split(both, 2, axis=-1)[second])

    def difference(both: Array) -> Array:
        return of_part(expression, True)(both) - of_part(expression, False)(both)

    denominators = [of_part(x, second) for x in expression.denominators for second in (False, True)]
    for first, second in combinations(groups, 2):
        centres, covariances, people = zip(groups[first], groups[second], strict=True)
        both, reach = np.concatenate(centres)[None], reach_of(sum(people) - 1)
        found = summary(difference, denominators, both, both, block_diag(*covariances)[None], reach)
        rows[f"({second}) - ({first})"] = found
    return pd.concat(rows).droplevel(1).rename_axis(", ".join(by))


def shares_in(model: Model, data: Demonstrations) -> pd.DataFrame:
    """A row for each kind. Kinds that the user wrote get their sharpness from these steps."""
    kinds = model.population
    if not isinstance(kinds, Kinds):
        raise InputError(
            "This model has no kinds of people. Fit it with kinds=, a number or a file."
        )
    weights = kinds.weights(model.rules, np.eye(len(kinds.shares)))
    choices = Choices.of([rule.rule for rule in model.rules], data)
    found = fit_shares(choices.merged(), weights, sharpen=bool(kinds.names))
    low, high = found.intervals().T
    columns = {"estimate": found.shares, "low": low, "high": high, "people": choices.groups}
    return pd.DataFrame(columns, pd.Index([*kinds.named(found.shares)], name="kind"))


def shares_by(model: Model, log: Log, by: Sequence[str]) -> pd.DataFrame:
    """As `shares_in`, for each group of people if there are columns to divide them `by`."""
    if not by:
        return shares_in(model, log.demonstrations(partial=True))
    parts = {name: shares_in(model, data) for name, data in _divided(log, by)}
    return pd.concat(parts, names=[", ".join(by)])
