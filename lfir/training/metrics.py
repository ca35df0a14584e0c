"""Held-out figures. Every process holds all steps, so none is synchronised or counted twice."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from torchmetrics.functional import classification

from lfir.choice.forecasts import log_chances, ordered
from lfir.data.demonstrations import Demonstrations
from lfir.logic.packed import Array
from lfir.model import Model


def ranking_scores(p: Array, taken: Array) -> dict[str, float]:
    """Figures for one action against the rest; none if it was always or never taken."""
    if taken.all() or not taken.any():
        return {}
    pair = torch.from_numpy(p), torch.from_numpy(taken).long()
    return {
        "auroc": float(classification.binary_auroc(*pair)),
        "auprc": float(classification.binary_average_precision(*pair)),
        "calibration_error": float(classification.binary_calibration_error(*pair, n_bins=10)),
    }


def measure(
    model: Model, data: Demonstrations, ranking: bool = True, *, counted: Array | None = None
) -> dict[str, float]:
    """Means over decisions and actions, and `name/action` for each plain action.

    With `counted` (S,), the other steps serve only as the past of those.
    """
    scored = data if counted is None else replace(data, weight=data.weight * counted)
    return figures_of(model.log_policy(data), scored, ranking, model.graded)


def figures_of(
    policy: list[Array], data: Demonstrations, ranking: bool, graded: Collection[str]
) -> dict[str, float]:
    """As `measure`, from each decision's log-probabilities (P,), and `Model.graded`."""
    pooled: dict[str, list[float]] = defaultdict(list)
    separate = {}
    decided = data.weight > 0
    for number, (decision, log_p) in enumerate(zip(data.decisions, policy, strict=True)):
        options = decision.options
        loss = -np.average(log_chances(data, number, log_p)[decided], weights=data.weight[decided])
        pooled["log_loss"].append(loss)
        if decision.binary or len(policy) > 1:
            separate[f"log_loss/{decision.name}"] = float(loss)
        for head, (forecast, taken) in ordered(decision, log_p, data.states).items():
            if ranking and head in graded:
                error, covered = abs(forecast.quantile(0.5) - taken), forecast.covered(taken)
                for name, values in (("mean_error", error), ("coverage", covered)):
                    separate[f"{name}/{head}"] = float(np.average(values, weights=data.weight))
        if options.amount:
            continue
        best = log_p >= log_p[options.best(log_p)][options.step] - 1e-9
        credit = best[decision.chosen] / options.per_step(1.0 * best)
        pooled["accuracy"].append(np.average(credit, weights=data.weight))
        if not ranking or any(action.arity for action in options.actions):
            continue
        taken = data.counts(number) > 0
        for action in options.actions[decision.binary :]:
            where, step, *_ = options.groundings[action]
            where = where[decided[step]]
            for name, value in ranking_scores(np.exp(log_p[where]), taken[where]).items():
                pooled[name].append(value)
                separate[f"{name}/{action.name}"] = value
    for name in ("mean_error", "coverage") if len(graded) == 1 and ranking else ():
        pooled[name].append(separate.pop(f"{name}/{min(graded)}"))
    return {name: float(np.mean(values)) for name, values in pooled.items()} | separate
