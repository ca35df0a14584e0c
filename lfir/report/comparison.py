"""Which of two models predicts better, by paired differences over the same people."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from lfir.choice.forecasts import step_losses
from lfir.choice.intervals import mean_over_groups, reach_of
from lfir.data.demonstrations import Demonstrations
from lfir.errors import InputError

if TYPE_CHECKING:
    from lfir.model import Model, TableLike


def losses_by_person(model: Model, data: Demonstrations, names: Sequence[str]) -> pd.DataFrame:
    """By each group's name, its summed log `loss` and how many `steps` that is over."""
    loss = step_losses(data, model.log_policy(data))
    steps = pd.DataFrame({"loss": np.where(data.weight > 0, loss, 0) * data.weight})
    found = steps.assign(steps=data.weight).groupby(data.group).sum()
    found = found.set_axis([str(names[x]) if len(names) else str(x) for x in found.index])
    return found[found.steps > 0].assign(actions=repr(_predicted(data)))


def _predicted(data: Demonstrations) -> list[object]:
    """What a loss is about. An amount's depends on the step in which it is recorded."""
    amounts = [(made, made.options.amount) for made in data.decisions]
    return [(x.name, x.grain) if x else made.name for made, x in amounts]


def paired(losses: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each pair of models, over the people that all have losses for."""
    first, *others = losses.values()
    shared = first.index[np.all([first.index.isin(x.index) for x in others], axis=0)]
    if len(shared) < 2:
        raise InputError(
            "These models have fewer than 2 held-out people in common. Fit them on one file, with "
            "the same --data.group, --data.test and --data.split_seed."
        )
    own = {name: table.loc[shared] for name, table in losses.items()}
    steps, group = first.steps[shared].to_numpy(), np.arange(len(shared))
    for table in own.values():
        if not np.allclose(table.steps, steps) or table.actions.iloc[0] != first.actions.iloc[0]:
            raise InputError(
                "These models predict different steps or actions of the same people. Fit them on "
                "the same rows, with the action column read alike."
            )
    rows = []
    for one, other in combinations(own, 2):
        lead, error = mean_over_groups(
            (own[one].loss - own[other].loss).to_numpy() / steps, steps, group
        )
        low, high = (lead + way * error * reach_of(len(shared)) for way in (-1, 1))
        rows.append(
            {
                "model": one,
                "other": other,
                "loss": own[one].loss.sum() / steps.sum(),
                "other_loss": own[other].loss.sum() / steps.sum(),
                "estimate": lead,
                "error": error,
                "low": low,
                "high": high,
                "p": 2 * stdtr(len(shared) - 1, -abs(lead) / error) if error else float(not lead),
                "people": len(shared),
                "better": one if high < 0 else other if low > 0 else "neither",
            }
        )
    return pd.DataFrame(rows)


def compare(
    model: Model, other: Model, frame: TableLike | Sequence[Mapping[str, Any]]
) -> pd.DataFrame:
    """Compare two models on people that neither was fitted to.

    Returns:
        One row. `estimate` is the first model's log loss less the other's, with its `error`, a 95%
        interval from `low` to `high`, and `p`. `better` is "model", "other" or "neither".
    """
    losses = {}
    for name, one in (("model", model), ("other", other)):
        log = one.read(frame)
        losses[name] = losses_by_person(one, log.demonstrations(), log.groups.names)
    return paired(losses).drop(columns=["model", "other"])
